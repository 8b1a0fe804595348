"""truegauge evaluate"""

from typing import TYPE_CHECKING

from truegauge_flows.cli import output
from truegauge_flows.cli.options import (
    Config,
    Data,
    DataFlags,
    Json,
    ModelFlags,
    NoTrack,
    ReadFlags,
    project_with_flags,
)

if TYPE_CHECKING:
    from truegauge.data.dataset import Dataset
    from truegauge_flows.offline import Evaluation
    from truegauge_tasks.project import Project


def evaluate(
    data: Data = None,
    /,
    *,
    columns: DataFlags | None = None,
    models: ModelFlags | None = None,
    technique: str | None = None,
    reading: ReadFlags | None = None,
    config: Config = None,
    no_track: NoTrack = False,
    json: Json = False,
) -> None:
    """Validate candidates, choose one, refit it on all rows and register it.

    Example: `truegauge evaluate history.csv --target churned`

    Parameters
    ----------
    technique
        How to validate, such as bootstrap_oos, kfold or "holdout(0.7)". Default: auto.
    """
    project = project_with_flags(
        config,
        data,
        data=(columns or DataFlags()).settings() | (reading or ReadFlags()).settings(),
        selection=(models or ModelFlags()).settings(),
        validation={"technique": technique} if technique else {},
    )
    from truegauge_flows.checks import training_rows

    history = training_rows(project, tracked=not no_track)
    if no_track:
        _untracked(project, history, json=json)
        return
    with output.progress() as progress:
        progress("Starting Prefect and MLflow", 0, 1)
        from truegauge_flows import offline
        from truegauge_flows.runtime import run_flow

        done = run_flow(project, "evaluate", lambda: offline.evaluate(project, history, progress))
    if json:
        actions = [action.to_dict() for action in done.actions]
        tracked = {"model_version": done.version, "run_id": done.run_id, "report": done.report}
        outcome = {"registered": done.registered, "champion": done.champion, "actions": actions}
        output.emit(done.selection.to_dict() | tracked | outcome)
    else:
        show(done)


def show(done: "Evaluation") -> None:
    from truegauge_flows.cli import leaderboard

    leaderboard.show(done.selection)
    output.say()
    if not done.registered:
        output.say(
            f"The data and settings are those of version {done.version}, so nothing new is registered."
        )
    for action in done.actions:
        output.say(action.reason)
    output.say(f"Report: {done.report}")
    output.say(f"MLflow: {done.link or 'run `truegauge up` to compare the candidates'}")


def _untracked(project: "Project", history: "Dataset", *, json: bool) -> None:
    from truegauge.report.evaluation import evaluation_page
    from truegauge.selection.select import run_selection
    from truegauge_flows.cli import leaderboard
    from truegauge_tasks.deadline import deadline

    settings = project.settings
    with output.progress() as progress:
        selection = run_selection(history, settings, out_of_time=deadline(settings), progress=progress)
        page = evaluation_page(selection, name=settings.name, progress=progress)
    report = project.write_report("evaluation.html", page)
    if json:
        tracked = {"model_version": None, "run_id": None, "report": report}
        output.emit(selection.to_dict() | tracked | {"registered": False, "champion": None, "actions": []})
    else:
        leaderboard.show(selection)
        output.say(f"\nReport: {report}")
