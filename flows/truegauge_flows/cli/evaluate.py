"""truegauge evaluate"""

import math
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from truegauge.wording import number, span
from truegauge_flows.cli import output
from truegauge_flows.cli.options import (
    Config,
    Data,
    DataFlags,
    Json,
    ModelFlags,
    Note,
    NoTrack,
    ReadFlags,
    project_with_flags,
)

if TYPE_CHECKING:
    from truegauge_flows.evaluate import Evaluation
    from truegauge_tasks.run.workspace import Workspace

if TYPE_CHECKING:
    from truegauge.selection.outcome import Candidate, Selection

_OTHER_METRICS = 2  # beside the deciding one, so that a line fits 80 columns; the page has them all


def evaluate(
    data: Data = None,
    /,
    *,
    columns: DataFlags | None = None,
    models: ModelFlags | None = None,
    technique: str | None = None,
    reading: ReadFlags | None = None,
    note: Note = "",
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
    from truegauge_tasks.run.workspace import Workspace
    from truegauge_tasks.versions.checks import check_evaluate

    work = Workspace(project, note=note)
    check_evaluate(work, tracked=not no_track)
    if no_track:
        _untracked(work, json=json)
        return
    with output.progress() as work.progress:
        work.progress("Starting Prefect and MLflow", 0, 1)
        from truegauge_flows.evaluate import evaluate_flow
        from truegauge_flows.local.prefect_server import run_flow

        done = run_flow(evaluate_flow, work)
    if json:
        output.emit(done.to_dict())
    else:
        show(done)


def show(done: "Evaluation") -> None:

    _show_leaderboard(done.selection)
    output.say()
    if not done.registered:
        output.say(
            f"The data, settings and code are those of version {done.version}, so nothing new is registered."
        )
    for action in done.actions:
        output.say(action.reason)
    output.say(f"Report: {done.report}")
    output.say(f"MLflow: {done.link or 'run `truegauge up` to compare the candidates'}")


def _untracked(work: "Workspace", *, json: bool) -> None:
    from truegauge.report.pages.evaluation import evaluation_page
    from truegauge.selection.explain import explain
    from truegauge.selection.select import run_selection
    from truegauge_tasks.freezing import frozen_recipes

    project, settings, dataset = work.project, work.settings, work.history.dataset
    recipes = frozen_recipes(settings, dataset.schema, project.folder)
    with output.progress() as progress:
        selection = run_selection(
            dataset, settings, recipes=recipes, out_of_time=work.search_deadline(), progress=progress
        )
        explanation = explain(selection, progress)
    page = evaluation_page(selection, explanation, name=settings.subject, now=datetime.now(UTC))
    # Once a project has a store, evaluation.html is its champion's report.
    report = project.write_report("evaluation-untracked.html" if work.has_store else "evaluation.html", page)
    if json:
        tracked = {"model_version": None, "run_id": None, "report": report}
        output.emit(selection.to_dict() | tracked | {"registered": False, "champion": None, "actions": []})
    else:
        _show_leaderboard(selection)
        output.say(f"\nReport: {report}")


def _show_leaderboard(selection: "Selection") -> None:
    deciding, *others = selection.winner.metrics
    others = others[:_OTHER_METRICS]

    def row(candidate: "Candidate") -> list[str]:
        estimate = candidate.metrics[deciding]
        mark = "=" if candidate.tied_with_winner else " "
        if candidate is selection.winner:
            mark = "*"
        interval = span(estimate.low, estimate.high) if math.isfinite(estimate.low) else ""
        rest = [number(candidate.metrics[name].value) for name in others]
        return [f"{mark} {candidate.name}", number(estimate.value), interval, *rest]

    output.say(selection.summary, "bold")
    output.say()
    output.table(["  candidate", deciding, "95% interval", *others], map(row, selection.candidates))
    tied = any(candidate.tied_with_winner for candidate in selection.candidates)
    output.say("* the winner" + ("   = not significantly worse" if tied else ""), "dim")
    if selection.winner.recipe.members:
        shares = selection.winner.params.get("weights", {})
        mix = ", ".join(f"{share / sum(shares.values()):.0%} {name}" for name, share in shares.items())
        output.say(f"The blend is {mix or 'an even mix of the candidates'}.", "dim")
    output.say(f"Validated by {selection.plan.label}. {selection.plan.reason}", "dim")
    for finding in selection.findings:
        output.say()
        output.say(f"{finding.code}: {finding.message}", "red" if finding.blocks_promotion else "yellow")
        output.say(f"  Next: {finding.next_step}")
