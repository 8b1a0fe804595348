"""Describes the windows that are still open, estimates their scores, and keeps a drop's cause current."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from truegauge.arrays import Array
from truegauge.lifecycle.cycle import Cycle
from truegauge.lifecycle.journal import OUTLOOK
from truegauge.lifecycle.labelled import LabelledSamples
from truegauge.lifecycle.policy.evidence import Diagnosed, Estimated
from truegauge.lifecycle.production import Production
from truegauge.lifecycle.row_log import ClosedWindow
from truegauge.lifecycle.steps.backlog import OpenCut, cuts_among, open_cuts
from truegauge.monitoring.estimates.estimate import ERRORS_USED, WINDOWS_USED, Estimator
from truegauge.monitoring.estimates.outlook import LABELLED, Outlook, blended, predicted, withheld_for
from truegauge.monitoring.estimates.track_record import Checked, checked
from truegauge.monitoring.records import ExpectedScore, OpenWindow, Reading
from truegauge.monitoring.samples import Sample
from truegauge.monitoring.windows.history import measure_windows

_MOST_WINDOWS = 1000
_ROWS_AT_ONCE = 200_000
_ROWS_REVISED = 50_000  # the latest; older windows keep their estimates when more labels come
_OPEN = Reading(reason="The window is still open.")


def estimate_and_explain(cycle: Cycle) -> None:
    with cycle.transaction():
        production = cycle.production()
        state, samples = production.state, LabelledSamples(cycle.log, cycle.versions, production)
        if state.fell_from is not None and (state.cause is None or state.cause.through < state.window):
            cycle.tell(Diagnosed(cause=samples.cause()))
        found = describe_open_windows(cycle, samples)
        if found is None or state.champion is None or state.broken:
            return
        if state.champion.card.costs != cycle.settings.selection.costs_of(production.metric):
            return  # the baseline is of other costs until the next window closes
        line = set(state.champion.line)  # the baseline is theirs alone
        own = [each for each in found if each.estimate and each.complete and set(each.served_by) <= line]
        cycle.tell(Estimated(window=own[-1].number, estimate=own[-1].estimate) if own else Estimated())


def describe_open_windows(cycle: Cycle, samples: LabelledSamples) -> list[OpenWindow] | None:
    """Bring the outlook up to date, and give its windows. None if nothing has changed."""
    log, production = cycle.log, samples.production
    state, first = production.state, log.open_from()
    earlier = cycle.outlook(state)
    excluded = state.excluded, log.exclusion_digest(first, log.count())
    cutting = cycle.settings.production.model_dump(include={"window", "rare_rows", "label_coverage"})
    # While these are the same, so is the estimate of a window whose rows are.
    basis = repr((state.window, production.metric, excluded, state.revision, len(state.broken), cutting))
    seen = repr((basis, log.count(), log.count_labelled(first)))
    if seen == earlier.seen:
        return None
    found = _OpenWindows(cycle, production, samples).open_windows(earlier, revise=basis != earlier.basis)
    cycle.journal.remember(OUTLOOK, earlier.updated(found, first).but(basis=basis, seen=seen))
    if samples.used:
        log.keep_samples(samples.used)
    return found


@dataclass
class _OpenWindows:
    cycle: Cycle
    production: Production
    labelled: LabelledSamples
    _estimators: dict[int, Estimator] = field(default_factory=dict)

    @cached_property
    def _closed(self) -> list[ClosedWindow]:
        state = self.production.state
        latest = self.cycle.latest_windows(state, 2 * max(ERRORS_USED, WINDOWS_USED))
        return [each for each in latest if each.record.number not in state.excluded]

    @cached_property
    def _past(self) -> list[Checked]:
        return checked([each.record for each in self._closed], self.production.metrics[0].name)

    def open_windows(self, earlier: Outlook, *, revise: bool) -> list[OpenWindow]:
        """A window's rows are read only if they are new, or it needs another estimate."""
        cuts = self._latest_cuts(earlier, revise)
        known = {(each.start, each.stop): each for each in earlier.windows}
        kept = self.cycle.log.first_kept()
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
        number, start = self.production.state.window + 1, self.cycle.log.open_from()
        if len(earlier.windows) == _MOST_WINDOWS and not revise:
            number, start = earlier.windows[0].number, earlier.windows[0].start
        return dict(deque(enumerate(open_cuts(self.cycle, self.production, start), number), _MOST_WINDOWS))

    def _withheld(self, cut: OpenCut) -> str | None:
        if cut.has_its_labels:
            return LABELLED
        if self.production.record.ranks_only:
            return "The model's scores are no probabilities."
        broken = [fault.column for fault in self.production.state.broken if fault.start < cut.stop]
        if broken:
            return withheld_for(broken)
        if any(self.cycle.log.are_excluded([cut.start, cut.stop])):
            return "Its rows are excluded, or a column was broken in them."
        return None

    def _read(self, cuts: Sequence[OpenCut]) -> list[OpenWindow]:
        production, start, stop = self.production, cuts[0].start, cuts[-1].stop
        log = self.cycle.log
        rows, predictions = log.served(start, stop, production)
        champions, countable = log.champions(start, stop), log.fit_to_count(start, stop)
        late = log.excluded(start, stop, "late")
        if not countable.all():
            rows, predictions = rows.take(countable), predictions.take(countable)
            champions = champions[countable]
        local = cuts_among(cuts, countable)
        everything = Sample.of(rows, predictions.without_chances(), production.segments)
        can_be_labelled = self._covered(everything, log.label_chances(start, stop)[countable])
        records = measure_windows(
            rows,
            predictions,
            local,
            metrics=[],
            business=production.business,
            profile=self.cycle.profile(production),
        )
        found = []
        for record, cut, place in zip(records, cuts, local, strict=True):
            sample, served = everything.take(place), champions[place]
            covered = slice(None) if can_be_labelled is None else can_be_labelled[place]
            made = self._withheld(cut) or self._estimate(sample.take(covered), served[covered])
            about = {
                "metrics": {production.metrics[0].name: _OPEN},
                "model_version": ", ".join(map(str, np.unique(served))),
                "late": int(late[cut.start - start : cut.stop - start].sum()),
                "predictions": predicted(sample.predictions, rows.schema),
                "withheld" if isinstance(made, str) else "estimate": made,
            }
            found.append(OpenWindow(**dict(record) | about, start=cut.start, stop=cut.stop))
        return found

    def _covered(self, rows: Sample, chances: Array) -> Array | None:
        """The rows of the kind that the baseline covers, unless all are."""
        coverage = self.production.state.coverage
        return None if coverage is None else (chances != 0) & coverage.draw(rows.output)

    def _estimate(self, sample: Sample, served: Array) -> ExpectedScore | str:
        """A promotion may fall within a window. Each model's rows are then estimated apart."""
        if not len(sample):
            return "None of its rows will get a label."
        versions, counts = np.unique(served, return_counts=True)
        parts = [
            self._estimator(version).estimate(sample.take(served == version).thinned(), count, self._past)
            for version, count in zip(versions.tolist(), counts.tolist(), strict=True)
        ]
        made = [
            (part, count)
            for part, count in zip(parts, counts, strict=True)
            if isinstance(part, ExpectedScore)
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
                record = self.cycle.versions.record(line[-1])
                if record is None or record.offer.card.refreshes is None:
                    break
                line.append(record.offer.card.refreshes)
            own = [each for each in self._closed if set(serving[each.record.number]) <= set(line)]
            known = self.labelled.of_windows(own[-WINDOWS_USED:])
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
