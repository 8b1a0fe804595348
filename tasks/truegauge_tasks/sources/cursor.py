"""Where a query resumes: a little before the greatest value that one of its columns has had."""

import re
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import pandas as pd

from truegauge.data.columns import find_column
from truegauge.errors import InputError

Value = int | float | str | date  # as the database compares it

_USUAL_OVERLAP, _USUAL_STEPS = timedelta(minutes=10), 1_000
_ISO = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?")
_EARLIEST_UNIX_TIME = 1e9


@dataclass(frozen=True)
class Cursor:
    column: str
    overlap: int | timedelta | None
    query: str  # a digest: another query starts from the beginning
    kind: str | None = None
    value: Any = None  # a number, or a time as ISO text
    overlap_setting: str = "cursor_overlap"  # for messages

    def stored(self) -> dict[str, Any]:
        return {"query": self.query, "kind": self.kind, "value": self.value}

    def resumed(self, stored: dict[str, Any] | None) -> "Cursor":
        if not stored or stored["query"] != self.query:
            return self
        return replace(self, kind=stored["kind"], value=stored["value"])

    def since(self) -> Value | None:
        """Rows that tie with it, or that commit up to the overlap late, are read too."""
        if self.kind is None:
            return None
        self._check_overlap(self.kind)  # it may have been edited since
        if self.kind == "number":
            steps = self.overlap
            if steps is None:
                steps = max(_USUAL_STEPS, _ticks_per_second(self.value) * _USUAL_OVERLAP.seconds)
            start: float = self.value - (steps or 0)
            return start
        overlap = _USUAL_OVERLAP if self.overlap is None else self.overlap or timedelta(0)
        assert isinstance(overlap, timedelta)
        moment: datetime = pd.Timestamp(self.value).floor("s").to_pydatetime() - overlap
        if self.kind == "text":  # compared as text, so it is spelled as the column is
            return moment.isoformat(self.value[10:11] or " ")[: min(len(self.value), 19)]
        return moment.date() if self.kind == "date" else moment

    def values(self, rows: pd.DataFrame) -> pd.Series:
        """Those of rows in the cursor's order, without NULL and 'infinity'. '-infinity' becomes the next."""
        values = rows[find_column(rows, self.column)].dropna()
        is_text = pd.api.types.infer_dtype(values) == "string" and self.kind in (None, "text")
        if values.dtype.kind == "O" and not is_text:
            values = _without_text(values)
        is_decimal = len(values) and isinstance(values.iloc[0], Decimal)
        return pd.to_numeric(values) if is_decimal else values

    def spelled(self, value: Any) -> Any:
        """A value of the column, as it is stored."""
        if self.kind == "number":
            return int(value) if value == int(value) else float(value)
        return value if self.kind == "text" else value.isoformat()

    def bound(self, spelled: Any) -> Any:
        """A stored value, as the database compares it."""
        if self.kind == "time":
            return datetime.fromisoformat(spelled)
        return date.fromisoformat(spelled) if self.kind == "date" else spelled

    def after(self, rows: pd.DataFrame) -> "Cursor":
        """A value in the future does not count, or every row until then would be passed over."""
        values = self.values(rows)
        if values.empty:
            return self
        kind = self._kind_of(values.iloc[0])
        order, now = self._in_order(values, kind)
        past = order[order <= now]
        if past.empty:
            return self
        if self.kind == kind and past.max() <= self._in_order(pd.Series([self.value]), kind)[0].max():
            return self
        cursor = replace(self, kind=kind)
        return replace(cursor, value=cursor.spelled(values[past.idxmax()]))

    def _kind_of(self, value: Any) -> str:
        if isinstance(value, Real | Decimal):
            kind = "number"
        elif isinstance(value, date):
            kind = "time" if isinstance(value, datetime) else "date"
        else:
            kind = "text"
        self._check_overlap(kind)
        return kind

    def _check_overlap(self, kind: str) -> None:
        if self.overlap and isinstance(self.overlap, timedelta) == (kind == "number"):
            wanted = "numbers, so give a number" if kind == "number" else 'times, so give one such as "1h"'
            raise InputError(f"The cursor {self.column!r} holds {wanted} as {self.overlap_setting}.")

    def _in_order(self, values: pd.Series, kind: str) -> tuple[pd.Series, Any]:
        """The values in a form that compares, and the present in that form."""
        now = datetime.now(UTC)
        if kind == "number":
            numbers = pd.to_numeric(values)
            usual = numbers.median() if self.kind != kind else self.value
            ticks = _ticks_per_second(usual)
            return numbers, now.timestamp() * ticks if ticks else float("inf")
        if kind == "text":
            iso = values.astype("str").str.fullmatch(_ISO.pattern)
            if not iso.all():
                raise InputError(
                    f"The cursor {self.column!r} holds {str(values[~iso].iloc[0])[:40]!r}.",
                    "It needs numbers, times, or text such as 2024-01-31 17:30:00, which only ever grow.",
                )
        return pd.to_datetime(values, utc=True, format="ISO8601", errors="coerce"), now


def _without_text(values: pd.Series) -> pd.Series:
    """Drivers give as text the times that Python has none for, such as 'infinity' and MySQL's 0000-00-00."""
    is_text = values.map(lambda value: isinstance(value, str)).astype(bool)
    return values.mask(is_text).bfill().dropna()


def _ticks_per_second(value: float) -> int:
    """If it is a Unix time, in seconds or a finer unit. Otherwise 0."""
    now = datetime.now(UTC).timestamp()
    for ticks in (1, 10**3, 10**6, 10**9):
        if _EARLIEST_UNIX_TIME <= value / ticks <= now:
            return ticks
    return 0
