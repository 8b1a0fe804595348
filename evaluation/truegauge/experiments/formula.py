"""How an experiment's metric is written: `a`, `a/b`, `a/(a+b)`, `sum(a)`, `median(a)` and the like."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from truegauge.errors import InputError

_PER_UNIT = "sum|mean|max"
_QUANTILE = r"median|p\d+(?:\.\d+)?"


@dataclass(frozen=True)
class Formula:
    top: tuple[str, ...]  # columns to add up
    bottom: tuple[str, ...] = ()
    per_unit: str | None = None
    quantile: float | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        return self.top + self.bottom


def columns_of(*metrics: str | None) -> list[str]:
    """The columns that these names and formulas seem to use, for reading no more of a file than that."""
    between_names = rf"\b(?:{_PER_UNIT}|{_QUANTILE})\(|[/+)]|(?<![^/])\("
    names = [name for metric in metrics if metric for name in re.split(between_names, metric)]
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
                f"Cannot read the metric {text!r}. "
                "Write a, a/b, a/(a+b), sum(a), mean(a), max(a), median(a) or p90(a)."
            )
        return names

    if text.strip().casefold() in known:
        return Formula((text.strip(),))
    quantile = re.fullmatch(rf"\s*({_QUANTILE})\((.+)\)\s*", text)
    if quantile:
        inner = parse_formula(quantile[2], known)
        if inner.bottom or inner.quantile:
            raise InputError(
                f"Cannot read the metric {text!r}. A quantile is of a column, as in p90(a), "
                "or of one value for each unit, as in p90(sum(a))."
            )
        return replace(inner, quantile=_level(quantile[1], text))
    per_unit = re.fullmatch(rf"\s*({_PER_UNIT})\(([^/]+)\)\s*", text)
    if per_unit:
        return Formula(terms(per_unit[2]), per_unit=per_unit[1])
    top, slash, bottom = text.partition("/")
    return Formula(terms(top), terms(bottom) if slash else ())


def _level(function: str, metric: str) -> float:
    if function == "median":
        return 0.5
    percent = float(function.removeprefix("p"))
    if not 0 < percent < 100:
        raise InputError(
            f"The metric {metric!r} asks for percentile {percent:g}. "
            "Give one between 0 and 100, such as p90 or p99.9."
        )
    return percent / 100
