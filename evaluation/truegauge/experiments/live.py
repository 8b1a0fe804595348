"""An experiment that a schedule keeps looking at. The state carries it from one run to the next."""

from typing import Any, Literal

import pandas as pd
from pydantic import BaseModel, ConfigDict

from truegauge.config.data import DataSettings
from truegauge.config.experiments import Design, ExperimentSettings
from truegauge.errors import InputError
from truegauge.experiments.analysis import ABTest, analyse
from truegauge.experiments.inference.effects import ArmOutcome, figures
from truegauge.experiments.inference.rules import (
    SMALLEST_STEP,
    OpenEnded,
    Planned,
    StoppingRule,
    alpha_per_comparison,
    alpha_spent,
    next_boundary,
)
from truegauge.experiments.logs.columns import PLAIN
from truegauge.experiments.logs.log import open_log


class ExperimentState(BaseModel):
    """Stored as JSON for ever: add fields only, with defaults."""

    model_config = ConfigDict(frozen=True)

    design: dict[str, Any] = {}  # the settings at the first look
    look: int = 0
    units: int = 0
    boundaries: tuple[tuple[float, float], ...] = ()  # a planned test's looks: share of the plan, and z
    alpha_spent: float | None = None  # None without a plan: the intervals hold at all looks
    outcome: Literal["running"] | ArmOutcome = "running"
    summary: str = "No units yet."
    figures: dict[str, float] = {}

    @property
    def concluded(self) -> bool:
        return self.outcome != "running"


def update_experiment(
    state: ExperimentState | None,
    frame: pd.DataFrame,
    settings: ExperimentSettings,
    *,
    reading: DataSettings = PLAIN,
    events: pd.DataFrame | None = None,
) -> tuple[ExperimentState, ABTest | None]:
    """Look at the whole log so far. With no look to take, the state comes back as it was, and no result."""
    state = state or ExperimentState()
    if state.concluded or frame.empty:
        return state, None
    design = _fixed_settings(settings)
    if state.design:
        _refuse_changes(state.design, design)
    log = open_log(frame, settings, reading, events)
    units = log.units
    total, plan = sum(units.sizes.values()), settings.planned_units
    if total <= state.units or (plan and total < min(state.units + SMALLEST_STEP * plan, plan)):
        return state, None

    rule: StoppingRule = OpenEnded(settings.alpha)
    boundaries, spent = state.boundaries, None
    if plan:
        alpha, fraction = alpha_per_comparison(settings, len(units.arms)), total / plan
        rule = Planned(alpha, fraction, next_boundary(alpha, boundaries, fraction))
        boundaries += ((fraction, rule.boundary),)
        spent = alpha_spent(alpha, fraction) * settings.alpha / alpha
    result = analyse(log, settings, rule)
    numbers = {f"units/{arm}": float(count) for arm, count in result.units.items()}
    numbers |= {"srm_p_value": result.srm.p_value} | ({} if spent is None else {"alpha_spent": spent})
    return ExperimentState(
        design=design,
        look=state.look + 1,
        units=total,
        boundaries=boundaries,
        alpha_spent=spent,
        outcome=result.outcome if result.finished else "running",
        summary=result.summary,
        figures=numbers | figures(result.results),
    ), result


def _fixed_settings(settings: ExperimentSettings) -> dict[str, Any]:
    """The settings that bear on the verdicts. A source may move, and may hold a password."""
    keys = set(Design.model_fields) - {"segments"}
    if settings.events is None:
        keys.remove("time")
    fixed = settings.model_dump(mode="json", include=keys)
    if settings.events is not None:
        fixed["events"] = "a table"
    return fixed


def _refuse_changes(first: dict[str, Any], now: dict[str, Any]) -> None:
    """A key that one of the two lacks is not set there, as in an experiment that an older release began."""
    for key in sorted(first.keys() | now.keys()):
        if first.get(key) != now.get(key):
            raise InputError(
                f"The experiment began with {key} = {first.get(key)!r}, and now has {now.get(key)!r}.",
                "A test that is changed after a look is not valid: restore the setting, or give the "
                "experiment a new name.",
            )
