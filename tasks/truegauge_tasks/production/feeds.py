"""The files or query that production rows and labels come from, and reading those that changed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pandas as pd

from truegauge.errors import InputError
from truegauge.retraining.state import Notice
from truegauge_tasks.project import Project
from truegauge_tasks.sources.read import list_files, read_file, read_table
from truegauge_tasks.store import sources
from truegauge_tasks.store.database import Store
from truegauge_tasks.store.sources import Mark, Role


@dataclass(frozen=True)
class Feed:
    name: str
    fingerprint: str | None  # a query has none, and runs every time
    read: Callable[[], pd.DataFrame]


@dataclass(frozen=True)
class Intake:
    scored: int = 0
    labelled: int = 0
    repeated: int = 0  # rows of a new table that had been scored already
    problems: tuple[Notice, ...] = ()

    def __add__(self, other: "Intake") -> "Intake":
        return Intake(**{name: value + getattr(other, name) for name, value in vars(self).items()})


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
    return [Feed(file.name, file.fingerprint, partial(read_file, file, data, expect)) for file in files]


def read_changed(
    store: Store, role: Role, expect: Sequence[str], take: Callable[[pd.DataFrame, Mark, str | None], Intake]
) -> Intake:
    """Hand each changed table to `take`, with its mark and fingerprint. A bad one stops no other."""
    with store.transaction() as db:
        marks = sources.marks(db, role)
    try:
        found = feeds(store.project, role, expect)
    except InputError as error:
        return Intake(problems=(Notice(key=role, reason=str(error)),))
    total = Intake()
    for feed in found:
        mark = marks.get(feed.name, Mark(role, feed.name))
        if feed.fingerprint is not None and feed.fingerprint == mark.fingerprint:
            continue
        try:
            if len(frame := feed.read()):
                total += take(frame, replace(mark, fingerprint=None), feed.fingerprint)
        except InputError as error:
            reason = str(error) if feed.name in str(error) else f"{feed.name}: {error}"
            total += Intake(problems=(Notice(key=f"{role}/{feed.name}", reason=reason),))
    return total
