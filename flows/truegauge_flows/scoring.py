"""Scores a table on request, with the champion or, during a split, with each unit's own arm."""

from pathlib import Path

import numpy as np
import pandas as pd

from truegauge.data.build import ends_with_totals
from truegauge.data.columns import find_column, match_columns
from truegauge.data.conform import conform
from truegauge.data.text import as_text
from truegauge_flows.checks import store_with_models
from truegauge_tasks.models import files
from truegauge_tasks.outputs import output_frame
from truegauge_tasks.production.trials import arms_of
from truegauge_tasks.production.watch import features_only, predict_frame
from truegauge_tasks.project import Project
from truegauge_tasks.sources.read import read_table
from truegauge_tasks.store import decisions, facts, models


def score_table(project: Project, source: str, query: str | None) -> tuple[pd.DataFrame, int]:
    """A row of predictions for each row, in the same order, and the champion's version."""
    store, settings = store_with_models(project), project.settings
    with store.transaction() as db:
        last_known = models.get(db, facts.get(db, "serving") or models.versions(db)[-1])
    assert last_known is not None
    frame = read_table(
        source, settings.data, folder=Path.cwd(), query=query, expect=last_known.columns.columns
    )
    frame = frame.iloc[:-1] if ends_with_totals(frame) else frame
    conform(frame.head(1), features_only(last_known.columns, settings))  # fails sooner than MLflow loads

    from truegauge_tasks.models.champion import no_champion, serving
    from truegauge_tasks.tracking.client import Tracker

    if (champion := serving(store, Tracker(project))) is None:
        raise no_champion(store)
    with store.transaction() as db:
        state = decisions.state(db)
    keys = [name for name in (last_known.columns.id, *last_known.columns.time) if name]
    versions, arms = np.full(len(frame), champion), {}
    if state.trial == "split" and state.challenger:
        keys.append(unit := settings.trial.unit or keys[0])
        units = as_text(frame[find_column(frame, unit)]).to_numpy(object)
        arms["arm"] = arms_of(units, settings, state.challenger.version)
        versions[arms["arm"] == "challenger"] = state.challenger.version

    parts = []
    for version in np.unique(versions).tolist() or [champion]:
        model, rows = files.load(store, version)[0], np.flatnonzero(versions == version)
        parts.append(output_frame(predict_frame(model, frame.iloc[rows], settings), model).set_axis(rows))
    scores = pd.concat(parts).sort_index().assign(model_version=versions, **arms)
    kept = [column for column in match_columns(frame.columns, keys).values() if column not in scores]
    return frame[kept].reset_index(drop=True).join(scores), champion
