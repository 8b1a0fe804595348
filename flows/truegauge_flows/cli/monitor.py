"""truegauge monitor"""

from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from truegauge_flows.cli import output
from truegauge_flows.cli.options import Config, Json
from truegauge_flows.cli.status import estimate_line

if TYPE_CHECKING:
    from truegauge_flows.monitor import Monitoring


def monitor(
    *,
    fail_on_alarm: Annotated[bool, Parameter(negative=())] = False,
    config: Config = None,
    json: Json = False,
) -> int:
    """Score new production rows, join labels, alert, and retrain when the model has decayed.

    Example: `truegauge monitor --fail-on-alarm`

    Parameters
    ----------
    fail_on_alarm
        Exit with status 3 while an alarm is active.
    """
    from truegauge_tasks.project import load_project
    from truegauge_tasks.run.checks import check_monitor
    from truegauge_tasks.run.workspace import Workspace

    work = Workspace(load_project(config))
    check_monitor(work)
    from truegauge_flows.local.prefect_server import run_flow
    from truegauge_flows.monitor import monitor_flow

    with output.progress() as work.progress:
        done = run_flow(monitor_flow, work)
    if json:
        output.emit(done.to_dict())
    else:
        show(done)
    return 3 if fail_on_alarm and done.alarm else 0


def show(done: "Monitoring") -> None:
    output.say(done.summary)
    standing = done.standing
    reasons = [action.reason for action in standing.actions]
    for reason in reasons:
        output.say(reason)
    for trouble in (*standing.state.troubles, *standing.state.low_levels):
        if not any(trouble in reason for reason in reasons):
            output.say(f"Still active: {trouble}")
    if line := estimate_line(done.to_dict()):
        output.say(line)
    if standing.alerts_waiting and standing.muted_until:
        held = f"Alerts held back by the mute, until {standing.muted_until}: {standing.alerts_waiting}."
        output.say(f"{held} To send them now: truegauge mute off")
    elif standing.alerts_waiting:
        output.say(f"Alerts not delivered yet: {standing.alerts_waiting}. The next run tries again.")
