"""truegauge audit"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from truegauge.errors import InputError
from truegauge_flows.cli import output
from truegauge_flows.cli.options import (
    Config,
    Data,
    DataFlags,
    Json,
    NoTrack,
    ReadFlags,
    given,
    project_with_flags,
    split,
)

if TYPE_CHECKING:
    from truegauge.auditing.outcome import Audit
    from truegauge_tasks.project import Project


def audit(
    data: Data = None,
    /,
    *,
    columns: DataFlags | None = None,
    epv: str | None = None,
    rows: str | None = None,
    repetitions: int | None = None,
    techniques: Annotated[str | None, Parameter(alias="--technique")] = None,
    candidates: str | None = None,
    metric: str | None = None,
    seed: int | None = None,
    study: Path | None = None,
    only: str | None = None,
    n_jobs: int | None = None,
    dask: str | None = None,
    reading: ReadFlags | None = None,
    config: Config = None,
    no_track: NoTrack = False,
    json: Json = False,
) -> None:
    """Measure which validation technique tells the truth on this data.

    Example: `truegauge audit history.csv --target churned --candidates naive_bayes,logistic`

    Parameters
    ----------
    epv
        Sample sizes for two classes, in rows of the rarer class per feature. Default: 3,10.
    rows
        Sample sizes in rows. Default for a number or several classes: 100,300.
    repetitions
        Samples of each size. Default: 200, or 10 for a model that cannot be batched, such as a forest.
    techniques
        The techniques to compare, such as "holdout(0.7),kfold(5),bootstrap_oos". Default: twelve.
    candidates
        The models to validate, by name or import path, comma-separated.
    metric
        The metrics to estimate, by name or import path, comma-separated.
    seed
        The seed of all sampling and fitting.
    study
        In place of DATA, a folder whose index.csv lists several data sets, to rank across them.
    only
        The data sets of the study to run, comma-separated.
    n_jobs
        Processes for the repetitions. Default: all cores.
    dask
        The address of a Dask scheduler to run them on.
    """
    flags = (columns or DataFlags()).settings() | (reading or ReadFlags()).settings()
    sections = {
        "selection": given(metric=metric, candidates=split(candidates), seed=seed),
        "validation": given(n_jobs=n_jobs, dask=dask),
    }
    if study and (data or flags):
        raise InputError(
            "With --study, its index.csv names the data and the columns.", "Leave out the others."
        )
    if only and not study:
        raise InputError(
            "--only chooses among the data sets of a study.", "Add --study FOLDER, or leave it out."
        )
    project = (
        _for_study(config, sections) if study else project_with_flags(config, data, data=flags, **sections)
    )

    from truegauge.auditing.design import AuditSettings, make_design
    from truegauge_tasks.commands import audit
    from truegauge_tasks.run.workspace import Workspace
    from truegauge_tasks.sources.read import load_dataset

    selection = project.settings.selection
    settings = AuditSettings.parse(
        techniques=split(techniques),
        metrics=split(selection.metric),
        epv=split(epv),
        rows=split(rows),
        repetitions=repetitions,
    )
    with output.progress() as progress:
        if study:
            name = study.resolve().name
            design = audit.design_study(study, settings, selection, only=split(only), progress=progress)
        else:
            dataset = load_dataset(project) if data else Workspace(project).history.dataset
            name = project.settings.name
            design = make_design(dataset, settings, selection)
        if no_track:
            found = audit.run_audit(project, design, tell=output.note, progress=progress)
            report, run_id = audit.write_page(project, found, name), None
        else:
            progress("Starting Prefect and MLflow", 0, 1)
            from truegauge_flows.audit import audit_flow
            from truegauge_flows.local.prefect_server import run_flow
            from truegauge_tasks.task import whole

            work = Workspace(project, progress)
            found, report, run_id = run_flow(
                audit_flow, work, design=whole(design), name=name, tell=output.note
            )
    if json:
        output.emit(found.to_dict() | {"run_id": run_id, "report": report})
    else:
        _show(found, report)


def _for_study(config: Path | None, sections: dict[str, dict[str, Any]]) -> "Project":
    """The project file, if there is one, less its [data]."""
    from truegauge_tasks.project import Project, load_project

    project = load_project(config, required=False)
    changed = {name: getattr(project.settings, name).updated(**flags) for name, flags in sections.items()}
    return Project(project.settings.updated(data={}, **changed), project.file)


def _show(found: "Audit", report: Path) -> None:
    from truegauge.auditing.outcome import RANKING_HEADER, ranking_rows

    output.say(found.summary, "bold")
    output.say()
    output.table(RANKING_HEADER, ranking_rows(found))
    output.say("Bias and variance are multiples of the least. Coverage is that of the 95% interval.", "dim")
    for note in found.notes:
        output.say(f"\n{note}", "yellow")
    output.say(f"\nReport: {report}")
