"""Choices made on out-of-sample predictions, such that no row is scored by a choice that it took part in."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from truegauge.arrays import Array, Floats, Ints
from truegauge.data.dataset import Dataset
from truegauge.metrics.predictions import Predictions
from truegauge.validation.held_out import OutOfSample
from truegauge.validation.plan import Plan

T = TypeVar("T")

_PARTS = 5


def parts_of(plan: Plan, rows: Ints, sizes: Ints) -> Ints:
    """For each prediction, its part. A row or group is in one part, however often it was tested."""
    if 3 <= len(sizes) <= 2 * _PARTS and np.bincount(rows).max() == 1:
        return np.arange(len(sizes)).repeat(sizes)
    groups = plan.resamples.groups
    units = rows if groups is None else groups[rows]
    return np.asarray(np.random.default_rng(plan.seed).permutation(units.max() + 1)[units] % _PARTS)


def cross_fitted(parts: Ints, choose: Callable[[Array], T], apply: Callable[[T, Array], Floats]) -> Floats:
    """Each part's outputs, by what was chosen on the other parts. Both functions take a mask."""
    masks = [parts == part for part in np.unique(parts)]
    outputs = np.concatenate([apply(choose(~mask), mask) for mask in masks])
    return np.asarray(outputs[np.argsort(np.argsort(parts, kind="stable"))])


def outputs_of(said: Predictions) -> Floats:
    return np.asarray(said.outputs, float)


def as_held_out(outputs: Floats, data: Dataset, rows: Ints, sizes: Ints) -> OutOfSample:
    classes, weights = len(data.schema.classes), None if data.weights is None else data.weights[rows]
    if classes:
        said = Predictions(data.y[rows].astype(np.intp), outputs.argmax(axis=1), outputs, weights, classes)
    else:
        said = Predictions(data.y[rows], outputs[:, 0], None, weights)
    return OutOfSample(rows, said, sizes)
