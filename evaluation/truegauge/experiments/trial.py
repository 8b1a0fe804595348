"""Champion against challenger, in shadow or on split traffic. Both tests hold at any number of looks."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from truegauge.arrays import Array, Floats, Ints
from truegauge.comparison.difference import by_window
from truegauge.config.experiments import TrialSettings
from truegauge.errors import InputError
from truegauge.experiments import memo, phrases
from truegauge.experiments.inference.contrast import Contrast, UnitSample, contrast
from truegauge.experiments.inference.effects import Question, arm_outcome, ask, figures, judge, questions_on
from truegauge.experiments.inference.rules import OpenEnded
from truegauge.experiments.inference.sample_ratio import check_sample_ratio
from truegauge.experiments.logs.columns import PLAIN
from truegauge.experiments.logs.covariates import read_covariates
from truegauge.experiments.logs.outcomes import Outcomes, columns_of
from truegauge.experiments.logs.units import Units, find_units
from truegauge.metrics.catalogue import FAMILIES
from truegauge.metrics.chances import are_thinned
from truegauge.metrics.metric import Metric
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.registry import METRICS, get_metric, is_built_in
from truegauge.metrics.score import PART_OF_A_GROUP, influence, score, score_weighted

TrialOutcome = Literal["running", "won", "lost", "guardrail", "invalid", "deadline"]

_JACKKNIFE_GROUPS = 30
_FEWEST_RARE = 10  # below this, the variance of AUC and its like is mostly unseen
# Tunes a shadow test to differences of about 0.6 times their spread between windows.
_WINDOW_AS_UNITS = 40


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


def plan_trial(settings: TrialSettings, mode: str, *, metric: str, measured: Sequence[str] = ()) -> TrialPlan:
    """The project's `metric` decides unless the trial names another. `measured` are its others."""
    names = (settings.metric or metric, *settings.guardrails)
    settings.check_against(names[:1])

    def is_metric(name: str) -> bool:
        if name in (metric, *measured) or ":" in name:
            return True
        # A project that does not measure `cost` or `mrr` means a column of money.
        may_be_column = mode == "split" and name.isidentifier()
        return is_built_in(name) and not (may_be_column and name in FAMILIES)

    metrics = {name: get_metric(name) for name in names if is_metric(name)}
    outcomes = [name for name in names if name not in metrics]
    if mode == "shadow" and outcomes:
        raise InputError(
            f"{outcomes[0]!r} is not a model metric, and a challenger in shadow cannot affect a business "
            "outcome.",
            f'Set promotion.mode = "split", or choose from: {", ".join(METRICS)}.',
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
) -> TrialState:
    """Every row since the trial began, with the prediction that it was served; truth is NaN if unknown.

    `arms` holds "champion" or "challenger", `business` has `plan.columns`, typed already, and `windows`
    counts those closed since the trial began: there is one look for each.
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
        summary = phrases.mismatch(srm, found.sizes)
        return TrialState(
            look=state.look + 1, windows=windows, outcome="invalid", summary=summary, figures=numbers
        )

    frame = pd.DataFrame() if business is None else business
    covariates = read_covariates(frame, settings.covariates, found, PLAIN)
    outcomes = Outcomes(frame, found, settings, PLAIN, covariates)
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
    found = arm_outcome(effects)
    evidence = " ".join(memo.deciding_sentences(effects, "champion"))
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


def paired_contrast(
    metric: Metric, champion: Sequence[float | None], challenger: Sequence[float | None]
) -> Contrast:
    """Differences by window, not by row: rows that are close in time share their errors."""
    values = np.array([champion, challenger], dtype=float)
    values = values[:, np.isfinite(values).all(axis=0)]
    old, new = metric.distance(values) if metric.better == "closer" else values
    count = len(old)
    found = Contrast(*((float(old.mean()), float(new.mean())) if count else (math.nan, math.nan)))
    if count < 2:
        return replace(found, reason=f"it needs more windows in which {metric.name} is defined")
    # The floor keeps rounding errors between equal models from counting as a steady difference.
    variance = max(by_window(new - old).error ** 2, (1e-9 * found.control) ** 2, 1e-30)
    return replace(
        found,
        control_variance=0.0,
        treated_variance=variance,
        df=count - 1,
        size=count * _WINDOW_AS_UNITS,
        method="paired windows",
    )


def split_contrast(metric: Metric, predictions: Predictions, units: Units) -> Contrast:
    """Each model on the labelled rows of its own arm, with the uncertainty of units rather than rows."""
    of_row = np.arange(len(predictions)) if units.of_row is None else units.of_row
    labelled = ~np.isnan(predictions.truth)
    if metric.counts_rows:
        return Contrast(
            math.nan, math.nan, reason="the arms differ in size, so it needs a share, not a count"
        )
    by_group = metric.by_group and predictions.groups is not None
    if by_group and pd.Series(of_row).groupby(predictions.groups).nunique().max() > 1:
        return Contrast(math.nan, math.nan, reason="a group has rows of several units")
    if by_group and predictions.chances is not None and are_thinned(np.asarray(predictions.groups), labelled):
        return Contrast(math.nan, math.nan, reason=PART_OF_A_GROUP)
    samples, counts = [], []
    for arm, members in units.arms.items():
        rows = np.flatnonzero(labelled & np.isin(of_row, members))
        own = predictions.take(rows)
        own = replace(own, truth=own.truth.astype(np.intp)) if own.n_classes else own
        distinct, unit = np.unique(of_row[rows], return_inverse=True)
        reason = score(metric, own).reason if len(distinct) > 1 else "too few units have labels"
        if not reason and own.n_classes and metric.loss is None:
            rarer = len(np.unique(unit[own.truth != np.bincount(own.truth).argmax()]))
            reason = f"only {rarer} units are of the rarer class" if rarer < _FEWEST_RARE else None
        if reason:
            return Contrast(math.nan, math.nan, reason=f"in the {arm}'s arm, {reason}")
        samples.append(UnitSample(_pseudo_values(metric, own, unit, len(distinct))))
        counts.append(len(distinct))
    found = contrast(*samples)
    if found.reason:
        return found
    # The degrees of freedom come from the units that move the metric, which may be few.
    squares = np.concatenate([sample.residuals(sample.value) / len(sample.top) for sample in samples]) ** 2
    telling = float(squares.sum() ** 2 / (squares @ squares))
    return replace(found, df=min(found.df, telling), size=math.prod(counts) / sum(counts), proportion=False)


def _pseudo_values(metric: Metric, predictions: Predictions, unit: Ints, count: int) -> Floats:
    """Numbers whose mean is the metric, and whose mean's variance is the metric's."""
    if metric.custom:
        groups = min(_JACKKNIFE_GROUPS, count)
        kept = unit % groups != np.arange(groups)[:, None]
        value, terms = (
            score(metric, predictions).value,
            (1 - groups) * score_weighted(metric, predictions, kept),
        )
    else:
        value, by_row = influence(metric, predictions)
        terms = count * np.bincount(unit, by_row).astype(np.float64)
    centre = metric.distance(value) if metric.better == "closer" else value
    values: Floats = centre + terms - terms.mean()
    return values
