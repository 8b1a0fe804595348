"""Takes erased rows out of those that versions keep. The models themselves stay as they are."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from truegauge.arrays import Array
from truegauge.data.dataset import EXTRA, FEATURE
from truegauge.data.identity import copies_before, row_hashes
from truegauge.data.schema import Schema
from truegauge.data.table import Notation, Table, features_or_blank, typed_or_blank
from truegauge.errors import InputError
from truegauge_tasks.store import batches, blobs, models
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.models import ModelRecord
from truegauge_tasks.store.suppression import Subjects, values_in
from truegauge_tasks.versions.builder import probe_positions

Digests = tuple[str, ...]


@dataclass
class VersionErasure:
    db: Transaction
    subjects: Subjects
    erased: list[Table]  # the erased rows as they came, to which it adds those of histories and references
    has_columns: bool = False  # some of those tables have the columns that name the rows
    history_rows: int = 0
    reference_rows: int = 0
    ids: set[str] = field(default_factory=set)  # the named ones that some version had
    learners: list[int] = field(default_factory=list)
    possible_learners: list[int] = field(default_factory=list)  # those that may have learned from them
    _cleaned: dict[Digests, tuple[Digests, int]] = field(default_factory=lambda: {(): ((), 0)})

    def run(self, first_window: float) -> None:
        """`first_window` is the earliest that had one of the rows."""
        db = self.db
        stored = models.everything(self.db)
        whole = {key: each for key, each in stored.items() if blobs.has(db, each[1].blobs)}
        # First, since typed rows are found by their likeness to these.
        cleaned = {key: self._without_raw_rows(record) for key, (_, record) in whole.items()}
        for key, (version, record) in stored.items():
            is_trained = record.origin.kind == "trained"
            if key in whole:
                cleaned[key] = self._without_typed_rows(version, cleaned[key])
                models.update(db, cleaned[key])
            if version is None or record.origin.kind == "logged":
                continue
            if key in whole and is_trained:
                if cleaned[key].learned != record.learned:
                    self.learners.append(version)
            elif record.offer.card.through >= first_window or (record.history and self.history_rows):
                self.possible_learners.append(version)
        blobs.keep_only(db, {blob for record in cleaned.values() for blob in record.blobs})

    def _without_raw_rows(self, record: ModelRecord) -> ModelRecord:
        history, in_history = self._raw(record.history, record.columns)
        reference, in_reference = self._raw(record.reference, record.columns)
        self.history_rows = max(self.history_rows, in_history - in_reference)  # the one includes the other
        self.reference_rows = max(self.reference_rows, in_reference)
        return record.but(history=history, reference=reference)

    def _raw(self, digests: Digests, schema: Schema) -> tuple[Digests, int]:
        """What remains of a table that versions may share, and how many rows went."""
        if digests not in self._cleaned:
            frame = blobs.frame(self.db, digests)
            self.has_columns |= values_in(frame[:0], self.subjects.columns) is not None
            marked = self.subjects.among(frame)
            self._cleaned[digests] = digests, 0
            if marked.any():
                self._cleaned[digests] = self._stored(frame[~marked]), int(marked.sum())
                self.erased.append(batches.from_frame(frame[marked].copy(), Notation.of(schema)))
        return self._cleaned[digests]

    def _without_typed_rows(self, version: int | None, record: ModelRecord) -> ModelRecord:
        if not record.learned:
            return record
        schema = record.columns
        frame = blobs.frame(self.db, record.learned)
        kept = ~self._among(frame, schema)
        if kept.all() and not record.reference:
            return record
        if record.origin.kind == "logged":
            self.reference_rows = int((~kept).sum())
        removed = self._typed(schema) if record.reference else [frame[~kept]]
        if record.sample:
            sample = blobs.frame(self.db, record.sample)
            record = record.but(sample=self._stored(sample[~_matching(sample, removed)]))
        if record.probed:
            cells = blobs.frame(self.db, record.probed)
            stays = ~_matching(
                features_or_blank(Table.of(cells, schema), schema).add_prefix(FEATURE), removed
            )
            answers = np.array(record.probe)[stays].tolist()
            record = record.but(probed=self._stored(cells[stays]), probe=answers)
        return self._having_learned(version, record, frame, kept)

    def _having_learned(
        self, version: int | None, record: ModelRecord, frame: pd.DataFrame, kept: Array
    ) -> ModelRecord:
        """Its recorded answers and tests point into these rows by position."""
        new_position = np.cumsum(kept) - 1
        if record.probe and not record.probed:
            at = probe_positions(len(frame), record.probe_at)
            answers = np.array(record.probe)[kept[at]].tolist()
            record = record.but(probe=answers, probe_at=tuple(new_position[at[kept[at]]].tolist()))
        if not record.probe and record.origin.kind == "trained":
            raise InputError(
                f"Those are all the rows that version {version} is checked on, so nothing was erased.",
                "Check what you named. If it is right, start the project anew without them.",
            )
        if not record.probe and record.origin.kind == "adopted":
            return record.but(learned=(), probe_at=None)  # it takes the next rows, as when adopted early
        if record.tested:
            tested = blobs.frame(self.db, record.tested)
            at = tested["row"].to_numpy()
            record = record.but(tested=self._stored(tested.assign(row=new_position[at])[kept[at]]))
        return record.but(learned=self._stored(frame[kept]))

    def _among(self, typed: pd.DataFrame, schema: Schema) -> Array:
        """`typed` is a frame as `Dataset.to_frame` makes it, or a part of one."""
        if "ids" in typed and schema.id_columns == self.subjects.columns:
            marked = np.asarray(typed["ids"].isin(self.subjects.values))
            self.ids.update(typed["ids"][marked])
            return marked
        own = {name: name.partition(":")[2] for name in typed if name.startswith((FEATURE, EXTRA))}
        cells = typed[list(own)].rename(columns=own)
        if schema.group and "groups" in typed:
            cells[schema.group] = typed["groups"]
        by_cells = self.subjects.among(cells.loc[:, ~cells.columns.duplicated()])
        return np.asarray(by_cells | _matching(typed, self._typed(schema)))

    def _typed(self, schema: Schema) -> list[pd.DataFrame]:
        return [
            typed_or_blank(table, schema, np.full(len(table), np.nan)).to_frame() for table in self.erased
        ]

    def _stored(self, frame: pd.DataFrame) -> Digests:
        # A column of categories would keep those of the erased rows.
        categorical = frame.select_dtypes("category")
        used = {name: each.cat.remove_unused_categories() for name, each in categorical.items()}
        return blobs.put(self.db, blobs.parts(frame.assign(**used)))


def _matching(typed: pd.DataFrame, erased: Sequence[pd.DataFrame]) -> Array:
    """For each erased row, one with the same features, time and id, as far as the frame has those."""
    identifying = [name for name in typed if name.startswith(FEATURE) or name in ("ids", "times")]
    shared = [name for name in identifying if all(name in each for each in erased)]
    if not erased or not shared:
        return np.zeros(len(typed), bool)
    hashes = row_hashes(typed[shared])
    wanted = pd.Series(np.concatenate([row_hashes(each[shared]) for each in erased])).value_counts()
    return np.asarray(copies_before(hashes) < wanted.reindex(hashes, fill_value=0).to_numpy())
