"""`truegauge.ab_test`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import pandas as pd

from truegauge.arrays import Progress, silent
from truegauge.config.data import DataSettings
from truegauge.config.experiments import Design
from truegauge.errors import InputError
from truegauge.experiments.analysis import ABTest, Outcomes, analyse, rule_for, units_of
from truegauge.experiments.timeline import timeline
from truegauge.experiments.units import PLAIN


def ab_test(
    log: pd.DataFrame,
    *,
    arm: str,
    control: str | int,
    metrics: str | Sequence[str],
    unit: str | None = None,
    covariate: str | None = None,
    split: Mapping[str, float] | Mapping[int, float] | None = None,
    lower_is_better: str | Sequence[str] = (),
    guardrails: Mapping[str, float | str] | None = None,
    cap: float | None = None,
    alpha: float = 0.05,
    correction: Literal["holm", "fdr", "none"] = "holm",
    sequential: bool = False,
    planned_units: int | None = None,
    minimum_effect: float | str | None = None,
    time: str | None = None,
) -> ABTest:
    """Test each arm of an experiment against the control.

    Args:
        log: One or more rows per unit.
        arm: The column that holds each row's arm.
        control: The arm that the others are compared with.
        metrics: Columns, or formulas: "a/b", "a/(a+b)", "sum(a)", "mean(a)", "max(a)".
        unit: The column of what was randomised, such as the user. Default: each row.
        covariate: A column measured before the experiment, to reduce variance (CUPED).
        split: The share that each arm should get. Default: equal shares.
        lower_is_better: The metrics and guardrails that should go down.
        guardrails: Metrics that must not get worse by more than a margin: 0.5, or "2%" of the control.
        cap: The quantile of non-zero values at which to cap each unit, such as 0.99.
        alpha: The accepted chance of a false finding.
        correction: For several arms and metrics: Holm's, Benjamini and Hochberg's, or none.
        sequential: The test is still running, and may be looked at any number of times.
        planned_units: The size at which a running test ends, over all arms. Implies `sequential`.
        minimum_effect: The smallest change worth finding: 0.01, or "5%" of the control.
        time: A column of times, for the chart of effects over time.
    """
    if not isinstance(log, pd.DataFrame):
        raise InputError(f"The log is a {type(log).__name__}. Pass a pandas DataFrame.")
    design = Design.parse(
        arm=arm,
        control=str(control),
        metrics=metrics,
        unit=unit,
        covariate=covariate,
        split=None if split is None else {str(name): share for name, share in split.items()},
        lower_is_better=lower_is_better,
        guardrails=guardrails,
        cap=cap,
        alpha=alpha,
        correction=correction,
        planned_units=planned_units,
        minimum_effect=minimum_effect,
    )
    return run_test(log, design, sequential=sequential, time=time)


def run_test(
    log: pd.DataFrame,
    design: Design,
    *,
    sequential: bool,
    time: str | None = None,
    reading: DataSettings = PLAIN,
    progress: Progress = silent,
) -> ABTest:
    if log.empty:
        raise InputError("The log has no rows. Check the file or the query.")
    outcomes = Outcomes.of(log, units_of(log, design), design, reading)
    result = analyse(
        outcomes, design, rule_for(design, outcomes.units.sizes, sequential=sequential), progress
    )
    if time is None:
        return result
    return replace(result, timeline=timeline(outcomes, design, time, sequential=sequential))
