"""Replaces stored rows by those of their corrected file. What was predicted for them stays."""

from dataclasses import replace

import numpy as np
import pandas as pd

from truegauge.arrays import Array
from truegauge.data.columns import match_columns
from truegauge.data.identity import changed_cells
from truegauge.data.table import Table, features_or_blank
from truegauge.errors import InputError
from truegauge.lifecycle.policy.evidence import Excluded
from truegauge.monitoring.columns.inspection import watched
from truegauge_tasks.commands.respond import noted, on_the_record, source_name
from truegauge_tasks.ingest.corrections import read_correction, save_correction
from truegauge_tasks.ingest.identity import places_by_position
from truegauge_tasks.monitor.columns import inspect_columns, stored_inspector
from truegauge_tasks.run.policy import submit
from truegauge_tasks.run.production import Production
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.store import batches, decisions, exclusions, rows, windows
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.decisions import Entry


def reread(work: Workspace, source: str, note: str) -> tuple[int, list[Entry]]:
    """How many stored rows were replaced. The next `monitor` takes the file's labels and any new rows."""
    with on_the_record(work) as actions:
        with work.store.transaction() as db:
            production = Production.of(db, work.settings)
        correction = read_correction(work, production, source_name(work, source))
        table, stored_keys = correction.table, correction.stored_keys
        with work.store.transaction() as db:
            stored = rows.find(db, "key", stored_keys.tolist())
            line_of = places_by_position(db, stored_keys, stored)
            if line_of.empty:
                raise InputError(f"No row of {correction.name} is stored. To score it: truegauge monitor")
            changed = _replace(db, production, table, line_of)
            save_correction(db, production, correction)
            reason = (
                f"{len(line_of):,} rows were read again from {correction.name}, and {len(changed):,} of "
                "them have "
                "other features now. What was predicted at the time stays on the record."
            )
            decisions.record(db, "reread", reason + noted(note))
            first = windows.number_holding(db, min(changed)) if changed else None
            submit(db, work.settings, Excluded(windows=exclusions.covered_windows(db), first=first))
        inspect_columns.fn(work, again=True)
    return len(line_of), actions


def _replace(db: Transaction, production: Production, table: Table, line_of: pd.Series) -> set[int]:
    """Returns the positions of the rows whose features have changed."""
    schema = production.schema.features_only()
    changed: set[int] = set()
    inspector = stored_inspector(db)
    for start, stop in batches.spans(db):
        pairs = line_of.loc[start : stop - 1]
        if pairs.empty:
            continue
        [(_, batch)] = batches.tables(db, start, stop)
        at = pairs.index.to_numpy() - start
        new = table.take(pairs.to_numpy())
        before = features_or_blank(batch.take(at), schema)
        after = features_or_blank(new, schema)
        for feature, differs in changed_cells(before, after).items():
            if differs.any():
                # Rows in between whose cell happens to be the same, as a zero is in any unit, go along.
                corrected = slice(differs.argmax(), len(at) - differs[::-1].argmax())
                if inspector.still_broken(watched(after, schema)[feature][corrected]):
                    raise InputError(
                        f"Column {feature!r} has changed, but is unlike what it usually holds, so nothing "
                        "was replaced. Check the correction."
                    )
                span = np.zeros(len(batch), bool)
                span[at[corrected]] = True
                exclusions.add(db, start, span, "reread", feature)
                changed.update((at[differs] + start).tolist())
        batches.replace_cells(db, start, _merged(batch, at, new))
    return changed


def _merged(batch: Table, at: Array, new: Table) -> Table:
    if len(at) == len(batch):
        return replace(new, times=batch.times)
    old_mark, new_mark = batch.notation.decimal, new.notation.decimal
    if old_mark and new_mark and old_mark != new_mark:
        raise InputError(
            "The file has another decimal mark than before, and lacks some of its old rows. Restore either."
        )
    spelled = {column: name for name, column in match_columns(new.cells.columns, batch.cells.columns).items()}
    corrected = new.cells.rename(columns=spelled).set_axis(at)
    return replace(batch, cells=pd.concat([batch.cells.drop(index=at), corrected]).sort_index())
