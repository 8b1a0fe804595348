"""Replaces stored rows by those of their corrected file. What was predicted for them stays."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from truegauge.arrays import Array
from truegauge.data.columns import match_columns
from truegauge.data.identity import changed_cells
from truegauge.data.table import Table, features_or_blank
from truegauge.errors import InputError, unknown_name
from truegauge.lifecycle.policy.evidence import Excluded
from truegauge.monitoring.columns.inspection import watched
from truegauge_tasks.commands.respond import noted, on_the_record, source_name
from truegauge_tasks.ingest import keys
from truegauge_tasks.ingest.deliveries import Delivery, deliveries
from truegauge_tasks.ingest.new_rows import identify, in_time_order, read_keys
from truegauge_tasks.monitor.columns import inspect_columns, stored_inspector
from truegauge_tasks.run.policy import submit
from truegauge_tasks.run.production import Production
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.sources.feeds import Feed, feeds
from truegauge_tasks.store import batches, decisions, exclusions, rows, sources, windows
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.decisions import Entry
from truegauge_tasks.store.sources import Mark


def reread(work: Workspace, source: str, note: str) -> tuple[int, list[Entry]]:
    """How many stored rows were replaced. The next `monitor` takes the file's labels and any new rows."""
    with on_the_record(work) as actions:
        with work.store.transaction() as db:
            production, marks = Production.of(db, work.settings), sources.marks(db, "rows")
        feed = _find(work, production, source)
        mark = marks.get(feed.name, Mark("rows", feed.name))
        found = list(deliveries(work, feed, mark, partial(in_time_order, production), whole=True))
        if not found:
            raise InputError(f"{feed.name} has no rows.")
        [delivery] = found
        table, stored_keys = _corrected_rows(work, production, delivery)
        with work.store.transaction() as db:
            stored = rows.find(db, "key", stored_keys.tolist())
            line_of = keys.places_by_position(db, stored_keys, stored)
            if line_of.empty:
                raise InputError(f"No row of {feed.name} is stored. To score it: truegauge monitor")
            changed = _replace(db, production, table, line_of)
            _remember(db, production, delivery.mark, table, stored_keys)
            reason = (
                f"{len(line_of):,} rows were read again from {feed.name}, and {len(changed):,} of them have "
                "other features now. What was predicted at the time stays on the record."
            )
            decisions.record(db, "reread", reason + noted(note))
            first = windows.number_holding(db, min(changed)) if changed else None
            submit(db, work.settings, Excluded(windows=exclusions.covered_windows(db), first=first))
        inspect_columns.fn(work, again=True)
    return len(line_of), actions


def _find(work: Workspace, production: Production, source: str) -> Feed:
    name = source_name(work, source)
    found = feeds(work.project, "rows", production.expected)
    matches = [feed for feed in found if feed.name == name]
    if not matches:
        matches = [feed for feed in found if feed.name.endswith(f"/{name}")]
    if len(matches) != 1:
        raise unknown_name("source", source, [feed.name if feed.is_file else "query" for feed in found])
    return matches[0]


def _corrected_rows(work: Workspace, production: Production, delivery: Delivery) -> tuple[Table, Array]:
    """The rows that can be read, and the key that each is stored under."""
    schema = production.schema
    if schema.id:
        found = identify(work, production, delivery)
        table = delivery.bad.read(found.table, lambda part: part.features(schema))[1]
        return table, found.keys[table.cells.index].to_numpy()
    before = delivery.past.rows
    table = read_keys(production, delivery)[1]
    if len(before) != len(table):
        raise InputError(
            f"Rows without an id are matched by their order, but {delivery.mark.name} had {len(before):,} "
            f"rows and has {len(table):,}. Exclude the old ones instead: truegauge exclude --source "
            f"{delivery.mark.name}"
        )
    return table, keys.content_keys(before, delivery.mark)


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


def _remember(db: Transaction, production: Production, mark: Mark, table: Table, stored_keys: Array) -> None:
    sources.save(db, replace(mark, fingerprint=None))
    if not production.schema.id:
        hashes = keys.content_hashes(table, mark)
        # In two steps, since one row's new key may be another's old one.
        parked = [f"~{key}" for key in stored_keys]
        rows.rekey(db, stored_keys.tolist(), parked)
        rows.rekey(db, parked, keys.content_keys(hashes, mark).tolist())
        sources.save_seen(db, mark, "rows", hashes)
