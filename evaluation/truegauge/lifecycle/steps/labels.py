"""Follows the target from window to window. It breaks, holds retraining and is mended as a feature is."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from truegauge.errors import InputError
from truegauge.lifecycle.cycle import Cycle
from truegauge.lifecycle.labelled import LabelledSamples
from truegauge.lifecycle.policy.evidence import ColumnsBroke, ColumnsMended, Excluded
from truegauge.lifecycle.policy.state import BrokenColumn
from truegauge.lifecycle.production import Production
from truegauge.lifecycle.row_log import ClosedWindow
from truegauge.lifecycle.steps.columns import origin_of
from truegauge.metrics.predictions import joined
from truegauge.models.outputs import by_name, for_rows
from truegauge.monitoring.columns import label_signs as signs
from truegauge.monitoring.columns.breaks import Break, describe_labels
from truegauge.monitoring.columns.label_signs import LabelFault
from truegauge.monitoring.records import LabelSigns
from truegauge.monitoring.samples import Sample, alike, together

_PAST_WINDOWS = 10
_FEWEST_PAST = 3
_WINDOWS_SEARCHED = 200  # for sound ones
_WINDOWS_POOLED = 4


@dataclass
class LabelWatch:
    cycle: Cycle
    production: Production
    _known: dict[int, ClosedWindow] = field(default_factory=dict)
    _returned: int | None = None  # the first window that undoes a change which had become normal

    def judged(self, windows: Sequence[ClosedWindow]) -> list[ClosedWindow]:
        """Each with the fault of its labels, if they have one. The windows come in order."""
        first, last = windows[0].record.number, windows[-1].record.number
        stored = self.cycle.log.windows(first - 2 * _PAST_WINDOWS, last)
        self._known = {each.record.number: each for each in stored}
        for window in windows:
            number = window.record.number
            self._known[number] = window
            self._known[number] = replace(window, record=window.record.but(label_fault=self._fault(window)))
        judged = [self._known[window.record.number] for window in windows]
        return sorted([*judged, *self._left_uncorrected(judged)], key=lambda each: each.start)

    def _left_uncorrected(self, judged: Sequence[ClosedWindow]) -> list[ClosedWindow]:
        """A correction shows that a new normal was a fault. Later windows that still have it are broken."""
        normal, seen = self._normal, {each.record.number for each in judged}
        if normal is None or self._returned is None:
            return []
        later = self.cycle.log.windows(self._returned + 1, self.production.state.window)
        return [
            replace(each, record=each.record.but(label_fault=normal.fault.kind))
            for each in later
            if each.record.number not in seen and each.record.label_signs and not self._is_back(each, normal)
        ]

    def report(self, windows: Sequence[ClosedWindow], latest: ClosedWindow, told_at: int) -> None:
        """Tell the policy what these saved windows show. `latest` says whether a break still stands."""
        log, target = self.cycle.log, self.production.schema.target
        if self._returned is not None and self._returned <= latest.record.number:
            self._end_new_normal(self._returned)
        faulty = [each for each in windows if each.record.label_fault]
        normal, standing = self._break(normal=True), self._break(normal=False)
        if normal and (
            self._normal is None or normal.window != self._normal.window
        ):  # the hold has run out since they were judged
            return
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
        log, normal = self.cycle.log, self._break(normal=True)
        if normal is None or (self._normal and self._normal.window == normal.window):
            return
        since = log.windows(normal.window, latest)
        if unteachable := [each for each in since if each.record.label_fault in signs.NEVER_NORMAL]:
            self._exclude(unteachable)
            self.cycle.tell(Excluded(windows=log.excluded_windows()))

    def _exclude(self, windows: Sequence[ClosedWindow]) -> None:
        log, target = self.cycle.log, self.production.schema.target
        for start, stop in sorted({(each.start, each.stop) for each in windows}):
            log.exclude(start, np.ones(stop - start, bool), "break", target)

    def _end_new_normal(self, returned: int) -> None:
        normal, log, self._returned = self._break(normal=True), self.cycle.log, None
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

    @property
    def _normal(self) -> BrokenColumn | None:
        """The change that had become normal when this run began."""
        breaks = self.production.state.breaks
        return next((each for each in breaks if each.fault.of_labels and each.normal), None)

    def _window(self, number: int) -> ClosedWindow:
        if number not in self._known:
            [self._known[number]] = self.cycle.log.windows(number, number)
        return self._known[number]

    def _fault(self, window: ClosedWindow) -> LabelFault | None:
        now, state = window.record.label_signs, self.production.state
        if now is None:
            return None
        normal = self._normal
        if normal is None or window.record.number < normal.window or self._returned is not None:
            return self._against(window, now, self._past(window.record.number))
        fault = self._against(window, now, self._past(window.record.number, since=normal.window))
        if (fault or normal.fault.kind == "reversed" or window.record.number <= state.window) and (
            self._is_back(window, normal)
        ):
            self._returned = window.record.number
            return None
        return fault

    def _against(self, window: ClosedWindow, now: LabelSigns, past: list[LabelSigns]) -> LabelFault | None:
        state = self.production.state
        if len(past) < _FEWEST_PAST:
            return None
        if signs.leaking_feature(now, past):
            return "leak"
        fault = signs.wrong_values(now, past)
        if fault or not signs.has_fallen(now, past):
            return fault
        if state.in_doubt or self._returned is not None or self._has_broken_feature(window):
            return None  # the model or its input explains it
        assert state.champion is not None
        if self._champion_sees_afresh(window):
            again = self._signs_by(state.champion.version, window)
            if again and not signs.has_fallen(again, past):
                return None
        number = window.record.number
        if (before := self._known.get(number - 1)) and signs.goes_on(before.record.label_fault, now):
            return "reversed"
        return signs.why_fallen(
            now, past, lambda: self._with_faulty_before(number), lambda: self._sound(number)
        )

    def _champion_sees_afresh(self, window: ClosedWindow) -> bool:
        """Whether another model served the window, and the champion has not learned from it."""
        state, record = self.production.state, window.record
        assert state.champion is not None
        if record.number in state.excluded:
            return record.served_by != [state.champion.version]
        replaced = not set(record.served_by) <= set(state.champion.line)
        return replaced and record.number > state.champion.card.through

    def _has_broken_feature(self, window: ClosedWindow) -> bool:
        state = self.production.state
        assert state.champion is not None
        unlearned = [
            each.fault.start
            for each in state.breaks
            if each.fault.matters and not each.fault.of_labels
            if not each.normal or each.champion is None or each.champion.version in window.record.served_by
        ]
        found = self.cycle.log.exclusions(window.start, window.stop)
        ended = (each.ground == "break" and each.feature != self.production.schema.target for each in found)
        return any(start < window.stop for start in unlearned) or any(ended)

    def _is_back(self, window: ClosedWindow, normal: BrokenColumn) -> bool:
        """Whether the champion from before a change finds these labels as they used to be."""
        now, past = window.record.label_signs, self._past(normal.window)
        if normal.champion and window.record.served_by != [normal.champion.version]:
            now = self._signs_by(normal.champion.version, window)
        if now is None or len(past) < _FEWEST_PAST:
            return False
        faults = signs.leaking_feature(now, past), signs.wrong_values(now, past), signs.has_fallen(now, past)
        return not any(faults)

    def _signs_by(self, version: int, window: ClosedWindow) -> LabelSigns | None:
        log, versions = self.cycle.log, self.cycle.versions
        if self.production.state.serving is None or not versions.loads(version):
            return None
        model, rows = versions.predictor(version), log.rows(window.start, window.stop, self.production)
        try:
            scored = [model.score(table) for _, table in log.tables(window.start, window.stop)]
        except InputError:  # they lack one of its columns
            return None
        sample = Sample.of(rows, for_rows(by_name(joined(scored), model.schema), rows))
        judged = sample.take(self._counted(window)).labelled().thinned()
        return signs.label_signs(judged, by_group=self.production.keeps_groups_whole)

    def _sound_before(self, number: int, since: int = 0) -> list[ClosedWindow]:
        """The latest. From `since` on, a change is normal, so its windows count, up to the next break."""
        state, found = self.production.state, []
        later_breaks = [each.window for each in state.breaks if each.fault.of_labels and not each.normal]
        accepted = range(since, min([state.window + 1, *later_breaks]) if since else 0)
        excluded = set(state.excluded)
        for each in range(number - 1, max(number - _WINDOWS_SEARCHED, since - 1, 0), -1):
            record = self._window(each).record
            if record.label_signs and (each in accepted or not record.label_fault) and each not in excluded:
                found.append(self._known[each])
            if len(found) == _PAST_WINDOWS:
                break
        return found[::-1]

    def _past(self, number: int, since: int = 0) -> list[LabelSigns]:
        """Of the sound windows before that one. The champion's own test makes up for any that are missing."""
        found = [each.record.label_signs for each in self._sound_before(number, since)]
        tested = None if since or len(found) == _PAST_WINDOWS else self._reference()
        if tested:
            size = max(
                min(self._window(number).record.labelled, len(tested) // _FEWEST_PAST), signs.FEWEST_LABELS
            )
            if self.production.schema.time is None:  # the history may be sorted by anything
                tested = tested.take(np.random.default_rng(0).permutation(len(tested)))
            stops = range(len(tested), size - 1, -size)[: _PAST_WINDOWS - len(found)]
            found = [
                *(signs.label_signs(tested.take(slice(stop - size, stop))) for stop in stops[::-1]),
                *found,
            ]
        return [each for each in found if each]

    def _reference(self) -> Sample | None:
        champion = self.production.state.champion
        assert champion is not None
        samples = LabelledSamples(self.cycle.log, self.cycle.versions, self.production)
        return samples.reference(champion.line[-1]) or samples.reference(champion.version)

    def _sound(self, number: int) -> Sample | None:
        kept = [each for each in self._sound_before(number) if each.start >= self.cycle.log.first_kept()]
        return self._pooled(kept[-len(self._run_to(number)) :]) if kept else self._reference()

    def _with_faulty_before(self, number: int) -> Sample:
        return self._pooled(self._run_to(number))

    def _run_to(self, number: int) -> list[ClosedWindow]:
        """With the noisy windows right before it: a weak signal takes several to show."""
        run = [self._known[number]]
        while len(run) < _WINDOWS_POOLED and (before := self._known.get(number - len(run))):
            if (
                before.record.label_fault not in ("noise", "noisy")
                or before.start < self.cycle.log.first_kept()
            ):
                break
            run.append(before)
        return run[::-1]

    def _pooled(self, windows: Sequence[ClosedWindow]) -> Sample:
        served = [self.cycle.log.served(each.start, each.stop, self.production) for each in windows]
        parts = [
            Sample.of(*pair).take(self._counted(each)).labelled()
            for pair, each in zip(served, windows, strict=True)
        ]
        return together(alike(parts)).thinned()

    def _counted(self, window: ClosedWindow) -> np.ndarray:
        return ~self.cycle.log.excluded(window.start, window.stop, "late", "wild")

    def _described(self, window: ClosedWindow) -> Break:
        record, schema = window.record, self.production.schema
        assert record.label_signs is not None and record.label_fault is not None
        since, _ = origin_of(self.cycle.log, window.start)
        past = self._past(record.number)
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
