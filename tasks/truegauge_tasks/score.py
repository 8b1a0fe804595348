"""Scores raw rows: with every version that the policy is watching, or on request."""

from pathlib import Path

import numpy as np
import pandas as pd

from truegauge.arrays import Array
from truegauge.config.project import Settings
from truegauge.data.build import ends_with_totals
from truegauge.data.columns import find_column, match_columns
from truegauge.data.table import Table
from truegauge.data.text import as_text
from truegauge.errors import InputError
from truegauge.experiments.assignment import assign_arms
from truegauge.models.outputs import answers, by_name
from truegauge.models.predictor import checked_score
from truegauge.policy.state import State
from truegauge_tasks import versions
from truegauge_tasks.production import Production
from truegauge_tasks.sources.read import read_table
from truegauge_tasks.workspace import Workspace


def score_with_all(work: Workspace, state: State, table: Table) -> dict[int, pd.DataFrame]:
    """What each loaded version says. An old champion that needs a column which has gone sits out."""
    said = {}
    for version in state.scoring:
        if version not in work.predictors:
            continue
        predictor = work.predictors[version]
        try:
            said[version] = by_name(checked_score(predictor, table), predictor.schema)
        except InputError:
            if version == state.scoring[0] or state.previous is None or version != state.previous.version:
                raise
    return said


def arms_of(units: Array, settings: Settings, challenger: int) -> Array:
    return assign_arms(units, salt=settings.trial.salt_for(challenger), split=settings.trial.split)


def score_table(work: Workspace, source: str, query: str | None) -> tuple[pd.DataFrame, int]:
    """A row of predictions for each row, in the same order, and the champion's version.

    During a split trial, each unit gets the model of its own arm.
    """
    settings = work.settings
    with work.store.transaction() as db:
        schema = Production.of(db, settings).schema
    cells = read_table(source, settings.data, folder=Path.cwd(), query=query, expect=schema.columns)
    if ends_with_totals(cells):
        cells = cells.iloc[:-1]
    Table.of(cells.head(1), schema).features(schema)  # fails sooner than MLflow loads
    from truegauge_tasks import alias

    alias.follow(work)
    with work.store.transaction() as db:
        production = Production.of(db, settings)
    state, schema = production.state, production.schema
    versions.freeze_old_versions(work, state)
    keys = [name for name in (schema.id, *schema.time) if name]
    served_by, arms = np.full(len(cells), production.champion), {}
    if state.trial == "split" and state.challenger:
        unit = settings.trial.unit or keys[0]
        keys.append(unit)
        units = as_text(cells[find_column(cells, unit)]).to_numpy(object)
        arms["arm"] = arms_of(units, settings, state.challenger.version)
        served_by[arms["arm"] == "challenger"] = state.challenger.version

    table, parts = Table.of(cells, schema), []
    for version in np.unique(served_by).tolist() or [production.champion]:
        rows = np.flatnonzero(served_by == version)
        parts.append(answers(versions.predictor(work, version), table.take(rows)).set_axis(rows))
    scores = pd.concat(parts).sort_index().assign(model_version=served_by, **arms)
    kept = [column for column in match_columns(cells.columns, keys).values() if column not in scores]
    return cells[kept].reset_index(drop=True).join(scores), production.champion
