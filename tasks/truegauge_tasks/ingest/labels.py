"""Joins labels to their rows. One that comes twice counts once, and a different one is a correction."""

import time
from functools import cached_property

import numpy as np
import pandas as pd

from truegauge.arrays import Array
from truegauge.data.columns import find_column, match_columns
from truegauge.data.labels import labels_differ
from truegauge.data.schema import Schema
from truegauge.data.table import Table
from truegauge.data.text import BadRows
from truegauge.errors import InputError
from truegauge.lifecycle.policy.state import Notice
from truegauge.lifecycle.production import Production
from truegauge.lifecycle.steps.health import label_overdue_rows
from truegauge.wording import counted
from truegauge_tasks.ingest import identity, relabelled, sheets
from truegauge_tasks.ingest.deliveries import Delivery, IngestResult, label_hashes, save_as_read
from truegauge_tasks.ingest.keys import Keys, id_keys
from truegauge_tasks.ingest.quarantine import update_quarantine
from truegauge_tasks.ingest.reader import Reader
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.store import batches, draws, facts, quarantine, rows
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.task import service_task
from truegauge_tasks.versions.catalogue import cycle_of

_FEW_CORRECTIONS = 10
_NEARLY_ALL = 0.9
_SECONDS_OF_A_DELIVERY = 3_600  # a large one is stored in several batches


@service_task("Join labels")
def ingest_labels(work: Workspace, *, rows_are_unread: bool = False) -> IngestResult:
    production = cycle_of(work).production()
    result = relabelled.take_back(work.store)
    reader = Reader(work, production, "labels")
    for delivery in reader:
        try:
            result += _join(work, production, delivery, rows_are_unread=rows_are_unread)
        except InputError as error:
            reader.reject(delivery, error)
    result += reader.result
    with work.store.transaction() as db:
        if (name := rows.settle_early_labels(db)) is not None:
            problem = Notice(key="labels", reason=str(_ambiguous(name, production.schema)))
            result += IngestResult(problems=(problem,))
        if result.unmatched and rows.count_early_labels(db):
            result += IngestResult(notes=(rows.unmatched_labels(db),))
        result += IngestResult(notes=sheets.settle(db))
        # While labels cannot be read, the lack of one says nothing.
        if not result.problems:
            result += IngestResult(labelled=label_overdue_rows(cycle_of(work)))
    return result


class LatestLabels:
    """The label that counts for each row of a table: its last, where dated ones beat undated ones.

    An undated label has no cursor value, and is read again even when the cursor has passed its correction.
    So `hashes`, which is indexed by line, holds both the last dated and the last undated label of a row.
    """

    def __init__(self, table: Table, keys: Keys, texts: Array, cursor: str | None) -> None:
        row_of = pd.Index(keys.numbers[table.cells.index])
        is_dated = np.ones(len(table), bool)
        if cursor is not None:
            is_dated = table.cells[find_column(table.cells, cursor)].notna().to_numpy()

        def last_among(chosen: Array) -> Array:
            places = np.flatnonzero(chosen & pd.notna(texts))
            return np.asarray(places[~row_of[places].duplicated(keep="last")])

        places = np.concatenate([last_among(~is_dated), last_among(is_dated)])
        lines = table.cells.index[places]
        hashes = label_hashes(texts[places], keys.hashes[lines].to_numpy(), is_dated[places])
        self.hashes = pd.Series(hashes, lines)
        self._counts = ~row_of[places].duplicated(keep="last")
        last = places[self._counts]
        self._keys, self._lines, self._texts = keys, lines[self._counts], texts[last]
        self._has_cursor_value = is_dated[last] & (cursor is not None)
        self._by_row = np.full(len(keys.numbers), None)
        self._by_row[row_of[last]] = self._texts

    @cached_property
    def by_key(self) -> pd.Series:
        return pd.Series(self._texts, pd.Index(self._keys.texts[self._lines], dtype=object), object)

    def of(self, lines: pd.Index) -> Array:
        """The labels of these lines' rows, with None where there is none."""
        return np.asarray(self._by_row[self._keys.numbers[lines]])

    def new_to(self, delivery: Delivery, fresh_keys: pd.Series) -> pd.Series:
        """The labels that the source did not hold when last read. The others must not undo corrections."""
        is_new = delivery.seen.is_new_label(self.hashes.to_numpy()[self._counts])
        # One part may hold a label that a later one overruled, so there a new line always counts.
        # So does each under a cursor, which goes on to all that are later.
        if delivery.part is not None:
            is_new |= self.by_key.index.isin(fresh_keys) | self._has_cursor_value
        return self.by_key[is_new]


def relabel(db: Transaction, found: pd.DataFrame, labels: Array, schema: Schema) -> IngestResult:
    corrected = labels_differ(found["label"].to_numpy(object), labels, schema)
    labelled = rows.relabel(db, found, labels)
    note_arrival(db, labelled)
    return IngestResult(labelled=labelled, corrected=int(corrected.sum()))


def note_arrival(db: Transaction, labelled: int) -> None:
    if labelled:
        facts.put(db, "last_label", time.time())


def _join(
    work: Workspace, production: Production, delivery: Delivery, *, rows_are_unread: bool
) -> IngestResult:
    schema, tickets = production.schema, sheets.tickets_of(delivery.cells)
    if tickets is not None:
        sheets.set_aside_unknown(work.store, tickets, delivery.bad)
    key_of_line, table, texts = identity.read_labels_apart(schema, delivery.cells, delivery.bad)
    named = Keys(key_of_line)
    labels = LatestLabels(table, named, texts, work.settings.production.labels_cursor)

    lines = table.cells.index
    keys, hashes = key_of_line[lines], named.hashes[lines]
    is_fresh = delivery.seen.is_new_row(hashes.to_numpy())
    new = labels.new_to(delivery, keys[is_fresh])

    has_times = set(match_columns(table.cells.columns, schema.time)) == set(schema.time)
    named_by = "key" if schema.id and has_times else "id"
    with work.store.transaction() as db:
        if tickets is None:
            found = rows.find(db, named_by, new.index.tolist())
        else:
            asked, named_by = draws.asked_for(db), "ticket"
            kept = rows.find_at(db, asked["position"][asked["ticket"].isin(new.index)].tolist())
            found = asked[asked["position"].isin(kept["position"])]
            new = new[found["ticket"]]  # the others were erased
        names, given = found[named_by], new[found[named_by]].to_numpy(object)
        if names.duplicated().any():
            raise _ambiguous(names[names.duplicated()].iloc[0], schema)
        if tickets is None and schema.id and not (schema.time and has_times):
            changed = names[labels_differ(found["label"].to_numpy(object), given, schema)]
            if rows_are_unread and len(changed):
                raise _waits_for_rows(changed)
            if _set_aside_with_rows(db, delivery, keys, changed):
                return _join(work, production, delivery, rows_are_unread=rows_are_unread)
            unchanged = len(labels.by_key) - len(new)
            _refuse_early_labels(work, production, found, changed, keys[is_fresh], unchanged=unchanged)
            relabelled.remember(db, delivery.source.name, found.loc[changed.index])
        else:  # a label that names its row in full settles any doubt
            relabelled.erase(db, found["position"].tolist())
        result = relabel(db, found, given, schema)
        early = new[~new.index.isin(found[named_by])]
        rows.keep_early_labels(db, early.index.to_numpy(object), early.to_numpy(object))
        quarantine.release_labels(db, new.index)
        result += update_quarantine(db, delivery, key_of_line, lines, is_fresh)
        save_as_read(db, delivery, lines, hashes, labels.hashes)
    return result + IngestResult(unmatched=len(early))


def _ambiguous(name: str, schema: Schema) -> InputError:
    role, remedy = "time", "The rows need an `id`."
    if schema.id:
        role, remedy = "id", f"Add {', '.join(schema.time)} to the labels."
    return InputError(
        f"The {role} {rows.shown_key(name)} was scored more than once, so its label could belong to several "
        "rows.",
        remedy,
    )


def _waits_for_rows(changed: pd.Series) -> InputError:
    return InputError(
        f"It would change {counted(len(changed), 'label')}, but may be meant for rows that could not be "
        "read.",
        "It is read once they are.",
    )


def _set_aside_with_rows(db: Transaction, delivery: Delivery, keys: pd.Series, changed: pd.Series) -> bool:
    """Set aside the labels that name both a stored row and one that is set aside. True if there are any."""
    lines = keys.index[keys.isin(changed[changed.isin(relabelled.ids_set_aside(db))])].tolist()
    if lines:
        reason = "A scored row with this id has another label, and this may belong to one that is set aside."
        delivery.bad.add(BadRows(reason, lines, lambda _: reason))
    return bool(lines)


def _refuse_early_labels(
    work: Workspace,
    production: Production,
    found: pd.DataFrame,
    changed: pd.Series,
    fresh_keys: pd.Series,
    *,
    unchanged: int,
) -> None:
    """Another label for an id corrects its row, unless it may be for a later row that is still to come.

    `unchanged` counts the labels that the source held when it was last read, and `found` leaves out.
    """
    schema, default = production.schema, production.default_label()
    has_own_label = found["label"].notna() & (found["label"] != default)
    changed = changed[has_own_label[changed.index]]
    if not schema.time or changed.empty:
        return
    # A list of corrections changes all that it names, and next month's classes would not.
    only_corrects = bool(schema.classes) and len(changed) > _NEARLY_ALL * (has_own_label.sum() + unchanged)
    are_many = len(changed) > _FEW_CORRECTIONS and not only_corrects
    are_newly_named = changed.isin(fresh_keys).sum() > _FEW_CORRECTIONS
    with work.store.transaction() as db:
        ids_repeat, had_one_delivery = rows.any_id_repeats(db), _had_one_delivery(db)
    remedy = f"Add {', '.join(schema.time)} to the labels"
    if ids_repeat or _history_has_other_rows(work, production, found.loc[changed.index]):
        raise _may_be_early(changed, f"{remedy}.")
    if are_many and are_newly_named and had_one_delivery:
        raise _may_be_early(changed, f"{remedy}, or wait: they count once more rows come and no id repeats.")


def _may_be_early(changed: pd.Series, remedy: str) -> InputError:
    return InputError(
        f"It would change {counted(len(changed), 'label')}, such as that of "
        f"{rows.shown_key(changed.iloc[0])}, but may be meant for later rows with the same ids.",
        remedy,
    )


def _had_one_delivery(db: Transaction) -> bool:
    """Then no id has had the chance to come again."""
    count = rows.count(db)
    first, last = batches.arrival_of_each(db, [0, count - 1])
    if first is None or last is None or last - first > _SECONDS_OF_A_DELIVERY:
        return False
    return len({source for _, _, source in batches.origins(db, 0, count)}) == 1


def _history_has_other_rows(work: Workspace, production: Production, scored: pd.DataFrame) -> bool:
    """Whether the history has any of these rows' ids at another time."""
    history, _ = cycle_of(work).versions.history(production.champion, production.schema)
    if history.ids is None:
        return False
    keys = pd.Series(id_keys(history.ids, history.times), history.ids, object)
    return bool((keys.index.isin(scored["id"]) & ~keys.isin(scored["key"])).any())
