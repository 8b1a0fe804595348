"""truegauge forget"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from truegauge.wording import listed
from truegauge_flows.cli import output
from truegauge_flows.cli.options import Config, Json, Note, workspace

if TYPE_CHECKING:
    from truegauge_tasks.commands.erasure.outcome import Erasure
    from truegauge_tasks.store.decisions import Entry


def forget(
    *ids: str,
    file: Path | None = None,
    where: Annotated[list[str] | None, Parameter(negative=())] = None,
    dry_run: Annotated[bool, Parameter(negative=())] = False,
    yes: Annotated[bool, Parameter(negative=())] = False,
    note: Note = "",
    config: Config = None,
    json: Json = False,
) -> int:
    """Erase rows wherever the project keeps them, and keep them out from now on.

    Example: `truegauge forget C-1042 --note "request 17"`

    Parameters
    ----------
    ids
        The rows' ids. The parts of an id of several columns are joined by |.
    file
        A list of ids, or a table with the id's columns.
    where
        COLUMN=VALUE, in place of ids. If it is given again, a row must meet each.
    dry_run
        Only show what would go.
    yes
        Do not ask first. Without a terminal, a --where that names over 100 rows needs it.
    """
    work = workspace(config, note)
    from truegauge_tasks.commands.erasure import forget as erasing
    from truegauge_tasks.commands.erasure.request import ErasureRequest

    is_asked = sys.stdin.isatty() and not yes
    request = ErasureRequest(ids, file, where or (), is_confirmed=yes or is_asked)
    if dry_run:
        _show(erasing.preview(work, request), [], "Would erase", json=json)
        return 0
    if is_asked:
        for line in _lines(erasing.preview(work, request), "This would erase"):
            output.note(line)
        output.note("It cannot be undone. Go on? [y/N]")
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            output.note("Nothing was erased.")
            return 1
    _show(*erasing.forget(work, request), "Erased", json=json)
    return 0


def _lines(erasure: "Erasure", verb: str) -> list[str]:
    lines = [f"{verb} {erasure.what}.", *erasure.consequences]
    if erasure.unmatched:
        lines.append(f"No stored row has {listed(erasure.unmatched)}.")
    return [
        *lines,
        f"Later rows with the same {listed(erasure.columns)} stay out for good, even other people's.",
    ]


def _show(erasure: "Erasure", actions: list["Entry"], verb: str, *, json: bool) -> None:
    if not json:
        for line in [*_lines(erasure, verb), "Out of reach:", *(f"  {each}" for each in erasure.unreached)]:
            output.say(line)
        return
    figures = {
        "rows": erasure.rows,
        "erased": {f"{noun.replace(' ', '_')}s": count for noun, count in erasure.counts.items()},
        "unmatched": len(erasure.unmatched),
        "versions": sorted([*erasure.learners, *erasure.possible_learners]),
        "sources": erasure.sources,
        "unreached": erasure.unreached,
    }
    output.actions(actions, figures, json=True)
