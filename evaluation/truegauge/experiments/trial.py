"""Champion against challenger, in shadow or on split traffic. Both tests hold at any number of looks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import pandas as pd
from pydantic import BaseModel, ConfigDict

from truegauge.arrays import Array, Task
from truegauge.config.data import DataSettings
from truegauge.config.experiments import TrialSettings
from truegauge.errors import InputError
from truegauge.experiments import memo, wording
from truegauge.experiments.columns import PLAIN
from truegauge.experiments.contrast import Contrast
from truegauge.experiments.covariates import read_covariates
from truegauge.experiments.decision import arm_outcome
from truegauge.experiments.effects import Question, ask, figures, judge, questions_on
from truegauge.experiments.formula import columns_of
from truegauge.experiments.models import paired_contrast, split_contrast
from truegauge.experiments.outcomes import Outcomes
from truegauge.experiments.rules import OpenEnded
from truegauge.experiments.sample_ratio import check_sample_ratio
from truegauge.experiments.units import find_units
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.registry import METRICS, Metric, get_metric

TrialOutcome = Literal["running", "won", "lost", "guardrail", "invalid", "deadline"]


class TrialState(BaseModel):
    """Stored as JSON for ever: add fields only, with defaults."""

    model_config = ConfigDict(frozen=True)

    look: int = 0
    windows: int = 0
    outcome: TrialOutcome = "running"
    summary: str = "No window has closed yet."
    figures: dict[str, float] = {}

    @property
    def concluded(self) -> bool:
        return self.outcome != "running"


@dataclass(frozen=True)
class TrialPlan:
    """What a trial measures. The first of `names` decides, and the others are guardrails."""

    settings: TrialSettings
    names: tuple[str, ...]
    metrics: dict[str, Metric]  # those of `names` that score the model; the rest are business outcomes

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns of the production rows that a split needs."""
        outcomes = [name for name in self.names if name not in self.metrics]
        return tuple(columns_of(self.settings.unit, *self.settings.covariates, *outcomes))


def plan_trial(settings: TrialSettings, mode: str, *, metric: str, task: Task | None = None) -> TrialPlan:
    """`metric` is the project's own, which decides unless the trial names another."""
    names = (settings.metric or metric, *settings.guardrails)
    settings.check_against(names[:1])
    metrics = {name: get_metric(name, task) for name in names if name in (metric, *METRICS) or ":" in name}
    outcomes = [name for name in names if name not in metrics]
    if mode == "shadow" and outcomes:
        raise InputError(
            f"{outcomes[0]!r} is not a model metric, and a challenger in shadow cannot affect a business "
            f'outcome. Set promotion.mode = "split", or choose from: {", ".join(METRICS)}.'
        )
    return TrialPlan(settings, names, metrics)


def look_at_shadow(
    state: TrialState | None,
    plan: TrialPlan,
    *,
    champion: Mapping[str, Sequence[float | None]],
    challenger: Mapping[str, Sequence[float | None]],
) -> TrialState:
    """Both models' values of each of `plan.metrics`, for every window since the trial began."""
    state = state or TrialState()
    windows = len(champion[plan.names[0]])
    if state.concluded or windows <= state.windows:
        return state
    questions = [
        _question(plan, name, paired_contrast(metric, champion[name], challenger[name]))
        for name, metric in plan.metrics.items()
    ]
    # So few windows give too rough a variance to tune the test by.
    untuned = [replace(question, minimum_effect=None) for question in questions]
    return _conclude(state, plan, untuned, windows, {})


def look_at_split(
    state: TrialState | None,
    plan: TrialPlan,
    *,
    windows: int,
    units: Array | None,
    arms: Array,
    predictions: Predictions,
    business: pd.DataFrame | None = None,
    reading: DataSettings = PLAIN,
) -> TrialState:
    """Every row since the trial began, with the prediction that it was served; truth is NaN if unknown.

    `arms` holds "champion" or "challenger", `business` has `plan.columns`, and `windows` counts
    those closed since the trial began: there is one look for each.
    """
    state, settings = state or TrialState(), plan.settings
    if state.concluded or windows <= state.windows:
        return state
    found = find_units(
        pd.Series(arms), None if units is None else pd.Series(units), "champion", settings.split
    )
    numbers = {f"units/{arm}": float(count) for arm, count in found.sizes.items()}
    srm = check_sample_ratio(found.sizes, settings.split, repeated=True)
    if srm.failed:
        summary = wording.mismatch(srm, found.sizes)
        return TrialState(
            look=state.look + 1, windows=windows, outcome="invalid", summary=summary, figures=numbers
        )

    frame = pd.DataFrame() if business is None else business
    covariates = read_covariates(frame, settings.covariates, found, reading)
    outcomes = Outcomes(frame, found, settings, reading, covariates)
    questions = []
    for name in plan.names:
        if name in plan.metrics:
            questions.append(_question(plan, name, split_contrast(plan.metrics[name], predictions, found)))
        else:
            sample, rule = outcomes.read(name).sample, OpenEnded(settings.alpha)
            questions += questions_on(name, sample, found.arms, settings, rule, first=name == plan.names[0])
    return _conclude(state, plan, questions, windows, numbers)


def _question(plan: TrialPlan, name: str, found: Contrast) -> Question:
    metric = plan.metrics[name]
    question = ask(name, "challenger", found, plan.settings, first=name == plan.names[0])
    shown = f"{name} error" if metric.better == "closer" else name
    return replace(question, metric=shown, lower_is_better=metric.better != "higher")


def _conclude(
    state: TrialState, plan: TrialPlan, questions: list[Question], windows: int, numbers: dict[str, float]
) -> TrialState:
    alpha, deadline = plan.settings.alpha, plan.settings.deadline
    effects = judge(questions, OpenEnded(alpha), alpha=alpha, correction="holm")
    found, evidence = arm_outcome(effects), memo.conclusion(effects, "champion")
    outcome: TrialOutcome
    if found != "inconclusive":
        outcome = found
    elif windows >= deadline:
        outcome = "deadline"
    else:
        outcome = "running"
    lead = {
        "running": f"The trial goes on after {windows} of {deadline} windows",
        "won": f"The challenger won its trial at window {windows}",
        "deadline": f"The trial reached its deadline at window {windows}, so the champion stays",
    }.get(outcome, f"The trial was stopped at window {windows}")
    return TrialState(
        look=state.look + 1,
        windows=windows,
        outcome=outcome,
        summary=f"{lead}: {evidence[0].lower()}{evidence[1:]}",
        figures=numbers | figures(effects),
    )
