"""`truegauge power`: plan an experiment."""

from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from truegauge.errors import InputError
from truegauge_flows.cli import output
from truegauge_flows.cli.logs import LogFlags, names, read_log
from truegauge_flows.cli.options import Json, ReadFlags

if TYPE_CHECKING:
    from truegauge.experiments.baseline import Baseline


def power(
    log: str | None = None,
    /,
    *,
    metric: str | None = None,
    baseline: float | None = None,
    effect: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    sd: float | None = None,
    units: int | None = None,
    daily_units: float | None = None,
    days: float | None = None,
    arms: int = 2,
    control_share: float | None = None,
    alpha: float = 0.05,
    power: float = 0.8,
    sequential: Annotated[bool, Parameter(negative=())] = False,
    arm: str | None = None,
    control: str | None = None,
    layout: LogFlags | None = None,
    read: ReadFlags | None = None,
    json: Json = False,
) -> None:
    """Plan an experiment: its size, the effect that it can detect, and its duration.

    Give an effect to get the size, a size to get the effect, or both to get the power.

    Examples:

        truegauge power --baseline 0.10 --effect 20% --daily-units 1000

        truegauge power past.csv --metric "sum(revenue)" --unit user --time day --effect 5%

    Parameters
    ----------
    log
        A past log, which gives the baseline, its spread, the covariates' gain and the daily units.
    metric
        With a log: the column or formula to plan for.
    baseline
        Without a log: the control's rate, such as 0.1; or its mean, with --sd.
    effect
        The change to detect: 0.02, or 20% of the baseline. It may be negative.
    sd
        The standard deviation per unit, for a metric that is not a proportion.
    units
        The size over all arms.
    daily_units
        New units per day over all arms, to get the duration.
    days
        With --daily-units, in place of --units.
    arms
        How many, with the control.
    control_share
        The control's share of the units. Default: the same as each other arm's.
    alpha
        The accepted chance of a false finding, two-sided.
    power
        The wanted chance of finding the effect.
    sequential
        Size a planned sequential test, which may stop early.
    arm
        If the log is of an experiment: its column of arms.
    control
        The arm to take the metric from.
    """
    from truegauge.experiments import planning

    layout, read = layout or LogFlags(), read or ReadFlags()
    start: float | Baseline
    if log is not None and metric is not None and baseline is None:
        start = _from_log(log, metric, arm, control, layout, read)
    elif log is None and baseline is not None:
        if any((metric, arm, control)) or layout != LogFlags():
            raise InputError(
                "Flags such as --metric and --unit describe a past log.", "Give LOG in place of --baseline."
            )
        start = baseline
    else:
        raise InputError("Give either --baseline, or a past log with its metric: LOG --metric COLUMN.")
    plan = planning.power(
        baseline=start, effect=effect, sd=sd, units=units, daily_units=daily_units, days=days, arms=arms,
        control_share=control_share, alpha=alpha, power=power, sequential=sequential,
    )  # fmt: skip
    if json:
        output.emit(plan.to_dict())
    else:
        for sentence in (*plan.notes, plan.summary):
            output.say(sentence)


def _from_log(
    log: str, metric: str, arm: str | None, control: str | None, layout: LogFlags, read: ReadFlags
) -> "Baseline":
    from truegauge.config.data import DataSettings
    from truegauge.experiments.baseline import measure_baseline, past_settings
    from truegauge.experiments.logs.log import open_log

    reading = DataSettings.parse(**read.settings())
    settings = past_settings(arm=arm, control=control, metrics=names([metric]), **layout.settings())
    frame, events, settings = read_log(log, layout, settings, reading)
    return measure_baseline(open_log(frame, settings, reading, events), settings)
