"""Windows with too few labels may close without the rest, unless the outcome decides which come first."""

import math
from collections.abc import Iterator
from pathlib import PurePath

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Floats, pick
from truegauge.comparison.chance import rank_skill
from truegauge.comparison.difference import why_too_few
from truegauge.lifecycle.cycle import Cycle
from truegauge.lifecycle.journal import LABELS_CATCH_UP, SHEETS, SKEWED_LABELS
from truegauge.lifecycle.policy.levels import baseline_level
from truegauge.lifecycle.policy.state import Notice
from truegauge.lifecycle.production import Production
from truegauge.lifecycle.steps.coverage import coverage_notice
from truegauge.metrics.predictions import Predictions, output_of
from truegauge.metrics.score import score
from truegauge.monitoring.alarms.shortfall import excess
from truegauge.monitoring.coverage.bands import Labelling, find_coverage
from truegauge.monitoring.estimates.outlook import LABELLED
from truegauge.monitoring.samples import Sample
from truegauge.monitoring.windows.cutting import has_its_labels
from truegauge.wording import alike, listed

_ROWS_JUDGED = 5000
_ROWS_AT_HAND = 50_000
_SURE = 3  # standard errors


def unless_skewed(cycle: Cycle, production: Production, cuts: list[slice]) -> list[slice]:
    """Those of the windows that are ready to close which come before the first with skewed labels."""
    any_lack = bool(cuts) and not _fully_labelled(cycle, slice(cuts[0].start, cuts[-1].stop))
    for position, cut in enumerate(cuts):
        if not (any_lack and _lacks_labels(cycle, cut)):
            continue
        # With the rows after it, since a small window alone shows little.
        late = int(cycle.log.excluded(cut.start, cut.stop, "late").sum())
        stop = max(cut.stop, min(cut.start + late + _ROWS_JUDGED, cuts[-1].stop))
        if text := _skewed(cycle, production, cut.start, stop):
            cycle.journal.remember(SKEWED_LABELS, text)
            return cuts[:position]
    cycle.journal.remember(SKEWED_LABELS, None)
    return cuts


def _fully_labelled(cycle: Cycle, rows: slice) -> bool:
    return bool(cycle.log.count_labelled(rows.start, rows.stop) == rows.stop - rows.start)


def _chances(cycle: Cycle, start: int, stop: int) -> Floats:
    return np.nan_to_num(cycle.log.label_chances(start, stop), nan=1.0)


def _lacks_labels(cycle: Cycle, cut: slice) -> bool:
    settings, log = cycle.settings.production, cycle.log
    if settings.label_deadline is not None or _fully_labelled(cycle, cut):
        return False
    labels, chances = log.outcomes(cut.start, cut.stop)
    countable = log.fit_to_count(cut.start, cut.stop)
    known = pd.notna(labels[countable])
    y = np.where(known, 0, np.nan)
    return bool(known.any()) and not has_its_labels(y, pick(chances, countable), settings)


def _skewed(cycle: Cycle, production: Production, start: int, stop: int) -> str | None:
    """A sentence, if the labels that these rows have lean to one side.

    Both signs are needed. Coverage that follows the prediction is harmless, and outcomes that differ from
    the predictions may be a real change.
    """
    _, served = cycle.log.served(start, stop, production)
    chances = _chances(cycle, start, stop)
    counted = cycle.log.fit_to_count(start, stop) & (chances > 0)
    served, chances = served.take(counted), chances[counted]
    # Rows that are declined for their score never get a label, and are no reason to wait.
    if coverage := find_coverage(Labelling(output_of(served), ~np.isnan(served.truth), chances)):
        counted = ~coverage.unlabelled_at(output_of(served))
        served, chances = served.take(counted), chances[counted]
    truth, outputs = served.truth, served.outputs
    known = ~np.isnan(truth)
    for position in range(outputs.shape[1]):
        expected = outputs[:, position]
        actual = truth[known] if served.probabilities is None else truth[known] == position
        excess = actual - expected[known]
        leaning = rank_skill(
            expected, known.astype(int), binary=True, weights=_against_chance(known, chances)
        )
        side = math.copysign(1, leaning.value)
        deviates = side * excess.mean() > _SURE * excess.std() / math.sqrt(len(excess))
        if deviates and abs(leaning.value) > _SURE * leaning.error:
            return (
                f"Only {known.mean():.0%} of the oldest open rows have a label, and some outcomes get theirs "
                "sooner than others. Figures from these would be wrong, so the windows wait for the rest."
            )
    return None


def _against_chance(known: Array, chances: Floats) -> Floats:
    """Weights under which labelled and unlabelled rows are alike, if labels follow their chances."""
    due = np.minimum(chances * known.sum() / chances.sum(), 1)
    return np.asarray(np.where(known, 1 - due, due))


def labels_at_hand_notice(cycle: Cycle, production: Production) -> Iterator[Notice]:
    """Windows that wait for labels which may never come have some already. What do those show?"""
    log, state = cycle.log, production.state
    assert state.champion is not None
    open_windows = cycle.outlook(state).windows
    waiting = [each for each in open_windows if each.complete and each.labelled and each.withheld != LABELLED]
    if not waiting:
        return
    stop = waiting[-1].stop
    start = max(waiting[0].start, stop - _ROWS_AT_HAND, log.first_kept())
    own = np.isin(log.champions(start, stop), state.champion.line)
    own &= log.fit_to_measure(start, stop, state.held)
    rows = Sample.of(*log.served(start, stop, production)).take(own)
    known = ~np.isnan(rows.predictions.truth)
    if not known.any() or _skewed(cycle, production, start, stop):
        return
    chances = _chances(cycle, start, stop)[own]
    coverage = None if state.coverage else find_coverage(Labelling(rows.output, known, chances))
    only_behind = known.sum() >= cycle.settings.production.label_coverage * np.ptp(np.flatnonzero(known))
    if coverage:
        if not cycle.journal.recall(LABELS_CATCH_UP):
            yield from coverage_notice(coverage.but(window_rows=waiting[-1].rows))
    elif not only_behind and not state.metric_is_down:
        yield from _too_low(cycle, production, rows.labelled().predictions)


def _too_low(cycle: Cycle, production: Production, labelled: Predictions) -> Iterator[Notice]:
    state, metric = production.state, production.metrics[0]
    baseline = baseline_level(state, cycle.settings)
    if baseline is None or why_too_few(labelled):
        return
    found = score(metric, labelled)
    standing = any(notice.key == "at hand" for notice in state.warnings)
    margin = (1 if standing else _SURE) * math.sqrt(found.variance)
    if excess(found.value, baseline, metric, cycle.settings.alarm.tolerance) > margin:
        value, usual = alike(found.value, baseline)
        reason = (
            f"{metric.label} is {value} on the {len(labelled):,} labels that open windows have so far, "
            f"against a baseline of {usual}."
        )
        step = "If no more will come, lower `label_coverage` in [production], and run `truegauge monitor`."
        yield Notice(key="at hand", reason=reason, next_step=step, passing=True)


def skewed_labels_notice(cycle: Cycle) -> Iterator[Notice]:
    if text := cycle.journal.recall(SKEWED_LABELS):
        step = (
            "Deliver the other labels. If they will never come, set `label_deadline`, and also "
            "`label_default` if only one class is ever reported."
        )
        yield Notice(key="skewed", reason=text, next_step=step)


def missing_sheet_notice(cycle: Cycle) -> Iterator[Notice]:
    """A sheet that a later one has overtaken may well be forgotten."""
    sheets = cycle.journal.recall(SHEETS) or []
    first_open = cycle.log.open_from()
    latest_back = max((number for number, sheet in enumerate(sheets) if sheet.is_back), default=0)
    missing = [
        PurePath(sheet.output).name
        for sheet in sheets[:latest_back]
        if not sheet.is_back and sheet.stop > first_open
    ]
    if missing:
        reason = f"Windows wait for the labels of {listed(missing)}, though a later sheet is back."
        step = (
            "Deliver those labels, and run `truegauge monitor`. If they will never come, set "
            "`label_deadline`."
        )
        yield Notice(key="sheet", reason=reason, next_step=step)
