"""Reads the files and queries that have changed, as deliveries."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, chain

import numpy as np
import pandas as pd

from truegauge.data.table import SetAside
from truegauge.data.text import BadRows
from truegauge.errors import InputError
from truegauge.lifecycle.policy.state import Notice
from truegauge.lifecycle.production import Production
from truegauge.wording import counted
from truegauge_tasks.ingest import format_0001, identity
from truegauge_tasks.ingest.deliveries import Delivery, IngestResult, SeenHashes
from truegauge_tasks.ingest.keys import content_hashes, key_prefix
from truegauge_tasks.ingest.suppressed_lines import SuppressedLines
from truegauge_tasks.ingest.updates import join_files_of_table, refuse_moved_times, with_one_label_each
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.secrets import without_secrets
from truegauge_tasks.sources.feeds import Feed, Role, concat_parts, feeds, numbered, without_totals
from truegauge_tasks.sources.files import UnreadableFile
from truegauge_tasks.sources.spool import Spool, TimeOrder
from truegauge_tasks.sources.tally import CursorTally
from truegauge_tasks.store import decisions, quarantine, sources
from truegauge_tasks.store.sources import SourceState

_MOST_CELLS_OF_A_SMALL_FILE = 5_000
_MOST_FILES_JOINED = 500


def list_feeds(work: Workspace, role: Role, expect: Sequence[str] = ()) -> tuple[list[Feed], list[Notice]]:
    """The role's files or query, or else the problems that stand while they cannot be listed."""
    with work.store.transaction() as db:
        had_files, problems = sources.any_read(db, role), decisions.state(db).problems
    try:
        return feeds(work.project, role, expect, had_files=had_files), []
    except InputError as error:
        # What was wrong with its files is not mended by their being out of sight.
        standing = [problem for problem in problems if problem.key.startswith(f"{role}/")]
        return [], [Notice(key=role, reason=without_secrets(str(error))), *standing]


class Reader:
    """Yields the deliveries of one role. Store or `reject` each before asking for the next."""

    def __init__(self, work: Workspace, production: Production, role: Role) -> None:
        self._work, self._production, self._role = work, production, role
        expect = production.expected if role == "rows" else work.settings.data.named_columns
        self._feeds, self._problems = list_feeds(work, role, expect)
        self._suppressed = SuppressedLines(work.store, work.suppressed, production.schema)
        self._notes: list[str] = []
        self._rejected: Delivery | None = None
        self._small_files: list[Delivery] = []

    def __iter__(self) -> Iterator[Delivery]:
        for feed, stored in self._changed_feeds():
            try:
                yield from self._read(feed, stored)
            except InputError as error:
                self._report(feed.name, error)
        yield from self._waiting_files()

    def reject(self, delivery: Delivery, error: InputError) -> None:
        """A bad table stops no other. Joined files come again in halves, until the bad one stands alone."""
        self._rejected = delivery
        if not delivery.is_joined:
            self._report(delivery.source.name, error)

    @property
    def result(self) -> IngestResult:
        return IngestResult(problems=tuple(self._problems), notes=tuple(self._notes))

    def _changed_feeds(self) -> Iterator[tuple[Feed, SourceState | None]]:
        with self._work.store.transaction() as db:
            states = sources.states(db, self._role)
        # A remote file's name hides the environment's values, and so changes with them. Its address does not.
        names: dict[str | None, str] = {each.address: each.name for each in states.values() if each.address}
        for feed in self._feeds:
            stored = states.get(feed.name)
            former_name = names.get(feed.address, feed.former_name)
            if stored is None and former_name in states:
                former = replace(states.pop(former_name), address=feed.address)
                with self._work.store.transaction() as db:
                    stored = sources.rename(db, former, feed.name, key_prefix(former))
            if stored is None or feed.fingerprint is None or feed.fingerprint != stored.fingerprint:
                yield feed, stored

    def _read(self, feed: Feed, stored: SourceState | None) -> Iterator[Delivery]:
        if stored is None and not feed.has_order and self._role == "rows" and not self._production.schema.id:
            stored = join_files_of_table(self._work.store, feed.name)
        source = SourceReader(self._work, self._production, self._role, feed, stored, self._suppressed)
        for delivery in source.deliveries():
            if self._role == "rows" and stored is None and _is_small_file(delivery):
                if not self._can_join(delivery):
                    yield from self._waiting_files()
                self._small_files.append(delivery)
                continue
            yield from self._waiting_files()
            yield delivery
            if delivery is self._rejected:
                return
        self._notes += source.notes

    def _can_join(self, file: Delivery) -> bool:
        if not 0 < len(self._small_files) < _MOST_FILES_JOINED:
            return False
        return bool(file.cells.dtypes.equals(self._small_files[0].cells.dtypes))

    def _waiting_files(self) -> Iterator[Delivery]:
        """The small files as one delivery, which is many times faster than one for each."""
        groups = [self._small_files] if self._small_files else []
        self._small_files = []
        while groups:
            files = groups.pop()
            delivery = _joined(files)
            yield delivery
            if delivery is self._rejected and delivery.is_joined:
                middle = len(files) // 2
                groups += [files[middle:], files[:middle]]

    def _report(self, name: str, error: InputError) -> None:
        reason = str(error) if isinstance(error, UnreadableFile) else f"{name}: {error}"
        if isinstance(error, BadRows):
            reason += " Too many rows are bad to set them aside (production.bad_rows)."
        self._problems.append(Notice(key=f"{self._role}/{name}", reason=without_secrets(reason)))


def _is_small_file(delivery: Delivery) -> bool:
    is_whole_file = delivery.is_file and delivery.part is None and delivery.unfinished_line is None
    return (
        is_whole_file and 0 < delivery.cells.size <= _MOST_CELLS_OF_A_SMALL_FILE and not delivery.bad.reasons
    )


def _joined(files: list[Delivery]) -> Delivery:
    """No row of joined files may be bad, since the limit and the quarantine are those of one file."""
    if len(files) == 1:
        return files[0]
    return Delivery(
        cells=pd.concat([file.cells for file in files], ignore_index=True),
        sources=tuple(file.source for file in files),
        bad=SetAside(most=0),
        first_lines=tuple(accumulate((len(file.cells) for file in files[:-1]), initial=0)),
    )


class SourceReader:
    """Reads one file or query: whole, or in parts where it is large."""

    def __init__(
        self,
        work: Workspace,
        production: Production,
        role: Role,
        feed: Feed,
        stored: SourceState | None,
        suppressed: SuppressedLines,
    ) -> None:
        self._suppressed, self._left_out = suppressed, 0
        self._work, self._production, self._feed = work, production, feed
        self._source = replace(stored or SourceState(role, feed.name), address=feed.address)
        self._seen = SeenHashes()
        if stored is not None:
            with work.store.transaction() as db:
                self._seen = SeenHashes.of(db, stored)
        self._tally: CursorTally | None = None
        self._quarantined: list[str] = []  # keys of the rows that the cursor's overlap may bring again
        self._ragged: dict[int, str] = {}
        self._unfinished_line: int | None = None
        self.notes: list[str] = []

    def deliveries(self, *, whole: bool = False) -> Iterator[Delivery]:
        """With `whole`, all of the source is one delivery, whatever its size and its cursor."""
        yield from map(self._without_erased, self._deliveries(whole=whole))
        if self._left_out:
            self.notes.append(f"Left out of {self._feed.name}, as erased: {counted(self._left_out, 'row')}.")

    def _without_erased(self, delivery: Delivery) -> Delivery:
        marked = self._suppressed.among(delivery.cells, self._source.role)
        if not marked.any():
            return delivery
        self._left_out += int(marked.sum())
        for line in delivery.cells.index[marked].intersection(list(delivery.bad.reasons)):
            del delivery.bad.reasons[line]
        return replace(delivery, cells=delivery.cells[~marked])

    def _deliveries(self, *, whole: bool) -> Iterator[Delivery]:
        frames = self._feed.parts(self._ragged) if whole else self._resume()
        if self._source.role == "labels" and not self._feed.has_order:
            frames = with_one_label_each(self._production.schema, frames)
        parts, is_large = self._open(frames)
        if self._source.format_0001:  # whose keys were made of the whole table, in the order of its lines
            for delivery in self._as_one(parts):
                yield format_0001.upgraded(self._work, self._production, delivery)
        elif not is_large:
            yield from self._as_one(parts)
        elif self._source.role == "labels" or self._tally is not None:
            yield from self._in_parts(parts)
        else:
            self._work.project.state.mkdir(exist_ok=True)
            with Spool(self._work.project.state) as spool:
                parts = self._in_time_order(parts, spool)
                if whole:
                    yield from self._as_one(parts)
                else:
                    yield from self._in_parts(self._after_choosing_edition(parts, spool))

    def _open(self, frames: Iterator[pd.DataFrame]) -> tuple[Iterator[pd.DataFrame], bool]:
        """The parts, and whether there are several."""
        parts = without_totals(self._noting_the_end(numbered(frames)), self._feed.name, self.notes)
        first, is_last = next(parts)
        once = iter([first])  # `chain` would keep a list, and so that part, in memory to the end
        return chain(once, (cells for cells, _ in parts)), not is_last

    def _noting_the_end(self, parts: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        count = 0
        for cells in parts:
            count += len(cells)
            yield cells
        if self._feed.last_line.waits:
            self._feed = replace(self._feed, fingerprint=None)  # so that the next run reads it again
            what = "its last line, which has no line break," if len(cells.columns) else "while empty it"
            self.notes.append(f"{self._feed.name} has just changed, so {what} waits for a minute.")
        elif self._feed.last_line.lacks_end:
            self._unfinished_line = count - 1

    def _resume(self) -> Iterator[pd.DataFrame]:
        """The source's rows: under a cursor, from where it stopped or from the first that it has missed."""
        cursor, query, data = self._feed.cursor, self._feed.query, self._work.settings.data
        if cursor is None or query is None:
            yield from self._feed.parts(self._ragged)
            return
        with self._work.store.transaction() as db:
            self._quarantined = list(quarantine.of_source(db, self._source)["key"])
        tally = CursorTally(cursor, [*data.id_columns, *data.time_columns]).resumed(
            self._source.cursor, query
        )
        self._tally = tally
        if tally.start != cursor.resumed(self._source.cursor).since():
            self._seen.knows_its_rows = False  # it knows only those of the last run
        for cells in query.rows_since(cursor.column, tally.start):
            if self._source.role == "rows" and self._source.cursor and tally.rows_left and len(cells):
                refuse_moved_times(self._work.store, self._production, query, cursor.column, cells)
            yield cells

    def _as_one(self, parts: Iterable[pd.DataFrame]) -> Iterator[Delivery]:
        cells = concat_parts(parts)
        source = replace(self._source, fingerprint=self._feed.fingerprint, progress=None)
        if len(cells):
            yield self._delivery(cells, source)
        elif source.fingerprint is not None:
            with self._work.store.transaction() as db:
                sources.save(db, source)

    def _in_parts(self, parts: Iterable[pd.DataFrame]) -> Iterator[Delivery]:
        """A file that was read in part resumes after the last part that was stored."""
        source, fingerprint, done = self._source, self._feed.fingerprint, self._parts_done()
        if done:
            self._seen.add_part(self._seen.rows[: source.progress["hashes"]])
        number, count = 0, 0
        for number, cells in enumerate(parts):
            count += len(cells)
            self._work.progress(f"Reading {source.name}", count, 0)
            if number < done or cells.empty:
                continue
            progress = {"fingerprint": fingerprint, "parts": number + 1}
            yield self._delivery(cells, replace(source, fingerprint=None, progress=progress), number)
            with self._work.store.transaction() as db:
                source = sources.states(db, source.role, source.name)[source.name]
        with self._work.store.transaction() as db:
            sources.save(db, replace(source, fingerprint=self._feed.fingerprint, progress=None))
            sources.forget_parts(db, source, number + 1)

    def _parts_done(self) -> int:
        progress, fingerprint = self._source.progress, self._feed.fingerprint
        if progress and fingerprint is not None and progress["fingerprint"] == fingerprint:
            return int(progress["parts"])
        return 0

    def _in_time_order(self, parts: Iterator[pd.DataFrame], spool: Spool) -> Iterator[pd.DataFrame]:
        if not self._production.schema.time:
            return parts
        order = TimeOrder(spool)
        for cells in parts:
            _, table = identity.read_keys(self._production, cells, self._bad_rows(cells))
            assert table.times is not None
            order.add(cells, pd.Series(table.times.astype(float), table.cells.index))
        return order.parts()

    def _after_choosing_edition(self, parts: Iterator[pd.DataFrame], spool: Spool) -> Iterator[pd.DataFrame]:
        """Without ids, only the whole of a table shows whether it is the one that was read before."""
        # A table that is half stored was compared with its past then, which is now half overwritten.
        if self._production.schema.id or not self._seen.had_rows or self._parts_done():
            return parts
        hashes = []
        for cells in parts:
            spool.add(cells, "hashed")
            kept = cells[~self._suppressed.among(cells, "rows")]
            _, table = identity.read_keys(self._production, kept, self._bad_rows(kept))
            hashes.append(content_hashes(table, self._source))
        self._source = identity.edition_for(np.concatenate(hashes), self._seen, self._source)
        return spool.frames("hashed")

    def _delivery(self, cells: pd.DataFrame, source: SourceState, part: int | None = None) -> Delivery:
        if self._tally is not None:
            self._tally = self._tally.after(cells)
            source = replace(source, cursor=self._tally.stored())
        feed = self._feed
        delivery = Delivery(cells, (source,), self._bad_rows(cells), self._seen, feed.is_file, part)
        is_database = not (feed.is_file and feed.has_order)
        return replace(delivery, is_database=is_database, unfinished_line=self._unfinished_line)

    def _bad_rows(self, cells: pd.DataFrame) -> SetAside:
        """The limit on a part's bad rows, with its ragged lines as the first of them."""
        bad = SetAside(most=max(1, self._work.settings.production.bad_rows * len(cells)))
        if self._quarantined:
            # The overlap reads them again among far fewer rows, where they would pass the limit.
            bad.most += quarantine.count_among(quarantine.as_kept(cells), self._quarantined)
        if self._ragged and (lines := cells.index.intersection(list(self._ragged)).tolist()):
            bad.add(BadRows(self._ragged[min(lines)], lines, self._ragged.__getitem__))
        return bad
