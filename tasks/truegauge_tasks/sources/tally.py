"""What a query held up to its cursor when it was read, so that rows which appear there later are noticed.

The latest rows are known one by one, by a hash of their key. Older ones are only counted, in stretches.
"""

import base64
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from truegauge.arrays import Array
from truegauge.data.columns import match_columns
from truegauge.data.limits import PART_ROWS
from truegauge_tasks.sources.cursor import Cursor, Value

if TYPE_CHECKING:
    from truegauge_tasks.sources.sql import Query

_LATEST_ROWS = 10_000
_SECONDS_IN_DOUBT = 7 * 86_400
_HASH = np.dtype("<u8")

Stretch = tuple[Any, int]  # the value that it ends before, as a cursor stores it, and its number of rows


@dataclass(frozen=True)
class CursorTally:
    """A cursor with the rows behind it. One that has no `start` reads the whole query."""

    cursor: Cursor
    keys: Sequence[str]
    start: Value | None = None
    stretches: Sequence[Stretch] = ()
    latest: pd.Series = field(default_factory=pd.Series)  # the values from the last stretch's end on
    hashes: Array = field(default_factory=lambda: np.empty(0, _HASH))  # of their rows
    doubted: float | None = None  # when rows first left a stretch, where they may hide as many late ones
    rows_read: int = 0  # in this run
    rows_left: bool = True  # since the last run, for all that is known

    def stored(self) -> dict[str, Any]:
        latest = base64.b64encode(self.hashes[-PART_ROWS:].astype(_HASH).tobytes()).decode()
        return self.cursor.stored() | {"stretches": self.stretches, "latest": latest, "doubted": self.doubted}

    def resumed(self, stored: dict[str, Any] | None, query: "Query") -> "CursorTally":
        """It starts at the overlap, or before it at the first row that has appeared since the last run."""
        cursor = self.cursor.resumed(stored)
        since = cursor.since()
        if since is None or stored is None or "latest" not in stored:  # earlier releases kept no tally
            return self
        if stored["doubted"] and time.time() - stored["doubted"] > _SECONDS_IN_DOUBT:
            return self
        ends = [end for end, _ in stored["stretches"]]
        starts: list[Any] = [None, *map(cursor.bound, ends)]

        found = query.keys_between(cursor.column, self.keys, starts[-1], cursor.bound(cursor.value))
        rows = pd.concat(found, ignore_index=True)
        values = cursor.values(rows)
        hashes, before = self._hashes(rows.loc[values.index]), base64.b64decode(stored["latest"])
        is_known = np.isin(hashes, np.frombuffer(before, _HASH))
        if not is_known.any():  # the values have started again
            return self

        counts = query.counts_below(cursor.column, list(map(cursor.bound, ends)))
        growth = np.subtract(counts, [count for _, count in stored["stretches"]])
        has_shrunk = bool((growth < 0).any())
        resumed = replace(
            self,
            cursor=cursor,
            doubted=stored["doubted"] or (time.time() if has_shrunk else None),
            rows_left=has_shrunk or not np.isin(np.frombuffer(before, _HASH), hashes).all(),
        )
        stretches = list(zip(ends, counts, strict=True))
        if (growth > 0).any() or not is_known[0]:
            first = int(np.argmax(np.append(growth > 0, True)))
            if first == 0:
                return replace(self, rows_left=resumed.rows_left)
            return replace(resumed, start=min(since, starts[first]), stretches=stretches[:first])
        start = min([since, *(cursor.bound(cursor.spelled(late)) for late in values[~is_known][:1])])
        stays = (values < start).to_numpy(bool)
        return replace(resumed, start=start, stretches=stretches, latest=values[stays], hashes=hashes[stays])

    def after(self, rows: pd.DataFrame) -> "CursorTally":
        """With the next rows, which come in the cursor's order."""
        cursor = self.cursor.after(rows)
        values = cursor.values(rows)
        if cursor.kind is None or values.empty:
            return self
        values = values[values <= cursor.bound(cursor.value)]
        if self.stretches:  # the overlap may reach into them
            values = values[values >= cursor.bound(self.stretches[-1][0])]
        latest, stretches = pd.concat([self.latest, values]) if len(self.latest) else values, self.stretches
        # A transaction that is open now has most likely begun since the last run.
        rows_read = self.rows_read + len(values)
        kept = _LATEST_ROWS if self.start is None else max(_LATEST_ROWS, min(rows_read, PART_ROWS // 2))
        if len(latest) > kept:
            end = latest.iloc[-kept]
            older = int((latest < end).sum())
            latest, stretches = latest.iloc[older:], merged([*stretches, (cursor.spelled(end), older)])
        hashes = np.concatenate([self.hashes, self._hashes(rows.loc[values.tail(len(latest)).index])])
        hashes = hashes[-len(latest) :]
        return replace(
            self, cursor=cursor, stretches=stretches, latest=latest, hashes=hashes, rows_read=rows_read
        )

    def _hashes(self, rows: pd.DataFrame) -> Array:
        """Each cell is spelled by itself, since a column's type depends on the rows that came with it."""
        names = match_columns(rows.columns, [self.cursor.column, *self.keys]).values()
        return np.asarray(pd.util.hash_pandas_object(rows[list(names)].astype(object).map(str), index=False))


def merged(stretches: list[Stretch]) -> list[Stretch]:
    """Stretches grow with age, so they are few, yet a recent one is quickly read again."""
    joined: list[Stretch] = []
    later = 0  # rows after the one that is being filled
    for end, count in reversed(stretches):
        if joined and joined[-1][1] + count <= later + _LATEST_ROWS:
            joined[-1] = (joined[-1][0], joined[-1][1] + count)
        else:
            later += joined[-1][1] if joined else 0
            joined.append((end, count))
    return joined[::-1]
