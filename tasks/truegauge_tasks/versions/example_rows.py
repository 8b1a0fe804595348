"""The rows on which a model can be tried as it is adopted."""

from dataclasses import dataclass

import pandas as pd

from truegauge.data.columns import match_columns
from truegauge.data.table import find_columns
from truegauge.errors import InputError
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.secrets import redact
from truegauge_tasks.sources.feeds import first_tables
from truegauge_tasks.sources.read import read_table, stacked
from truegauge_tasks.store import batches, rows

SAMPLE_ROWS = 20_000


@dataclass(frozen=True)
class ExampleRows:
    """Rows as they came. Any of them may be lacking."""

    reference: pd.DataFrame | None = None
    history: pd.DataFrame | None = None
    production: pd.DataFrame | None = None

    @property
    def labelled(self) -> list[pd.DataFrame]:
        return [each for each in (self.history, self.reference) if each is not None]

    @property
    def typical(self) -> pd.DataFrame | None:
        """The best to stand for the model's usual input."""
        return next(
            (each for each in (self.reference, self.history, self.production) if each is not None), None
        )


def gather(work: Workspace, reference: str | None, columns: tuple[str, ...]) -> ExampleRows:
    data, expect = work.settings.data, [*work.settings.data.named_columns, *columns]

    def read(source: str | None, query: str | None = None) -> pd.DataFrame | None:
        if source is None:
            return None
        frame = read_table(source, data, folder=work.project.folder, query=query, expect=expect)
        _check_columns(frame, [*columns, data.target or ""], source)
        return frame if len(frame) else None

    reference = reference or work.settings.production.reference
    labelled = read(reference)
    if reference and labelled is None:
        raise empty_reference(reference)
    return ExampleRows(labelled, read(data.source, data.query), production_rows(work, columns))


def empty_reference(source: str) -> InputError:
    return InputError(f"The reference {redact(source)} has no rows. Export it again, or leave it out.")


def production_rows(work: Workspace, columns: tuple[str, ...]) -> pd.DataFrame | None:
    """The latest stored rows, or else the first that wait to be read."""
    with work.store.transaction() as db:
        count = rows.count(db)
        stored = [table.cells for _, table in batches.tables(db, max(count - SAMPLE_ROWS, 0), count)][-1:]
    frames = stored or first_tables(work.project, "rows", columns)
    if not frames:
        return None
    _check_columns(frames[-1], list(columns), "the production rows")
    return stacked([each for each in frames if len(match_columns(each.columns, columns)) == len(columns)])


def _check_columns(frame: pd.DataFrame, names: list[str], where: str) -> None:
    try:
        find_columns(frame, names, names)
    except InputError as error:
        raise InputError(f"In {redact(where)}: {error}") from None
