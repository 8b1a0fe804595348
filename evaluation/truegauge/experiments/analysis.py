"""One look at an experiment's log."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import pandas as pd

from truegauge.arrays import Progress, silent
from truegauge.config.experiments import Design
from truegauge.experiments import doubts, memo, phrases
from truegauge.experiments.course import Course, CoursePoint
from truegauge.experiments.inference.effects import (
    ArmEffect,
    ArmOutcome,
    Question,
    judge,
    overall_outcome,
    questions_on,
    settled,
)
from truegauge.experiments.inference.rules import Fixed, OpenEnded, Planned, StoppingRule
from truegauge.experiments.inference.sample_ratio import SampleRatio, check_sample_ratio
from truegauge.experiments.logs.log import Log
from truegauge.experiments.logs.remarks import Remark
from truegauge.experiments.segments import (
    Interaction,
    SegmentEffect,
    UnitSegment,
    find_segments,
    judge_segments,
    measure_segments,
)
from truegauge.result import Result

DesignKind = Literal["fixed", "planned", "open_ended"]
_KINDS: dict[type, DesignKind] = {Fixed: "fixed", Planned: "planned", OpenEnded: "open_ended"}


@dataclass(frozen=True, repr=False)
class ABTest(Result):
    """The result of `ab_test`: the `decision`, and in `results` each arm's effect on each metric."""

    control: str
    units: dict[str, int]
    excluded_units: int
    srm: SampleRatio
    results: tuple[ArmEffect, ...]
    alpha: float
    design: DesignKind
    finished: bool  # False while a sequential test should go on
    notes: tuple[str, ...] = ()  # the warnings' sentences come first
    warnings: tuple[Remark, ...] = ()
    segments: tuple[SegmentEffect, ...] = ()
    interactions: tuple[Interaction, ...] = ()
    timeline: pd.DataFrame | None = field(default=None, compare=False)
    by_date: pd.DataFrame | None = field(default=None, compare=False)
    by_exposure: pd.DataFrame | None = field(default=None, compare=False)

    @property
    def outcome(self) -> ArmOutcome:
        return overall_outcome(self.results)

    @property
    def decision(self) -> str:
        """What to do, in a sentence without figures."""
        return memo.decision(self.results, self.control, finished=self.finished, warnings=self.warnings)

    @property
    def next_step(self) -> str:
        if self.srm.failed:
            return "Find the fault in assignment or logging, and run the test again."
        step = memo.next_step(
            self.results, self.control, finished=self.finished, units=sum(self.units.values())
        )
        if self.warnings and self.outcome == "won":
            return "Look into the warnings before you roll it out."
        return f"Read the warnings first. {step}" if self.warnings else step

    @property
    def findings(self) -> list[str]:
        """The sentences that the decision rests on: the effects, the guardrails and the segments."""
        if self.srm.failed:
            return [phrases.mismatch(self.srm, self.units)]
        overall = memo.deciding_sentences(self.results, self.control)
        return overall + memo.best_of_winners(self.results) + memo.for_whom(self.segments, self.interactions)

    @property
    def other_findings(self) -> list[str]:
        """The sentences of the effects that `findings` does not mention."""
        if self.srm.failed:
            return []
        return memo.other_sentences(self.results, self.control)

    @property
    def other_notes(self) -> tuple[str, ...]:
        """The notes that are not warnings."""
        return self.notes[len(self.warnings) :]

    @property
    def summary(self) -> str:
        sentences = [*self.findings, *(warning.sentence for warning in self.warnings)]
        if not self.srm.failed:
            sentences.append(self.decision)
            if self.design != "fixed":
                sentences.append(memo.advice(self.finished))
        return " ".join(sentences)

    @property
    def srm_status(self) -> str:
        if self.srm.failed:
            return "FAILED"
        partly = any(warning.kind in ("split_changes", "segment_split") for warning in self.warnings)
        return "passed on the totals only" if partly else "passed"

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
        """A row for each metric and arm, with its effect, interval and verdict.

        Example:
            >>> import pandas as pd
            >>> import truegauge as tg
            >>> log = pd.DataFrame({"variant": ["old", "new"], "users": [5000, 5000], "bought": [500, 600]})
            >>> test = tg.ab_test(log, arm="variant", control="old", metrics="bought", count="users")
            >>> test.to_frame()[["effect", "low", "high", "verdict"]].round(3)
                        effect    low   high verdict
            metric arm
            bought new    0.02  0.008  0.032  better
        """
        shown = ["control_value", "arm_value", "effect", "low", "high", "relative", "relative_low"]
        shown += ["relative_high", "p_value", "adjusted_p_value", "verdict"]
        shown += ["guardrail"] if any(effect.guardrail for effect in self.results) else []
        frame = pd.DataFrame(asdict(e) | {"guardrail": e.guardrail or ""} for e in self.results)
        return frame.set_index(["metric", "arm"])[shown]

    def to_dict(self) -> dict[str, Any]:
        """The decision, the effects and the checks as plain values, ready for JSON.

        Example:
            >>> import pandas as pd
            >>> import truegauge as tg
            >>> log = pd.DataFrame({"variant": ["old", "new"], "users": [5000, 5000], "bought": [500, 600]})
            >>> test = tg.ab_test(log, arm="variant", control="old", metrics="bought", count="users")
            >>> test.to_dict()["outcome"]
            'won'
        """
        courses = {"timeline": self.timeline, "by_date": self.by_date, "by_exposure": self.by_exposure}
        return {
            "summary": self.summary,
            "decision": self.decision,
            "next_step": self.next_step,
            "outcome": self.outcome,
            "finished": self.finished,
            "design": self.design,
            "alpha": self.alpha,
            "control": self.control,
            "units": self.units,
            "excluded_units": self.excluded_units,
            "srm": asdict(self.srm),
            "results": [asdict(e) | {"sentence": phrases.sentence(e, self.control)} for e in self.results],
            "segments": [asdict(each) for each in self.segments],
            "interactions": [asdict(each) for each in self.interactions],
            "warnings": [asdict(each) for each in self.warnings],
            "notes": list(self.notes),
        } | {name: None if frame is None else frame.to_dict("records") for name, frame in courses.items()}


@dataclass
class _Evidence:
    """What is kept of each metric once its values are let go."""

    remarks: list[Remark]
    questions: list[Question] = field(default_factory=list)
    segments: list[SegmentEffect] = field(default_factory=list)
    interactions: list[Interaction] = field(default_factory=list)
    points: dict[str, list[CoursePoint]] = field(default_factory=dict)

    def course(self, name: str) -> pd.DataFrame | None:
        return pd.DataFrame(self.points[name]) if self.points.get(name) else None


def analyse(log: Log, design: Design, rule: StoppingRule, progress: Progress = silent) -> ABTest:
    sizes, repeated = log.units.sizes, not isinstance(rule, Fixed)
    srm = check_sample_ratio(sizes, design.split, repeated=repeated)
    segments, segment_notes = find_segments(log, design, repeated=repeated)
    evidence = _Evidence([*log.remarks, *segment_notes])
    course = None
    if log.times is not None:
        course = Course.of(log, design, log.times)
        evidence.remarks += doubts.changing_split(log.units, log.times)
    for done, metric in enumerate(design.measured):
        progress("Testing the metrics", done, len(design.measured))
        _gather(evidence, metric, log, design, rule, segments, course)

    effects, finished = _verdicts(evidence.questions, design, rule, sum(sizes.values()), valid=not srm.failed)
    in_segments, interactions = judge_segments(
        evidence.segments, evidence.interactions, design, valid=not srm.failed
    )
    remarks = evidence.remarks + memo.segment_remarks(segments, in_segments, effects)
    doubts.refuse_wide_margins(effects)
    if design.planned_units is not None and sum(sizes.values()) >= design.planned_units:
        remarks.append(
            Remark("The plan is complete, so this result is final: a later look would not be valid.")
        )
    warnings = [remark for remark in remarks if remark.kind]
    warnings.sort(key=lambda remark: remark.kind != "segment_harm")
    others = [remark for remark in remarks if not remark.kind]
    return ABTest(
        control=design.control,
        units=sizes,
        excluded_units=log.units.excluded,
        srm=srm,
        results=effects,
        alpha=design.alpha,
        design=_KINDS[type(rule)],
        finished=finished,
        notes=tuple(remark.sentence for remark in warnings + others),
        warnings=tuple(warnings),
        segments=in_segments,
        interactions=interactions,
        timeline=evidence.course("so far"),
        by_date=evidence.course("date"),
        by_exposure=evidence.course("exposure"),
    )


def _gather(
    evidence: _Evidence,
    metric: str,
    log: Log,
    design: Design,
    rule: StoppingRule,
    segments: Sequence[UnitSegment],
    course: Course | None,
) -> None:
    measured = log.outcomes.read(metric)
    first = metric == design.metrics[0]
    questions = questions_on(metric, measured.sample, log.units.arms, design, rule, first=first)
    evidence.questions += questions
    evidence.remarks += measured.remarks + doubts.dominant_units(measured, log.units)

    in_segments, interactions = measure_segments(measured, segments, design, rule)
    evidence.segments += in_segments
    evidence.interactions += interactions

    if course is None:
        return
    points: dict[str, list[CoursePoint]] = {"so far": list(course.so_far(measured, questions, rule))}
    for axis in course.axes:
        points[axis.name] = list(course.by_period(measured, axis))
    for name, own in points.items():
        evidence.points.setdefault(name, []).extend(own)
    if metric not in design.guardrails:
        evidence.remarks += doubts.fading(course, measured, points)


def _verdicts(
    questions: Sequence[Question], design: Design, rule: StoppingRule, units: int, *, valid: bool
) -> tuple[tuple[ArmEffect, ...], bool]:
    """The effects, and whether the test is finished."""
    if design.planned_units is None:
        effects = judge(
            questions, rule, alpha=design.alpha, correction=design.correction, units=units, valid=valid
        )
        return effects, isinstance(rule, Fixed) or settled(effects)

    correction = "none" if design.correction == "none" else "bonferroni"
    effects = judge(questions, rule, alpha=design.alpha, correction=correction, valid=valid)
    left = design.planned_units - units
    if left <= 0 or settled(effects):
        return effects, True

    def with_units_left(effect: ArmEffect) -> ArmEffect:
        waits = effect.verdict == "inconclusive" and not effect.guardrail
        return replace(effect, more_units=left) if waits else effect

    return tuple(map(with_units_left, effects)), False
