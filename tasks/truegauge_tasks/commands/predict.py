"""Scores a table on request."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from truegauge.config.data import as_columns
from truegauge.data.columns import find_column, match_columns
from truegauge.data.limits import part_rows
from truegauge.data.table import SetAside, Table, joined_ids
from truegauge.lifecycle.production import Production
from truegauge.models.outputs import answers
from truegauge.models.predictor import Predictor
from truegauge_tasks.ingest.scoring import Outputs, Scorer
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.sources.feeds import numbered, without_totals
from truegauge_tasks.sources.grid import ReadOptions
from truegauge_tasks.sources.read import read_parts
from truegauge_tasks.versions import refits
from truegauge_tasks.versions.catalogue import cycle_of


def score_table(
    work: Workspace, source: str, query: str | None, notes: list[str]
) -> tuple[Iterator[pd.DataFrame], int]:
    """A row of predictions for each row, in the same order and in parts; and the champion's version.

    During a split trial, each unit gets the model of its own arm.
    """
    settings = work.settings
    schema = cycle_of(work).production().schema
    options = ReadOptions(settings.data, schema.columns, in_parts=True)
    parts = numbered(read_parts(source, options, Path.cwd(), query))
    first = next(parts)
    Table.of(first.head(1), schema).features(schema)  # fails sooner than MLflow loads
    from truegauge_tasks.versions import alias

    alias.follow(work)
    refits.load_champion(work)
    production = cycle_of(work).production()
    state = production.state
    serving = [refits.load(work, production.champion)]
    if state.challenger and state.challenger.stage == "split":
        serving.append(refits.load(work, state.challenger.version))

    def scored() -> Iterator[pd.DataFrame]:
        done, started = 0, []
        with Scorer(work, serving) as scorer:
            all_parts = without_totals(_gathered(chain([first], parts)), "the input", notes)
            for number, (cells, last) in enumerate(all_parts):
                if number or not last:
                    work.progress("Scoring", done, 0)
                done += len(cells)
                started.append(_start(work, production, scorer, serving, cells))
                if number:  # a cluster now has the next part to go on with
                    yield started.pop(0)()
            yield started.pop()()
        notes.extend(scorer.notes)

    return scored(), production.champion


def _gathered(parts: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Small files are scored together."""
    waiting: list[pd.DataFrame] = []
    count = 0
    for part in parts:
        if waiting and count + len(part) > part_rows(part.shape[1]):
            yield pd.concat(waiting)
            waiting, count = [], 0
        waiting.append(part)
        count += len(part)
    yield pd.concat(waiting)


def _start(
    work: Workspace, production: Production, scorer: Scorer, serving: list[int], cells: pd.DataFrame
) -> Callable[[], pd.DataFrame]:
    """Starts to score the rows. The function that is returned gives their predictions."""
    schema = production.schema
    keys = schema.key_columns
    served_by, arms = np.full(len(cells), production.champion), {}
    if len(serving) > 1:
        unit = as_columns(work.settings.trial.unit or schema.id)
        keys += unit
        units = joined_ids([cells[find_column(cells, name)] for name in unit])
        arms["arm"] = production.arms(units, serving[1])
        served_by[arms["arm"] == "challenger"] = serving[1]
    table = Table.of(cells, schema)
    tables = {version: table.take(np.flatnonzero(served_by == version)) for version in serving}
    started = {v: scorer.start(rows, partial(_answers_of, v), SetAside(0)) for v, rows in tables.items()}

    def predicted() -> pd.DataFrame:
        parts = [] if len(cells) else [answers(work.predictors[production.champion], table)]
        for version, scored in started.items():
            parts += [outputs[version].set_axis(batch.cells.index) for batch, outputs in scored()]
        scores = pd.concat(parts).sort_index().assign(model_version=served_by, **arms)
        kept = [column for column in match_columns(cells.columns, keys).values() if column not in scores]
        return cells[kept].join(scores)

    return predicted


def _answers_of(version: int, predictors: Mapping[int, Predictor], table: Table) -> Outputs:
    return {version: answers(predictors[version], table)}
