"""truegauge promote"""

from truegauge_flows.cli import output
from truegauge_flows.cli.options import Config, Json, Note, workspace


def promote(version: int, /, *, note: Note = "", config: Config = None, json: Json = False) -> None:
    """Make a registered version the champion, on the record.

    Example: `truegauge promote 3 --note "approved in review"`

    Parameters
    ----------
    version
        The version's number in MLflow.
    """
    work = workspace(config, note)
    from truegauge_tasks.commands import promotion

    champion, actions = promotion.promote(work, version)
    output.actions(
        actions, {"champion": champion}, json=json, otherwise=f"Version {champion} serves already."
    )
