"""Our own learners on a plan's resamples, and choices that score no row that took part in them.

Each resample is encoded once for all learners. Their fits release Python's lock, so threads use the
cores with no processes to start.
"""

import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import clone

from truegauge.arrays import Array, Floats, Ints, pick
from truegauge.data.dataset import Dataset
from truegauge.metrics.predictions import Predictions
from truegauge.models.learners.boosting import has_levelled, row_losses
from truegauge.validation.plan import Plan
from truegauge.validation.techniques import OutOfSample

S = TypeVar("S")
T = TypeVar("T")

MOST_RESAMPLES = 25  # all are in memory at once

Option = TypeVar("Option")

_PARTS = 5


def in_threads(work: Callable[[S], T], items: Iterable[S], n_jobs: int) -> list[T]:
    if effective_n_jobs(n_jobs) == 1:
        return [work(item) for item in items]
    # Fits silence warnings, which threads would undo in the wrong order.
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(effective_n_jobs(n_jobs)) as pool:
        return list(pool.map(work, items))


class _Fold(NamedTuple):
    X: Array
    y: Array
    weights: Floats | None
    test: Ints
    asked: Array


@dataclass(eq=False)
class Folds:
    data: Dataset
    plan: Plan
    encoder: Any
    n_jobs: int
    _folds: list[_Fold] = field(init=False)

    def __post_init__(self) -> None:
        self._folds = in_threads(self._encode, self.plan.resamples, self.n_jobs)

    def fit(self, learner: Any, start: int, stop: int) -> OutOfSample:
        def outputs(fold: _Fold) -> Floats:
            model = self._seeded(learner).fit(fold.X, fold.y, fold.weights)
            return self._complete(model, model.outputs(fold.asked))

        folds = self._folds[start:stop]
        return as_held_out(np.vstack(in_threads(outputs, folds, self.n_jobs)), self.data, *_tested(folds))

    def boost(self, learner: Any) -> tuple[int, OutOfSample]:
        """All resamples grow in step until their test rows gain no more. Also gives the best round.

        So no training rows are held back. Each row is scored at the round that was best for the other rows.
        """
        models = [self._seeded(learner) for _ in self._folds]
        growing = [
            model.stages(fold.X, model.note_target(fold.y), fold.weights, fold.asked)
            for model, fold in zip(models, self._folds, strict=True)
        ]
        rows, sizes = _tested(self._folds)
        weights = np.ones(len(rows)) if self.data.weights is None else self.data.weights[rows]
        parts = parts_of(self.plan, rows, sizes)
        rounds: list[int] = []
        staged: list[Floats] = []  # by stage
        losses: list[Array] = []  # by stage and part
        while not has_levelled([each.sum() for each in losses]):
            stage = in_threads(lambda each: next(each, None), growing, self.n_jobs)
            reached = [each for each in stage if each is not None]
            if len(reached) < len(stage):
                break
            outputs = np.vstack([self._complete(m, each[1]) for m, each in zip(models, reached, strict=True)])
            rounds.append(reached[0][0])
            staged.append(outputs)
            by_row = row_losses(outputs, self.data.y[rows], learner.judged_by)
            losses.append(np.bincount(parts, weights * by_row))

        def best(among: Array) -> int:
            return int(np.array(losses)[:, np.unique(parts[among])].sum(axis=1).argmin())

        outputs = cross_fitted(parts, best, lambda stage, mask: staged[stage][mask])
        return rounds[best(parts >= 0)], as_held_out(outputs, self.data, rows, sizes)

    def _seeded(self, estimator: Any) -> Any:
        seed = self.plan.seed if estimator.random_state is None else estimator.random_state
        return clone(estimator).set_params(random_state=seed)

    def _encode(self, resample: tuple[Ints, Ints]) -> _Fold:
        (train, test), data, groups = resample, self.data, self.plan.resamples.groups
        encoder, y = self._seeded(self.encoder), data.y[train]
        X = encoder.fit_transform(data.X.iloc[train], y, train if groups is None else groups[train])
        weights = pick(data.weights, train)
        return _Fold(X, y, weights, test, encoder.transform(data.X.iloc[test]))

    def _complete(self, model: Any, outputs: Floats) -> Floats:
        """The outputs as the model predicts them, with a column for any class that its rows lacked."""
        if not np.isfinite(outputs).all():
            raise ValueError("predictions that are not finite numbers")
        if not model.classes:
            return np.asarray(outputs.clip(model.floor_))
        complete = np.zeros((len(outputs), len(self.data.schema.classes)))
        complete[:, model.classes_] = outputs
        return complete


def _tested(folds: list[_Fold]) -> tuple[Ints, Ints]:
    return np.concatenate([fold.test for fold in folds]), np.array([len(fold.test) for fold in folds])


def parts_of(plan: Plan, rows: Ints, sizes: Ints) -> Ints:
    """The part of each prediction. A row or group is in one part, however often it was tested."""
    if 3 <= len(sizes) <= 2 * _PARTS and np.bincount(rows).max() == 1:
        return np.arange(len(sizes)).repeat(sizes)
    groups = plan.resamples.groups
    units = rows if groups is None else groups[rows]
    return np.asarray(np.random.default_rng(plan.seed).permutation(units.max() + 1)[units] % _PARTS)


def cross_fitted(
    parts: Ints, choose: Callable[[Array], Option], apply: Callable[[Option, Array], Floats]
) -> Floats:
    """Each part's outputs, by what was chosen on the other parts. Both functions take a mask."""
    masks = [parts == part for part in np.unique(parts)]
    outputs = np.concatenate([apply(choose(~mask), mask) for mask in masks])
    return np.asarray(outputs[np.argsort(np.argsort(parts, kind="stable"))])


def outputs_of(predictions: Predictions) -> Floats:
    return np.asarray(predictions.outputs, float)


def as_held_out(outputs: Floats, data: Dataset, rows: Ints, sizes: Ints) -> OutOfSample:
    tested = data.with_outputs(data.y).take(rows)
    if not tested.n_classes:
        return OutOfSample(rows, replace(tested, predicted=outputs[:, 0]), sizes)
    truth, predicted = tested.truth.astype(np.intp), outputs.argmax(axis=1)
    return OutOfSample(rows, replace(tested, truth=truth, predicted=predicted, probabilities=outputs), sizes)
