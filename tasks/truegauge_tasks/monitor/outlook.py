"""Describes the windows that are still open, estimates their scores, and keeps a drop's cause current."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from truegauge.arrays import Array
from truegauge.lifecycle.policy.evidence import Diagnosed, Estimated
from truegauge.monitoring.estimates.estimate import ERRORS_USED, WINDOWS_USED, Estimator
from truegauge.monitoring.estimates.outlook import LABELLED, Outlook, blended, predicted, withheld_for
from truegauge.monitoring.estimates.track_record import checked
from truegauge.monitoring.records import Estimate, OpenWindow, Reading
from truegauge.monitoring.samples import Sample
from truegauge.monitoring.windows.history import measure_windows
from truegauge_tasks.monitor.backlog import OpenCut, among_timely, open_cuts
from truegauge_tasks.monitor.labelled import LabelledSamples
from truegauge_tasks.run.policy import submit
from truegauge_tasks.run.production import Production
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.store import batches, exclusions, facts, models, rows, samples, windows
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.task import service_task

_MOST_WINDOWS = 1000
_ROWS_AT_ONCE = 200_000
_ROWS_REVISED = 50_000  # the latest; older windows keep their estimates when more labels come
_OPEN = Reading(reason="The window is still open.")


@service_task("Estimate and explain")
def look_ahead(work: Workspace) -> None:
    with work.store.transaction() as db:
        production = Production.of(db, work.settings)
        state, earlier, first = production.state, windows.outlook(db), windows.open_from(db)
        excluded = state.excluded, exclusions.digest(db, first, rows.count(db))
        cutting = work.settings.production.model_dump(include={"window", "rare_rows", "label_coverage"})
        # While these are the same, so is the estimate of a window whose rows are.
        basis = repr((state.window, production.metric, excluded, state.revision, len(state.broken), cutting))
        seen = repr((basis, rows.count(db), rows.count_labelled(db, first)))
        if seen == earlier.seen:
            return
        labelled = LabelledSamples(db, production)
        if state.fell_from is not None and (state.cause is None or state.cause.through < state.window):
            submit(db, work.settings, Diagnosed(cause=labelled.cause(state)))
        found = _OpenWindows(db, production, labelled).open_windows(earlier, revise=basis != earlier.basis)
        outlook = earlier.updated(found, first).but(basis=basis, seen=seen)
        facts.put(db, "outlook", outlook.model_dump(mode="json"))
        if labelled.used or not found:
            samples.keep_only(db, labelled.used)
        if state.champion and not state.broken:
            line = {state.champion.version, *state.champion.lineage}  # the baseline is theirs alone
            own = [each for each in found if each.estimate and each.complete and set(each.served_by) <= line]
            told = Estimated(window=own[-1].number, estimate=own[-1].estimate) if own else Estimated()
            submit(db, work.settings, told)


@dataclass
class _OpenWindows:
    db: Transaction
    production: Production
    labelled: LabelledSamples
    _estimators: dict[int, Estimator] = field(default_factory=dict)

    def __post_init__(self) -> None:
        excluded = set(self.production.state.excluded)
        latest = windows.latest(self.db, 2 * max(ERRORS_USED, WINDOWS_USED))
        self._closed = [each for each in latest if each.record.number not in excluded]
        self._past = checked([each.record for each in self._closed], self.production.metrics[0].name)

    def open_windows(self, earlier: Outlook, *, revise: bool) -> list[OpenWindow]:
        """A window's rows are read only if they are new, or it needs another estimate."""
        cuts = self._latest_cuts(earlier, revise)
        known = {(each.start, each.stop): each for each in earlier.windows}
        kept = batches.first_kept(self.db)
        newest = max((cut.start for cut in cuts.values()), default=0)
        found, stale = {}, []
        for number, cut in cuts.items():
            window = known.get((cut.start, cut.stop))
            estimable = self._withheld(cut) is None
            recent = cut.stop > newest - _ROWS_REVISED
            if window is None or (estimable and revise and (recent or window.estimate is None)):
                stale.append(number)
            elif cut.start >= kept:
                found[number] = window
        for numbers in _read_together(stale, cuts):
            found |= zip(numbers, self._read([cuts[number] for number in numbers]), strict=True)

        def current(number: int, window: OpenWindow) -> OpenWindow:
            cut = cuts[number]
            window = window.but(number=number, complete=cut.complete, labelled=cut.labelled)
            why = self._withheld(cut)
            return window if why is None else window.but(estimate=None, withheld=why)

        return [current(number, window) for number, window in sorted(found.items())]

    def _latest_cuts(self, earlier: Outlook, revise: bool) -> dict[int, OpenCut]:
        """By their numbers. Of a long backlog, what lies before them need not be cut again."""
        number, start = self.production.state.window + 1, windows.open_from(self.db)
        if len(earlier.windows) == _MOST_WINDOWS and not revise:
            number, start = earlier.windows[0].number, earlier.windows[0].start
        return dict(deque(enumerate(open_cuts(self.db, self.production, start), number), _MOST_WINDOWS))

    def _withheld(self, cut: OpenCut) -> str | None:
        if cut.labelled >= self.production.settings.production.label_coverage * cut.rows:
            return LABELLED
        broken = [fault.column for fault in self.production.state.broken if fault.start < cut.stop]
        if broken:
            return withheld_for(broken)
        if exclusions.covers(self.db, [cut.start, cut.stop]).item():
            return "Its rows are excluded, or a column was broken in them."
        return None

    def _read(self, cuts: Sequence[OpenCut]) -> list[OpenWindow]:
        production, start, stop = self.production, cuts[0].start, cuts[-1].stop
        stretch = production.stretch(self.db, start, stop)
        timely = ~exclusions.mask(self.db, start, stop, "late")
        if not timely.all():
            stretch = stretch.take(timely)
        local = among_timely(cuts, timely)
        everything = Sample.of(stretch.dataset, stretch.predictions(), production.segments)
        records = measure_windows(
            stretch.dataset,
            everything.said,
            local,
            metrics=[],
            business=production.business,
            profile=production.profile(self.db),
        )
        found = []
        for record, cut, place in zip(records, cuts, local, strict=True):
            sample, served = everything.take(place), stretch.champions[place]
            made = self._withheld(cut) or self._estimate(sample, served)
            about = {
                "metrics": {production.metrics[0].name: _OPEN},
                "model_version": ", ".join(map(str, np.unique(served))),
                "late": cut.stop - cut.start - record.rows,
                "predictions": predicted(sample.said, stretch.dataset.schema),
                "withheld" if isinstance(made, str) else "estimate": made,
            }
            found.append(OpenWindow(**dict(record) | about, start=cut.start, stop=cut.stop))
        return found

    def _estimate(self, sample: Sample, served: Array) -> Estimate | str:
        """A promotion may fall within a window. Each model's rows are then estimated apart."""
        versions, counts = np.unique(served, return_counts=True)
        parts = [
            self._estimator(version).estimate(sample.take(served == version).thinned(), count, self._past)
            for version, count in zip(versions.tolist(), counts.tolist(), strict=True)
        ]
        made = [
            (part, count) for part, count in zip(parts, counts, strict=True) if isinstance(part, Estimate)
        ]
        if sum(count for _, count in made) < len(sample) / 2:
            return next(part for part in parts if isinstance(part, str))
        return blended(*zip(*made, strict=True))

    def _estimator(self, version: int) -> Estimator:
        """From the windows that this version served, or an earlier fit of its recipe."""
        if version not in self._estimators:
            serving = {each.record.number: each.record.served_by for each in self._closed}
            oldest = min((min(versions) for versions in serving.values()), default=version)
            line = [version]
            while line[-1] > oldest:
                record = models.get(self.db, line[-1])
                if record is None or record.offer.card.refreshes is None:
                    break
                line.append(record.offer.card.refreshes)
            own = [each for each in self._closed if set(serving[each.record.number]) <= set(line)]
            read = {each.record.number: self.labelled.window(each) for each in own[-WINDOWS_USED:]}
            known = {number: sample for number, sample in read.items() if sample}
            reference = self.labelled.reference(version) if len(known) < WINDOWS_USED else None
            metric, fallen = self.production.metrics[0], self.production.state.fallen(known)
            self._estimators[version] = Estimator(metric, reference, list(known.values()), fallen)
        return self._estimators[version]


def _read_together(numbers: list[int], cuts: dict[int, OpenCut]) -> list[list[int]]:
    """Runs of consecutive windows, each few enough in rows to be read at once."""
    runs: list[list[int]] = []
    for number in numbers:
        follows = runs and runs[-1][-1] == number - 1
        if follows and cuts[number - 1].start // _ROWS_AT_ONCE == cuts[number].start // _ROWS_AT_ONCE:
            runs[-1].append(number)
        else:
            runs.append([number])
    return runs
