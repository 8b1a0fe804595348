"""The suppression list, which keeps erased rows out. Its digests are stored, so their recipe is fixed."""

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
class Subjects:
    """The rows that have one of these values in these columns, joined as the parts of an id are."""

    columns: tuple[str, ...]
    values: Sequence[str]

    def among(self, cells: pd.DataFrame) -> Array:
        values = values_in(cells, self.columns)
        return np.zeros(len(cells), bool) if values is None else pd.Index(values, object).isin(self.values)


@dataclass(frozen=True)
class SuppressionList:
    secret: str = ""
    named_by: list[list[str]] = field(default_factory=list)  # the columns of each kind of digest
    requests: int = 0  # how often `forget` has run
    digests: Sequence[int] = ()

    @classmethod
    def of(cls, db: Transaction) -> "SuppressionList":
        known = facts.get(db, _FACT)
        if known is None:
            return cls()
        return cls(**known, digests=[int(each, 16) for each in db.scalars(sa.select(erased.c.digest))])

    def among(self, cells: pd.DataFrame) -> Array:
        marked = np.zeros(len(cells), bool)
        for columns in filter(None, self.named_by):
            if (values := values_in(cells, columns)) is not None:
                marked |= self.holds(columns, values)
        return marked

    def removed_from(self, cells: pd.DataFrame) -> pd.DataFrame:
        """The others keep their index, by which messages number them."""
        marked = self.among(cells)
        return cells[~marked] if marked.any() else cells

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


def suppress(db: Transaction, subjects: Subjects) -> None:
    known = SuppressionList.of(db)
    secret = known.secret or secrets.token_hex(16)
    named_by = known.named_by
    if list(subjects.columns) not in named_by:
        named_by = [*named_by, list(subjects.columns)]
    requests = known.requests + (subjects.columns != ROW_NAMES)
    facts.put(db, _FACT, {"secret": secret, "named_by": named_by, "requests": requests})
    digests = SuppressionList(secret).digest(subjects.columns, np.array(subjects.values, object))
    if new := set(digests.tolist()).difference(known.digests):
        db.execute(erased.insert(), [{"digest": f"{each:016x}"} for each in new])


def suppress_labels(db: Transaction, names: Sequence[str]) -> None:
    """Of rows that were erased by a column which their labels need not have. Those that wait go too."""
    if names:
        suppress(db, Subjects(ROW_NAMES, names))
        rows.take_early_labels(db, names)
        quarantine.release_labels(db, pd.Index(names, object))
