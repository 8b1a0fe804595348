"""A smooth model: a bent line for each feature, and a Gaussian kernel for how they act together."""

from itertools import product

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import ndtri, softmax
from sklearn.linear_model import LogisticRegression

from truegauge.arrays import Array, Floats, Ints
from truegauge.models.learners.learner import Learner, learn_ranks, never_sure, ranks

_KNOTS = 33
_MOST_FEATURES, _MOST_ROWS = 100, 20_000
_BENDS = (-1.0, 0.0, 1.0)
_LINE_PENALTIES, _KERNEL_PENALTIES = (3.0, 100.0), (0.01, 0.3, 10.0)
_ROWS_AT_ONCE = 20_000


class KernelRidge(Learner):
    """Nyström's approximation, with penalties chosen by generalised cross-validation.

    Classes are fitted by least squares too, and a logistic regression turns that into probabilities.
    """

    def __init__(
        self,
        classes: bool = True,
        gamma: float = 0.5,
        n_components: int = 250,
        random_state: int | None = None,
    ) -> None:
        self.classes = classes
        self.gamma = gamma
        self.n_components = n_components
        self.random_state = random_state

    def _learn(self, X: Array, y: Array, weights: Floats | None, units: Ints | None) -> None:
        weights = np.ones(len(y)) if weights is None else weights
        rows = np.random.default_rng(self.random_state).permutation(np.flatnonzero(weights))[:_MOST_ROWS]
        X, y, weights = X[rows], y[rows], weights[rows] / weights[rows].mean()
        targets = 1.0 * (y[:, None] == np.arange(len(self.classes_))) if self.classes else y[:, None]
        self.mean_ = np.average(targets, axis=0, weights=weights)
        targets = targets if self.classes else _tamed(targets)
        targets, roots = targets - np.average(targets, axis=0, weights=weights), np.sqrt(weights)[:, None]

        normal = self._learn_scales(X, targets)
        lines, owners = self._lines(normal)
        relevance = _relevance((lines - lines.mean(axis=0)) * roots, targets * roots, owners)
        self.stretch_ = relevance / np.sqrt((normal * relevance).var(axis=0).sum() + 1e-12)
        self.landmarks_ = normal[: min(self.n_components, max(len(y) // 2, 1))] * self.stretch_
        features = self._features(normal)
        self.centre_ = np.average(features, axis=0, weights=weights)
        features = (features - self.centre_) * roots
        inverse, self.coef_ = _best_ridge(
            features, targets * roots, 1 / relevance[owners], self._kernel(self.landmarks_)
        )
        if self.classes:
            leverage = np.vecdot(features @ inverse, features)[:, None] + 1 / len(y)
            fitted = features @ self.coef_ / roots
            self._learn_chances(targets - (targets - fitted) / np.maximum(1 - leverage, 1e-3), y, weights)

    def outputs(self, X: Array) -> Floats:
        parts = (X[start : start + _ROWS_AT_ONCE] for start in range(0, len(X), _ROWS_AT_ONCE))
        centred = (self._features(self._normal(part)) - self.centre_ for part in parts)
        outputs = np.vstack([each @ self.coef_ for each in centred])
        if not self.classes:
            return np.asarray(outputs + self.mean_)
        return never_sure(softmax(outputs @ self.slopes_ + self.intercepts_, axis=1))

    def _learn_scales(self, X: Array, targets: Floats) -> Floats:
        quantiles, self.kept_ = learn_ranks(X, _KNOTS), np.arange(X.shape[1])
        if X.shape[1] > _MOST_FEATURES:
            moves = np.square(np.nan_to_num(ranks(X, quantiles) - 0.5).T @ targets).sum(axis=1)
            self.kept_ = np.sort(np.argsort(-moves)[:_MOST_FEATURES])
        self.quantiles_ = quantiles[self.kept_]
        self.graded_ = np.flatnonzero(np.count_nonzero(np.diff(self.quantiles_), axis=1) > 1)
        # A mark that is too rare for the quantiles to show still needs both its ends.
        self.quantiles_[:, 0] = np.nan_to_num(np.fmin.reduce(X[:, self.kept_]))
        self.quantiles_[:, -1] = np.nan_to_num(np.fmax.reduce(X[:, self.kept_]))
        return self._normal(X)

    def _normal(self, X: Array) -> Floats:
        ranked = np.nan_to_num(ranks(X[:, self.kept_], self.quantiles_), nan=0.5).astype(float)
        normal = 4 * (ranked - 0.5)
        normal[:, self.graded_] = ndtri(ranked[:, self.graded_])
        return np.asarray(normal)

    def _lines(self, normal: Floats) -> tuple[Floats, Ints]:
        """And the feature that each comes from."""
        bent = [0.3 * np.abs(normal[:, self.graded_] - bend) for bend in _BENDS]
        return np.hstack([normal, *bent]), np.r_[np.arange(normal.shape[1]), np.tile(self.graded_, len(bent))]

    def _kernel(self, points: Floats) -> Floats:
        distances = points @ (-2 * self.landmarks_.T)
        distances += np.vecdot(points, points)[:, None]
        distances += np.vecdot(self.landmarks_, self.landmarks_)
        distances *= -self.gamma
        return np.asarray(np.exp(distances, out=distances))

    def _features(self, normal: Floats) -> Floats:
        return np.hstack([self._lines(normal)[0], self._kernel(normal * self.stretch_)])

    def _learn_chances(self, left_out: Floats, y: Ints, weights: Floats) -> None:
        """From each row's output as it would be without that row."""
        count = left_out.shape[1]
        self.slopes_, self.intercepts_ = np.zeros((count, count)), np.full(count, -30.0)
        seen = np.unique(y)
        if len(seen) == 1:
            self.intercepts_[seen] = 0
            return
        model = LogisticRegression(C=30, max_iter=50).fit(left_out, y, weights)
        self.intercepts_[seen] = 0
        told = seen[-len(model.coef_) :]
        self.slopes_[:, told], self.intercepts_[told] = model.coef_.T, model.intercept_


def _tamed(targets: Floats) -> Floats:
    """A few wild values would bend a kernel far beyond their own rows, as into the future of a date."""
    low, high = np.quantile(targets, [0.005, 0.995])
    margin = (high - low) / 4
    return np.asarray(targets.clip(low - margin, high + margin)) if margin else targets


def _relevance(lines: Floats, targets: Floats, owners: Ints) -> Floats:
    """How far each feature moves a fit of the lines alone. Distances count it accordingly."""
    gram = lines.T @ lines
    slopes = np.linalg.solve(gram + 0.05 * len(lines) * np.eye(len(gram)), lines.T @ targets)
    own = (slopes * ((gram * (owners[:, None] == owners)) @ slopes)).sum(axis=1)
    moves = np.sqrt(np.bincount(owners, own).clip(0))
    return np.asarray(np.sqrt(moves / (moves.mean() + 1e-300) + 0.1))


def _best_ridge(features: Floats, targets: Floats, lines: Floats, kernel: Floats) -> tuple[Floats, Floats]:
    """The inverse of the penalised Gram matrix, and the coefficients."""
    gram, pull, split = features.T @ features, features.T @ targets, len(lines)

    def solved(penalties: tuple[float, float]) -> tuple[float, Floats, Floats]:
        penalised = gram.copy()
        penalised[:split, :split] += np.diag(penalties[0] * lines)
        penalised[split:, split:] += penalties[1] * (kernel + 1e-4 * np.eye(len(kernel)))
        inverse = cho_solve(cho_factor(penalised), np.eye(len(gram)))
        slopes = inverse @ pull
        left = np.square(targets).sum() - (slopes * (2 * pull - gram @ slopes)).sum()
        free = 1 - 1.2 * ((inverse * gram).sum() + 1) / len(features)
        return left / max(free, 1e-6) ** 2, inverse, slopes

    return min(map(solved, product(_LINE_PENALTIES, _KERNEL_PENALTIES)), key=lambda each: each[0])[1:]
