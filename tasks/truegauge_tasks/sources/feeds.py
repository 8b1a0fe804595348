"""The files or query that production rows and labels come from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import pandas as pd

from truegauge_tasks.project import Project
from truegauge_tasks.sources.files import list_files
from truegauge_tasks.sources.read import read_file, read_table

Role = Literal["rows", "labels"]


@dataclass(frozen=True)
class Feed:
    name: str
    fingerprint: str | None  # a query has none, and runs every time
    read: Callable[[], pd.DataFrame]


def feeds(project: Project, role: Role, expect: Sequence[str]) -> list[Feed]:
    data, production = project.settings.data, project.settings.production
    source, query = (
        (production.source, production.query)
        if role == "rows"
        else (production.labels, production.labels_query)
    )
    if query is not None:
        url = source or production.source or ""
        return [
            Feed(
                f"The query for {role}",
                None,
                partial(read_table, url, data, folder=project.folder, query=query),
            )
        ]
    files = [] if source is None else list_files(source, project.folder)
    return [
        Feed(file.name, file.fingerprint, partial(read_file, file, data, expect, verbatim=True))
        for file in files
    ]
