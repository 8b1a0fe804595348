"""Which rows were erased, so that they stay out. Digests are stored: their recipe is fixed."""

import base64
import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import sqlalchemy as sa

from truegauge.arrays import Array
from truegauge.data.columns import match_columns, name_key
from truegauge.data.table import joined_ids
from truegauge_tasks.store import facts, quarantine, rows
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.tables import erased

ROW_NAMES = ()  # stands for the columns, where the values are what labels name rows by
_FACT = "erased"


@dataclass(frozen=True)
class Named:
    """The rows that have one of these values in these columns, joined as the parts of an id are."""

    columns: tuple[str, ...]
    values: Sequence[str]

    def among(self, cells: pd.DataFrame) -> Array:
        values = values_in(cells, self.columns)
        return np.zeros(len(cells), bool) if values is None else pd.Index(values, object).isin(self.values)


@dataclass(frozen=True)
class Erased:
    secret: str = ""
    named_by: list[list[str]] = field(default_factory=list)  # the columns of each kind of digest
    digests: Sequence[int] = ()

    @classmethod
    def of(cls, db: Transaction) -> "Erased":
        known = facts.get(db, _FACT)
        if known is None:
            return cls()
        return cls(**known, digests=[int(each, 16) for each in db.scalars(sa.select(erased.c.digest))])

    @property
    def has_row_names(self) -> bool:
        return list(ROW_NAMES) in self.named_by

    def among(self, cells: pd.DataFrame) -> Array:
        marked = np.zeros(len(cells), bool)
        for columns in filter(None, self.named_by):
            if (values := values_in(cells, columns)) is not None:
                marked |= self.holds(columns, values)
        return marked

    def removed_from(self, cells: pd.DataFrame) -> pd.DataFrame:
        marked = self.among(cells)
        return cells[~marked].reset_index(drop=True) if marked.any() else cells

    def holds(self, columns: Sequence[str], values: Array) -> Array:
        return np.asarray(pd.Index(self.digest(columns, values)).isin(np.array(self.digests, np.uint64)))

    def digest(self, columns: Sequence[str], values: Array) -> Array:
        """SipHash, under a key that differs for each store and each choice of columns."""
        about = "\x1f".join([self.secret, *map(name_key, columns)])
        key = base64.b64encode(hashlib.sha256(about.encode()).digest())[:16].decode()
        return np.asarray(pd.util.hash_array(values, hash_key=key, categorize=False))


def values_in(cells: pd.DataFrame, columns: Sequence[str]) -> Array | None:
    """None if the table lacks one of the columns."""
    found = match_columns(cells.columns, columns)
    return joined_ids([cells[found[name]] for name in columns]) if len(found) == len(columns) else None


def keep_out(db: Transaction, named: Named) -> None:
    known = Erased.of(db)
    secret, named_by = known.secret or secrets.token_hex(16), known.named_by
    if list(named.columns) not in named_by:
        named_by = [*named_by, list(named.columns)]
    facts.put(db, _FACT, {"secret": secret, "named_by": named_by})
    digests = Erased(secret).digest(named.columns, np.array(named.values, object))
    if new := set(digests.tolist()).difference(known.digests):
        db.execute(erased.insert(), [{"digest": f"{each:016x}"} for each in new])


def keep_labels_out(db: Transaction, names: Sequence[str]) -> None:
    """Of rows that were erased by a column which their labels need not have. Those that wait go too."""
    if names:
        keep_out(db, Named(ROW_NAMES, names))
        rows.take_early_labels(db, names)
        quarantine.release_labels(db, pd.Index(names, object))
