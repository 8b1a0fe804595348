"""Whether a fitted challenger is worse than a fitted champion on a test set, overall or in a segment."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from truegauge.arrays import Ints, pick
from truegauge.comparison.difference import by_row, informative_rows, why_too_few
from truegauge.comparison.rates import GroupRates, group_rates
from truegauge.errors import InputError
from truegauge.metrics.metric import Metric
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.score import why_undefined
from truegauge.result import Result
from truegauge.wording import listed, number, span

# The chance to fail an equal challenger: this much overall, and as much again over all segments together.
_LEVEL = 0.025
_MOST_SEGMENTS = 500


@dataclass(frozen=True)
class GateRow:
    """The verdict on all rows or on one segment. `effect` is the challenger's score minus the champion's."""

    rows: int
    champion: float
    challenger: float
    effect: float
    low: float = math.nan
    high: float = math.nan
    worse: bool = False
    note: str | None = None  # why there is no interval
    column: str | None = None
    value: str | None = None

    @property
    def name(self) -> str:
        return "All rows" if self.column is None else f"{self.column} = {self.value}"

    def to_dict(self) -> dict[str, Any]:
        return {key: None if pd.isna(value) else value for key, value in vars(self).items()}


@dataclass(frozen=True, repr=False, eq=False)
class GateResult(Result):
    """The gate's verdict. `passed` is False if the challenger is worse, overall or in a segment."""

    metric: Metric
    overall: GateRow
    segments: tuple[GateRow, ...]
    margin: float
    notes: tuple[str, ...] = ()
    rates: tuple[tuple[GroupRates, GroupRates], ...] = ()  # the champion's and the challenger's, by column

    @property
    def passed(self) -> bool:
        return not any(each.worse for each in (self.overall, *self.segments))

    @property
    def summary(self) -> str:
        return f"{self._verdict} {self._evidence}"

    @property
    def _verdict(self) -> str:
        by = f" by more than {number(self.margin)}" if self.margin else ""
        worse = [each.name for each in self.segments if each.worse]
        if self.overall.worse:
            return f"Failed: the challenger is worse{by}."
        if worse:
            return f"Failed: the challenger is worse{by} where {listed(worse, most=5)}."
        return f"Passed: the challenger is not shown to be worse{by}."

    @property
    def _evidence(self) -> str:
        whole = self.overall
        scores = f"{self.metric.label} is {number(whole.challenger)} against {number(whole.champion)}"
        interval = whole.note or f"95% interval {span(whole.low, whole.high)}"
        difference = f"a difference of {number(whole.effect)} ({interval})"
        return f"On {whole.rows:,} rows its {scores}, {difference}."

    def to_frame(self) -> pd.DataFrame:
        """A row for the whole test set and one for each segment, with both models' scores.

        Example:
            >>> import pandas as pd
            >>> from truegauge_tasks import gate_models
            >>> test_set = pd.DataFrame({"y": [0, 1] * 50, "old": [0.2, 0.8] * 50, "new": [0.4, 0.6] * 50})
            >>> models = {"champion": "column:old", "challenger": "column:new"}
            >>> verdict = gate_models.fn(test_set, **models, target="y", metric="brier")
            >>> verdict.to_frame()[["champion", "challenger", "worse"]]
                      champion  challenger  worse
            All rows      0.04        0.16   True
        """
        lines = (self.overall, *self.segments)
        table = pd.DataFrame(map(vars, lines), [each.name for each in lines])
        return table.drop(columns=["column", "value", "note"])

    def to_dict(self) -> dict[str, Any]:
        """The verdict and its figures as plain values, ready for JSON.

        Example:
            >>> import pandas as pd
            >>> from truegauge_tasks import gate_models
            >>> test_set = pd.DataFrame({"y": [0, 1] * 50, "old": [0.2, 0.8] * 50, "new": [0.4, 0.6] * 50})
            >>> models = {"champion": "column:old", "challenger": "column:new"}
            >>> verdict = gate_models.fn(test_set, **models, target="y", metric="brier")
            >>> verdict.to_dict()["passed"]
            False
        """
        whole = self.overall.to_dict()
        return {
            "passed": self.passed,
            "metric": self.metric.name,
            **{key: whole[key] for key in ("rows", "champion", "challenger", "effect", "low", "high")},
            "margin": self.margin,
            "segments": [each.to_dict() for each in self.segments],
            "rates": [{"champion": old.to_dict(), "challenger": new.to_dict()} for old, new in self.rates],
            "summary": self.summary,
            "notes": list(self.notes),
        }


def run_gate(
    metric: Metric,
    champion: Predictions,
    challenger: Predictions,
    *,
    segments: pd.DataFrame | None = None,
    groups: Ints | None = None,
    margin: str | float = 0.0,
) -> GateResult:
    """`margin` is a loss that is tolerated: in the metric's units, or as "2%" of the champion's score."""
    size, relative = parse_margin(margin)
    whole = _judge(metric, champion, challenger, groups, _LEVEL, 0.0)
    if math.isnan(whole.champion):
        raise InputError(f"The champion's {metric.label} is undefined: {why_undefined(metric, champion)}.")
    if whole.note and not whole.worse:
        raise InputError(f"The models cannot be compared: {whole.note}.", "Give a larger test set.")
    allowed = size * (abs(whole.champion) if relative else 1)
    whole = _judge(metric, champion, challenger, groups, _LEVEL, allowed) if allowed else whole

    parts = [] if segments is None else [part for name in segments for part in _parts(segments[name])]
    level = _LEVEL / max(sum(why_too_few(champion.take(rows)) is None for _, _, rows in parts), 1)
    found = []
    for column, value, rows in parts:
        within = pick(groups, rows)
        one = _judge(metric, champion.take(rows), challenger.take(rows), within, level, allowed)
        # A score that is undefined in a segment, as precision may be, shows nothing there.
        found.append(replace(one, column=column, value=value, worse=one.worse and not one.note))
    rates = []
    for column in dict.fromkeys(column for column, _, _ in parts if champion.n_classes == 2):
        members = [(value, rows) for name, value, rows in parts if name == column]
        rates.append((group_rates(column, champion, members), group_rates(column, challenger, members)))
    return GateResult(metric, whole, tuple(found), allowed, rates=tuple(rates))


def parse_margin(margin: str | float) -> tuple[float, bool]:
    found = re.fullmatch(r"\s*(\d+\.?\d*(?:e-?\d+)?|\.\d+)\s*(%?)\s*", str(margin))
    if found is None:
        raise InputError(f"The margin is {margin!r}.", "Give the loss that you accept, such as 0.01 or 2%.")
    return float(found[1]) / (100 if found[2] else 1), bool(found[2])


def _parts(column: pd.Series) -> list[tuple[str, str, Ints]]:
    places = column.fillna("(missing)").reset_index(drop=True)
    if places.nunique() > _MOST_SEGMENTS:
        raise InputError(
            f"The segment column {column.name!r} has {places.nunique():,} values, and the limit is "
            f"{_MOST_SEGMENTS}.",
            "Group them.",
        )
    return [(str(column.name), str(value), rows) for value, rows in places.groupby(places).indices.items()]


def _judge(
    metric: Metric,
    champion: Predictions,
    challenger: Predictions,
    groups: Ints | None,
    level: float,
    margin: float,
) -> GateRow:
    found = by_row(metric, champion, challenger, groups)
    row = GateRow(found.pairs, found.champion, found.challenger, found.effect(metric))
    if math.isnan(found.champion):
        return replace(row, note=why_undefined(metric, champion))
    if math.isnan(found.challenger):
        return replace(row, note=why_undefined(metric, challenger), worse=True)
    if note := why_too_few(champion):
        return replace(row, note=note)
    if not math.isfinite(found.error):
        return replace(row, note="too few groups")
    degrees = min(found.degrees, informative_rows(champion) - 1)
    reach = replace(found, degrees=degrees).reach(level)
    worse = found.shortfall - reach > margin + 1e-12
    return replace(row, low=row.effect - reach, high=row.effect + reach, worse=worse)
