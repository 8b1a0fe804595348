"""Labelled rows with their predictions, from closed windows and from what a version was tested on."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from truegauge.data.dataset import Dataset
from truegauge.lifecycle.policy.causes import explain
from truegauge.lifecycle.policy.state import State
from truegauge.models.version import Tested
from truegauge.monitoring.records import Diagnosis
from truegauge.monitoring.samples import Sample
from truegauge_tasks.run.production import Production
from truegauge_tasks.store import batches, blobs, exclusions, models, samples, windows
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.windows import Closed

_ROWS_READ = 20_000  # of one window: its latest


@dataclass
class LabelledSamples:
    db: Transaction
    production: Production
    used: set[str] = field(default_factory=set)  # the names under which the samples are stored

    def window(self, window: Closed) -> Sample | None:
        """As it was served. None where it has no labels, or retention has dropped its rows."""
        start = max(window.start, window.stop - _ROWS_READ, batches.first_kept(self.db))
        if start >= window.stop or not window.record.labelled:
            return None

        def read() -> Sample:
            stretch = self.production.stretch(self.db, start, window.stop)
            sound = ~exclusions.mask(self.db, start, window.stop, "hand", "break", "reread", "late")
            rows = Sample.of(stretch.dataset, stretch.predictions(), self.production.segments)
            return rows.take(sound).labelled().thinned()

        excluded = exclusions.digest(self.db, start, window.stop)
        return self._stored(f"window {window.record.number} {window.measured} {start} {excluded}", read)

    def reference(self, version: int) -> Sample | None:
        record, schema = models.get(self.db, version), self.production.schema
        if record is None or record.columns.class_names != schema.class_names:
            return None
        if record.sample and blobs.has(self.db, record.sample):
            return Sample.from_frame(blobs.frame(self.db, record.sample))
        if not record.tested or not blobs.has(self.db, [*record.learned, *record.tested]):
            return None

        def read() -> Sample:
            learned = Dataset.from_frame(blobs.frame(self.db, record.learned), record.columns)
            return Sample.tested(learned, Tested.from_frame(blobs.frame(self.db, record.tested)))

        return self._stored(f"tested {record.learned} {record.tested}", read)

    def cause(self, state: State) -> Diagnosis:
        def by_number(numbers: Sequence[int]) -> dict[int, Sample]:
            found = {each.record.number: self.window(each) for each in windows.numbered(self.db, numbers)}
            return {number: sample for number, sample in found.items() if sample}

        return explain(state, self.production.schema, by_number, self.reference)

    def _stored(self, what: str, read: Callable[[], Sample]) -> Sample | None:
        schema = self.production.schema
        typing = (schema.numeric, schema.categorical, self.production.segments, schema.class_names)
        name = hashlib.sha256(f"{what} {typing}".encode()).hexdigest()[:32]
        self.used.add(name)
        frame = samples.get(self.db, name)
        if frame is None:
            frame = read().to_frame()
            samples.put(self.db, name, frame)
        return Sample.from_frame(frame) if len(frame) else None
