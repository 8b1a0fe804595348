"""Rows that come again with other cells. Taken for repeats, they would go unscored, and relabel the old."""

import numpy as np
import pandas as pd

from truegauge.arrays import Array
from truegauge.config.data import as_columns
from truegauge.data.columns import match_columns
from truegauge.data.identity import changed_cells
from truegauge.data.table import Table, features_or_blank
from truegauge.data.text import BadRows
from truegauge.errors import InputError
from truegauge.lifecycle.production import Production
from truegauge.wording import counted
from truegauge_tasks.ingest.deliveries import Delivery
from truegauge_tasks.ingest.scoring import BATCH_ROWS
from truegauge_tasks.store import batches, rows
from truegauge_tasks.store.database import Transaction


class ReusedIds(InputError):
    """Too many ids come again with other features for their rows to be set aside."""


def set_aside_reused_ids(
    db: Transaction,
    production: Production,
    delivery: Delivery,
    table: Table,
    keys: pd.Series,
    known: pd.DataFrame,
) -> None:
    """`keys` are those of the table's rows, by line. Too many such rows are a problem of the whole table."""
    reasons = _unlike_stored(db, production, delivery, table, keys, known)
    is_new = ~keys.isin(known["key"]).to_numpy()
    if keys[is_new].duplicated().any():
        reasons |= _unlike_first_copy(production, table.take(is_new), keys[is_new])
    if not reasons:
        return
    first, bad, remedy = min(reasons), delivery.bad, _remedy(production, delivery)
    if len(bad.reasons) + len(reasons) > bad.most:
        example = rows.shown_key(keys[first])
        raise ReusedIds(
            f"An id comes again with other features in {counted(len(reasons), 'row')}, such as {example}.",
            remedy,
        )
    bad.add(BadRows(reasons[first], list(reasons), lambda line: f"{reasons[line]} {remedy}"))


def _remedy(production: Production, delivery: Delivery) -> str:
    setting = "list the columns that tell them apart in `id`" if production.schema.time else "set `time`"
    source = delivery.source.name if delivery.is_file else "query"
    return (
        f"If they are new rows, give them new ids; or {setting} in [data], and give the project a new `name` "
        f"so that all is read afresh. If they correct the old ones: truegauge reread {source}"
    )


def _unlike_stored(
    db: Transaction,
    production: Production,
    delivery: Delivery,
    table: Table,
    keys: pd.Series,
    known: pd.DataFrame,
) -> dict[int, str]:
    if delivery.is_database and production.schema.time:
        return {}
    changed = changes_since_stored(db, production, table, keys.to_numpy(), known)
    # A database's rows are updated as a matter of course, but not in most of their columns.
    is_other = changed.mean(axis=1) > 0.5 if delivery.is_database else changed.any(axis=1)
    return dict.fromkeys(changed.index[is_other], "Its id was scored before, with other features.")


def _unlike_first_copy(production: Production, table: Table, keys: pd.Series) -> dict[int, str]:
    later = np.flatnonzero(keys.duplicated())
    first = pd.Series(np.arange(len(keys))).groupby(keys.to_numpy()).transform("first").to_numpy()[later]
    is_other = _changes(production, table.take(first), table.take(later)).any(axis=1).to_numpy()
    pairs = zip(keys.index[later[is_other]], keys.index[first[is_other]], strict=True)
    return {line: f"It has the id of row {earlier + 1:,}, but other features." for line, earlier in pairs}


def changes_since_stored(
    db: Transaction, production: Production, table: Table, keys: Array, known: pd.DataFrame
) -> pd.DataFrame:
    """Which features differ from the stored ones, by line, for the rows that are known and still kept."""
    if known.empty:
        return pd.DataFrame()
    positions = known.set_index("key")["position"].astype(float).reindex(keys).to_numpy()
    places = np.flatnonzero(positions >= batches.first_kept(db))
    if not len(places):
        return pd.DataFrame()
    place_of = pd.Series(places, positions[places].astype(int)).sort_index()
    changed = []
    for _, near in place_of.groupby(np.cumsum(np.diff(place_of.index, prepend=0) > BATCH_ROWS)):
        for first, stored in batches.tables(db, int(near.index[0]), int(near.index[-1]) + 1):
            pairs = near.loc[first : first + len(stored) - 1]
            changed.append(
                _changes(
                    production, stored.take(pairs.index.to_numpy() - first), table.take(pairs.to_numpy())
                )
            )
    return pd.concat(changed).fillna(False).astype(bool)


def _changes(production: Production, old: Table, new: Table) -> pd.DataFrame:
    """Which features differ, by line. Where a logged model has none, its predictions stand in for them."""
    schema, predictions = production.schema.features_only(), production.record.prediction_columns
    version = production.settings.production.version
    has_stand_ins = bool(predictions) and not schema.features
    if has_stand_ins:
        schema = schema.model_copy(update={"categorical": (*predictions, *as_columns(version))})
    shared = list(match_columns(old.cells.columns, match_columns(new.cells.columns, schema.features)))
    changed = changed_cells(features_or_blank(old, schema)[shared], features_or_blank(new, schema)[shared])
    if has_stand_ins and version in changed:  # another version may well say something else of the same row
        changed = changed.drop(columns=version).mul(~changed[version], axis=0)
    return changed.set_axis(new.cells.index)
