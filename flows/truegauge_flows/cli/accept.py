"""truegauge accept"""

from typing import Annotated

from cyclopts import Parameter

from truegauge_flows.cli import output
from truegauge_flows.cli.options import Config, Json, Note, workspace


def accept(
    *,
    settings: Annotated[bool, Parameter(negative=())] = False,
    note: Note = "",
    config: Config = None,
    json: Json = False,
) -> None:
    """Make the present inputs and the model's present level the new normal.

    Example: `truegauge accept --note "prices are in cents now"`

    Parameters
    ----------
    settings
        Instead, let the project file loosen the safeguards that the store remembers.
    """
    work = workspace(config, note)
    from truegauge_tasks.commands import respond

    actions = respond.accept(work, settings=settings)
    output.actions(actions, {}, json=json, otherwise="The project file loosens no safeguard.")
