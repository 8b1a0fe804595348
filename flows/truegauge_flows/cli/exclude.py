"""truegauge exclude"""

from typing import Annotated

from cyclopts import Parameter

from truegauge_flows.cli import output
from truegauge_flows.cli.options import Config, From, Json, Note, To, workspace


def exclude(
    *,
    windows: str | None = None,
    source: str | None = None,
    from_: From = None,
    to: To = None,
    undo: Annotated[bool, Parameter(negative=())] = False,
    note: Note = "",
    config: Config = None,
    json: Json = False,
) -> None:
    """Keep production rows out of training, gates and baselines.

    Example: `truegauge exclude --windows 12-15 --note "labels were inverted"`

    Parameters
    ----------
    windows
        Closed windows, such as 12-15 or 3,12-15.
    source
        A file that rows came from, or a pattern such as 'incoming/2024-03-*'.
    undo
        Let those rows count again.
    """
    work = workspace(config, note)
    from truegauge_tasks.commands import respond
    from truegauge_tasks.commands.periods import Period

    period = Period.parse(from_, to)
    rows, actions = respond.exclude(work, numbers=windows, source=source, period=period, undo=undo)
    unchanged = "None of those rows is excluded." if undo else "Those rows are excluded already."
    output.actions(actions, {"rows": rows}, json=json, otherwise=unchanged)
