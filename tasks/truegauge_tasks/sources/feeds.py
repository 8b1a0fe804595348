"""The files or query that production rows and labels come from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from truegauge.errors import InputError
from truegauge_tasks.project import Project
from truegauge_tasks.sources.files import SourceFile, list_files, why_no_files
from truegauge_tasks.sources.read import read_file, read_table

Role = Literal["rows", "labels"]

_FIRST_TABLES = 10


@dataclass(frozen=True)
class Feed:
    name: str
    fingerprint: str | None  # a query has none, and runs every time
    read: Callable[[dict[int, str]], pd.DataFrame]  # it notes the rows that have too few or many fields


def query_name(role: Role) -> str:
    return f"The query for {role}"


def feeds(project: Project, role: Role, expect: Sequence[str], *, had_files: bool = False) -> list[Feed]:
    """InputError if the source cannot be listed, or looks mistyped."""
    data, production = project.settings.data, project.settings.production
    source, query = production.source, production.query
    if role == "labels":
        source, query = production.labels, production.labels_query
    if query is not None:
        url = source or production.source or ""
        return [
            Feed(query_name(role), None, lambda _: read_table(url, data, folder=project.folder, query=query))
        ]
    if source is None:
        return []
    files = list_files(source, project.folder)
    if not files and (why := why_no_files(source, project.folder, had_files=had_files)):
        raise InputError(f"No {role} can come. {why}")

    def reader(file: SourceFile) -> Callable[[dict[int, str]], pd.DataFrame]:
        return lambda ragged: read_file(file, data, expect, ragged=ragged)

    return [Feed(file.name, file.fingerprint, reader(file)) for file in files]


def first_tables(project: Project, role: Role, expect: Sequence[str] = ()) -> list[pd.DataFrame]:
    """The first few that have rows. A bad file is reported when it is read for scoring."""
    frames: list[pd.DataFrame] = []
    errors = []
    try:
        found = feeds(project, role, [*project.settings.data.named_columns, *expect])
    except InputError:  # reported with the other problems
        return []
    for feed in found:
        try:
            if len(frame := feed.read({})):
                frames.append(frame)
        except InputError as error:
            errors.append(error)
        if len(frames) == _FIRST_TABLES:
            break
    if errors and not frames and role == "rows":
        raise errors[0]
    return frames
