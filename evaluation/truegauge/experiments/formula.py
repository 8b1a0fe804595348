"""How an experiment's metric is written: `a`, `a/b`, `a/(a+b)`, `sum(a)`, `mean(a)` or `max(a)`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from truegauge.errors import InputError


@dataclass(frozen=True)
class Formula:
    top: tuple[str, ...]  # columns to add up
    bottom: tuple[str, ...] = ()
    per_unit: str | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        return self.top + self.bottom


def columns_of(*metrics: str | None) -> list[str]:
    """The columns that these names and formulas seem to use, for reading no more of a file than that."""
    names = [
        name
        for metric in metrics
        if metric
        for name in re.split(r"\b(?:sum|mean|max)\(|[/+)]|(?<![^/])\(", metric)
    ]
    return list(dict.fromkeys(name.strip() for name in names if name.strip()))


def parse_formula(text: str, columns: Iterable[object]) -> Formula:
    """A name among `columns`, such as "km/h", is that column and not a formula."""
    known = {str(column).strip().casefold() for column in columns}

    def terms(part: str) -> tuple[str, ...]:
        part = part.strip()
        if part.casefold() in known:
            return (part,)
        inner = part[1:-1] if part.startswith("(") and part.endswith(")") else part
        names = tuple(name.strip() for name in inner.split("+"))
        if not all(names) or (len(names) > 1 and inner == part and "/" in text):
            raise InputError(
                f"Cannot read the metric {text!r}. Write a, a/b, a/(a+b), sum(a), mean(a) or max(a)."
            )
        return names

    if text.strip().casefold() in known:
        return Formula((text.strip(),))
    if call := re.fullmatch(r"\s*(sum|mean|max)\(([^/]+)\)\s*", text):
        return Formula(terms(call[2]), per_unit=call[1])
    top, slash, bottom = text.partition("/")
    return Formula(terms(top), terms(bottom) if slash else ())
