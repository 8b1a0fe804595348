"""What a window's labels are compared with: the signs and rows of the sound windows before it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from truegauge.errors import InputError
from truegauge.lifecycle.cycle import Cycle
from truegauge.lifecycle.labelled import LabelledSamples
from truegauge.lifecycle.production import Production
from truegauge.lifecycle.row_log import ClosedWindow
from truegauge.metrics.predictions import joined
from truegauge.models.outputs import by_name, for_rows
from truegauge.monitoring.columns import label_signs as signs
from truegauge.monitoring.records import LabelSigns
from truegauge.monitoring.samples import Sample, alike, together

FEWEST_PAST = 3
_PAST_WINDOWS = 10
_WINDOWS_SEARCHED = 200  # for sound ones
_WINDOWS_POOLED = 4


@dataclass
class LabelPast:
    cycle: Cycle
    production: Production
    _known: dict[int, ClosedWindow] = field(default_factory=dict)

    def load(self, first: int, last: int) -> None:
        """Those that are stored, with the ones before them."""
        stored = self.cycle.log.windows(first - 2 * _PAST_WINDOWS, last)
        self._known = {each.record.number: each for each in stored}

    def note(self, window: ClosedWindow) -> ClosedWindow:
        """One that is not stored yet."""
        self._known[window.record.number] = window
        return window

    def fault_of(self, number: int) -> str | None:
        return self._window(number).record.label_fault if number > 0 else None

    def _window(self, number: int) -> ClosedWindow:
        if number not in self._known:
            [self._known[number]] = self.cycle.log.windows(number, number)
        return self._known[number]

    def signs_by(self, version: int, window: ClosedWindow) -> LabelSigns | None:
        log, versions = self.cycle.log, self.cycle.versions
        if self.production.state.serving is None or not versions.loads(version):
            return None
        model, rows = versions.predictor(version), log.rows(window.start, window.stop, self.production)
        try:
            tables = list(log.tables(window.start, window.stop))
            scored = [
                model.score(table.take(log.stand_ins(first, first + len(table)))) for first, table in tables
            ]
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
        for each in range(number - 1, max(number - _WINDOWS_SEARCHED, since - 1, state.covered_from - 1), -1):
            record = self._window(each).record
            if record.label_signs and (each in accepted or not record.label_fault) and each not in excluded:
                found.append(self._known[each])
            if len(found) == _PAST_WINDOWS:
                break
        return found[::-1]

    def before(self, number: int, since: int = 0) -> list[LabelSigns]:
        """Of the sound windows before that one. The champion's own test makes up for any that are missing."""
        found = [each.record.label_signs for each in self._sound_before(number, since)]
        tested = None if since or len(found) == _PAST_WINDOWS else self._reference()
        if tested:
            size = max(
                min(self._window(number).record.labelled, len(tested) // FEWEST_PAST), signs.FEWEST_LABELS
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
        return LabelledSamples(self.cycle.log, self.cycle.versions, self.production).champions_reference()

    def sound_rows(self, number: int) -> Sample | None:
        kept = [each for each in self._sound_before(number) if each.start >= self.cycle.log.first_kept()]
        return self._pooled(kept[-len(self._run_to(number)) :]) if kept else self._reference()

    def suspect_rows(self, number: int) -> Sample:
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
