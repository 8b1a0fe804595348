"""Features that give the target away, alone, together, or through what a date or a text holds."""

import warnings
from collections.abc import Iterable, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Floats
from truegauge.data.dataset import Dataset
from truegauge.data.finding import Finding
from truegauge.models.learners.columns import Words, days_of
from truegauge.models.learners.encoder import MOST_DATES_PAIRED, Encoder, kind_of
from truegauge.wording import enumerated, inflected

_MOST_ROWS = 10_000  # a leak shows in any sample
_MOST_COMBINED = 500
_LEAST_ROWS = 30  # on fewer rows or events, a perfect fit can be chance
_LEAST_EVENTS = 10
_NEARLY_ALL = 0.02  # the share of a constant guess's mistakes that a leak may leave
_NEARLY_EXACT = 1e-5  # the share of the target's variance that a leak may leave
_EXACT = 1e-12
_ROWS_PER_LEVEL = 5
_EVENTS_PER_WEIGHT = 10

_NUMBER_IN_TEXT = r"(-?\d+(?:\.\d+)?)"


class Clue(NamedTuple):
    names: tuple[str, ...]  # the features that it comes from
    values: Floats


def leaks(dataset: Dataset, *, separable: bool) -> list[Finding]:
    """`separable`: some model all but separates the two classes, so try a linear combination too."""
    if len(dataset) > _MOST_ROWS:
        dataset = dataset.take(np.random.default_rng(0).choice(len(dataset), _MOST_ROWS, replace=False))
    if len(dataset) < _LEAST_ROWS:
        return []
    if dataset.schema.task == "regression":
        return _numbers_from_one(dataset) or _numbers_from_several(dataset)
    if len(dataset) - np.bincount(dataset.y).max() < _LEAST_EVENTS:
        return []
    return _classes_from_one(dataset) or (_classes_from_several(dataset) if separable else [])


def _finding(names: Iterable[str], dataset: Dataset, evidence: str, *, exact: bool) -> Finding:
    features = [repr(name) for name in names]
    subject = inflected(len(features), "The feature", "A linear combination of")
    return Finding(
        "leak",
        f"{subject} {enumerated(features)} gives away {dataset.schema.target!r}: {evidence}.",
        "Leave out with `ignore` (--ignore) whatever is not known at the time of prediction.",
        blocks_promotion=exact,
    )


def _classes_from_one(dataset: Dataset) -> list[Finding]:
    y, rows, derived = dataset.y, len(dataset), list(clues(dataset))
    guessing = rows - np.bincount(y).max()
    splits: list[tuple[tuple[str, ...], Array]] = [
        ((name,), pd.factorize(dataset.X[name])[0] + 1) for name in dataset.schema.features
    ]
    splits += [(names, _ranges(values, y)) for names, values in (*_numbers(dataset), *derived)]
    splits += [(names, pd.factorize(values)[0] + 1) for names, values in derived]
    fewest: dict[tuple[str, ...], int] = {}
    for names, levels in splits:
        if levels.max() * _ROWS_PER_LEVEL <= rows:
            fewest[names] = min(_mistakes(levels, y), fewest.get(names, rows))
    found = {
        names: (f"alone it gets {rows - mistakes:,} of {rows:,} rows right", mistakes == 0)
        for names, mistakes in fewest.items()
        if mistakes <= _NEARLY_ALL * guessing
    }
    return _findings(found, dataset)


def _numbers(dataset: Dataset) -> list[Clue]:
    return [Clue((name,), dataset.X[name].to_numpy()) for name in dataset.schema.numeric]


def _findings(found: dict[tuple[str, ...], tuple[str, bool]], dataset: Dataset) -> list[Finding]:
    """`found` holds the evidence, and whether it is exact. A pair is named only if neither leaks alone."""
    return [
        _finding(names, dataset, evidence, exact=exact)
        for names, (evidence, exact) in found.items()
        if len(names) == 1 or not any((name,) in found for name in names)
    ]


def _ranges(values: Floats, y: Array) -> Array:
    """A level for each class's range of values, cut where neighbours part best, and 0 for missing."""
    known = np.flatnonzero(~np.isnan(values))
    distinct, position = np.unique(values[known], return_inverse=True)
    labels = y[known]
    classes = np.unique(labels)
    order = classes[np.argsort(np.bincount(labels, position)[classes] / np.bincount(labels)[classes])]
    rank = np.zeros(y.max() + 1, np.intp)
    rank[order] = np.arange(len(order))
    cuts = [
        np.bincount(position, np.where(rank[labels] < each, 1, -1), len(distinct)).cumsum().argmax()
        for each in range(1, len(order))
    ]
    levels = np.zeros(len(y), np.intp)
    levels[known] = 1 + np.searchsorted(np.sort(cuts), position)
    return levels


def _mistakes(levels: Array, y: Array) -> int:
    """The mistakes made by guessing each level's most common class."""
    classes = y.max() + 1
    counts = np.bincount(levels * classes + y, minlength=(levels.max() + 1) * classes)
    return int(len(y) - counts.reshape(-1, classes).max(axis=1).sum())


def _numbers_from_one(dataset: Dataset) -> list[Finding]:
    """Leaks of a number. Ranks also catch the target's logarithm, or the target in other units."""
    found: dict[tuple[str, ...], tuple[str, bool]] = {}
    target = pd.Series(dataset.y).rank().to_numpy()
    for names, values in (*_numbers(dataset), *clues(dataset)):
        ranks = pd.Series(values).rank().to_numpy()
        known = ~np.isnan(ranks)
        if known.sum() < max(_LEAST_ROWS, len(dataset) / 2):
            continue
        truth = target if known.all() else pd.Series(dataset.y[known]).rank().to_numpy()
        with np.errstate(all="ignore"):
            correlation = np.corrcoef(ranks[known], truth)[0, 1]
        left = 1 - correlation**2
        if left < 10 * _NEARLY_EXACT:
            found[names] = f"their rank correlation is {correlation:.5g}", bool(left < _EXACT)
    for name in dataset.schema.categorical:
        levels = pd.factorize(dataset.X[name], use_na_sentinel=False)[0]
        if levels.max() * _ROWS_PER_LEVEL <= len(dataset) and dataset.y.std():
            means = np.bincount(levels, dataset.y) / np.bincount(levels)
            left = np.var(dataset.y - means[levels]) / dataset.y.var()
            if left < _NEARLY_EXACT:
                found[(name,)] = f"R² is {1 - left:.6g}", bool(left < _EXACT)
    return _findings(found, dataset)


def _standardised(dataset: Dataset) -> pd.DataFrame | None:
    """The numbers and dates, or None where they are so many that they could fit anything."""
    X = pd.concat([dataset.X[list(dataset.schema.numeric)], pd.DataFrame(dates_of(dataset))], axis=1)
    if not 2 <= X.shape[1] <= min(_MOST_COMBINED, len(X) / 5):
        return None
    return ((X - X.mean()) / X.std()).fillna(0.0)


def _numbers_from_several(dataset: Dataset) -> list[Finding]:
    X = _standardised(dataset)
    if X is None or not dataset.y.std():
        return []
    y = (dataset.y - dataset.y.mean()) / dataset.y.std()
    weights = np.linalg.lstsq(X.to_numpy(), y)[0]
    left = np.mean((y - X.to_numpy() @ weights) ** 2)
    if left >= _NEARLY_EXACT:
        return []
    names = X.columns[abs(weights) > max(np.sqrt(left), 1e-6)]
    return [_finding(names, dataset, f"R² is {1 - left:.6g}", exact=bool(left < _EXACT))]


def _classes_from_several(dataset: Dataset) -> list[Finding]:
    from sklearn.linear_model import LogisticRegression

    X = _standardised(dataset)
    if X is None or np.bincount(dataset.y).min() < _LEAST_ROWS + _EVENTS_PER_WEIGHT * X.shape[1]:
        return []
    with warnings.catch_warnings(action="ignore"):  # separable classes never converge
        model = LogisticRegression(C=1e8, solver="newton-cholesky", tol=1e-10).fit(X.to_numpy(), dataset.y)
    if (model.predict(X.to_numpy()) != dataset.y).any():
        return []
    weights = abs(model.coef_[0])
    # Classes that are simply far apart look the same, so this one warns and does not block.
    evidence = f"it separates the classes in all {len(X):,} rows"
    return [_finding(X.columns[weights > 0.1 * weights.max()], dataset, evidence, exact=False)]


def dates_of(dataset: Dataset) -> dict[str, Floats]:
    return {name: days_of(dataset.X[name]) for name in _of_kind(dataset, "date")}


def clues(dataset: Dataset) -> Iterator[Clue]:
    dates = dates_of(dataset)
    for name in dates:
        days = days_of(dataset.X[name], local=True)
        for values in (days, np.floor(days) % 7, np.round(days % 1 * 24, 6) // 1):
            yield Clue((name,), values)
    for first, second in combinations(list(dates)[:MOST_DATES_PAIRED], 2):
        yield Clue((first, second), dates[second] - dates[first])
    for name in _of_kind(dataset, "text"):
        for values in _from_text(dataset.X[name], dataset):
            yield Clue((name,), values)


def _of_kind(dataset: Dataset, kind: str) -> list[str]:
    ids = {each.name for each in dataset.schema.spare if each.reason == "id_like_column"}
    return [name for name in dataset.schema.features if name not in ids and kind_of(dataset.X[name]) == kind]


def _from_text(text: pd.Series, dataset: Dataset) -> Iterator[Floats]:
    """A text's first numbers and its last; and for classes, what other rows teach of its wording."""
    numbers = text.str.replace(r"(\d),(\d{3})", r"\1\2", regex=True).str.findall(_NUMBER_IN_TEXT)
    for place in (0, 1, 2, -1):
        yield np.array([float(each[place]) if _has(each, place) else np.nan for each in numbers])
    if dataset.schema.classes:
        lengths, *scores = Words.learn(text, Encoder(random_state=0).lesson(dataset.y, None))[1]
        yield np.where(text.isna(), np.nan, lengths)
        yield scores[0] if len(scores) == 1 else np.argmax(scores, axis=0).astype(float)


def _has(numbers: object, place: int) -> bool:
    return isinstance(numbers, list) and len(numbers) > max(place, 0)
