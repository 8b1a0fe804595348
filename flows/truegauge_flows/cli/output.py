"""What commands print: one JSON document or text on stdout, all else on stderr."""

import json
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from truegauge_tasks.secrets import printable

if TYPE_CHECKING:
    from truegauge_tasks.store.decisions import Entry

_PIPED_WIDTH = 200


def _console(*, stderr: bool = False) -> Console:
    piped = not (sys.stderr if stderr else sys.stdout).isatty()
    # Users' column names and labels are never read as markup.
    return Console(
        stderr=stderr, markup=False, emoji=False, highlight=False, width=_PIPED_WIDTH if piped else None
    )


def say(text: str = "", style: str | None = None) -> None:
    """A line of the result."""
    _console().print(printable(text), style=style, soft_wrap=True)


def note(text: str) -> None:
    """A line that is not part of the result."""
    _console(stderr=True).print(printable(text), soft_wrap=True)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    shown = Table(box=box.SIMPLE_HEAD if sys.stdout.isatty() else None, pad_edge=False)
    for name in header:
        shown.add_column(Text(printable(name)), overflow="fold")
    for row in rows:
        shown.add_row(*(Text(printable(cell)) for cell in row))
    with (console := _console()).capture() as drawn:
        console.print(shown)
    print("\n".join(line.rstrip() for line in drawn.get().splitlines()))


def emit(document: Any) -> None:
    """Print the one JSON document, with undefined numbers as null."""
    print(json.dumps(_plain(document), indent=2, allow_nan=False))


def actions(entries: "Sequence[Entry]", figures: dict[str, Any], *, json: bool, otherwise: str = "") -> None:
    """The outcome of a command that puts something on the record."""
    if json:
        emit(figures | {"actions": [entry.to_dict() for entry in entries]})
    else:
        for line in [entry.signed if entry.note else entry.reason for entry in entries] or [otherwise]:
            say(line)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    return value if isinstance(value, str | int | None) else str(value)


@contextmanager
def progress() -> Iterator[Callable[[str, int, int], None]]:
    """A progress callback: a bar on a terminal, a line per step when piped. A total of 0 is unknown."""
    console = _console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    with Progress(
        *columns, TimeElapsedColumn(), console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("Starting", total=None)

        def report(step: str, done: int, total: int) -> None:
            if not console.is_terminal and printable(step) != bar.tasks[0].description:
                note(step)
            if total == 0:
                bar.tasks[0].total = None
            bar.update(task, description=printable(step), completed=done, total=total or None)

        yield report
