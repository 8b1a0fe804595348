"""What a challenger must show beside the gate, whose one witness is the feed that it learned from.

Each check gives a sentence if the challenger fails it. `tested` are its predictions for rows that it had
not learned from: those of a sibling that was fitted without them, where the model itself has learned them.
"""

import math
from dataclasses import replace

import numpy as np

from truegauge.arrays import Floats
from truegauge.comparison.chance import losses, served_loss, skill
from truegauge.comparison.difference import why_too_few
from truegauge.metrics.losses import pinball
from truegauge.metrics.metric import Batch, Metric
from truegauge.metrics.predictions import Predictions
from truegauge.wording import alike

_TRIMMED = 0.01  # the worst rows, which may be the very ones that spoil a model
_MUCH_WORSE, _FAR_WORSE = 1.25, 1.5  # times the loss
_SWAMPED = 0.2  # the share of the loss that is left without the worst rows
_SURE, _REVERSED = 2, 3  # standard errors


def ships_worse(metric: Metric, shipped: Predictions, tested: Predictions) -> str | None:
    """The model that is registered has also learned these rows, so it should do at least as well."""
    new, old = _losses(metric, shipped), _losses(metric, tested)
    if not _trimmed_mean(new) <= _MUCH_WORSE * _trimmed_mean(old):
        return (
            "On the rows that it was tested on, it does worse once it has learned them than it did without."
        )
    return None


def no_better_than_chance(metric: Metric, tested: Predictions) -> str | None:
    """Rows too few to tell leave that to the gate, which waits for more."""
    found = skill(tested)
    if why_too_few(tested) or math.isnan(found.value) or found.value > _SURE * found.error:
        return None
    if _follows_its_quantile(metric, tested):
        return None
    return (
        f"On {len(tested):,} rows that it had not learned from, it is not clearly better than a constant "
        "guess."
    )


def beside_champion(
    metric: Metric, champion: Predictions, tested: Predictions, *, watched: bool
) -> str | None:
    """What the deciding metric hides. `watched` labels have been judged in their windows already."""
    found = skill(champion)
    if not watched and found.value < -_REVERSED * found.error and not _follows_its_quantile(metric, champion):
        return "The labels are the reverse of what the champion expects, as if they had been inverted."
    return _loses_calibration(metric, champion, tested) or _loses_on_most_rows(metric, champion, tested)


def _follows_its_quantile(metric: Metric, predictions: Predictions) -> bool:
    """Whether it clearly beats a constant. A quantile can follow the spread, and so not rank the labels."""
    if not isinstance(metric.trains_on, float):
        return False
    constant = np.full(len(predictions), np.quantile(predictions.truth, metric.trains_on))
    gains = _losses(metric, replace(predictions, predicted=constant)) - _losses(metric, predictions)
    return bool(
        np.average(gains, weights=predictions.weights)
        > _SURE * gains.std() / math.sqrt(predictions.effective_rows)
    )


def _loses_on_most_rows(metric: Metric, champion: Predictions, tested: Predictions) -> str | None:
    """One wild label can swamp both models' errors, and with them any difference."""
    if champion.n_classes or why_too_few(champion):
        return None
    new, old = _losses(metric, tested), _losses(metric, champion)
    if _trimmed_mean(old) > _SWAMPED * old.mean() or _trimmed_mean(new) <= _FAR_WORSE * _trimmed_mean(old):
        return None
    return "Apart from a few rows that neither model predicts, its errors are far larger than the champion's."


def _loses_calibration(metric: Metric, champion: Predictions, tested: Predictions) -> str | None:
    """A ranking metric cannot see probabilities that have gone wrong."""
    only_ranks = metric.needs_probabilities and metric.better == "higher"
    if not only_ranks or champion.probabilities is None or tested.probabilities is None:
        return None
    excess = losses(tested) - _MUCH_WORSE * losses(champion)
    if np.average(excess, weights=tested.weights) <= _SURE * excess.std() / math.sqrt(tested.effective_rows):
        return None
    new, old = alike(served_loss(tested), served_loss(champion))
    return f"Its probabilities are much worse: its Brier score is {new}, against the champion's {old}."


def _losses(metric: Metric, predictions: Predictions) -> Floats:
    if isinstance(metric.trains_on, float):  # a quantile is meant to lie away from the mean
        return np.asarray(pinball(Batch.of(predictions), metric.trains_on)[0])
    return losses(predictions)


def _trimmed_mean(values: Floats) -> float:
    return float(np.sort(values)[: len(values) - math.ceil(_TRIMMED * len(values)) or 1].mean())
