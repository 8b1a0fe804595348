"""Reads a test set, and has two fitted models meet on it."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from truegauge.comparison.gating import GateResult, parse_margin, run_gate
from truegauge.config.production import PredictionColumns, column_names
from truegauge.config.project import Settings
from truegauge.data.build import data_settings, learn_roles
from truegauge.data.columns import find_column
from truegauge.data.identity import find_rows
from truegauge.data.numbers import ends_with_totals
from truegauge.data.schema import Schema
from truegauge.data.served import served_schema
from truegauge.data.table import Table, typed_or_blank
from truegauge.data.text import as_text
from truegauge.errors import InputError
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.registry import metric_for
from truegauge.metrics.thresholds import flagged_by
from truegauge.models.adoption import Hints, usual_metric, with_hints, worse_than_chance
from truegauge.models.foreign import contract_of
from truegauge.models.logged import Logged
from truegauge.models.outputs import labelled_rows
from truegauge.models.predictor import Predictor, gives_only_labels
from truegauge_tasks.errors import Outdated
from truegauge_tasks.run.workspace import Workspace

if TYPE_CHECKING:
    from truegauge_tasks.tracking.loading import Loaded

COLUMN = "column:"


def champion_of(work: Workspace) -> str:
    """The project's, as `compare_models` takes it."""
    logged = work.settings.production.prediction
    if logged is not None:
        return COLUMN + ",".join(column_names(logged))
    if work.has_store:
        from truegauge_tasks.store import decisions
        from truegauge_tasks.versions import alias

        alias.follow(work)
        with work.store.transaction() as db:
            serving = decisions.state(db).serving
        if serving is not None:
            return str(serving)
    raise InputError("No project here has a champion.", "Name one with --champion.")


def compare_models(
    work: Workspace,
    frame: pd.DataFrame,
    champion: str,
    challenger: str,
    *,
    margin: str | float = 0.0,
    hints: Hints = Hints(),  # noqa: B008 (a tuple)
    ignore_requirements: bool = False,
    python: str | None = None,
) -> GateResult:
    """Each model is an MLflow URI, a version of the project, or `column:NAME`."""
    parse_margin(margin)
    frame = frame.iloc[:-1] if ends_with_totals(frame) else frame
    if frame.empty:
        raise InputError("The table has no rows.", "Check the export, or the query.")
    # Where only the order counts, columns of scores may be on any scale, and 0 and 1 are grades too.
    any_scale = (
        champion.startswith(COLUMN)
        and challenger.startswith(COLUMN)
        and not work.settings.selection.threshold
    )
    data = data_settings(frame, work.settings, fewest=1 if any_scale else 3)
    data = data.model_copy(update={"id": None, "time": None})
    settings = work.settings.model_copy(update={"data": data})
    notes: list[str] = []
    # The first to be made sets the question, and a version of the project knows it best.
    names = sorted({champion, challenger}, key=lambda name: (not name.isdigit(), name != champion))
    predictors: dict[str, Predictor] = {}
    learned: dict[str, str] = {}
    asked: Schema | None = None
    for name in names:
        if name.isdigit():
            predictors[name], seen = _version(work, int(name), frame, notes)
            if seen > len(frame) / 20:
                learned[name] = (
                    f"{seen:,} rows look like rows that version {name} learned from, which flatters it."
                )
        elif name.startswith(COLUMN):
            predictors[name] = _column(frame, name.removeprefix(COLUMN), settings, asked)
        else:
            loaded = _load(work, name, python, ignore_requirements, notes)
            predictors[name] = _from_mlflow(work, loaded, frame, settings, asked, hints)
        asked = asked or learn_roles(frame, data, predictors[name].schema.without_features())
    assert asked is not None

    table = Table.of(frame, asked)
    rows, old = labelled_rows(predictors[champion], table, asked)
    _, new = labelled_rows(predictors[challenger], table, asked)
    unlabelled = len(frame) - len(rows)
    if unlabelled:
        notes.append(f"{unlabelled:,} of {len(frame):,} rows have no label, and are left out.")
    if asked.positive is not None:
        notes.append(f"The positive class is {asked.positive!r}.")
    blind = [name for name in names if gives_only_labels(predictors[name])]
    metric = metric_for(settings.selection.metric or usual_metric(*predictors.values()), asked, settings)
    if blind and metric.needs_probabilities:
        raise InputError(
            f"{metric.name} needs probabilities, and {blind[0]} gives none.", "Choose another --metric."
        )
    for each in predictors.values():
        if isinstance(each, Logged):
            each.check_metric(metric)
    goal = settings.selection.threshold
    # A version has its threshold. An MLflow model needs one only where its labels decide.
    needs_labels = isinstance(goal, float) or not metric.needs_probabilities
    flagged = [name for name in names if name.startswith(COLUMN) or (needs_labels and not name.isdigit())]
    old, new = (
        flagged_by(each, goal) if goal and name in flagged and _has_two_chances(each) else each
        for name, each in ((champion, old), (challenger, new))
    )
    if blind and not settings.selection.metric:
        notes.append(f"{blind[0]} gives no probabilities, so the two are judged by {metric.label}.")
    if asked.task == "binary" and not metric.by_group and worse_than_chance(old):
        raise InputError(
            f"The champion is worse than chance at telling {asked.positive!r}, so its predictions seem to "
            "be for the other class.",
            "Name the class that they are for with --positive.",
        )
    groups = None if rows.groups is None else pd.factorize(rows.groups)[0]
    segments = None if rows.extra is None else rows.extra[list(asked.segments)]
    if segments is not None:
        segments = segments.astype({name: "category" for name in segments if name in data.categorical})
    result = run_gate(
        metric, old, new, segments=segments, groups=groups, margin=margin, decimal=asked.decimal
    )
    return replace(result, notes=(*learned.values(), *notes), flattery=learned.get(challenger, ""))


def _column(frame: pd.DataFrame, name: str, settings: Settings, asked: Schema | None) -> Logged:
    several = "," in name and name not in frame
    columns: PredictionColumns = tuple(each.strip() for each in name.split(",")) if several else name
    model = Logged.seen_in(frame, asked or served_schema(frame, settings.data, prediction=columns), columns)
    # Scores are compared only on request, since the other model's probabilities would be judged by rank too.
    is_unasked = model.ranks_only and settings.selection.metric is None
    if (model.schema.task != "binary" or is_unasked) and not several and settings.data.task is None:
        truth = as_text(frame[find_column(frame, model.schema.target)])
        if truth.nunique() == 2:
            raise InputError(
                f"{model.schema.target!r} has two values, but {name!r} holds neither those nor "
                "probabilities from 0 to 1.",
                "Recode it, or pass --task. For scores that only rank the rows, pass --metric roc_auc.",
            )
    return model


def _has_two_chances(predictions: Predictions) -> bool:
    return predictions.n_classes == 2 and predictions.probabilities is not None


def _version(work: Workspace, version: int, frame: pd.DataFrame, notes: list[str]) -> tuple[Predictor, int]:
    """The version's model, and how many of the rows it seems to have learned from."""
    from truegauge_tasks.store import models
    from truegauge_tasks.versions import checks, refits, stored

    checks.check_trained(work)
    with work.store.transaction() as db:
        known = models.versions(db)
    if version not in known:
        raise InputError(
            f"This project has no version {version}.", f"Choose from: {', '.join(map(str, known))}."
        )
    record = stored.record_of(work, version)
    change = checks.differing_role(checks.declared_roles(work, checks.QUESTION), record.columns)
    if change:
        raise InputError(f"Version {version} answers another question: {change}.")
    try:
        model = stored.predictor(work, version)
    except Outdated as outdated:
        model = refits.fit_again(work, version, str(outdated)).model
        notes.append(f"{outdated} A refit from its recipe and rows is tested in its place.")
    if record.origin.kind != "trained":
        return model, 0
    # By their features alone, since a test set may lack the id and time.
    learned = replace(stored.learned_rows(work, record), ids=None, times=None)
    learned = replace(learned, y=np.zeros(len(learned)))
    rows = typed_or_blank(Table.of(frame, model.schema), model.schema.features_only(), np.zeros(len(frame)))
    return model, int(np.count_nonzero(find_rows(rows, learned) >= 0))


def _load(work: Workspace, uri: str, python: str | None, ignore: bool, notes: list[str]) -> "Loaded":
    from truegauge_tasks.tracking.fetching import fetch

    loaded = work.hosts.get(fetch(work.tracker, uri).archive, python)
    notes += [f"{uri}: {note}" for note in loaded.check_requirements(ignore=ignore)]
    return loaded


def _from_mlflow(
    work: Workspace,
    loaded: "Loaded",
    frame: pd.DataFrame,
    settings: Settings,
    asked: Schema | None,
    hints: Hints,
) -> Predictor:
    from truegauge_tasks.versions.foreign import ExampleRows, as_predictor

    contract = contract_of(loaded)
    # The hints are for whichever of the two models does not tell.
    if contract.order:
        hints = hints._replace(features=())
    if contract.library:
        hints = hints._replace(probability_column=None)
    examples = ExampleRows(history=frame, file=work.project.folder / (settings.data.source or ""))
    return as_predictor(loaded, with_hints(contract, hints), examples, [frame], settings, asked)
