"""Keeps a window's wild rows out of training and the gate. They are still scored and measured."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Floats
from truegauge.data.dataset import Dataset
from truegauge.lifecycle.cycle import Cycle
from truegauge.lifecycle.journal import FENCES
from truegauge.lifecycle.labelled import LabelledSamples
from truegauge.lifecycle.policy.state import Notice
from truegauge.lifecycle.production import Production
from truegauge.lifecycle.steps.backlog import cuts_among
from truegauge.lifecycle.steps.columns import sources_of_break
from truegauge.monitoring.columns.wild import FLOOD, Fences
from truegauge.wording import counted, listed, number


@dataclass
class WildRows:
    cycle: Cycle
    production: Production

    def set_aside(self, cuts: Sequence[slice], rows: Dataset) -> Array:
        """Judge these consecutive windows anew. Returns which of their rows are wild."""
        log, start, wild = self.cycle.log, cuts[0].start, np.zeros(len(rows), bool)
        log.readmit(~wild, "wild", start=start)
        if self.production.state.serving is None:  # nothing is trained here
            return wild
        trusted = log.excluded(start, start + len(rows), "trusted")
        kept = ~log.erased(start, start + len(rows))
        if not kept.all():  # or their blanks would look like a flood of copies
            rows = rows.take(kept)
        by_column = self._fences.wild_rows(rows.X, self._labels(rows.y), cuts_among(cuts, kept))
        for column, found in by_column.items():
            marked = kept.copy()
            marked[kept] = found & ~trusted[kept]
            log.exclude(start, marked, "wild", column)
            wild |= marked
        return wild

    def look_again(self, start: int, stop: int) -> None:
        """At the closed windows that hold these rows, after their cells were corrected."""
        log = self.cycle.log
        for window in log.windows(log.window_of(start), log.window_of(stop - 1)):
            cut = slice(max(window.start, log.first_kept()), window.stop)
            self.set_aside([cut], log.rows(cut.start, cut.stop, self.production))

    def _labels(self, y: Array) -> dict[str, Floats]:
        schema = self.production.schema
        return {} if schema.classes else {schema.target: y}

    @cached_property
    def _fences(self) -> Fences:
        cycle, champion = self.cycle, self.production.champion
        fences = cycle.journal.recall(FENCES) or Fences()
        if fences.version != champion:
            X = cycle.versions.usual_rows(champion)
            tested = LabelledSamples(cycle.log, cycle.versions, self.production).reference(champion)
            labels = self._labels(tested.predictions.truth) if tested else {}
            fences = fences.widened(pd.DataFrame() if X is None else X, labels, champion)
            cycle.journal.remember(FENCES, fences)
        return fences


def wild_rows_notice(cycle: Cycle, production: Production) -> Iterator[Notice]:
    """While the latest window has any."""
    log = cycle.log
    for window in cycle.latest_windows(production.state, 1):
        found = [each for each in log.exclusions(window.start, window.stop) if each.ground == "wild"]
        found = [each for each in found if not log.erased(each.start, each.start + 1).all()]
        if not found or window.start < log.first_kept():
            return
        wild, first = log.excluded(window.start, window.stop, "wild"), min(found)
        seen = ["they are copies of other rows"] if any(each.feature == FLOOD for each in found) else []
        if example := next((each for each in found if each.feature), None):
            position = max(example.start, window.start)
            row = log.rows(position, position + 1, production)
            [value] = row.X.get(example.feature, row.y)
            columns = listed(list(dict.fromkeys(each.feature for each in found if each.feature)))
            seen.append(f"{columns} held a number far outside all training rows, such as {number(value)}")
        sources = sources_of_break(log, first.start, max(each.stop for each in found))
        where = f"window {window.record.number}" + (f" ({', '.join(sources[:3])})" if sources else "")
        yield Notice(
            key="wild",
            passing=True,
            reason=f"Training leaves out {counted(int(wild.sum()), 'row')} of {where}: {'; '.join(seen)}.",
            next_step=(
                "Correct them at their source. If they are right, run "
                f"`truegauge exclude --windows {window.record.number} --undo`."
            ),
        )
