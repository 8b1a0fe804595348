"""The signs of a broken target, in one window's labels and beside those of earlier windows.

A real change can be learned about as well as what came before, and leaves the labels' unit and variety
alone. docs/methods.md explains how they are told apart.
"""

import math
from collections.abc import Callable, Sequence
from statistics import median
from typing import Literal

import numpy as np
import pandas as pd
import scipy

from truegauge.arrays import Array, Floats, Ints
from truegauge.comparison.chance import Skill, centred_ranks, served_loss, skill
from truegauge.metrics.groups import group_codes
from truegauge.metrics.predictions import Predictions
from truegauge.monitoring.columns.blocks import as_floats
from truegauge.monitoring.records import LabelSigns
from truegauge.monitoring.samples import Sample

LabelFault = Literal["leak", "constant", "stuck", "scale", "out_of_range", "reversed", "noisy", "noise"]
NEVER_NORMAL: tuple[LabelFault, ...] = ("leak", "constant", "noise")

FEWEST_LABELS = 50
_SURE = 3  # standard errors
_FAINT = 1.5  # standard errors: less is no skill at all
_FALLEN = 0.6  # of the usual skill
_TELLING = 0.75  # a feature that leaves less of the labels' variance is remembered
_GIVEN_AWAY, _FAR_CLOSER = 0.3, 0.4  # of the variance, and of what the feature or the model used to leave
_LESS_VARIETY = 0.5
_MORE_OF_ONE_NUMBER = 0.1
_LEAST_FACTOR = math.log(1.4)
_CROSSED = 0.25  # of the usual skill, which other names for the classes would bring back


def label_signs(sample: Sample, *, by_group: bool = False) -> LabelSigns | None:
    """Of labelled rows. None where they are too few to judge. `by_group`: each window has its own groups."""
    predictions, weights = sample.predictions, sample.weights
    if round(predictions.effective_rows) < FEWEST_LABELS or not weights.any():
        return None
    values, places = np.unique(predictions.truth, return_inverse=True)
    counts = np.bincount(places, weights)
    found = skill(predictions)
    variance, left, left_by_model = _variance_left(sample)
    design_effect = 1.0
    if by_group and predictions.groups is not None:
        codes = group_codes(predictions.groups)
        design_effect = _design_effect(predictions.truth, codes)
        # A feature of the whole group tells a few groups apart, but gives away none of their rows.
        varies = sample.columns.groupby(codes).nunique(dropna=False).max() > 1
        left = {name: share for name, share in left.items() if varies[name]}
    signs = LabelSigns(
        rows=round(predictions.effective_rows),
        commonest=float(values[counts.argmax()]),
        variety=1 - counts.max() / counts.sum(),
        loss=served_loss(predictions),
        skill=found.value,
        error=found.error * math.sqrt(design_effect),
        design_effect=design_effect,
        variance=variance,
        left_by_model=left_by_model,
        left_by={name: share for name, share in left.items() if share < _TELLING},
    )
    if predictions.n_classes > 2:
        return signs.but(renamed_skill=_skill_when_renamed(predictions))
    if predictions.n_classes:
        return signs
    truth = predictions.truth
    low, middle, high = _quantiles(truth, [0.05, 0.5, 0.95], predictions.weights)
    size, predicted_size = (_size(each, predictions.weights) for each in (truth, predictions.predicted))
    return signs.but(low=low, middle=middle, high=high, size=size, predicted_size=predicted_size)


def _design_effect(truth: Array, codes: Ints) -> float:
    if np.ptp(truth) == 0:
        return 1.0
    centred = truth - truth.mean()
    totals = np.bincount(codes[codes >= 0], centred[codes >= 0])
    return max(float(totals @ totals / (centred @ centred)), 1.0)


def _size(values: Floats, weights: Floats | None) -> float:
    """Of the larger ones, so that many zeros do not decide it."""
    return _quantiles(np.abs(values), [0.8], weights)[0]


def _quantiles(values: Floats, shares: list[float], weights: Floats | None) -> list[float]:
    found = np.quantile(
        values, shares, method="linear" if weights is None else "inverted_cdf", weights=weights
    )
    return [float(each) for each in found]


def _variance_left(sample: Sample) -> tuple[float, dict[str, float], float]:
    """The labels' variance, and the share of it that each feature leaves, and the model.

    It is estimated from neighbours in the feature's order, which suits numbers, categories and blanks alike.
    """
    predictions = sample.predictions
    shuffled = np.random.default_rng(0).permutation(len(sample))  # or ties would stay in time order
    truth = predictions.truth[shuffled]
    if predictions.n_classes:
        variance = 1 - float(((np.bincount(truth) / len(truth)) ** 2).sum())
    else:
        truth = centred_ranks(truth) / len(truth)
        variance = 2 * float(truth.var())
    if np.ptp(truth) == 0:
        return 0.0, {}, 1.0
    columns = [*(as_floats(column) for _, column in sample.columns.items()), sample.output]
    steps = np.diff(truth[_stable_order(np.array(columns).take(shuffled, axis=1))], axis=1)
    *left, by_model = ((steps != 0 if predictions.n_classes else steps**2).mean(axis=1) / variance).tolist()
    return variance, dict(zip(sample.columns, left, strict=True)), by_model


def _stable_order(lines: Floats) -> Ints:
    """As a stable `argsort` of each line, in a third of the time: only the other kind has vector code."""
    lines, length = np.fmin(lines, np.inf), lines.shape[1]  # blanks last, and equal to each other
    order, ordered = lines.argsort(), np.sort(lines)
    order[:, 1:] += np.cumsum(ordered[:, 1:] != ordered[:, :-1], axis=1) * length
    return np.asarray(np.sort(order) % length)


def _skill_when_renamed(predictions: Predictions) -> float | None:
    table = np.zeros((predictions.n_classes,) * 2)
    np.add.at(
        table,
        (predictions.truth, predictions.predicted),
        1 if predictions.weights is None else predictions.weights,
    )
    _, names = scipy.optimize.linear_sum_assignment(table, maximize=True)
    renamed = Predictions(
        names[predictions.truth], predictions.predicted, None, predictions.weights, predictions.n_classes
    )
    value = skill(renamed).value
    return None if math.isnan(value) else value


def leaking_feature(now: LabelSigns, past: Sequence[LabelSigns]) -> str | None:
    # Labels that have only become more varied are easy to tell apart, without being given away.
    stretch = max(now.variance / (median(each.variance for each in past) or math.inf), 1)
    by_model = median(each.left_by_model for each in past)
    for name, left in sorted(now.left_by.items(), key=lambda pair: pair[1]):
        usual = min(by_model, *(each.left_by.get(name, 1.0) for each in past))
        if left * stretch < min(_GIVEN_AWAY, _FAR_CLOSER * usual):
            return name
    return None


def wrong_values(now: LabelSigns, past: Sequence[LabelSigns]) -> LabelFault | None:
    """What shows in the labels themselves."""
    least_variety = min(each.variety for each in past)
    design_effect = max(each.design_effect for each in (*past, now)) if now.variety else 1.0
    cases = now.rows / design_effect
    expected = least_variety * cases
    if now.variety < _LESS_VARIETY * least_variety and now.variety * cases < expected - _SURE * expected**0.5:
        return "stuck" if now.variety else "constant"
    if now.size is None:
        return None
    if 1 - now.variety > 2 * (1 - least_variety) + _MORE_OF_ONE_NUMBER:
        return "stuck"
    if _rescaled(now, past):
        return "scale"
    low, high = min(each.low for each in past), max(each.high for each in past)
    reach = high - low
    return "out_of_range" if reach and not low - reach <= now.middle <= high + reach else None


def _rescaled(now: LabelSigns, past: Sequence[LabelSigns]) -> bool:
    """A unit changes at once, stretches the spread too, and leaves the predictions behind."""
    figures = [[each.size, each.predicted_size, each.high - each.low] for each in (*past, now)]
    with np.errstate(all="ignore"):
        sizes = np.log(np.array(figures, float))
    if not np.isfinite(sizes).all():
        return False
    step, _, stretch = sizes[-1] - sizes[-2]
    *gaps, gap = np.sign(step) * (sizes[:, 0] - sizes[:, 1])
    beyond = gap - max(gaps) > max(_LEAST_FACTOR, np.ptp(gaps))
    return bool(abs(step) > _LEAST_FACTOR and stretch / step > 0.5 and beyond)


def _skills(past: Sequence[LabelSigns]) -> list[float]:
    """A model that ranked sound labels the wrong way round says nothing of what is usual."""
    return [each.skill for each in past if each.skill is not None and not _is_reversed(each)]


def _is_reversed(signs: LabelSigns) -> bool:
    return signs.skill is not None and signs.error is not None and signs.skill < -_SURE * signs.error


def usual_skill(past: Sequence[LabelSigns]) -> float:
    return median(_skills(past) or [0.0])


def has_fallen(now: LabelSigns, past: Sequence[LabelSigns]) -> bool:
    """Whether the model's skill is far below its usual one, and below any that it has had of late."""
    skills, usual = _skills(past), usual_skill(past)
    if now.skill is None or now.error is None or usual <= 0:
        return False
    return now.skill < min(_FALLEN * usual, usual - _SURE * now.error, min(skills) - now.error)


def goes_on(fault: str | None, now: LabelSigns) -> bool:
    """Whether the last window's fault lasts. That takes less evidence, or it would come and go."""
    return fault == "reversed" and now.skill is not None and now.skill < 0


def _crossed(now: LabelSigns, usual: float) -> bool:
    if now.renamed_skill is None or now.skill is None or now.error is None:
        return False
    gain = now.renamed_skill - now.skill
    return gain > max(_CROSSED * usual, _SURE * now.error) and now.renamed_skill > _FALLEN * usual


def why_fallen(
    now: LabelSigns,
    past: Sequence[LabelSigns],
    rows: Callable[[], Sample],
    earlier: Callable[[], Sample | None],
) -> LabelFault | None:
    """None where the new labels can be learned: a drop. `earlier` gives sound rows to compare that with."""
    assert now.skill is not None and now.error is not None
    if _is_reversed(now) or _crossed(now, usual_skill(past)):
        return "reversed"
    sample, sound = rows(), earlier()
    if sound is None or sample.columns.empty:
        return None
    before, after = (_learnable(each) for each in (sound.thinned(len(sample)), sample))
    best = max(after.value, now.skill)
    if not best < min(_FALLEN * before.value, before.value - _FAINT * math.hypot(before.error, after.error)):
        return None
    return "noise" if after.value < _FAINT * after.error and now.skill < _FAINT * now.error else "noisy"


def _learnable(sample: Sample) -> Skill:
    """The skill of a small forest, on the rows that each tree did not see."""
    from sklearn.ensemble import RandomForestRegressor

    truth, classes, weights = (
        sample.predictions.truth,
        sample.predictions.n_classes,
        sample.predictions.weights,
    )
    X = pd.DataFrame({name: as_floats(column) for name, column in sample.columns.items()}).rank()
    forest = RandomForestRegressor(40, min_samples_leaf=5, max_features=0.5, oob_score=True, random_state=0)
    y: Array = np.eye(classes)[truth] if classes else centred_ranks(truth)
    guessed = forest.fit(X, y).oob_prediction_
    if not classes:
        return skill(Predictions(truth, guessed, None, weights, 0))
    return skill(Predictions(truth, guessed.argmax(axis=1), guessed, weights, classes))
