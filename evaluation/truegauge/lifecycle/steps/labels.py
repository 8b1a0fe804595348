"""Follows the target from window to window. It breaks, holds retraining and is mended as a feature is."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from truegauge.lifecycle.cycle import Cycle
from truegauge.lifecycle.policy.evidence import ColumnsBroke, ColumnsMended, Excluded
from truegauge.lifecycle.policy.state import BrokenColumn
from truegauge.lifecycle.production import Production
from truegauge.lifecycle.row_log import ClosedWindow
from truegauge.lifecycle.steps.columns import origin_of
from truegauge.lifecycle.steps.label_faults import LabelJudge
from truegauge.lifecycle.steps.label_past import LabelPast
from truegauge.monitoring.columns import label_signs as signs
from truegauge.monitoring.columns.breaks import Break, describe_labels


@dataclass
class LabelWatch:
    cycle: Cycle
    production: Production

    @cached_property
    def judge(self) -> LabelJudge:
        return LabelJudge(self.cycle, self.production, LabelPast(self.cycle, self.production))

    def report(self, windows: Sequence[ClosedWindow], latest: ClosedWindow, told_at: int) -> None:
        """Tell the policy what these saved windows show. `latest` says whether a break still stands."""
        log, target = self.cycle.log, self.production.schema.target
        if self.judge.returned is not None and self.judge.returned <= latest.record.number:
            self._end_new_normal(self.judge.returned)
        faulty = [each for each in windows if each.record.label_fault]
        if self._newly_normal():  # the hold has run out since they were judged
            return
        standing = self._break(normal=False)
        if faulty and standing is None:
            fault, first = self._described(faulty[0]), faulty[0].record.number
            self.cycle.tell(ColumnsBroke(breaks=(fault,), windows=(first,), rows=told_at), closing=first)
            standing = self._break(normal=False)
        if standing is None:
            return
        if latest.record.label_fault is None and latest.record.label_signs is not None:
            since = log.windows(standing.window, latest.record.number)
            self._exclude([each for each in (*faulty, *since) if each.record.label_fault])
            spoiled = [each.record.number for each in since if each.record.label_fault]
            origin = f"window {spoiled[-1] + 1}" if spoiled else "its labels were corrected"
            mended = ColumnsMended(columns=(target,), origin=origin, windows=tuple(spoiled))
            closing = spoiled[-1] + 1 if spoiled else 0
            self.cycle.tell(mended, Excluded(windows=log.excluded_windows()), closing=closing)
        elif earlier := [each for each in faulty if each.record.number < standing.window]:
            self._exclude(earlier)
            self.cycle.tell(Excluded(windows=log.excluded_windows()))

    def keep_unteachable_out(self, latest: int) -> None:
        """Once a break has outlasted the hold: its windows that teach nothing do not become normal."""
        log, normal = self.cycle.log, self._newly_normal()
        if normal is None:
            return
        since = log.windows(normal.window, latest)
        if unteachable := [each for each in since if each.record.label_fault in signs.NEVER_NORMAL]:
            self._exclude(unteachable)
            self.cycle.tell(Excluded(windows=log.excluded_windows()))

    def _newly_normal(self) -> BrokenColumn | None:
        """The break that has become normal during this run."""
        now, before = self._break(normal=True), self.judge.normal
        return None if now and before and now.window == before.window else now

    def _exclude(self, windows: Sequence[ClosedWindow]) -> None:
        log, target = self.cycle.log, self.production.schema.target
        for start, stop in sorted({(each.start, each.stop) for each in windows}):
            log.exclude(start, np.ones(stop - start, bool), "break", target)

    def _end_new_normal(self, returned: int) -> None:
        normal, log = self._break(normal=True), self.cycle.log
        self.judge.returned = None
        if normal is None:
            return
        spoiled = log.windows(normal.window, returned - 1)
        self._exclude(spoiled)
        mended = ColumnsMended(
            columns=(normal.fault.column,),
            origin=f"window {returned}",
            windows=tuple(each.record.number for each in spoiled),
        )
        self.cycle.tell(mended, Excluded(windows=log.excluded_windows()), closing=returned)

    def _break(self, *, normal: bool) -> BrokenColumn | None:
        """As it stands now, which may not be how this run found it."""
        breaks = self.cycle.state().breaks
        return next((each for each in breaks if each.fault.of_labels and each.normal == normal), None)

    def _described(self, window: ClosedWindow) -> Break:
        record, schema = window.record, self.production.schema
        assert record.label_signs is not None and record.label_fault is not None
        since, _ = origin_of(self.cycle.log, window.start)
        past = self.judge.past.before(record.number)
        what = describe_labels(record.label_fault, record.label_signs, past, schema)
        return Break(
            column=schema.target,
            kind=record.label_fault,
            start=window.start,
            since=since,
            sentence=f"The labels in {schema.target!r} look broken since window {record.number}: {what}.",
            matters=True,
            of_labels=True,
        )
