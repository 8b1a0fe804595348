"""Says what is wrong with each window's labels, and whether they undo a change that had become normal."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from truegauge.lifecycle.cycle import Cycle
from truegauge.lifecycle.policy.state import BrokenColumn
from truegauge.lifecycle.production import Production
from truegauge.lifecycle.row_log import ClosedWindow
from truegauge.lifecycle.steps.label_past import FEWEST_PAST, LabelPast
from truegauge.monitoring.columns import label_signs as signs
from truegauge.monitoring.columns.label_signs import LabelFault
from truegauge.monitoring.records import LabelSigns


@dataclass
class LabelJudge:
    """It goes by the state in which the run found the project."""

    cycle: Cycle
    production: Production
    past: LabelPast
    returned: int | None = None  # the first window that undoes the new normal, until that is reported

    def judged(self, windows: Sequence[ClosedWindow]) -> list[ClosedWindow]:
        """Each with the fault of its labels, if they have one. The windows come in order."""
        self.past.load(windows[0].record.number, windows[-1].record.number)
        judged = []
        for window in windows:
            record = window.record.but(label_fault=self._fault(self.past.note(window)))
            judged.append(self.past.note(replace(window, record=record)))
        return sorted([*judged, *self._left_uncorrected(judged)], key=lambda each: each.start)

    def _left_uncorrected(self, judged: Sequence[ClosedWindow]) -> list[ClosedWindow]:
        """A correction shows that a new normal was a fault. Later windows that still have it are broken."""
        normal, seen = self.normal, {each.record.number for each in judged}
        if normal is None or self.returned is None:
            return []
        later = self.cycle.log.windows(self.returned + 1, self.production.state.window)
        return [
            replace(each, record=each.record.but(label_fault=normal.fault.kind))
            for each in later
            if each.record.number not in seen and each.record.label_signs and not self._is_back(each, normal)
        ]

    @property
    def normal(self) -> BrokenColumn | None:
        """The change that had become normal when this run began."""
        breaks = self.production.state.breaks
        return next((each for each in breaks if each.fault.of_labels and each.normal), None)

    def _fault(self, window: ClosedWindow) -> LabelFault | None:
        now, state = window.record.label_signs, self.production.state
        if now is None:
            return None
        normal = self.normal
        if normal is None or window.record.number < normal.window or self.returned is not None:
            return self._against(window, now, self.past.before(window.record.number))
        fault = self._against(window, now, self.past.before(window.record.number, since=normal.window))
        corrected = window.record.number <= state.window
        if (fault or corrected or normal.fault.kind == "reversed") and self._is_back(window, normal):
            self.returned = window.record.number
            return None
        return fault

    def _against(self, window: ClosedWindow, now: LabelSigns, past: list[LabelSigns]) -> LabelFault | None:
        state = self.production.state
        if len(past) < FEWEST_PAST:
            return None
        if signs.leaking_feature(now, past):
            return "leak"
        fault = signs.wrong_values(now, past)
        if fault or not signs.has_fallen(now, past):
            return fault
        if state.in_doubt or self.returned is not None or self._has_broken_feature(window):
            return None  # the model or its input explains it
        assert state.champion is not None
        if self._champion_sees_afresh(window):
            again = self.past.signs_by(state.champion.version, window)
            if again and not signs.has_fallen(again, past):
                return None
        number = window.record.number
        if signs.goes_on(self.past.fault_of(number - 1), now):
            return "reversed"
        return signs.why_fallen(
            now, past, lambda: self.past.suspect_rows(number), lambda: self.past.sound_rows(number)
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
        now, past = window.record.label_signs, self.past.before(normal.window)
        if normal.champion and window.record.served_by != [normal.champion.version]:
            now = self.past.signs_by(normal.champion.version, window)
        if now is None or len(past) < FEWEST_PAST:
            return False
        faults = signs.leaking_feature(now, past), signs.wrong_values(now, past), signs.has_fallen(now, past)
        return not any(faults)
