"""truegauge monitor"""

from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from truegauge_flows.cli import output
from truegauge_flows.cli.options import Config, Json

if TYPE_CHECKING:
    from truegauge_flows.online import Monitoring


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
        Exit with status 3 while an alarm stands.
    """
    from truegauge_flows.checks import check_monitor
    from truegauge_tasks.project import load_project

    project = load_project(config)
    check_monitor(project)
    from truegauge_flows import online
    from truegauge_flows.runtime import run_flow

    with output.progress() as progress:
        done = run_flow(project, "monitor", lambda: online.monitor(project, progress))
    alarm = bool(done.state.alarm_reasons)
    if json:
        output.emit(
            {
                "scored": done.intake.scored,
                "labelled": done.intake.labelled,
                "repeated": done.intake.repeated,
                "windows": done.windows,
                "alarm": alarm,
                "champion": done.champion,
                "actions": [action.to_dict() for action in done.actions],
                "problems": [problem.reason for problem in done.state.problems],
                "alerts_waiting": done.alerts_waiting,
            }
        )
    else:
        show(done)
    return 3 if fail_on_alarm and alarm else 0


def show(done: "Monitoring") -> None:
    output.say(done.summary)
    reasons = [action.reason for action in done.actions]
    for reason in reasons:
        output.say(reason)
    for trouble in done.state.troubles:
        if not any(trouble in reason for reason in reasons):
            output.say(f"Still the case: {trouble}")
    if done.alerts_waiting:
        output.say(f"Alerts not delivered yet: {done.alerts_waiting}. The next run tries again.")
