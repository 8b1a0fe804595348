"""`truegauge.ab_test`."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Literal

import pandas as pd

from truegauge.arrays import Progress, silent
from truegauge.config.data import DataSettings
from truegauge.config.experiments import Design
from truegauge.experiments.analysis import ABTest, analyse
from truegauge.experiments.inference.rules import rule_for
from truegauge.experiments.logs.columns import PLAIN
from truegauge.experiments.logs.log import check_tables, open_log, require_units


def ab_test(
    log: pd.DataFrame,
    *,
    arm: str,
    control: str | int,
    metrics: str | Sequence[str],
    unit: str | None = None,
    covariate: str | Sequence[str] | None = None,
    split: Mapping[str, float] | Mapping[int, float] | None = None,
    lower_is_better: str | Sequence[str] = (),
    guardrails: Mapping[str, float | str] | None = None,
    cap: float | None = None,
    alpha: float = 0.05,
    correction: Literal["holm", "fdr", "none"] = "holm",
    sequential: bool = False,
    planned_units: int | None = None,
    minimum_effect: float | str | None = None,
    margin: float | str | None = None,
    time: str | None = None,
    segments: str | Sequence[str] = (),
    count: str | None = None,
    variance: str | Mapping[str, str] | None = None,
    events: pd.DataFrame | None = None,
    within: str | timedelta | None = None,
    event_time: str | None = None,
) -> ABTest:
    """Test each arm of an experiment against the control.

    Args:
        log: One or more rows per unit; summaries, with `count`; or exposures, with `events`.
        arm: The column that holds each row's arm.
        control: The arm that the others are compared with.
        metrics: Columns, or formulas: "a/b", "a/(a+b)", "sum(a)", "mean(a)", "max(a)", "median(a)", "p90(a)".
        unit: The column of what was randomised, such as the user. Default: each row.
        covariate: Columns of numbers or categories from before the experiment, to reduce variance (CUPED).
        split: The share that each arm should get. Default: equal shares.
        lower_is_better: The metrics and guardrails that should go down.
        guardrails: Metrics that must not get worse by more than a margin: 0.5, or "2%" of the control.
        cap: The quantile of non-zero values at which to cap each unit, such as 0.99. Not for guardrails.
        alpha: The accepted chance of a false finding.
        correction: For several arms and metrics: Holm's, Benjamini and Hochberg's, or none.
        sequential: The test is still running, and may be looked at any number of times.
        planned_units: The size at which a running test ends, over all arms. Implies `sequential`.
        minimum_effect: The smallest change worth finding: 0.01, or "5%" of the control.
        margin: Makes it the goal to be no worse by this much: 0.01, or "2%" of the control.
        time: A column of times, for the course of the effects and the checks that need it.
        segments: Columns from before the experiment, for the effect at each of their values.
        count: The column of how many units each row sums up. A metric is then their number of successes.
        variance: With `count`, the column of sample variances that makes the first metric a mean.
            For several means, each metric's column.
        events: The table that the metrics come from, with the columns `unit` and `time`.
        within: How long after its first exposure a unit's events count, such as "7d".
        event_time: The events' column of times, if it is not named as `time` is.

    Example:
        >>> import pandas as pd
        >>> import truegauge as tg
        >>> log = pd.DataFrame({"variant": ["old", "new"], "users": [5000, 5000], "bought": [500, 600]})
        >>> test = tg.ab_test(log, arm="variant", control="old", metrics="bought", count="users")
        >>> test.decision
        'Ship new: it beats old.'
        >>> round(test.results[0].effect, 3)
        0.02
    """
    check_tables(log, events)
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
        margin=margin,
        time=time,
        segments=segments,
        count=count,
        variance=variance,
        within=within,
        event_time=event_time,
    )
    return run_test(log, design, sequential=sequential, events=events)


def run_test(
    frame: pd.DataFrame,
    design: Design,
    *,
    sequential: bool,
    events: pd.DataFrame | None = None,
    reading: DataSettings = PLAIN,
    progress: Progress = silent,
) -> ABTest:
    log = open_log(frame, design, reading, events)
    require_units(log)
    return analyse(log, design, rule_for(design, log.units.sizes, sequential=sequential), progress)
