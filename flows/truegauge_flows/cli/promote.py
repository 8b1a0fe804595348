"""truegauge promote"""

from truegauge_flows.cli import output
from truegauge_flows.cli.options import Config, Json, workspace


def promote(version: int, /, *, config: Config = None, json: Json = False) -> None:
    """Make a registered version the champion, on the record.

    Example: `truegauge promote 3`

    Parameters
    ----------
    version
        The version's number in MLflow.
    """
    work = workspace(config)
    from truegauge_tasks.commands import promotion

    champion, actions = promotion.promote(work, version)
    output.actions(
        actions, {"champion": champion}, json=json, otherwise=f"Version {champion} serves already."
    )
