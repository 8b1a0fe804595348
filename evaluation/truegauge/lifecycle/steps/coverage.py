"""Follows which rows get a label, from window to window, and holds the champion to rows of that kind."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Floats
from truegauge.data.labels import read_labels
from truegauge.lifecycle.cycle import Cycle
from truegauge.lifecycle.journal import LABELS_CATCH_UP
from truegauge.lifecycle.labelled import LabelledSamples
from truegauge.lifecycle.policy.evidence import CoverageChanged, Excluded
from truegauge.lifecycle.policy.state import Notice
from truegauge.lifecycle.production import Production
from truegauge.lifecycle.retraining import baseline
from truegauge.lifecycle.row_log import ClosedWindow
from truegauge.metrics.predictions import output_of
from truegauge.monitoring.coverage.bands import Labelling, find_coverage, has_changed
from truegauge.monitoring.coverage.cliff import find_cliff, look_declined
from truegauge.monitoring.coverage.record import Coverage
from truegauge.monitoring.records import Point

_POOLED = (1, 2, 4, 8, 16)  # windows: a narrow band takes several to show
_ROWS_POOLED = 50_000  # beside those of the window itself


def follow_coverage(cycle: Cycle, production: Production, cuts: list[slice]) -> list[slice]:
    """Of the windows that are ready to close, the first ones, whose rows are labelled alike."""
    if not cuts:
        return cuts
    log, state, start, stop = cycle.log, production.state, cuts[0].start, cuts[-1].stop
    may_hide = production.default_label() is not None and production.schema.task == "binary"
    all_labelled = log.count_labelled(start, stop) == stop - start
    if all_labelled and not (may_hide or state.coverage or production.settings.production.label_chance):
        return cuts
    pooled = _PooledWindows(cycle, production, cuts)
    if may_hide:
        pooled.mark_declined()
    for position, coverage in pooled.changes():
        if position:
            return cuts[:position]
        cycle.tell(CoverageChanged(coverage=coverage, baseline=_baseline(cycle, production, coverage)))
        return cuts[:1]
    return cuts


def readmit_reported(cycle: Cycle, production: Production, windows: list[ClosedWindow]) -> None:
    """Rows that seemed declined were not, if their labels have come after all."""
    for window in windows if production.default_label() is not None else ():
        declined = cycle.log.excluded(window.start, window.stop, "declined")
        if declined.any() and not look_declined(
            _reported(cycle, production, window.start, window.stop)[declined]
        ):
            cycle.log.readmit(declined, "declined", start=window.start)


def coverage_notice(coverage: Coverage | None) -> Iterator[Notice]:
    """Rows whose chance is 0 are no news to those who said so."""
    if coverage and coverage.ground != "stated":
        yield Notice(key="coverage", reason=coverage.sentence, next_step=coverage.next_step)


def _baseline(cycle: Cycle, production: Production, coverage: Coverage | None) -> tuple[Point, ...]:
    """Empty where no earlier rows are known to be of this kind. The next windows then form it."""
    champion = production.state.champion
    new = coverage or Coverage()
    assert champion is not None
    if not new.follows_prediction:
        return ()
    if not new.edges:
        return () if champion.card.through else champion.card.baseline
    covered = replace(production, state=production.state.but(coverage=coverage))
    tested = LabelledSamples(cycle.log, cycle.versions, covered).champions_reference()
    if not tested:
        return ()
    order = np.arange(len(tested)) if production.schema.time_kind else None
    return baseline.points(tested.predictions, order, production.metrics[0], production.settings)


def _default(production: Production) -> float:
    return float(read_labels(np.array([production.default_label()], object), production.schema)[0])


def _reported(cycle: Cycle, production: Production, start: int, stop: int) -> Array:
    """The rows that have another label than the default."""
    y = read_labels(cycle.log.labels(start, stop), production.schema)
    return np.asarray(~np.isnan(y) & (y != _default(production)))


class _PooledWindows:
    """The windows that are about to close, and the latest closed ones. Rows are counted from their first."""

    def __init__(self, cycle: Cycle, production: Production, cuts: list[slice]) -> None:
        self.cycle, self.production, log, state = cycle, production, cycle.log, production.state
        assert state.champion is not None
        earliest = max(log.first_kept(), cuts[0].start - _ROWS_POOLED)
        closed = [each.start for each in cycle.latest_windows(state, _POOLED[-1]) if each.start >= earliest]
        edges = np.array([*closed, *(cut.start for cut in cuts), cuts[-1].stop])
        self.start, self.stop, self.closed = int(edges[0]), int(edges[-1]), len(closed)
        self.windows = [slice(*pair) for pair in pairwise((edges - self.start).tolist())]
        rows, served = log.served(self.start, self.stop, production)
        self.scores = output_of(served)
        self.declined = log.excluded(self.start, self.stop, "declined")
        column = production.settings.production.label_chance
        self.stated = rows.extra[column].notna().to_numpy() if column and rows.extra is not None else False
        self.countable = log.fit_to_count(self.start, self.stop)
        versions = log.champions(self.start, self.stop)
        self.models = np.where(np.isin(versions, state.champion.line), state.champion.version, versions)

    def _pool(self, last: int, count: int, among: Array) -> Array:
        """The rows of that many windows whose scores compare with those of the last one's end."""
        window = self.windows[last]
        first = max(self.windows[max(last + 1 - count, 0)].start, window.start - _ROWS_POOLED)
        rows = np.arange(first, window.stop)
        return np.asarray(rows[among[rows] & (self.models[rows] == self.models[window.stop - 1])])

    def mark_declined(self) -> None:
        """In closed windows too, since it may have taken several to tell."""
        cycle, production, span = self.cycle, self.production, (self.start, self.stop)
        log = cycle.log
        reported = _reported(cycle, production, *span)
        scores = 1 - self.scores if _default(production) else self.scores
        before = self.declined.copy()
        declined = self.declined
        unexplained = self.countable & ~(self.stated | (log.label_chances(*span) < 1))
        for last in range(self.closed, len(self.windows)):
            own = self._pool(last, 1, unexplained)
            edges = [
                *self._cliffs(last, scores, reported, unexplained),
                *self._earlier_edge(last, scores, declined),
            ]
            edge = next((each for each in edges if look_declined(reported[own][scores[own] > each])), None)
            if edge is None:
                continue
            pool = self._pool(last, _POOLED[-1], unexplained)
            starts = [window.start for window in self.windows[max(last - _POOLED[-1], 0) : last + 1]]
            for rows in np.split(pool, np.searchsorted(pool, starts)):
                top = rows[scores[rows] > edge]
                if not declined[rows].any() and look_declined(reported[top]):
                    declined[top] = True
        log.exclude(self.start, declined & ~before, "declined")
        counted_so_far = self.start + np.flatnonzero((declined & ~before)[: self.windows[self.closed].start])
        if len(counted_so_far):
            log.mark_stale(counted_so_far)
            cycle.tell(Excluded(windows=log.excluded_windows(), first=log.window_of(counted_so_far[0])))

    def _cliffs(self, last: int, scores: Floats, reported: Array, among: Array) -> list[float]:
        record = self.production.record
        are_chances = record.probabilities and not record.ranks_only
        pools = (self._pool(last, count, among) for count in _POOLED)
        found = (find_cliff(scores[rows], reported[rows], are_chances=are_chances) for rows in pools)
        return [edge for edge in found if edge is not None]

    def _earlier_edge(self, last: int, scores: Floats, declined: Array) -> list[float]:
        """A decline is taken to go on, for as many rows, until reports show otherwise. Models may change."""
        share = declined[self.windows[last - 1]].mean() if last else 0
        return [float(np.quantile(scores[self.windows[last]], 1 - share))] if share else []

    @cached_property
    def _labelling(self) -> Labelling:
        labels, chances = self.cycle.log.outcomes(self.start, self.stop)
        return Labelling(self.scores, pd.notna(labels), np.ones(len(labels)) if chances is None else chances)

    def changes(self) -> Iterator[tuple[int, Coverage | None]]:
        """The windows whose coverage is not the one that stands, each by its place among the open ones."""
        state, champion = self.production.state, self.production.champion
        if self._have_caught_up():
            yield 0, None
        for position, window in enumerate(self.windows[self.closed :]):
            if self.models[window.stop - 1] != champion:  # it counts toward no alarm
                continue
            found = self._coverage(self.closed + position, state.window + position + 2 - state.covered_from)
            if found is not state.coverage or self._is_of_another_model():
                yield position, found and found.but(version=champion, window_rows=window.stop - window.start)

    def _coverage(self, last: int, since_change: int) -> Coverage | None:
        """The one that stands, unless that window shows another, alone or with those since it changed."""
        standing = self.production.state.coverage
        if self._labelling.chances[self.windows[last]].all():
            last -= self._lag
        for count in (1, min(since_change, _POOLED[-1])) if last >= 0 else ():
            pool = self._pool(last, count, self.countable)
            rows = self._labelling.take(pool)
            new = find_coverage(rows)
            if new and self.declined[pool].any():
                new = new.but(ground="default")
            if has_changed(standing, new, rows) or (new and self._is_of_another_model()):
                return new
        return standing

    @cached_property
    def _lag(self) -> int:
        return self.cycle.journal.recall(LABELS_CATCH_UP) or 0

    def _have_caught_up(self) -> bool:
        """Whether the labels that seemed lost were only slow. Windows are then judged that much later."""
        state = self.production.state
        age = state.window + 1 - state.covered_from + self._lag
        if state.coverage is None or state.coverage.no_chance or not 0 < age <= self.closed:
            return False
        rows = self._labelling.take(self._pool(self.closed - age, 1, self.countable))
        if not len(rows.scores) or find_coverage(rows) or not has_changed(state.coverage, None, rows):
            return False
        self.cycle.journal.remember(LABELS_CATCH_UP, min(age + 1, _POOLED[-1]))
        return True

    def _is_of_another_model(self) -> bool:
        state = self.production.state
        assert state.champion is not None
        return state.coverage is not None and state.coverage.version not in state.champion.line
