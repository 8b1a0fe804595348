"""Replaces stored rows by those of their corrected files. What was predicted for them stays."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from truegauge.arrays import Floats
from truegauge.errors import InputError
from truegauge.lifecycle import responses
from truegauge.lifecycle.cycle import Cycle
from truegauge.lifecycle.production import Production
from truegauge.lifecycle.steps.columns import inspect_columns
from truegauge.wording import counted
from truegauge_tasks.commands.respond import on_the_record, source_name
from truegauge_tasks.ingest.corrections import read_correction, save_correction
from truegauge_tasks.ingest.identity import places_by_position
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.sources.feeds import feeds
from truegauge_tasks.store import draws, rows
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.decisions import Entry
from truegauge_tasks.versions.catalogue import cycle_of


def reread(work: Workspace, sources: Sequence[str]) -> tuple[int, list[Entry]]:
    """How many stored rows were replaced. The next `monitor` takes the files' labels and any new rows.

    With no source given, it takes all that hold rows of a broken column. If one fails, none is replaced.
    """
    with on_the_record(work) as actions:
        cycle = cycle_of(work)
        production = cycle.production()
        names = [source_name(work, each) for each in sources] or _broken_sources(work, production)
        with cycle.transaction():
            replaced = sum(_reread(work, production, name) for name in dict.fromkeys(names))
        inspect_columns(cycle, again=True)
    return replaced, actions


def _broken_sources(work: Workspace, production: Production) -> list[str]:
    broken = responses.broken_sources(cycle_of(work))
    still_there = [
        feed.name for feed in feeds(work.project, "rows", production.expected) if feed.name in broken
    ]
    if not still_there:
        raise InputError("No source holds rows of a broken column.", "Name the file that was corrected.")
    return still_there


def _reread(work: Workspace, production: Production, name: str) -> int:
    correction = read_correction(work, production, name)
    with work.store.transaction() as db:
        stored = rows.find(db, "key", correction.stored_keys.tolist())
        line_of = places_by_position(db, correction.stored_keys, stored)
        if line_of.empty:
            raise InputError(f"No row of {correction.name} is stored.", "To score it: truegauge monitor")
        responses.replace_rows(cycle_of(work), correction.name, correction.table, line_of)
        _correct_chances(db, cycle_of(work), production.label_chances(correction.table), line_of)
        save_correction(db, production, correction)
    return len(line_of)


def _correct_chances(db: Transaction, cycle: Cycle, given: Floats | None, line_of: pd.Series) -> None:
    """Rows that `sample` drew among keep the chances of that draw."""
    if given is None:
        return
    start, stop = int(line_of.index.min()), int(line_of.index.max()) + 1
    line_of = line_of[~line_of.index.isin(draws.so_far(db, start, stop).index)]
    positions, new = line_of.index.to_numpy(), given[line_of.to_numpy()]
    old = cycle.log.label_chances(start, stop)[positions - start]
    differs = np.nan_to_num(old, nan=1) != np.nan_to_num(new, nan=1)
    if differs.any():
        cycle.log.set_chances(positions[differs], np.where(new < 1, new, np.nan)[differs])
        cycle.record("reread", f"The label chance was corrected in {counted(int(differs.sum()), 'row')}.")
