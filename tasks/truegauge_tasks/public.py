"""The Prefect tasks for a team's own flows. Outside a flow, `task.fn(...)` runs one without Prefect."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import pandas as pd

import truegauge
from truegauge.comparison.gating import GateResult
from truegauge.config.data import DataSettings
from truegauge.data.frames import plain_frame
from truegauge.errors import InputError
from truegauge.experiments.analysis import ABTest
from truegauge.selection.outcome import Selection
from truegauge.validation.outcome import Validation
from truegauge_tasks import training
from truegauge_tasks.commands import gate
from truegauge_tasks.project import Project, load_project
from truegauge_tasks.publish import notify, status
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.sources import read
from truegauge_tasks.store.decisions import Entry
from truegauge_tasks.task import task
from truegauge_tasks.versions import checks, register


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class ProjectSelection(Selection):
    """A selection that knows its project and rows, so that it can be registered."""

    _work: Workspace
    _rows: training.TrainingRows


@dataclass(frozen=True)
class Registration:
    """The result of `register_model`: the `version`, the `champion` afterwards, and the `actions` taken."""

    version: int
    registered: bool  # False when an earlier run made this version from the same data and settings
    champion: int | None
    actions: list[Entry]


@task("Read a table")
def read_table(source: str | Path, *, query: str | None = None, **reading: Any) -> pd.DataFrame:
    """Read a table as the commands read it.

    Args:
        source: A file, folder, glob, remote path or SQL URL.
        query: The query, for an SQL URL.
        **reading: The keys of [data] that say how to read, such as `separator` or `sheet`.

    Example:
        >>> # In the folder of a project, with its truegauge.toml and history.csv
        >>> from truegauge_tasks import read_table
        >>> list(read_table("history.csv"))
        ['a', 'b', 'c', 'y', 'id']
    """
    return read.read_table(str(source), DataSettings.parse(**reading), folder=Path.cwd(), query=query)


@task("Validate a model")
def validate_model(estimator: Any, X: Any, y: Any, **options: Any) -> Validation:
    """Run `truegauge.validate` as a task.

    Args:
        estimator: A classifier or regressor, or a training function.
        X: The features, as a frame or an array.
        y: Labels or numbers.
        **options: Any other arguments of `truegauge.validate`.

    Example:
        >>> from sklearn.datasets import load_breast_cancer
        >>> from sklearn.naive_bayes import GaussianNB
        >>> from truegauge_tasks import validate_model
        >>> X, y = load_breast_cancer(return_X_y=True)
        >>> round(validate_model(GaussianNB(), X, y, technique="kfold")["roc_auc"].value, 2)
        0.99
    """
    return truegauge.validate(estimator, X, y, **options)


@task("Select a model")
def select_model(table: Any, config: str | Path = "truegauge.toml") -> ProjectSelection:
    """Choose among the project's candidates, as `evaluate` does.

    Args:
        table: The rows to learn from, in place of the project's `source`.
        config: The path of the project file.

    Example:
        >>> # In the folder of a project, with its truegauge.toml and history.csv
        >>> from truegauge_tasks import read_table, select_model
        >>> history = read_table("history.csv").drop_duplicates()
        >>> select_model(history, "truegauge.toml").winner.name
        'logistic'
    """
    work = Workspace(load_project(config))
    work.history = work.history_from(plain_frame(table).reset_index(drop=True))
    checks.check_evaluate(work)
    rows = training.gather_rows.fn(work)
    selection = training.select_model.fn(work, rows)
    values = {field.name: getattr(selection, field.name) for field in fields(selection) if field.init}
    return ProjectSelection(**values, _work=work, _rows=rows)


@task("Log and register")
def register_model(selection: ProjectSelection) -> Registration:
    """Log a selection to MLflow and register its winner, which then meets the gate.

    Args:
        selection: A result of the task `select_model`.

    Example:
        >>> # In the folder of a project, with its truegauge.toml and history.csv
        >>> from truegauge_tasks import read_table, register_model, select_model
        >>> registration = register_model(select_model(read_table("history.csv")))
        >>> registration.version, registration.champion
        (1, 1)
    """
    if not isinstance(selection, ProjectSelection):
        raise InputError("register_model takes the result of the task select_model.")
    work = selection._work
    with work.store.lock("training"):
        if work.erasures_seen < work.suppressed.requests:
            raise InputError("Rows were erased since this model was selected.", "Run select_model again.")
        register.claim_alias.fn(work)
        register.register_drafts.fn(work)
        start = status.bookmark(work)
        version, is_new = training.offer_selection(work, selection._rows, selection)
    notify.settle(work)
    actions = status.actions_since(work, start)
    return Registration(version, is_new, status.serving(work), actions)


@task("Gate")
def gate_models(
    table: Any,
    *,
    challenger: str | int,
    champion: str | int | None = None,
    target: str | None = None,
    positive: object = None,
    metric: str | None = None,
    group: str | None = None,
    naive: str | None = None,
    segments: Sequence[str] | str | None = None,
    margin: str | float = 0.0,
    config: str | Path | None = None,
) -> GateResult:
    """Test whether a challenger is worse than the champion, as the command `gate` does.

    A worse challenger raises nothing, so read `passed`.

    Args:
        table: Labelled rows that neither model learned from.
        challenger: A version, an MLflow model's URI, or "column:NAME" for predictions in the table.
        champion: The same for the model to beat. By default the project's champion.
        target: The column of labels or numbers. By default the project's.
        positive: The label of the positive class.
        metric: The metric that decides.
        group: The column whose rows share their errors, or are ranked together.
        naive: The column of the forecast to beat.
        segments: Columns. The challenger also fails if it is worse at any one of their values.
        margin: The loss to tolerate: 0.01, or "2%" of the champion's score.
        config: The path of the project file, if there is one.

    Example:
        >>> import pandas as pd
        >>> from truegauge_tasks import gate_models
        >>> test_set = pd.DataFrame({"y": [0, 1] * 50, "old": [0.2, 0.8] * 50, "new": [0.4, 0.6] * 50})
        >>> models = {"champion": "column:old", "challenger": "column:new"}
        >>> verdict = gate_models(test_set, **models, target="y", metric="brier")
        >>> verdict.passed
        False
    """
    project = load_project(config, required=False)
    given = {"target": target, "positive": None if positive is None else str(positive), "segments": segments}
    sections = {
        "data": project.settings.data.updated(**given, group=group, naive=naive),
        "selection": project.settings.selection.updated(metric=metric),
    }
    work = Workspace(Project(project.settings.model_copy(update=sections), project.file))
    old = gate.champion_of(work) if champion is None else str(champion)
    return gate.compare_models(
        work, plain_frame(table).reset_index(drop=True), old, str(challenger), margin=margin
    )


@task("Test an experiment")
def analyse_experiment(log: pd.DataFrame, **options: Any) -> ABTest:
    """Run `truegauge.ab_test` as a task.

    Args:
        log: The experiment's log.
        **options: Any other arguments of `truegauge.ab_test`.

    Example:
        >>> import pandas as pd
        >>> from truegauge_tasks import analyse_experiment
        >>> log = pd.DataFrame({"variant": ["old", "new"], "users": [5000, 5000], "bought": [500, 600]})
        >>> analyse_experiment(log, arm="variant", control="old", metrics="bought", count="users").decision
        'Ship new: it beats old.'
    """
    return truegauge.ab_test(log, **options)
