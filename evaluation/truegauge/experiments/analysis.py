"""One look at an experiment's log."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from truegauge.arrays import Floats, Ints, Progress, silent
from truegauge.config.data import DataSettings
from truegauge.config.experiments import Criteria, Design
from truegauge.data.columns import find_column
from truegauge.errors import InputError
from truegauge.experiments import wording
from truegauge.experiments.contrast import Sample, contrast
from truegauge.experiments.effects import Effect, Outcome, Question, ask, judge, overall_outcome, settled
from truegauge.experiments.formula import columns_of, parse_formula
from truegauge.experiments.rules import Fixed, OpenEnded, Planned, Rule
from truegauge.experiments.sample_ratio import SampleRatio, check_sample_ratio
from truegauge.experiments.units import Units, find_units, read_covariate, read_metric
from truegauge.result import Result

_WORRYING_EXCLUSIONS = 0.01


@dataclass(frozen=True, repr=False)
class ABTest(Result):
    control: str
    units: dict[str, int]
    excluded_units: int
    srm: SampleRatio
    results: tuple[Effect, ...]
    alpha: float
    design: Literal["fixed", "planned", "open_ended"]
    finished: bool  # False while a sequential test should go on
    notes: tuple[str, ...] = ()
    timeline: pd.DataFrame | None = field(default=None, compare=False)

    @property
    def outcome(self) -> Outcome:
        return overall_outcome(self.results)

    @property
    def summary(self) -> str:
        if self.srm.failed:
            return wording.mismatch(self.srm, self.units)
        said = wording.conclusion(self.results, self.control)
        return said if self.design == "fixed" else f"{said} {wording.advice(self.finished)}"

    @property
    def caption(self) -> str:
        """What the intervals mean."""
        valid = {
            "fixed": "for a single look",
            "planned": "that hold at every look up to the planned size",
            "open_ended": "that hold at any number of looks",
        }
        return f"{100 * (1 - self.alpha):g}% intervals {valid[self.design]}."

    def to_frame(self) -> pd.DataFrame:
        shown = ["control_value", "arm_value", "effect", "low", "high", "relative", "relative_low"]
        shown += ["relative_high", "p_value", "adjusted_p_value", "verdict"]
        shown += ["guardrail"] if any(effect.guardrail for effect in self.results) else []
        frame = pd.DataFrame(asdict(e) | {"guardrail": e.guardrail or ""} for e in self.results)
        return frame.set_index(["metric", "arm"])[shown]

    def to_dict(self) -> dict[str, Any]:
        return {
            "summary": self.summary,
            "outcome": self.outcome,
            "finished": self.finished,
            "design": self.design,
            "alpha": self.alpha,
            "control": self.control,
            "units": self.units,
            "excluded_units": self.excluded_units,
            "srm": asdict(self.srm),
            "results": [asdict(e) | {"sentence": wording.sentence(e, self.control)} for e in self.results],
            "notes": list(self.notes),
            "timeline": None if self.timeline is None else self.timeline.to_dict("records"),
        }


def log_columns(design: Design) -> list[str]:
    return columns_of(design.arm, design.unit, design.covariate, *design.measured)


def units_of(frame: pd.DataFrame, design: Design) -> Units:
    ids = None if design.unit is None else frame[find_column(frame, design.unit)]
    return find_units(frame[find_column(frame, design.arm)], ids, design.control, design.split)


def alpha_per_comparison(design: Design, arms: int) -> float:
    """A planned test shares alpha out equally, so that every comparison has the same boundary."""
    return design.alpha / (1 if design.correction == "none" else len(set(design.metrics)) * (arms - 1))


def rule_for(design: Design, sizes: Mapping[str, int], *, sequential: bool) -> Rule:
    """The rule for a caller who keeps no record of earlier looks."""
    if design.planned_units is None:
        return OpenEnded(design.alpha) if sequential else Fixed(design.alpha)
    fraction = max(sum(sizes.values()), 1) / design.planned_units
    return Planned.without_history(alpha_per_comparison(design, len(sizes)), fraction)


@dataclass(frozen=True)
class Outcomes:
    """Reads a log's metrics one at a time, so that only one is in memory."""

    frame: pd.DataFrame
    units: Units
    criteria: Criteria
    reading: DataSettings
    covariate: Floats | None

    @classmethod
    def of(cls, frame: pd.DataFrame, units: Units, criteria: Criteria, reading: DataSettings) -> "Outcomes":
        name = criteria.covariate
        covariate = None if name is None else read_covariate(frame, name, units, reading)
        return cls(frame, units, criteria, reading, covariate)

    def read(self, metric: str) -> tuple[Sample, list[str]]:
        used = {find_column(self.frame, name) for name in parse_formula(metric, self.frame.columns).columns}
        if (name := self.criteria.covariate) is not None and find_column(self.frame, name) in used:
            raise InputError(
                f"The covariate {name!r} is part of the metric {metric!r}. "
                "Choose a column that was measured before the experiment began."
            )
        sample, notes = read_metric(
            self.frame, metric, self.units, cap=self.criteria.cap, reading=self.reading
        )
        return replace(sample, covariate=self.covariate), notes


def questions_on(
    metric: str, sample: Sample, arms: dict[str, Ints], criteria: Criteria, rule: Rule, *, first: bool
) -> list[Question]:
    """Each arm against the first of `arms`."""
    (_, control_units), *others = arms.items()
    control = sample.take(control_units)
    fixed_alpha = rule.alpha if isinstance(rule, Fixed) else None
    return [
        ask(
            metric,
            arm,
            contrast(control, sample.take(members), fixed_alpha=fixed_alpha),
            criteria,
            first=first,
        )
        for arm, members in others
    ]


def analyse(outcomes: Outcomes, design: Design, rule: Rule, progress: Progress = silent) -> ABTest:
    units = outcomes.units
    metrics = design.measured
    srm = check_sample_ratio(units.sizes, design.split, repeated=not isinstance(rule, Fixed))
    questions, notes = [], _notes(outcomes)
    for done, metric in enumerate(metrics):
        progress("Testing the metrics", done, len(metrics))
        sample, remarks = outcomes.read(metric)
        questions += questions_on(metric, sample, units.arms, design, rule, first=not done)
        notes += remarks

    total = sum(units.sizes.values())
    shared = isinstance(rule, Planned) and design.correction != "none"
    correction = "bonferroni" if shared else design.correction
    effects = judge(
        questions,
        rule,
        alpha=design.alpha,
        correction=correction,
        units=0 if isinstance(rule, Planned) else total,
        valid=not srm.failed,
    )
    finished = isinstance(rule, Fixed) or settled(effects)
    if design.planned_units is not None:
        left = design.planned_units - total
        finished |= left <= 0
        if not finished:
            effects = tuple(
                replace(e, more_units=left) if e.verdict == "inconclusive" and not e.guardrail else e
                for e in effects
            )
        if left <= 0:
            notes.append("The plan is complete, so this result is final: a later look would not be valid.")
    kind: Any = {Fixed: "fixed", Planned: "planned", OpenEnded: "open_ended"}[type(rule)]
    return ABTest(
        design.control, units.sizes, units.excluded, srm, effects, design.alpha, kind, finished, tuple(notes)
    )


def _notes(outcomes: Outcomes) -> list[str]:
    units, notes = outcomes.units, []
    if units.blank_rows:
        notes.append(f"Rows left out for a blank arm or unit: {units.blank_rows:,}.")
    if units.excluded:
        share = units.excluded / (units.excluded + sum(units.sizes.values()))
        warning = " So many can bias the result: check how arms are assigned." * (
            share > _WORRYING_EXCLUSIONS
        )
        notes.append(
            f"Units left out for being in more than one arm: {units.excluded:,} ({share:.2%}).{warning}"
        )
    if outcomes.covariate is not None and _imbalanced(outcomes.covariate, units):
        notes.append(
            f"The covariate {outcomes.criteria.covariate} differs between the arms (p < 0.001). "
            "If the experiment can affect it, the adjusted effects are wrong: leave it out."
        )
    return notes


def _imbalanced(covariate: Floats, units: Units) -> bool:
    control, *others = (Sample(np.take(covariate, members)) for members in units.arms.values())
    for found in (contrast(control, other) for other in others):
        t = (found.treated - found.control) / math.sqrt(found.variance)
        if not found.reason and abs(t) > Fixed(0.001 / len(others)).critical(found.df, 0):
            return True
    return False
