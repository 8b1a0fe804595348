"""Keeps erased rows, and labels for them, out of a source that is read again."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from truegauge.arrays import Array
from truegauge.data.columns import match_columns
from truegauge.data.schema import Schema
from truegauge.data.table import SetAside, Table, label_ids_and_times
from truegauge_tasks.ingest.keys import aliases, id_keys
from truegauge_tasks.store import rows
from truegauge_tasks.store.database import Store
from truegauge_tasks.store.suppression import ROW_NAMES, SuppressionList, suppress_labels


@dataclass(frozen=True)
class SuppressedLines:
    store: Store
    suppressed: SuppressionList
    schema: Schema

    def among(self, cells: pd.DataFrame, role: str) -> Array:
        marked = self.suppressed.among(cells)
        # Rows that were erased by another column than their id are known to their labels only by that id.
        by_other_columns = any(tuple(each) != self.schema.id_columns for each in self.suppressed.named_by)
        naming = self.schema.id_columns or self.schema.time  # which a sheet of `sample` may come back without
        if not by_other_columns or not match_columns(cells.columns, naming):
            return marked
        with self.store.transaction() as db:
            if role == "rows" and marked.any():
                _, ids, times = self._named(cells[marked])
                other_names = aliases(ids, times)
                suppress_labels(db, [*id_keys(ids, times), *(() if other_names is None else other_names)])
            if role == "labels" or self.schema.id:
                lines, ids, times = self._named(cells)
                names = pd.Series(id_keys(ids, times), lines, object)
                names = names[self.suppressed.holds(ROW_NAMES, names.to_numpy())]
                of_others = rows.find(db, "id", names.tolist())["id"]  # as where an id repeats
                marked |= cells.index.isin(names.index[~names.isin(of_others)])
        return np.asarray(marked)

    def _named(self, cells: pd.DataFrame) -> tuple[pd.Index, Array | None, Array | None]:
        """The lines whose id and time can be read, with those. A row need not have its label yet."""
        table = Table.of(cells, self.schema)
        schema = table.reading(self.schema)
        schema = schema.model_copy(update={"target": schema.key_columns[0]})
        (ids, times), table = SetAside().read(table, lambda part: label_ids_and_times(part.cells, schema))
        return table.cells.index, ids, times
