"""Windows with too few labels may close without the rest, unless the outcome decides which come first."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from truegauge.arrays import pick
from truegauge.comparison.chance import rank_skill
from truegauge.lifecycle.cycle import Cycle
from truegauge.lifecycle.journal import SKEWED_LABELS
from truegauge.lifecycle.policy.state import Notice
from truegauge.lifecycle.production import Production
from truegauge.monitoring.windows.cutting import has_its_labels

_ROWS_JUDGED = 5000
_SURE = 3  # standard errors


def unless_skewed(cycle: Cycle, production: Production, cuts: list[slice]) -> list[slice]:
    """Those of the windows that are ready to close which come before the first with skewed labels."""
    for position, cut in enumerate(cuts):
        if not _lacks_labels(cycle, cut):
            continue
        # With the rows after it, since a small window alone shows little.
        late = int(cycle.log.excluded(cut.start, cut.stop, "late").sum())
        stop = max(cut.stop, min(cut.start + late + _ROWS_JUDGED, cuts[-1].stop))
        if text := _skewed(cycle, production, cut.start, stop):
            cycle.journal.remember(SKEWED_LABELS, text)
            return cuts[:position]
    cycle.journal.remember(SKEWED_LABELS, None)
    return cuts


def _lacks_labels(cycle: Cycle, cut: slice) -> bool:
    settings, log = cycle.settings.production, cycle.log
    if settings.label_deadline is not None or log.count_labelled(cut.start, cut.stop) == cut.stop - cut.start:
        return False
    (labels, chances), timely = log.outcomes(cut.start, cut.stop), log.timely(cut.start, cut.stop)
    known = pd.notna(labels[timely])
    return bool(known.any()) and not has_its_labels(
        np.where(known, 0, np.nan), pick(chances, timely), settings
    )


def _skewed(cycle: Cycle, production: Production, start: int, stop: int) -> str | None:
    """A sentence, if the labels that these rows have lean to one side.

    Both signs are needed. Coverage that follows the prediction is harmless, and outcomes that differ from
    the predictions may be a real change.
    """
    _, served = cycle.log.served(start, stop, production)
    served = served.take(cycle.log.timely(start, stop))
    truth, outputs = served.truth, served.outputs
    known = ~np.isnan(truth)
    for position in range(outputs.shape[1]):
        expected = outputs[:, position]
        actual = truth[known] if served.probabilities is None else truth[known] == position
        excess = actual - expected[known]
        leaning = rank_skill(expected, known.astype(int), binary=True)
        side = math.copysign(1, leaning.value)
        deviates = side * excess.mean() > _SURE * excess.std() / math.sqrt(len(excess))
        if deviates and abs(leaning.value) > _SURE * leaning.error:
            return (
                f"Only {known.mean():.0%} of the oldest open rows have a label, and some outcomes get theirs "
                "sooner than others. Figures from these would be wrong, so the windows wait for the rest."
            )
    return None


def skewed_labels_notice(cycle: Cycle) -> Iterator[Notice]:
    if text := cycle.journal.recall(SKEWED_LABELS):
        step = "Deliver the other labels. If they will never come, set `label_deadline` and `label_default`."
        yield Notice(key="skewed", reason=text, next_step=step)
