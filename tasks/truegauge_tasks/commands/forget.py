"""Erases rows wherever the project keeps them, and says what it cannot reach. No source is changed."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd

from truegauge.arrays import Array
from truegauge.data.numbers import numbers_or_blank
from truegauge.data.schema import Schema
from truegauge.data.table import Table
from truegauge.errors import InputError
from truegauge.lifecycle.journal import INSPECTOR
from truegauge.wording import counted, enumerated, inflected, listed
from truegauge_tasks.commands import quotes
from truegauge_tasks.commands.naming import Request, named_rows, refuse_lost_digits
from truegauge_tasks.commands.quotes import Quotes
from truegauge_tasks.commands.respond import on_the_record
from truegauge_tasks.ingest import relabelled
from truegauge_tasks.ingest.deliveries import label_hashes
from truegauge_tasks.ingest.identity import key_hashes
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.secrets import redact
from truegauge_tasks.sources.read import read_table
from truegauge_tasks.store import batches, decisions, erased, erasure, facts, models, rows, samples, sources
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.decisions import Entry
from truegauge_tasks.store.erased import Erased, Named
from truegauge_tasks.versions.catalogue import StoredVersions
from truegauge_tasks.versions.erasure import VersionErasure

_UNFINISHED = "unfinished erasure"
_CONTENT_KEY = re.compile(r"[0-9a-f]{12}:([0-9a-f]+):\d+")


@dataclass(frozen=True)
class Erasure:
    """It holds no id, since it is stored until the erasure is complete."""

    counts: dict[str, int]  # by what was erased
    learners: list[int]
    possible_learners: list[int]
    sources: list[str]
    unreached: list[str] = field(default_factory=list)

    @property
    def what(self) -> str:
        return enumerated(
            [counted(count, noun) for noun, count in self.counts.items() if count] or ["no row"]
        )

    @property
    def consequences(self) -> list[str]:
        lines = []
        for versions, verb in ((self.learners, "learned"), (self.possible_learners, "may have learned")):
            if versions:
                lines.append(
                    f"{inflected(len(versions), 'Version')} {enumerated(map(str, versions))} {verb} from "
                    "them."
                )
        if self.sources:
            lines.append(f"When last read, they were still in {listed(self.sources)}.")
        return lines


@dataclass(frozen=True)
class Outcome:
    erasure: Erasure
    unmatched: list[str]  # the values that named nothing
    actions: list[Entry] = field(default_factory=list)


class _OnlyLooked(Exception):
    """Undoes the transaction."""


def preview(work: Workspace, request: Request) -> Outcome:
    """What would go. Nothing is changed."""
    schema = _schema(work)
    named = named_rows(schema, request)
    with suppress(_OnlyLooked), work.store.transaction() as db:
        outcome, _ = _erase(work, db, schema, named)
        raise _OnlyLooked
    return outcome


def forget(work: Workspace, request: Request) -> Outcome:
    schema = _schema(work)
    named = named_rows(schema, request)
    work = Workspace(work.project, note=quotes.without_words(work.signature.note or "", named.values))
    with on_the_record(work) as actions, work.store.lock("training"):
        with work.store.transaction() as db:
            outcome, quoted = _erase(work, db, schema, named)
            # Before the commit: a run that is killed after it no longer knows the cells.
            quoted.remove_from_files(work.project)
            done, unfinished = outcome.erasure, facts.get(db, _UNFINISHED)
            if unfinished and not any(done.counts.values()):
                outcome = Outcome(Erasure(**unfinished), [])
            else:
                reason = f"Erased {done.what}, named by {listed(named.columns)}."
                decisions.record(db, "forget", " ".join([reason, *done.consequences]))
                facts.put(db, _UNFINISHED, asdict(done))
        work.store.compact()
    with work.store.transaction() as db:
        facts.put(db, _UNFINISHED, None)
        texts = list(erasure.other_texts(db))
    found = quotes.holders(named.values, chain(texts, quotes.own_files(work.project)))
    unreached = [*(f"One of the values is still in {place}." for place in found), *outcome.erasure.unreached]
    return replace(outcome, erasure=replace(outcome.erasure, unreached=unreached), actions=actions)


def _schema(work: Workspace) -> Schema:
    if work.has_store:
        with work.store.transaction() as db:
            versions = StoredVersions(work)
            newest = versions.newest()
            if schema := versions.present_schema(decisions.state(db)) or (newest and newest.columns):
                return schema
    raise InputError("This project has stored no row yet, so there is nothing to erase.")


def _erase(work: Workspace, db: Transaction, schema: Schema, named: Named) -> tuple[Outcome, Quotes]:
    """All that changes in the store. The quotations are those of the erased cells."""
    is_by_id, values = named.columns == schema.id_columns, pd.Index(named.values, object)
    were_erased = Erased.of(db).holds(named.columns, values.to_numpy())
    erased.keep_out(db, named)

    by_cells = None if is_by_id else erasure.positions_by_cells(db, named)
    if is_by_id:
        found = rows.find(db, "id" if schema.time else "key", named.values)
    else:
        found = rows.find_at(db, by_cells or [])
    positions = np.sort(found["position"].to_numpy(np.int64))
    gone = [*_erase_production(work, db, positions), *_in_reference(work, schema, named)]
    set_aside = erasure.take_quarantined(db, named)
    waiting = erasure.take_waiting_labels(db, named.values) if is_by_id else []

    keys = [*found["key"], *set_aside["row_key"].dropna(), *waiting]
    ids = [*(key.partition(rows.KEY_JOIN)[0] for key in keys), *found["id"].dropna()]
    names = [name for name in {*keys, *ids} if name]  # all that a label may call them
    if not is_by_id and schema.key_columns:
        erased.keep_labels_out(db, names)
    holders = {*_unsee(db, found, names), *set_aside["source"]}

    versions = VersionErasure(db, named, gone)
    versions.run(work.log.window_of(positions[0]) if len(positions) else math.inf)
    if not (is_by_id or by_cells is not None or gone or versions.has_columns or len(set_aside)):
        raise InputError(f"No stored row has {listed(named.columns)}.", "Check the column's name.")

    tables = [*(each.cells for each in gone), *(pd.DataFrame([each]) for each in set_aside["cells"])]
    matched = [erased.values_in(cells, named.columns) for cells in tables]
    known = {*(ids if is_by_id else ()), *chain.from_iterable(each for each in matched if each is not None)}
    unmatched = list(values[~were_erased & ~values.isin(known | versions.ids)])
    if is_by_id:
        refuse_lost_digits(db, schema, unmatched)

    quoted = Quotes({*named.values, *names, *_own_words(db, tables)})
    erasure.reword(
        db, quoted.removed_from, partial(quotes.without_words, values=quotes.telling(named.values))
    )
    erasure.unname_groups(db, named)
    _round_extremes(db, gone)

    counts = {
        "production row": len(found),
        "history row": versions.history_rows,
        "reference row": versions.reference_rows,
        "quarantined row": len(set_aside),
        "waiting label": len(waiting),
    }
    if versions.history_rows:
        holders.add(redact(work.settings.data.source or "the history"))
    if versions.reference_rows:
        holders.add(redact(work.settings.production.reference or "the reference"))
    done = Erasure(counts, versions.learners, versions.unknown, sorted(holders))
    return Outcome(replace(done, unreached=_unreached(work, db, done, is_by_id=is_by_id)), unmatched), quoted


def _erase_production(work: Workspace, db: Transaction, positions: Array) -> list[Table]:
    """Returns their cells, in as few tables as their batches allow."""
    alike = defaultdict(list)
    for notation, cells in erasure.blank_batches(db, positions):
        alike[notation, *cells.columns].append(cells)
    marked = np.zeros(rows.count(db), bool)
    marked[positions] = True
    work.log.exclude(0, marked, "erased")
    rows.erase(db, positions.tolist())
    relabelled.erase(db, positions.tolist())
    samples.keep_only(db, ())
    return [batches.from_frame(pd.concat(each, ignore_index=True), key[0]) for key, each in alike.items()]


def _in_reference(work: Workspace, schema: Schema, named: Named) -> list[Table]:
    """Of a logged model's reference only the features are kept, so its file must say which rows they are."""
    settings = work.settings.production
    if not settings.prediction or not settings.reference or named.columns == schema.id_columns:
        return []
    cells = read_table(
        settings.reference, work.settings.data, folder=work.project.folder, expect=named.columns
    )
    marked = named.among(cells)
    return [Table.of(cells, schema).take(marked)] if marked.any() else []


def _unsee(db: Transaction, found: pd.DataFrame, keys: list[str]) -> set[str]:
    """Drops the hashes by which sources know these rows. Returns the names of those that held any."""
    erasure.drop_unfinished(db, set(keys))
    of_cells = [int(key[1], 16) for key in map(_CONTENT_KEY.fullmatch, keys) if key]
    row_hashes = np.r_[key_hashes(np.array(keys, object)), np.array(of_cells, np.uint64)]
    labels = (
        pd.Series(found["label"].to_numpy(), pd.Index(found[name].to_numpy(), object), object)
        for name in ("key", "id")
    )
    of_labels = np.concatenate([label_hashes(each) for each in labels])
    holders = erasure.unsee(db, row_hashes, np.r_[of_labels, ~of_labels])
    # These remember only their latest rows, or none.
    unsure = {name for name, each in sources.states(db, "rows").items() if each.cursor or each.format_0001}
    return holders | (unsure if len(found) else set())


def _own_words(db: Transaction, tables: Sequence[pd.DataFrame]) -> set[str]:
    """The cells that a message may quote. A column's name, a class or a known category is no row's own."""
    words: set[str] = set()
    for cells in tables:
        words.update(
            *(column.dropna().str.strip().unique() for _, column in cells.select_dtypes("str").items())
        )
    for _, record in models.everything(db).values():
        schema = record.columns
        words.difference_update(schema.columns, schema.classes, *schema.categories.values())
    return words


def _round_extremes(db: Transaction, gone: Sequence[Table]) -> None:
    """The column checks remember single numbers, such as the greatest. Those of erased rows lose digits."""
    inspector = facts.get(db, INSPECTOR.name)
    numbers: set[float] = set()
    for table in gone if inspector else ():
        numbers.update(
            *(numbers_or_blank(column, table.notation.decimal) for _, column in table.cells.items())
        )

    def rounded(value: float) -> float:
        return float(f"{value:.3g}") if value in numbers else value

    for column in inspector["columns"].values() if numbers else ():
        faults = filter(None, [column.get("fault"), column.get("lasting")])
        for past in (column["past"], *(fault["other"] for fault in faults)):
            # Not its codes, nor the limits of a break, which are compared exactly.
            past |= erasure.with_leaves({key: past[key] for key in past.keys() - {"codes"}}, float, rounded)
    facts.put(db, INSPECTOR.name, inspector)


def _unreached(work: Workspace, db: Transaction, done: Erasure, *, is_by_id: bool) -> list[str]:
    project, lines = work.project, []
    if done.learners or done.possible_learners or done.counts["reference row"]:
        lines.append(
            "What a version learned stays in its file, record and report, here and in MLflow: categories, "
            "cut points, and in some models whole rows."
        )
    if not is_by_id and (dropped := batches.first_kept(db)):
        lines.append(
            f"The first {counted(dropped, 'row')} keep only their id and label, so only an id finds them."
        )
    others = [
        file
        for file in project.state.glob("*.store.db*")
        if not file.name.startswith(project.store_file.name)
    ]
    if project.settings.store.url:
        lines.append("PostgreSQL's write-ahead log, replicas and backups keep old rows until they expire.")
        others = list(project.state.glob("*.store.db*"))
    if others:
        lines.append(
            f"Other stores in this folder were not changed: {listed([file.name for file in others])}."
        )
    return [
        *lines,
        "Alerts that were sent, Prefect's logs and a shared MLflow may quote a cell. Exports and backups "
        "of your own are not changed.",
    ]
