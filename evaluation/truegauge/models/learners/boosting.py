"""Gradient boosting by LightGBM, stopped when held-out rows gain no more."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, Literal

import numpy as np
from scipy.special import expit, softmax

from truegauge.arrays import Array, Floats, Ints
from truegauge.errors import InputError
from truegauge.models.learners.learner import Learner

Loss = Literal["log_loss", "squared_error", "absolute_error"] | float  # or a pinball loss's quantile

_MOST_ROUNDS, _MOST_TREES = 1500, 15_000
_PATIENCE, _LEAST_GAIN = 3, 1e-3  # it stops when so many stages have not cut the loss by this share
_SKEWED = 1.0
_HELD_BACK = 0.2
_LARGE = 10_000  # rows from which trees grow larger and steps longer


def lightgbm() -> Any:
    try:
        import lightgbm
    except (ImportError, OSError) as error:
        raise InputError(
            f"LightGBM does not load ({error}).", "It needs OpenMP: libgomp1 on Linux, or libomp on macOS."
        ) from None
    return lightgbm


@cache
def lightgbm_trouble() -> str | None:
    try:
        lightgbm()
    except InputError as error:
        return str(error)
    return None


def row_losses(outputs: Floats, y: Array, loss: Loss) -> Floats:
    """`outputs` is rows by classes or by one, after any further axes."""
    if loss == "log_loss":
        return np.asarray(-np.log(np.maximum(outputs[..., np.arange(len(y)), y], 1e-15)))
    if isinstance(loss, float):
        short = y - outputs[..., 0]
        return np.asarray(np.maximum(loss * short, (loss - 1) * short))
    return np.asarray(np.abs(outputs[..., 0] - y) ** (2 if loss == "squared_error" else 1))


def has_levelled(losses: list[float]) -> bool:
    return len(losses) > _PATIENCE and min(losses[-_PATIENCE:]) >= min(losses[:-_PATIENCE]) * (
        1 - _LEAST_GAIN
    )


class BoostedTrees(Learner):
    """What is None follows from the table. Without `n_estimators`, rows are held back to find it."""

    def __init__(
        self,
        classes: bool = True,
        n_estimators: int | None = None,
        learning_rate: float | None = None,
        num_leaves: int | None = None,
        min_samples_leaf: int | None = None,
        max_features: float = 0.5,
        l2_regularization: float = 3.0,
        loss: str | float | None = None,
        in_time: bool = False,
        random_state: int | None = None,
    ) -> None:
        self.classes = classes
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.num_leaves = num_leaves
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.l2_regularization = l2_regularization
        self.loss = loss
        self.in_time = in_time
        self.random_state = random_state

    @property
    def judged_by(self) -> Loss:
        if self.classes:
            return "log_loss"
        if isinstance(self.loss, float):
            return self.loss
        return "absolute_error" if self.loss == "absolute_error" else "squared_error"

    def stages(
        self, X: Array, y: Array, weights: Floats | None, asked: Array
    ) -> Iterator[tuple[int, Floats]]:
        """Ever more rounds, each time with their number and the outputs for the asked rows."""
        booster = self._start(X, y, weights)
        asked, done, margins = np.ascontiguousarray(asked), 0, 0.0
        most = min(_MOST_ROUNDS, _MOST_TREES // booster.num_model_per_iteration())
        while done < most:
            step, grown = max(10, done // 8), booster.current_iteration()
            # Each thread has a log level of its own, which only a call with parameters sets.
            booster.predict(X[:1], 0, 1, raw_score=True, num_threads=1, verbose=-1)
            _repeat(booster.update, step)
            if not done or booster.current_iteration() > grown:
                margins = margins + booster.predict(asked, grown, step, raw_score=True, num_threads=1)
            done += step
            yield done, self._from_margins(np.asarray(margins))

    def outputs(self, X: Array) -> Floats:
        return self._from_margins(self.booster_.predict(X, raw_score=True, num_threads=1))

    def _learn(self, X: Array, y: Array, weights: Floats | None, units: Ints | None) -> None:
        rounds = self.n_estimators or self._best_rounds(X, y, weights, units)
        booster = self._start(X, y, weights)
        _repeat(booster.update, rounds)
        self.booster_ = lightgbm().Booster(model_str=booster.model_to_string())  # without its training rows

    def _best_rounds(self, X: Array, y: Array, weights: Floats | None, units: Ints | None) -> int:
        units = (
            np.arange(len(y)) if units is None or self.in_time else np.unique(units, return_inverse=True)[1]
        )
        order = np.arange(units.max() + 1)
        if not self.in_time:
            order = np.random.default_rng(self.random_state).permutation(order)
        weights = np.ones(len(y)) if weights is None else weights
        held = order[units] >= (1 - _HELD_BACK) * len(order)
        if not (weights[held].any() and weights[~held].any()):
            return 10
        rounds, losses = [], []
        for done, outputs in self.stages(X[~held], y[~held], weights[~held], X[held]):
            rounds.append(done)
            losses.append(float(weights[held] @ row_losses(outputs, y[held], self.judged_by)))
            if has_levelled(losses):
                break
        return rounds[int(np.argmin(losses))]

    def _start(self, X: Array, y: Array, weights: Floats | None) -> Any:
        count = len(self.classes_) if self.classes else 0
        growth = max(len(y) / _LARGE, 1)
        if count:
            self.objective_ = "multiclass" if count > 2 else "binary"
        else:
            self.objective_ = self._objective(y)
        self.shift_, self.scale_ = 0.0, 1.0
        if not count:  # so that the penalty and LightGBM's 32 bits suit any unit
            logarithmic = self.objective_ in ("tweedie", "poisson")
            self.shift_ = 0.0 if logarithmic else float(y.mean())
            self.scale_ = float(y.mean() / 10 if logarithmic else y.std()) or 1.0
        settings = {
            "objective": self.objective_,
            "num_class": count if count > 2 else 1,
            "learning_rate": self.learning_rate or (0.12 if count > 10 else min(0.06 * growth**0.3, 0.12)),
            "num_leaves": self.num_leaves or min(round(16 * growth**0.6), 127),
            "min_data_in_leaf": self.min_samples_leaf or min(max(len(y) // 200, 3), round(10 * growth**0.6)),
            "feature_fraction": self.max_features if X.shape[1] > 4 else 1.0,
            "lambda_l2": self.l2_regularization,
            "min_data_in_bin": 3 if len(y) > 200 else 1,
            "max_bin": 255,
            "bin_construct_sample_cnt": 30_000,
            "feature_pre_filter": False,
            "seed": (self.random_state or 0) % 2**31,
            "force_col_wise": True,
            "num_threads": 1,
            "verbose": -1,
        }
        if self.objective_ == "quantile":
            settings["alpha"] = self.loss
        weights = None if weights is None else weights / weights.mean()
        rows = lightgbm().Dataset(X, (y - self.shift_) / self.scale_, weight=weights, params=settings)
        return lightgbm().Booster(settings, rows)

    def _objective(self, y: Floats) -> str:
        """Counts and other amounts with a long tail vary more where they are large, as Tweedie's do."""
        known = {"squared_error": "l2", "absolute_error": "l1", "poisson": "poisson", "tweedie": "tweedie"}
        if self.loss is None:
            skewed = y.min() >= 0 and np.mean((y - y.mean()) ** 3) > _SKEWED * y.std() ** 3
            return "tweedie" if skewed else "l2"
        if isinstance(self.loss, float):
            return "quantile"
        if self.loss not in known:
            raise ValueError(f"loss is {self.loss!r}. Choose from: {', '.join(known)}.")
        return known[self.loss]

    def _from_margins(self, margins: Floats) -> Floats:
        if self.objective_ == "multiclass":
            return np.asarray(softmax(margins, axis=1))
        if self.objective_ == "binary":
            return np.asarray(
                expit(np.c_[-margins, margins]) if len(self.classes_) > 1 else 1 + 0 * margins[:, None]
            )
        values = np.exp(margins) if self.objective_ in ("tweedie", "poisson") else margins
        return np.asarray(values[:, None] * self.scale_ + self.shift_)


def _repeat(step: Callable[[], object], times: int) -> None:
    for _ in range(times):
        step()
