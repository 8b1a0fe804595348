"""Reads a source again whose rows were corrected, and pairs its rows with the stored ones."""

from dataclasses import dataclass, replace

import pandas as pd

from truegauge.arrays import Array
from truegauge.data.identity import changed_cells
from truegauge.data.table import Table, features_or_blank
from truegauge.errors import InputError, unknown_name
from truegauge.lifecycle.production import Production
from truegauge.wording import counted
from truegauge_tasks.ingest import identity
from truegauge_tasks.ingest.deliveries import Delivery
from truegauge_tasks.ingest.keys import content_hashes, content_keys, id_keys
from truegauge_tasks.ingest.reader import SourceReader
from truegauge_tasks.ingest.suppressed_lines import SuppressedLines
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.sources.feeds import Feed, feeds
from truegauge_tasks.store import rows, sources
from truegauge_tasks.store.database import Transaction


@dataclass(frozen=True)
class Correction:
    delivery: Delivery
    table: Table  # the rows that can be read
    stored_keys: Array  # the key that each is stored under

    @property
    def name(self) -> str:
        return self.delivery.source.name


def read_correction(work: Workspace, production: Production, name: str) -> Correction:
    """All of the source that has this name, or whose path ends in it."""
    feed = _find_feed(work, production, name)
    with work.store.transaction() as db:
        stored = sources.states(db, "rows", feed.name).get(feed.name)
    suppressed = SuppressedLines(work.store, work.suppressed, production.schema)
    whole = list(SourceReader(work, production, "rows", feed, stored, suppressed).deliveries(whole=True))
    if not whole:
        raise InputError(f"{feed.name} has no rows.")
    [delivery] = whole
    identity.require_inputs(production, delivery.cells)
    ids, table = identity.read_keys(production, delivery.cells, delivery.bad)
    if ids is not None:
        _, readable = delivery.bad.read(table, lambda part: part.features(production.schema))
        keys = id_keys(ids, table.times)
        return Correction(delivery, readable, keys[table.cells.index.isin(readable.cells.index)])
    before = delivery.seen.rows
    keys = content_keys(before, delivery.source, delivery.seen)
    if len(before) != len(table):
        fault = f"had {counted(len(before), 'row')} and has {len(table):,}"
    elif _is_reordered(work, production, table, keys):
        fault = "has them in another"
    else:
        return Correction(delivery, table, keys)
    raise InputError(
        f"Rows without an id are matched by their order, but {feed.name} {fault}.",
        f"Exclude the old ones instead: truegauge exclude --source {feed.name}",
    )


def _is_reordered(work: Workspace, production: Production, table: Table, keys: Array) -> bool:
    """Whether no feature is as it was, though one of them has the same values in other rows."""
    schema = production.schema.features_only()
    with work.store.transaction() as db:
        places = identity.places_by_position(db, keys, rows.find(db, "key", keys.tolist()))
    if places.empty or len(schema.features) < 2:
        return False
    first, stop = int(places.index[0]), int(places.index[-1]) + 1
    stored = pd.concat([features_or_blank(part, schema) for _, part in work.log.tables(first, stop)])
    old, new = stored.iloc[places.index - first], features_or_blank(table.take(places.to_numpy()), schema)
    old = old.loc[:, old.nunique() > 1]
    in_order = (each.apply(lambda cells: cells.sort_values().array) for each in (old, new))
    return bool(changed_cells(old, new).any().all() and not changed_cells(*in_order).any().all())


def save_correction(db: Transaction, production: Production, correction: Correction) -> None:
    """The next run reads the source again, and knows the corrected rows for the stored ones."""
    source, seen = replace(correction.delivery.source, fingerprint=None), correction.delivery.seen
    if production.schema.id:
        sources.save(db, source)
        return
    hashes = content_hashes(correction.table, source)
    # In two steps, since one row's new key may be another's old one.
    parked = [f"~{key}" for key in correction.stored_keys]
    rows.rekey(db, correction.stored_keys.tolist(), parked)
    rows.rekey(db, parked, content_keys(hashes, source, seen).tolist())
    sources.save_tables(db, [source], [hashes], [seen.labels])


def _find_feed(work: Workspace, production: Production, name: str) -> Feed:
    found = feeds(work.project, "rows", production.expected)
    matches = [feed for feed in found if feed.name == name]
    if not matches:
        matches = [feed for feed in found if feed.name.endswith(f"/{name}")]
    if len(matches) != 1:
        raise unknown_name("source", name, [feed.name if feed.is_file else "query" for feed in found])
    return matches[0]
