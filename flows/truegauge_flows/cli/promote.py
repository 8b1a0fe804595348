"""truegauge promote"""

from typing import TYPE_CHECKING

from truegauge_flows.cli import output
from truegauge_flows.cli.options import Config, Json

if TYPE_CHECKING:
    from truegauge_tasks.store.decisions import Entry


def promote(version: int, /, *, config: Config = None, json: Json = False) -> None:
    """Make a registered version the champion, on the record.

    Example: `truegauge promote 3`

    Parameters
    ----------
    version
        The version's number in MLflow.
    """
    from truegauge_tasks.project import load_project

    project = load_project(config, required=False)
    from truegauge_tasks import promotion
    from truegauge_tasks.workspace import Workspace

    show(*promotion.promote(Workspace(project), version), json=json)


def show(champion: int | None, actions: "list[Entry]", *, json: bool) -> None:
    if json:
        output.emit({"champion": champion, "actions": [action.to_dict() for action in actions]})
    else:
        for line in [action.reason for action in actions] or [f"Version {champion} serves already."]:
            output.say(line)
