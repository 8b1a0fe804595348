"""truegauge monitor"""

from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from truegauge_flows.cli import output
from truegauge_flows.cli.options import Config, Json, Note
from truegauge_flows.cli.status import estimate_line

if TYPE_CHECKING:
    from truegauge_flows.monitor import Monitoring
    from truegauge_tasks.run.workspace import Workspace


def monitor(
    *,
    fail_on_alarm: Annotated[bool, Parameter(negative=())] = False,
    note: Note = "",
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
    from truegauge_tasks.run.workspace import Workspace
    from truegauge_tasks.versions.checks import check_monitor

    work = None
    try:
        work = Workspace(load_project(config), note=note)
        check_monitor(work)

        from truegauge_flows.local.prefect_server import run_flow
        from truegauge_flows.monitor import monitor_flow

        with output.progress() as work.progress:
            done = run_flow(monitor_flow, work)
    except Exception as error:  # raised again
        _show_failure(config, work, error)
        raise
    if json:
        output.emit(done.to_dict())
    else:
        show(done)
    return 3 if fail_on_alarm and done.alarm else 0


def show(done: "Monitoring") -> None:
    for line in filter(None, [*done.lines, estimate_line(done.status)]):
        output.say(line)
    waiting, muted_until = done.status["alerts_waiting"], done.status["muted_until"]
    if waiting and muted_until:
        held = f"Alerts held back by the mute, until {muted_until}: {waiting}."
        output.say(f"{held} To send them now: truegauge mute off")
    elif waiting:
        output.say(f"Alerts not delivered yet: {waiting}. The next run tries again.")


def _show_failure(config: Config, work: "Workspace | None", error: Exception) -> None:
    """The command may run from cron, where nobody reads its error."""
    from truegauge_tasks import links
    from truegauge_tasks.errors import safe_copy
    from truegauge_tasks.project import FILE_NAME, load_alerts

    project = work.project if work else load_alerts(config or FILE_NAME)
    if links.page_path(project):
        from truegauge_tasks.publish import notify

        notify.run_failed(project, work, "monitor", str(safe_copy(error)), alert=False)
