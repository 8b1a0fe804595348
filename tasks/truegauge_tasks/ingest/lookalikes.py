"""Rows that have the id or the place of others, but other features. They are neither new nor repeats."""

import numpy as np
import pandas as pd

from truegauge.arrays import Array
from truegauge.data.columns import match_columns
from truegauge.data.identity import changed_cells
from truegauge.data.schema import Schema
from truegauge.data.table import Table, features_or_blank
from truegauge.data.text import BadRows
from truegauge.errors import InputError
from truegauge_tasks.ingest import keys, labels
from truegauge_tasks.ingest.deliveries import Delivery
from truegauge_tasks.run.production import Production
from truegauge_tasks.store import batches, exclusions, rows
from truegauge_tasks.store.database import Transaction

_SAMPLES, _SAMPLE_ROWS = 4, 25


def refuse_contradictions(production: Production, table: Table, row_keys: pd.Series, texts: Array) -> None:
    """A later row with an earlier one's id, but other features and another label, would relabel it."""
    labelled = np.flatnonzero(pd.notna(texts))
    if not row_keys.iloc[labelled].duplicated().any():
        return
    first = pd.Series(labelled).groupby(row_keys.to_numpy()[labelled]).transform("first").to_numpy()
    other_label = labels.differ(texts[first], texts[labelled], production.schema)
    first, later = first[other_label], labelled[other_label]
    other = _changes(_compared(production), table.take(first), table.take(later)).any(axis=1).to_numpy()
    earlier = dict(zip(table.cells.index[later[other]], table.cells.index[first[other]], strict=True))

    def why(line: int) -> str:
        return (
            f"Row {line + 1:,} has the id of row {earlier[line] + 1:,}, but other features and another "
            "label. Give it an id of its own."
        )

    if earlier:
        raise BadRows(why(min(earlier)), list(earlier), why)


def refuse_reused_ids(
    db: Transaction,
    production: Production,
    delivery: Delivery,
    table: Table,
    row_keys: pd.Series,
    known: pd.DataFrame,
    latest: pd.Series,
) -> None:
    """A file whose ids start again holds other rows. They would go unscored, and relabel the old."""
    if len(known) <= delivery.bad.most:
        return
    new_labels = latest.reindex(known["key"]).to_numpy(object)
    if not delivery.past.had_rows and not labels.corrections(known, new_labels, production.schema):
        return
    if _sampled_changes(db, production, table, row_keys.to_numpy(), known).any(axis=1).mean() > 0.5:
        example = rows.shown_key(known["key"].iloc[0])
        raise InputError(
            f"It has {len(known):,} ids that were scored before, such as {example}, "
            "but most have other features. If they are new rows, give them new ids or a `time`. If they "
            f"correct the old ones: truegauge reread {delivery.mark.name}"
        )


def refuse_mended_copy(
    db: Transaction, production: Production, delivery: Delivery, table: Table, new: Array
) -> None:
    """Without an id, a file in which a broken column was corrected would be scored once more."""
    broken = exclusions.broken_features(db)
    if not broken or not new.any():
        return
    past = delivery.past
    before = past.rows if delivery.part is None else past.rows[past.count :][: len(table)]
    if len(before) != len(table):
        return
    old_keys = keys.content_keys(before, delivery.mark, past)[new]
    known = rows.find(db, "key", old_keys.tolist())
    changed = _sampled_changes(db, production, table.take(np.flatnonzero(new)), old_keys, known).any()
    if changed.any() and set(changed.index[changed]) <= broken:
        raise InputError(
            f"It holds the rows that were scored before, with {changed.idxmax()!r} changed. To replace them: "
            f"truegauge reread {delivery.mark.name}"
        )


def _compared(production: Production) -> Schema:
    schema = production.schema.features_only()
    if production.record.prediction_columns and not schema.features:
        return schema.model_copy(update={"categorical": production.record.prediction_columns})
    return schema


def _changes(schema: Schema, old: Table, new: Table) -> pd.DataFrame:
    shared = list(match_columns(old.cells.columns, schema.features))
    return changed_cells(features_or_blank(old, schema)[shared], features_or_blank(new, schema)[shared])


def _sampled_changes(
    db: Transaction, production: Production, table: Table, row_keys: Array, known: pd.DataFrame
) -> pd.DataFrame:
    """Which cells differ from the stored ones, in a few stretches of the rows."""
    line_of = keys.places_by_position(db, row_keys, known)
    changed = []
    step = max(len(line_of) // _SAMPLES, 1)
    for start in np.unique(line_of.index[::step]).tolist():
        for first, stored in batches.tables(db, start, min(start + _SAMPLE_ROWS, rows.count(db))):
            pairs = line_of.loc[first : first + len(stored) - 1]
            old = stored.take(pairs.index.to_numpy() - first)
            new = table.take(pairs.to_numpy())
            changed.append(_changes(_compared(production), old, new))
    return pd.concat(changed) if changed else pd.DataFrame()
