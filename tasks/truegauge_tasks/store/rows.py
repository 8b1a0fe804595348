"""The key and label of every production row."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa

from truegauge.arrays import Array, Floats
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.tables import draws, early_labels, rows, windows

KEY_JOIN = "\x1f"  # between the id and the time in a key
_ERASED = 2 * KEY_JOIN  # and its position make the key of a row that was erased
_IS_KEPT = rows.c.key.not_like(f"{_ERASED}%")
_KEYS_PER_QUERY = 12_000  # below what SQLite and PostgreSQL allow, and a whole number of rows
_OWED_A_LABEL = rows.c.label.is_(None), sa.func.coalesce(rows.c.label_chance, 1) == 1, _IS_KEPT
# A sample stands for the rows that it passed over, so a label of theirs would count them twice.
_COUNTED_LABEL = sa.case((rows.c.asked.is_(False), None), else_=rows.c.label)


def count(db: Transaction) -> int:
    last = db.scalar(sa.select(sa.func.max(rows.c.position)))
    return 0 if last is None else int(last) + 1


def count_labelled(db: Transaction, start: int = 0, stop: int | None = None) -> int:
    """By way of the others, which have an index."""
    stop = count(db) if stop is None else min(stop, count(db))
    unlabelled = rows.c.position >= start, rows.c.position < stop, rows.c.label.is_(None)
    lacking = db.execute(sa.select(sa.func.count()).where(*unlabelled)).scalar_one()
    return max(stop - start, 0) - lacking - count_held_labels(db, start, stop)


def count_held_labels(db: Transaction, start: int, stop: int) -> int:
    """Those of rows that `sample` passed over, which are found by the index of chances."""
    by_chance = rows.c.position >= start, rows.c.position < stop, rows.c.label_chance.is_not(None)
    passed_over = *by_chance, rows.c.asked.is_(False)
    return db.execute(sa.select(sa.func.count(rows.c.label)).where(*passed_over)).scalar_one()


def distinct_labels(db: Transaction, start: int, stop: int) -> Array:
    stretch = sa.select(rows.c.label).where(rows.c.position >= start, rows.c.position < stop)
    return np.array(
        db.scalars(stretch.group_by(rows.c.label).order_by(sa.func.min(rows.c.position))).all(), object
    )


def count_early_labels(db: Transaction) -> int:
    return db.scalar(sa.select(sa.func.count()).select_from(early_labels)) or 0


def first_unlabelled(db: Transaction, start: int) -> int | None:
    waiting = sa.select(rows.c.position).where(rows.c.position >= start, *_OWED_A_LABEL)
    first: int | None = db.scalar(waiting.order_by(rows.c.position).limit(1))
    return first


def find(db: Transaction, column: str, values: Sequence[Any]) -> pd.DataFrame:
    """The position, key, id and label of the rows whose `position`, `key` or `id` is among the values."""
    # Straight to the driver, which takes a fraction of the time for many rows.
    select = f"SELECT position, key, id, label FROM rows WHERE {rows.c[column].name}"
    if db.dialect.name == "sqlite":
        given = db.exec_driver_sql(
            f"{select} IN (SELECT value FROM json_each(?))", (json.dumps(list(values)),)
        )
    else:
        given = db.exec_driver_sql(f"{select} = ANY(%s)", (sorted(values),))
    with given:
        found = given.cursor.fetchall()
    return pd.DataFrame(found, columns=["position", "key", "id", "label"], dtype=object)


def find_at(db: Transaction, positions: Sequence[int]) -> pd.DataFrame:
    """As `find`, less the rows that were erased."""
    found = find(db, "position", positions)
    return found[~found["key"].str.startswith(_ERASED)].reset_index(drop=True)


def erase(db: Transaction, positions: Sequence[int]) -> None:
    """Their windows keep their figures, so none turns stale."""
    blank = {
        "key": _ERASED + sa.cast(rows.c.position, sa.Text),
        "id": None,
        "label": None,
        "label_chance": None,
        "asked": None,
    }
    for part in _parts(positions):
        db.execute(rows.update().where(rows.c.position.in_(part)).values(blank))
        db.execute(draws.update().where(draws.c.position.in_(part)).values(share=None))


def add(db: Transaction, start: int, keys: Array, ids: Array | None, labels: Array) -> int:
    """Add rows after the last, joining any labels that came before them. Returns how many have a label."""
    if db.scalar(sa.select(early_labels.c.key).limit(1)) is not None:
        labels = labels.copy()
        for named in (keys,) if ids is None else (ids, keys):
            names_one_row = ~pd.Index(named, dtype=object).duplicated(keep=False)
            early = take_early_labels(db, named[names_one_row].tolist())
            labels[:] = [early.pop(name, label) for name, label in zip(named, labels, strict=True)]
    columns = {"key": keys, "label": labels} | ({} if ids is None else {"id": ids})
    if db.dialect.name == "sqlite":
        _insert_in_sqlite(db, start, columns)
    else:
        lists = ", ".join(["%b::bigint[]", *["%s::text[]"] * len(columns)])
        db.exec_driver_sql(
            f"INSERT INTO rows (position, {', '.join(columns)}) SELECT * FROM unnest({lists})",
            (list(range(start, start + len(keys))), *(each.tolist() for each in columns.values())),
        )
    return int(pd.notna(labels).sum())


def _insert_in_sqlite(db: Transaction, start: int, columns: dict[str, Array]) -> None:
    """Many rows to a statement. Only the first is given its position: SQLite counts on faster by itself."""
    cells = np.column_stack([*columns.values()])
    db.execute(rows.insert().values(position=start, **dict(zip(columns, cells[0], strict=True))))
    one_row = f"({', '.join('?' * len(columns))})"
    for part in _parts(cells[1:].ravel().tolist()):
        places = ", ".join([one_row] * (len(part) // len(columns)))
        # OR FAIL spares it a journal for each statement. After an error all is rolled back anyway.
        db.exec_driver_sql(f"INSERT OR FAIL INTO rows ({', '.join(columns)}) VALUES {places}", tuple(part))


def relabel(db: Transaction, found: pd.DataFrame, labels: Array) -> int:
    """Give rows that `find` returned these labels. Returns how many had none before."""
    changed = pd.notna(labels) & (found["label"].to_numpy() != labels)
    if not changed.any():
        return 0
    _change(db, rows.c.label, found["position"].to_numpy(np.int64)[changed], labels[changed])
    return int(found["label"][changed].isna().sum())


def chances(db: Transaction, start: int, stop: int) -> Floats:
    """The label chances of a stretch of rows, with NaN where there is none."""
    stretch = rows.c.position >= start, rows.c.position < stop, rows.c.label_chance.is_not(None)
    with db.execute(sa.select(rows.c.position, rows.c.label_chance).where(*stretch)) as result:
        positions, given = np.array(result.cursor.fetchall(), float).reshape(-1, 2).T
    found = np.full(max(min(stop, count(db)) - start, 0), np.nan)
    found[positions.astype(np.intp) - start] = given
    return found


def set_chances(db: Transaction, positions: Array, values: Floats) -> None:
    """NaN empties a row's chance."""
    if len(positions):
        _change(db, rows.c.label_chance, positions, np.where(np.isnan(values), None, values))  # type: ignore[call-overload]


def _change(db: Transaction, column: sa.Column[Any], positions: Array, values: Array) -> None:
    """Straight to the driver and in the table's order, which is several times as fast."""
    order = np.argsort(positions, kind="stable")
    cells, places = values[order].tolist(), positions[order].tolist()
    if db.dialect.name == "sqlite":
        change = f"UPDATE rows SET {column.name} = ? WHERE position = ?"
        db.exec_driver_sql(change, list(zip(cells, places, strict=True)))
    else:
        given = f"unnest(%s::{column.type.compile(db.dialect)}[], %b::bigint[]) AS given (cell, place)"
        db.exec_driver_sql(
            f"UPDATE rows SET {column.name} = cell FROM {given} WHERE position = place", (cells, places)
        )
    mark_stale(db, positions[order])


def label_the_rest(db: Transaction, start: int, stop: int, label: str) -> int:
    """Give the rows of a stretch that were sure of a label, and have none, this one. Returns how many."""
    waiting = rows.c.position >= start, rows.c.position < stop, *_OWED_A_LABEL
    positions = np.array(
        db.scalars(sa.select(rows.c.position).where(*waiting).order_by(rows.c.position)).all()
    )
    if len(positions):
        db.execute(rows.update().where(*waiting).values(label=label))
        mark_stale(db, positions)
    return len(positions)


def id_in(key: str) -> str:
    return key.partition(KEY_JOIN)[0]


def shown_key(key: str) -> str:
    id, _, stamp = key.partition(KEY_JOIN)
    time = str(pd.Timestamp(int(stamp), unit="us")) if stamp.lstrip("-").isdigit() else stamp
    return " at ".join(filter(None, [repr(id) if id else "", time]))


def unmatched_labels(db: Transaction) -> str:
    """The labels that wait for their row, in words, with an example of each side."""
    label = db.scalars(sa.select(early_labels.c.key).limit(1)).first() or ""
    note = f"Labels that match no scored row yet: {count_early_labels(db):,}, such as {shown_key(label)}."
    latest = sa.select(sa.func.coalesce(rows.c.id, rows.c.key)).order_by(rows.c.position.desc())
    row = db.scalar(latest.where(_IS_KEPT).limit(1))
    if row is None:
        return note
    return f"{note} A scored row is {shown_key(row)}. Check that both are written alike."


def mark_stale(db: Transaction, positions: Array) -> None:
    """The closed windows that hold any of these rows, which are in order."""
    closed = sa.select(windows.c.number, windows.c.start, windows.c.stop).where(
        windows.c.stop > int(positions[0])
    )
    numbers, starts, stops = np.array(db.execute(closed).all(), np.int64).reshape(-1, 3).T
    touched = numbers[np.searchsorted(positions, starts) < np.searchsorted(positions, stops)]
    for part in _parts(touched.tolist()):
        db.execute(windows.update().where(windows.c.number.in_(part)).values(stale=True))


def keep_early_labels(db: Transaction, keys: Array, labels: Array) -> None:
    if len(keys):
        take_early_labels(db, keys.tolist())
        db.execute(early_labels.insert(), [{"key": k, "label": v} for k, v in zip(keys, labels, strict=True)])


def settle_early_labels(db: Transaction) -> str | None:
    """Drop those that name several rows, once one of these has a label. Returns one that stays."""
    has_rows = sa.exists().where(rows.c.id == early_labels.c.key)
    db.execute(early_labels.delete().where(has_rows.where(rows.c.label.is_not(None))))
    name: str | None = db.scalar(sa.select(early_labels.c.key).where(has_rows).limit(1))
    return name


def any_id_repeats(db: Transaction) -> bool:
    repeated = sa.select(rows.c.id).where(rows.c.id.is_not(None)).group_by(rows.c.id)
    return db.scalar(repeated.having(sa.func.count() > 1).limit(1)) is not None


def labels(db: Transaction, start: int, stop: int) -> Array:
    """Of a stretch of rows, with None where there is none that counts."""
    stretch = sa.select(_COUNTED_LABEL.label("label")).where(rows.c.position >= start, rows.c.position < stop)
    # As one JSON array, which is several times as fast as a row for each.
    gathered = sa.func.json_group_array if db.dialect.name == "sqlite" else sa.func.json_agg
    ordered = stretch.order_by(rows.c.position).subquery()
    return np.array(db.scalar(sa.select(gathered(ordered.c.label, type_=sa.JSON))) or [], object)


def rekey(db: Transaction, old: Sequence[str], new: Sequence[str]) -> None:
    if old:
        change = rows.update().where(rows.c.key == sa.bindparam("old")).values(key=sa.bindparam("new"))
        db.execute(change, [{"old": was, "new": now} for was, now in zip(old, new, strict=True)])


def replace(db: Transaction, position: int, key: str, id: str | None) -> None:
    """The row at this place has other cells now."""
    db.execute(rows.update().where(rows.c.position == position).values(key=key, id=id))
    mark_stale(db, np.array([position]))


def take_early_labels(db: Transaction, keys: Sequence[str]) -> dict[str, str]:
    take = early_labels.delete().returning(early_labels.c.key, early_labels.c.label)
    taken = (row for part in _parts(keys) for row in db.execute(take.where(early_labels.c.key.in_(part))))
    return {row.key: row.label for row in taken}


def _parts(values: Sequence[Any]) -> Iterator[Sequence[Any]]:
    return (values[at : at + _KEYS_PER_QUERY] for at in range(0, len(values), _KEYS_PER_QUERY))
