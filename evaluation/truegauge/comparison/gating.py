"""Whether a fitted challenger is worse than a fitted champion on a test set, overall or in a segment."""

import math
import re
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

from truegauge.arrays import Ints, pick
from truegauge.comparison.difference import by_row, harm, informative_rows, why_too_few
from truegauge.comparison.rates import GroupRates, group_rates
from truegauge.data.numbers import Decimal
from truegauge.data.segments import segments_in
from truegauge.errors import InputError
from truegauge.metrics.metric import Metric
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.score import why_undefined
from truegauge.result import Result
from truegauge.wording import counted, listed, number, span

# The chance to fail an equal challenger: this much overall, and as much again over all segments together.
_LEVEL = 0.025
_DOUBT_LEVEL = 0.04  # the chance to fail or doubt any segment of an equal challenger
_MOST_SEGMENTS = 500
_SMALL_ONES = "(the small ones together)"
_ALIKE = "no row tells the models apart"
_ROUNDING = 1e-12
_ROWS_TO_BE_ALIKE = 100  # models that never differ on so many rows may still do so on 3% (the rule of three)


@dataclass(frozen=True)
class GateRow:
    """The verdict on all rows or on one segment.

    `effect` is the challenger's score minus the champion's. If a metric is best at a value, as the
    calibration slope is at 1, their distances from that value take the place of the scores.
    """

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

    @property
    def alike(self) -> bool:
        """Whether no row tells the models apart, so that there is no spread to make an interval from."""
        return abs(self.low) + abs(self.high) < _ROUNDING or self.note == _ALIKE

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
    flattery: str = ""  # why the test set favours the challenger, if it does

    @property
    def passed(self) -> bool:
        return not any(each.worse for each in (self.overall, *self.segments))

    @property
    def conclusive(self) -> bool:
        """False for a pass that leaves room for a loss that matters."""
        return not (self.passed and self._doubt)

    @property
    def summary(self) -> str:
        return f"{self._verdict} {self._evidence}"

    @property
    def _serious(self) -> float:
        """The least loss that matters."""
        return self.margin or harm(self.metric, self.overall.champion, 0)

    def _loss(self, effect: float) -> float:
        return -effect if self.metric.better == "higher" else effect

    @property
    def _troubled(self) -> list[GateRow]:
        """The segments that are worse, and then those that look seriously so. The largest loss leads."""
        tested, quantile = max(len(self.segments) - len(self._untested), 1), NormalDist().inv_cdf
        nearly = quantile(_DOUBT_LEVEL / tested) / quantile(_LEVEL / tested)

        def looks_worse(row: GateRow) -> bool:
            return self._loss(row.effect) > max(self._serious, nearly * (row.high - row.effect))

        found = [each for each in self.segments if not each.note and (each.worse or looks_worse(each))]
        return sorted(found, key=lambda each: (not each.worse, -self._loss(each.effect)))

    @property
    def _untested(self) -> list[GateRow]:
        return [each for each in self.segments if each.note and not each.alike]

    @property
    def _doubt(self) -> str:
        """What a pass leaves open."""
        whole = self.overall
        worst = max(self._loss(whole.low), self._loss(whole.high))
        if self.flattery:
            return "the test set flatters the challenger"
        if worst > self._serious + _ROUNDING:
            return f"the challenger's {self.metric.label} may be worse by as much as {number(worst)}"
        if whole.alike and whole.rows < _ROWS_TO_BE_ALIKE:
            return f"{whole.rows} rows are too few to show that the models are alike"
        if self._troubled:
            return f"the challenger may be worse where {self._troubled[0].name}"
        if len(self._untested) > len(self.segments) / 2:
            return "most segments could not be tested"
        return ""

    @property
    def _verdict(self) -> str:
        by = f" by more than {number(self.margin)}" if self.margin else ""
        worse = [each.name for each in self._troubled if each.worse]
        if self.overall.worse:
            return f"Failed: the challenger is worse{by}."
        if worse:
            return f"Failed: the challenger is worse{by} where {listed(worse, most=5)}."
        if self._doubt:
            return f"Passed: no loss is proven, but {self._doubt}."
        return f"Passed: the challenger is not shown to be worse{by}."

    @property
    def _evidence(self) -> str:
        rows = f"all {self.overall.rows:,}" if self._troubled else f"{self.overall.rows:,}"
        sentences = [f"On {rows} rows its {self._scores(self.overall)}."]
        for worst in self._troubled[:1]:
            there = f"On the {worst.rows:,} rows where {worst.name} its {self._scores(worst)}."
            sentences.insert(1 if self.overall.worse else 0, there)
        if untested := self._untested:
            sentences.append(
                f"Of {counted(len(self.segments), 'segment')}, {len(untested):,} could not be tested."
            )
        return " ".join([self.flattery, *sentences]).strip()

    def _scores(self, row: GateRow) -> str:
        scores = f"{self.metric.label} is {number(row.challenger)} against {number(row.champion)}"
        if row.alike:
            return f"{scores}, and {_ALIKE}"
        interval = row.note or f"95% interval {span(row.low, row.high)}"
        if self.metric.better == "closer":
            change = f"which changes its distance from {self.metric.ideal:g} by {row.effect:+.4g}"
            return f"{scores}, {change} ({interval})"
        return f"{scores}, a difference of {number(row.effect)} ({interval})"

    @property
    def _other_notes(self) -> list[str]:
        """The notes that the summary does not give."""
        return [note for note in self.notes if note != self.flattery]

    @property
    def _next_step(self) -> str:
        if not self.passed:
            return "Keep the champion."
        if self.flattery:
            return "Test again, on rows that neither model has learned from."
        if self._doubt:
            return "Test on more rows before you rely on the challenger."
        return "The challenger can go ahead."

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
            "conclusive": self.conclusive,
            "metric": self.metric.name,
            **{key: whole[key] for key in ("rows", "champion", "challenger", "effect", "low", "high")},
            "margin": self.margin,
            "segments": [each.to_dict() for each in self.segments],
            "rates": [{"champion": old.to_dict(), "challenger": new.to_dict()} for old, new in self.rates],
            "summary": self.summary,
            "next_step": self._next_step,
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
    decimal: Decimal | None = None,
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

    columns = {} if segments is None else {str(name): _members(segments[name], decimal) for name in segments}
    parts = [
        (column, value, rows)
        for column, members in columns.items()
        for value, rows in members + _small_ones(champion, members)
    ]
    level = _LEVEL / max(sum(why_too_few(champion.take(rows)) is None for _, _, rows in parts), 1)
    found = []
    for column, value, rows in parts:
        within = pick(groups, rows)
        one = _judge(metric, champion.take(rows), challenger.take(rows), within, level, allowed)
        if one.alike:
            one = replace(one, low=math.nan, high=math.nan, note=_ALIKE)
        # A score that is undefined in a segment, as precision may be, shows nothing there.
        found.append(replace(one, column=column, value=value, worse=one.worse and not one.note))
    rates = tuple(
        (group_rates(column, champion, members), group_rates(column, challenger, members))
        for column, members in columns.items()
        if champion.n_classes == 2
    )
    return GateResult(metric, whole, tuple(found), allowed, rates=rates)


def parse_margin(margin: str | float) -> tuple[float, bool]:
    found = re.fullmatch(r"\s*(\d+\.?\d*(?:e-?\d+)?|\.\d+)\s*(%?)\s*", str(margin))
    if found is None:
        raise InputError(f"The margin is {margin!r}.", "Give the loss that you accept, such as 0.01 or 2%.")
    return float(found[1]) / (100 if found[2] else 1), bool(found[2])


def _members(column: pd.Series, decimal: Decimal | None) -> list[tuple[str, Ints]]:
    members = segments_in(column, decimal).members()
    if len(members) > _MOST_SEGMENTS:
        raise InputError(
            f"The segment column {column.name!r} has {len(members):,} values, and the limit is "
            f"{_MOST_SEGMENTS}.",
            "Group them.",
        )
    return members


def _small_ones(champion: Predictions, members: list[tuple[str, Ints]]) -> list[tuple[str, Ints]]:
    """One more segment, of those that are too small to test alone."""
    small = [rows for _, rows in members if why_too_few(champion.take(rows))]
    return [(_SMALL_ONES, np.concatenate(small))] if 1 < len(small) < len(members) else []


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
    worse = found.shortfall - reach > margin + _ROUNDING
    return replace(row, low=row.effect - reach, high=row.effect + reach, worse=worse)
