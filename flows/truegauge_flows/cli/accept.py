"""truegauge accept"""

from truegauge_flows.cli import output
from truegauge_flows.cli.options import Config, Json, Note, workspace


def accept(*, note: Note = "", config: Config = None, json: Json = False) -> None:
    """Make the present inputs and the model's present level the new normal.

    Example: `truegauge accept --note "prices are in cents now"`
    """
    work = workspace(config, note)
    from truegauge_tasks.commands import respond

    output.actions(respond.accept(work), {}, json=json)
