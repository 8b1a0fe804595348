"""The files or query that production rows and labels come from."""

import hashlib
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import pandas as pd
from fsspec.utils import infer_compression

from truegauge.config.production import ProductionSettings
from truegauge.data.limits import PART_ROWS, check_size
from truegauge.data.numbers import ends_with_totals
from truegauge.errors import InputError
from truegauge_tasks.project import Project
from truegauge_tasks.secrets import without_credentials
from truegauge_tasks.sources.cursor import Cursor
from truegauge_tasks.sources.files import SourceFile, list_files, why_no_files
from truegauge_tasks.sources.grid import LastLine, ReadOptions
from truegauge_tasks.sources.opening import read_file

if TYPE_CHECKING:
    from truegauge_tasks.sources.sql import Query

Role = Literal["rows", "labels"]

_FIRST_TABLES = 10
_SECONDS_TO_SETTLE = 60
_ROWS_TO_COMPARE = 1_000


@dataclass(frozen=True)
class Feed:
    name: str
    fingerprint: str | None  # without one it is read every time
    parts: Callable[[dict[int, str]], Iterator[pd.DataFrame]]  # it notes rows with too few or many fields
    is_file: bool = True
    has_order: bool = True  # a Delta table shuffles its rows as it rewrites its files
    cursor: Cursor | None = None  # at the beginning
    former_name: str | None = None  # which showed a secret from the environment
    query: "Query | None" = None
    last_line: LastLine = field(default_factory=LastLine)

    @property
    def address(self) -> str | None:
        """A digest of where a remote file lies."""
        return self.former_name and hashlib.sha256(self.former_name.encode()).hexdigest()


def query_name(role: Role) -> str:
    return f"The query for {role}"


def feeds(project: Project, role: Role, expect: Sequence[str], *, had_files: bool = False) -> list[Feed]:
    """InputError if the source cannot be listed, or looks mistyped."""
    data, production = project.settings.data, project.settings.production
    source, query, column = production.source, production.query, production.cursor
    if role == "labels":
        source, query, column = production.labels, production.labels_query, production.labels_cursor
    if query is not None:
        from truegauge_tasks.sources.sql import Query

        url = source or production.source or ""
        digest = hashlib.sha256(repr((without_credentials(url), query, column)).encode()).hexdigest()[:16]
        cursor = _cursor(production, role, column, digest) if column else None
        sql = Query(url, query, project.folder)
        return [Feed(query_name(role), None, lambda _: sql.rows(), is_file=False, cursor=cursor, query=sql)]
    if source is None:
        return []
    # Only their ids tell the rows of a Delta table when it moves them to other files.
    files = list_files(source, project.folder, delta_by_file=role == "rows" and bool(data.id))
    if not files:
        why = why_no_files(source, project.folder, had_files=had_files)
        if why:
            raise InputError(f"No {role} can come. {why}")

    def feed(file: SourceFile) -> Feed:
        last_line = LastLine()

        def parts(ragged: dict[int, str]) -> Iterator[pd.DataFrame]:
            size = _size_if_just_written(file)
            if size == 0:  # its writer has only just created it
                last_line.may_grow = last_line.lacks_end = True
                return iter([pd.DataFrame()])
            # A compressed file shows its own end.
            last_line.may_grow = size is not None and not infer_compression(file.path)
            return read_file(
                file, ReadOptions(data, expect, in_parts=True, ragged=ragged, last_line=last_line)
            )

        return Feed(
            file.name,
            file.fingerprint,
            parts,
            last_line=last_line,
            has_order=file.batches is None,
            former_name=without_credentials(file.path) if "://" in file.path else None,
        )

    return [feed(file) for file in files]


def _size_if_just_written(file: SourceFile) -> int | None:
    """An object store shows a file only once it is whole, and so does a Delta table."""
    if "://" in file.path or file.batches is not None:
        return None
    try:
        status = Path(file.path).stat()
    except OSError:  # which reading it reports
        return None
    return status.st_size if abs(time.time() - status.st_mtime) < _SECONDS_TO_SETTLE else None


def numbered(parts: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Each indexed by its rows' places in the whole."""
    start = 0
    for part in parts:
        yield part.set_axis(pd.RangeIndex(start, start + len(part))) if start else part
        start += len(part)


def concat_parts(parts: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """The parts as one frame, unless that would pass the limit on size."""
    frames, count = [], 0
    for part in parts:
        frames.append(part)
        count += len(part)
        check_size(count, part.shape[1])
    return frames[0] if len(frames) == 1 else pd.concat(frames)


def without_totals(
    parts: Iterator[pd.DataFrame], name: str, notes: list[str]
) -> Iterator[tuple[pd.DataFrame, bool]]:
    """Each part, and whether it is the last."""
    part, before = next(parts), None
    for following in parts:
        yield part, False
        part, before = following, part.tail(_ROWS_TO_COMPARE).copy()
    if len(part) and ends_with_totals(pd.concat([before, part]), whole=before is None):
        notes.append(f"The last row of {name} holds totals, and was passed over.")
        part = part.iloc[:-1]
    yield part, True


def first_tables(project: Project, role: Role, expect: Sequence[str] = ()) -> list[pd.DataFrame]:
    """The beginnings of the first few that have rows. A bad file is reported when it is read for scoring."""
    frames: list[pd.DataFrame] = []
    errors = []
    try:
        found = feeds(project, role, [*project.settings.data.named_columns, *expect])
    except InputError:  # reported with the other problems
        return []
    for feed in found:
        try:
            frame = next(feed.parts({}))
            if len(frame):
                frames.append(frame)
        except InputError as error:
            errors.append(error)
        if len(frames) == _FIRST_TABLES or sum(map(len, frames)) >= PART_ROWS:
            break
    if errors and not frames and role == "rows":
        raise errors[0]
    return frames


def _cursor(production: ProductionSettings, role: Role, column: str, digest: str) -> Cursor:
    if role == "rows":
        return Cursor(column, production.cursor_overlap, digest)
    overlap = production.labels_cursor_overlap
    if overlap is None:
        overlap = production.cursor_overlap
    return Cursor(column, overlap, digest, overlap_setting="labels_cursor_overlap")
