"""Scores new rows and joins labels. Whatever is read twice counts once."""

import json
import time
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Progress, silent
from truegauge.data.build import ends_with_totals
from truegauge.data.conform import conform, conform_labels
from truegauge.data.dataset import Dataset
from truegauge.data.text import shown
from truegauge.data.values import as_numbers
from truegauge.errors import InputError
from truegauge_tasks.production.feeds import Intake, read_changed
from truegauge_tasks.production.keys import content_keys, contents, identity_keys, same_table
from truegauge_tasks.production.watch import Watch
from truegauge_tasks.store import batches, facts, rows, sources
from truegauge_tasks.store.database import Store, Transaction
from truegauge_tasks.store.sources import Mark

_BATCH_ROWS = 50_000


def score_new_rows(store: Store, watch: Watch, progress: Progress) -> Intake:
    return read_changed(store, "rows", watch.schema.columns, partial(_take_rows, store, watch, progress))


def join_labels(store: Store, watch: Watch) -> Intake:
    return read_changed(
        store, "labels", watch.settings.data.named_columns, partial(_take_labels, store, watch)
    )


def _take_rows(
    store: Store, watch: Watch, progress: Progress, frame: pd.DataFrame, mark: Mark, fingerprint: str | None
) -> Intake:
    frame = frame.iloc[:-1] if ends_with_totals(frame) else frame
    dataset, read_before = _typed(frame, watch), mark.rows > 0
    labels = rows.as_labels(dataset.y, watch.schema)
    with store.transaction() as db:
        keys, known, mark = _recognise(db, frame, dataset, watch, mark)
    # Of a row that is there twice, the first copy is scored and the last label counts.
    if len(set(keys)) < len(keys):
        labels = pd.Series(labels).groupby(keys).transform("last").to_numpy(object, na_value=None)
    first = ~pd.Index(keys).duplicated()
    new = np.flatnonzero(first & ~pd.Index(keys, dtype=object).isin(known["key"]))
    if dataset.times is not None:
        new = new[np.argsort(dataset.times[new], kind="stable")]
    parts = [new[at : at + _BATCH_ROWS] for at in range(0, len(new), _BATCH_ROWS)]
    progress = progress if len(parts) > 1 else silent
    # All of a table is scored before any is stored, so that a bad one leaves nothing behind.
    said: list[dict[int, pd.DataFrame]] = []
    for part in parts:
        progress("Scoring new rows", len(said), 2 * len(parts))
        said.append(watch.score(frame.iloc[part], dataset.take(part)))

    stored, labelled = len(known), 0
    for done, part in enumerate(parts):
        progress("Scoring new rows", len(parts) + done, 2 * len(parts))
        ids = None if dataset.ids is None or dataset.times is None else dataset.ids[part]
        with store.transaction() as db:
            start = rows.count(db)
            labelled += _note_labels(db, rows.add(db, start, keys[part], ids, labels[part]))
            batches.add(db, start, dataset.take(part), watch.champion, said[done])
            sources.save(db, replace(mark, rows=(stored := stored + len(part))))
    with store.transaction() as db:
        if watch.settings.production.labels or watch.settings.production.labels_query:
            known = known[known["label"].isna()]  # corrections come from there
        now = pd.Series(labels[first], pd.Index(keys[first], dtype=object), object)[known["key"]]
        labelled += _note_labels(db, rows.relabel(db, known, now.to_numpy(object)))
        sources.save(db, replace(mark, rows=stored, fingerprint=fingerprint))
    return Intake(len(new), labelled, repeated=0 if read_before else len(frame) - len(new))


def _typed(frame: pd.DataFrame, watch: Watch) -> Dataset:
    dataset = conform(frame, watch.schema, carry=watch.carried, keyed=True)
    if dataset.extra is None:
        return dataset
    # Typed now, while a bad cell can still be traced to its file, and kept with one decimal mark.
    unit = watch.settings.trial.unit
    numeric = [name for name in watch.carried if name != unit]
    typed = {name: pd.Series(as_numbers(dataset.extra[name], watch.schema.decimal)) for name in numeric}
    if unit in watch.carried and dataset.extra[unit].hasnans:
        raise InputError(f"Column {unit!r} has a blank, but every row needs its unit.")
    return replace(dataset, extra=dataset.extra.assign(**typed))


def _recognise(
    db: Transaction, frame: pd.DataFrame, dataset: Dataset, watch: Watch, mark: Mark
) -> tuple[Array, pd.DataFrame, Mark]:
    """The key of each row, and the stored rows that have one of them."""
    if dataset.ids is not None:
        keys = identity_keys(dataset.ids, dataset.times)
        return keys, rows.find(db, "key", list(dict.fromkeys(keys))), mark
    # A table keeps the columns that its keys were made of, or a new business column would change them all.
    left_out = json.loads(mark.digest) if mark.digest else watch.carried
    mark = replace(mark, digest=json.dumps(left_out))
    hashes = contents(frame, [watch.schema.target, *left_out])
    keys = content_keys(hashes, mark)
    known = rows.find(db, "key", keys.tolist() if mark.rows else [])
    if same_table(hashes, len(known), mark):
        return keys, known, mark
    return _recognise(db, frame, dataset, watch, replace(mark, edition=mark.edition + 1, rows=0, digest=None))


def _take_labels(
    store: Store, watch: Watch, frame: pd.DataFrame, mark: Mark, fingerprint: str | None
) -> Intake:
    ids, times, y = conform_labels(frame, watch.schema)
    table = pd.DataFrame(
        {"key": identity_keys(ids, times), "label": rows.as_labels(y, watch.schema)}, dtype=object
    )
    hashes = pd.util.hash_pandas_object(table).to_numpy()
    # The old lines of a file that has grown must not undo corrections made since.
    read_before = mark.rows if str(hashes[: mark.rows].sum()) == mark.digest else 0
    table = table[read_before:].dropna().drop_duplicates("key", keep="last")
    labels = table.set_index("key")["label"]
    by = "id" if times is None and watch.schema.time else "key"
    with store.transaction() as db:
        found = rows.find(db, by, table["key"].tolist())
        if (repeated := found[by][found[by].duplicated()]).size:
            raise InputError(
                f"The id {shown(repeated.iloc[0])} was scored more than once, so its label could belong to "
                f"several rows. Add {', '.join(watch.schema.time)} to the labels."
            )
        labelled = _note_labels(db, rows.relabel(db, found, labels[found[by]].to_numpy(object)))
        early = labels[~labels.index.isin(found[by])]
        rows.keep_early_labels(db, early.index.to_numpy(object), early.to_numpy(object))
        sources.save(db, replace(mark, fingerprint=fingerprint, rows=len(frame), digest=str(hashes.sum())))
    return Intake(labelled=labelled)


def _note_labels(db: Transaction, count: int) -> int:
    if count:
        facts.put(db, "last_label", time.time())
    return count
