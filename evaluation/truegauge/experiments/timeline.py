"""How the effects developed as units came in."""

import numpy as np
import pandas as pd

from truegauge.arrays import Floats
from truegauge.config.experiments import Design
from truegauge.data.columns import find_column
from truegauge.data.values import as_times
from truegauge.errors import InputError
from truegauge.experiments.analysis import Outcomes, questions_on, rule_for
from truegauge.experiments.effects import measure

_MOST_POINTS = 24


def timeline(outcomes: Outcomes, design: Design, time: str, *, sequential: bool) -> pd.DataFrame:
    """Each effect among the units first seen by a given time, with all their rows."""
    frame, units, reading = outcomes.frame, outcomes.units, outcomes.reading
    times = as_times(frame[find_column(frame, time)], reading.date_format, missing=reading.missing)
    dates = times.dtype.kind == "M"
    moments: Floats = np.where(pd.isna(times), np.nan, times.view(np.int64) if dates else times)
    entered = units.extreme(moments, np.fmin)
    if not np.isfinite(entered).any():
        raise InputError(f"The time column {time!r} is blank. Name another, or leave it out.")
    cuts = np.unique(np.nanquantile(entered, np.linspace(0, 1, _MOST_POINTS + 1)[1:], method="higher"))
    # Units without a time join at the last point, which is then the result itself.
    entered = np.where(np.isnan(entered), cuts[-1], entered)
    by_arm = {arm: entered[members] for arm, members in units.arms.items()}
    rows = []
    for position, metric in enumerate(design.measured):
        sample, _ = outcomes.read(metric)
        for cut in cuts:
            arms = {arm: members[by_arm[arm] <= cut] for arm, members in units.arms.items()}
            sizes = {arm: len(members) for arm, members in arms.items()}
            rule = rule_for(design, sizes, sequential=sequential)
            when = pd.Timestamp(int(cut), unit="us") if dates else float(cut)
            for question in questions_on(metric, sample, arms, design, rule, first=not position):
                found = measure(question, rule)
                rows.append(
                    (metric, found.arm, when, sum(sizes.values()), found.effect, found.low, found.high)
                )
    return pd.DataFrame(rows, columns=["metric", "arm", "time", "units", "effect", "low", "high"])
