"""Scoring predictions: once, block by block, or under many weightings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from truegauge.arrays import Array, Floats, pick
from truegauge.metrics.metric import Batch, Metric
from truegauge.metrics.predictions import Predictions

_CACHED_CELLS = 2**16  # arrays of this size stay in the processor's cache
_MOST_PAIRS = 2_000_000
_DOUBT = 0.2

PART_OF_A_GROUP = (
    "only some rows of a group get a label, and no weight makes up for a gap in a ranking; label whole groups"
)


@dataclass(frozen=True)
class Score:
    """`variance` is the sampling variance of `value`. An undefined value is NaN, with a `reason`."""

    value: float
    variance: float = math.nan
    reason: str | None = None


def score(metric: Metric, predictions: Predictions) -> Score:
    return score_blocks([metric], predictions, [0])[metric.name][0]


def score_batch(metric: Metric, batch: Batch) -> Floats:
    """The value for each set, NaN where undefined."""
    if _lacks_input(metric, batch):
        return np.full(len(batch.weights), np.nan)
    with np.errstate(all="ignore"):
        values = metric.measure(batch).value
    return np.where(np.isfinite(values), values, np.nan)


def score_weighted(metric: Metric, predictions: Predictions, weights: Array) -> Floats:
    """The value under each row of `weights`, which multiply the predictions' own weights."""
    step = max(8, 8 * _CACHED_CELLS // max(len(predictions), 1))
    chunks = (weights[start : start + step] for start in range(0, max(len(weights), 1), step))
    return np.concatenate([score_batch(metric, Batch.of(predictions, chunk)) for chunk in chunks])


def score_blocks(
    metrics: Sequence[Metric], predictions: Predictions, starts: Sequence[int] | Array
) -> dict[str, list[Score]]:
    """Scores of consecutive blocks of rows. Each runs to the next start, and the last to the end."""
    first = np.asarray(starts, np.intp)
    sizes = np.diff(first, append=len(predictions))
    whole = Batch.of(predictions)
    found = np.full((len(metrics), 2, len(first)), np.nan)
    for blocks in _alike(sizes):
        batch = _padded(whole, first[blocks], sizes[blocks])
        for index, metric in enumerate(metrics):
            value, terms = _terms(metric, batch)
            found[index][:, blocks] = value, np.vecdot(terms, terms) + unseen_variance(metric, batch)

    def describe(metric: Metric, block: int, value: float, variance: float) -> Score:
        if math.isfinite(value):
            return Score(value, variance)
        rows = slice(first[block], first[block] + sizes[block])
        return Score(math.nan, math.nan, why_undefined(metric, predictions.take(rows)))

    return {
        metric.name: [describe(metric, block, *pair) for block, pair in enumerate(pairs.T.tolist())]
        for metric, pairs in zip(metrics, found, strict=True)
    }


def influence(metric: Metric, predictions: Predictions) -> tuple[float, Floats]:
    """The value, and a term per row whose squares sum to its variance.

    Differences of two models' terms on the same rows give the variance of their difference.
    """
    value, terms = _terms(metric, Batch.of(predictions))
    return float(value[0]), terms[0]


def unseen_variance(metric: Metric, batch: Batch, rival: Batch | None = None) -> Floats:
    """For each set, what one more surprising label would add to the variance, or to that of the lead.

    Where a label stands for many rows, a sample often holds none of the rare outcomes that matter most, and
    then seems surest just when it is furthest off. The surprise is as large as is typical of that variance.
    """
    if batch.chances is None or batch.n_classes != 2 or metric.custom or metric.by_group:
        return np.zeros(len(batch.weights))
    if _lacks_input(metric, batch) or (rival is not None and _lacks_input(metric, rival)):
        return np.zeros(len(batch.weights))
    with np.errstate(all="ignore"):
        swings = _swings(metric, batch) - (0 if rival is None else _swings(metric, rival))
        jumps = (swings * batch.weights) ** 2 * (1 - batch.chances)
        stated = batch.predicted if batch.probabilities is None else batch.probability(1)
        positive = with_doubt(stated.clip(0, 1), batch.weights)
        shares = jumps * positive * (1 - positive)
        return np.asarray(np.nan_to_num(np.vecdot(shares, jumps) / shares.sum(axis=1)))


def with_doubt(positive: Array, weights: Floats) -> Floats:
    """Probabilities of the positive class, moved toward their mean, since no model is as sure as it says."""
    mean = np.vecdot(positive, weights) / weights.sum(axis=-1)
    return np.asarray((1 - _DOUBT) * positive + _DOUBT * mean[..., None])


def _swings(metric: Metric, batch: Batch) -> Floats:
    """How each row's influence would change with the other of two classes as its label."""

    def twice(values: Array) -> Array:
        return np.concatenate([values, values], axis=-1)

    both = Batch(
        np.concatenate([batch.truth, 1 - batch.truth], axis=1),
        twice(batch.predicted),
        None if batch.probabilities is None else twice(batch.probabilities),
        np.concatenate([batch.weights, np.zeros_like(batch.weights)], axis=1),
        batch.n_classes,
    )
    seen, other = np.split(metric.measure(both).influence(), 2, axis=1)
    return np.asarray(other - seen)


def why_undefined(metric: Metric, predictions: Predictions) -> str:
    if not len(predictions) or (predictions.weights is not None and not predictions.weights.any()):
        return "there are no rows to score"
    batch = Batch.of(predictions)
    if lacking := _lacks_input(metric, batch):
        return lacking
    if metric.by_group and batch.groups is not None and (blank := np.count_nonzero(batch.group_codes < 0)):
        return f"the group is blank in {blank:,} of {len(predictions):,} rows"
    zeros = np.count_nonzero(predictions.truth == 0)
    return metric.undefined.format(zeros=f"{zeros:,} of {len(predictions):,} rows")


def no_information(metric: Metric, predictions: Predictions) -> float:
    """The score over all pairs of one row's truth with any row's prediction.

    Past two million pairs, evenly spaced quantiles or rows stand in for the rest.
    """
    if metric.no_information is not None:
        return metric.no_information
    rows, classes = len(predictions), predictions.n_classes
    if metric.by_group or metric.counts_rows:  # pairs would be other groups, or more rows
        tied = np.full((rows, classes), 1 / classes) if classes else None
        guess = np.zeros(rows, np.intp) if classes else np.full(rows, predictions.truth.mean())
        return score(metric, replace(predictions, predicted=guess, probabilities=tied)).value
    naive = None
    weights = np.ones(rows) if predictions.weights is None else predictions.weights
    if classes:
        truths = np.arange(classes)
        shares: Array = np.bincount(predictions.truth, weights, classes)
        kept = np.arange(0, rows, -(-rows * classes**2 // (2 * _MOST_PAIRS)))
    else:
        step = -(-rows // math.isqrt(_MOST_PAIRS))
        sample, kept = (
            np.argsort(each)[step // 2 :: step] for each in (predictions.truth, predictions.predicted)
        )
        truths, shares = predictions.truth[sample], weights[sample]
        naive = pick(predictions.naive, sample.repeat(len(kept)))
    pairs = replace(
        predictions.take(np.tile(kept, len(truths))),
        truth=truths.repeat(len(kept)),
        weights=np.outer(shares, weights[kept]).ravel(),
        naive=naive,
    )
    return float(score_batch(metric, Batch.of(pairs))[0])


def _lacks_input(metric: Metric, batch: Batch) -> str | None:
    if not batch.weights.size:
        return "there are no rows to score"
    if metric.needs_probabilities and batch.n_classes and batch.probabilities is None:
        return "the model gives no probabilities"
    if "groups" in metric.requires and batch.groups is None:
        return "the rows have no group"
    if "naive" in metric.requires and batch.naive is None:
        return "the rows have no naive forecast"
    if metric.by_group and _splits_groups(batch):
        return PART_OF_A_GROUP
    return None


def _splits_groups(batch: Batch) -> bool:
    if batch.chances is None or batch.groups is None:
        return False
    codes, chances = batch.group_codes.ravel(), batch.chances.ravel()
    some_row = np.zeros(codes.max() + 2)
    some_row[codes] = chances
    return bool((some_row[codes] != chances).any())


def _terms(metric: Metric, batch: Batch) -> tuple[Floats, Floats]:
    if _lacks_input(metric, batch):
        return np.full(len(batch.weights), np.nan), np.full_like(batch.weights, np.nan)
    with np.errstate(all="ignore"):
        value, derivative = metric.measure(batch)
        correction = np.where(batch.sizes > 1, np.sqrt(batch.sizes / (batch.sizes - 1)), np.nan)
        return value, derivative() * batch.weights * correction[:, None]


def _alike(sizes: Array) -> list[Array]:
    """The blocks that have rows, in groups within a factor of two in size, so that padding stays cheap."""
    magnitude = np.frexp(sizes)[1]
    groups = []
    for each in np.unique(magnitude[sizes > 0]):
        blocks = np.flatnonzero(magnitude == each)
        step = max(1, _CACHED_CELLS >> int(each))
        groups += [blocks[start : start + step] for start in range(0, len(blocks), step)]
    return groups


def _padded(whole: Batch, first: Array, sizes: Array) -> Batch:
    columns = np.arange(sizes.max())
    rows = first[:, None] + np.minimum(columns, sizes[:, None] - 1)
    return Batch(
        whole.truth[0, rows],
        whole.predicted[0, rows],
        None if whole.probabilities is None else np.array([each[0, rows] for each in whole.probabilities]),
        whole.weights[0, rows] * (columns < sizes[:, None]),
        whole.n_classes,
        None if whole.groups is None else whole.groups[0, rows],
        None if whole.naive is None else whole.naive[0, rows],
        None if whole.chances is None else whole.chances[0, rows],
    )
