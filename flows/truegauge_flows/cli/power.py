"""`truegauge power`: plan an experiment."""

from typing import Annotated

from cyclopts import Parameter

from truegauge_flows.cli import output
from truegauge_flows.cli.options import Json


def power(
    *,
    baseline: float,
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
    json: Json = False,
) -> None:
    """Plan an experiment: its size, the effect that it can detect, and its duration.

    Give an effect to get the size, a size to get the effect, or both to get the power.

    Example:

        truegauge power --baseline 0.10 --effect 20% --daily-units 1000

    Parameters
    ----------
    baseline
        The control's rate, such as 0.1; or its mean, with --sd.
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
    """
    from truegauge.experiments import planning

    plan = planning.power(
        baseline=baseline, effect=effect, sd=sd, units=units, daily_units=daily_units, days=days, arms=arms,
        control_share=control_share, alpha=alpha, power=power, sequential=sequential,
    )  # fmt: skip
    if json:
        output.emit(plan.to_dict())
    else:
        output.say(plan.summary)
