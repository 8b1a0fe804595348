"""The Prefect tasks for a team's own flows. Outside a flow, `task.fn(...)` runs one without Prefect."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import pandas as pd

import truegauge
from truegauge.config.data import DataSettings
from truegauge.data.frames import plain_frame
from truegauge.errors import InputError
from truegauge.experiments.analysis import ABTest
from truegauge.selection.outcome import Selection
from truegauge.validation.gating import GateResult
from truegauge.validation.outcome import Validation
from truegauge_tasks import checks, decide, gate, notify, register, train
from truegauge_tasks.project import Project, load_project
from truegauge_tasks.sources import read
from truegauge_tasks.store.decisions import Entry
from truegauge_tasks.task import task
from truegauge_tasks.workspace import Workspace


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class ProjectSelection(Selection):
    """A selection that knows its project and rows, so that it can be registered."""

    _work: Workspace
    _rows: train.TrainingRows


@dataclass(frozen=True)
class Registration:
    version: int
    registered: bool  # False when an earlier run made this version from the same data and settings
    champion: int | None
    actions: list[Entry]


@task("Read a table")
def read_table(source: str | Path, *, query: str | None = None, **reading: Any) -> pd.DataFrame:
    """The rows of a file, folder, glob, remote path or SQL URL, read as the commands read them.

    `reading` takes the keys of [data] that say how, such as `separator` or `sheet`.
    """
    return read.read_table(str(source), DataSettings.parse(**reading), folder=Path.cwd(), query=query)


@task("Validate a model")
def validate_model(estimator: Any, X: Any, y: Any, **options: Any) -> Validation:
    """`truegauge.validate`, with the same arguments."""
    return truegauge.validate(estimator, X, y, **options)


@task("Select a model")
def select_model(table: Any, config: str | Path = "truegauge.toml") -> ProjectSelection:
    """Chooses among the project's candidates as `evaluate` does, with this table in place of its `source`."""
    work = Workspace(load_project(config))
    work.history = read.history_of(plain_frame(table).reset_index(drop=True), work.settings.data)
    checks.check_evaluate(work)
    rows = train.gather_rows.fn(work)
    selection = train.select_model.fn(work, rows)
    values = {field.name: getattr(selection, field.name) for field in fields(selection) if field.init}
    return ProjectSelection(**values, _work=work, _rows=rows)


@task("Log and register")
def register_model(selection: ProjectSelection) -> Registration:
    """Logs a result of `select_model` to MLflow and registers its winner, which meets the gate."""
    if not isinstance(selection, ProjectSelection):
        raise InputError("register_model takes the result of the task select_model.")
    work = selection._work
    with work.store.lock("training"):
        register.claim_alias.fn(work)
        register.register_drafts.fn(work)
        before = decide.standing(work)
        version, is_new = register.offer_selection(work, selection._rows, selection)
    notify.send_alerts.fn(work)
    after = decide.standing(work, before.last_action)
    return Registration(version, is_new, after.state.serving, after.actions)


@task("Gate")
def gate_models(
    table: Any,
    *,
    challenger: str | int,
    champion: str | int | None = None,
    target: str | None = None,
    positive: object = None,
    metric: str | None = None,
    segments: Sequence[str] | str | None = None,
    margin: str | float = 0.0,
    config: str | Path | None = None,
) -> GateResult:
    """As the command `gate`. A worse challenger raises nothing: read `passed`."""
    project = load_project(config, required=False)
    given = {"target": target, "positive": None if positive is None else str(positive), "segments": segments}
    sections = {
        "data": project.settings.data.updated(**given),
        "selection": project.settings.selection.updated(metric=metric),
    }
    work = Workspace(Project(project.settings.model_copy(update=sections), project.file))
    old = gate.champion_of(work) if champion is None else str(champion)
    return gate.compare_models(
        work, plain_frame(table).reset_index(drop=True), old, str(challenger), margin=margin
    )


@task("Test an experiment")
def analyse_experiment(log: pd.DataFrame, **options: Any) -> ABTest:
    """`truegauge.ab_test`, with the same arguments."""
    return truegauge.ab_test(log, **options)
