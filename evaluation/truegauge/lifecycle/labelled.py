"""Samples of labelled rows with their predictions, which estimates and a drop's cause are worked out from."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from truegauge.lifecycle.production import Production, Versions
from truegauge.lifecycle.row_log import ClosedWindow, RowLog
from truegauge.metrics.registry import metric_for
from truegauge.monitoring.causes.cause import diagnose
from truegauge.monitoring.records import Diagnosis
from truegauge.monitoring.samples import Sample

_ROWS_READ = 20_000  # of one window: its latest
_WINDOWS_COMPARED = 12  # the latest, on either side of a drop
_ENOUGH_ROWS = 4000  # before it; with fewer, the predictions from before the promotion are added


@dataclass
class LabelledSamples:
    log: RowLog
    versions: Versions
    production: Production
    used: set[str] = field(default_factory=set)  # the names under which the log keeps them

    def of_windows(self, windows: Sequence[ClosedWindow]) -> dict[int, Sample]:
        """By number, as they were served. Those without labels, or whose rows are dropped, are left out."""
        first_kept = self.log.first_kept()
        found = {each.record.number: self._of_window(each, first_kept) for each in windows}
        return {number: sample for number, sample in found.items() if sample}

    def reference(self, version: int) -> Sample | None:
        """What a version predicted before it served, for the kind of rows that get a label now."""
        record = self.versions.record(version)
        if record is None or record.columns.class_names != self.production.schema.class_names:
            return None
        found = self.versions.reference(version)
        sample = found and self._kept(*found)
        coverage = self.production.state.coverage
        if not sample or coverage is None:
            return sample or None
        return sample.take(coverage.draw(sample.output)) or None

    def champions_reference(self) -> Sample | None:
        """That of the first version of its line, or else its own."""
        champion = self.production.state.champion
        assert champion is not None
        return self.reference(champion.line[-1]) or self.reference(champion.version)

    def cause(self) -> Diagnosis:
        """Of the drop that stands."""
        state, schema = self.production.state, self.production.schema
        champion, first = state.champion, state.fell_from
        assert champion is not None and first is not None
        numbers = [point.window for point in state.counted(champion.record) if point.window]
        before = list(self._numbered([number for number in numbers if number < first]).values())
        since = self._numbered([number for number in numbers if number >= first])
        if sum(map(len, before)) < _ENOUGH_ROWS:
            # A refresh may have been tested on rows of the drop, unlike the first of its line.
            tested = self.reference(champion.line[-1])
            if tested:
                before.insert(0, tested)
        breaks = [
            each
            for each in state.breaks
            if each.fault.matters
            and each.window <= state.window
            and (not each.normal or each.window >= first - 1)
        ]
        found = diagnose(
            metric_for(champion.card.metric, schema, self.production.settings),
            before,
            list(since.values()),
            classes=schema.class_names,
            broken=list(dict.fromkeys(each.fault.column for each in breaks)),
            intact=sum(all(number < each.window for each in breaks) for number in since),
        )
        return found.but(since=first, through=state.window)

    def _numbered(self, numbers: list[int]) -> dict[int, Sample]:
        latest = numbers[-_WINDOWS_COMPARED:]
        return self.of_windows([window for number in latest for window in self.log.windows(number, number)])

    def _of_window(self, window: ClosedWindow, first_kept: int) -> Sample | None:
        start, stop = max(window.start, window.stop - _ROWS_READ, first_kept), window.stop
        if start >= stop or not window.record.labelled:
            return None

        def gather() -> Sample:
            rows = Sample.of(*self.log.served(start, stop, self.production), self.production.segments)
            # A break that still stands is kept in, since it may be the cause.
            return rows.take(self.log.fit_to_measure(start, stop, held={})).labelled().thinned()

        excluded = self.log.exclusion_digest(start, stop)
        return self._kept(f"window {window.record.number} {window.measured} {start} {excluded}", gather)

    def _kept(self, what: str, gather: Callable[[], Sample]) -> Sample | None:
        schema = self.production.schema
        typing = (schema.numeric, schema.categorical, self.production.segments, schema.class_names)
        name = hashlib.sha256(f"{what} {typing}".encode()).hexdigest()[:32]
        self.used.add(name)
        return self.log.sample(name, gather)
