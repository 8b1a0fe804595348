"""truegauge rollback"""

from truegauge_flows.cli.options import Config, Json
from truegauge_flows.cli.promote import show


def rollback(*, config: Config = None, json: Json = False) -> None:
    """Bring back the previous champion and its baseline, on the record.

    Example: `truegauge rollback`
    """
    from truegauge_tasks.project import load_project

    project = load_project(config, required=False)
    from truegauge_tasks import promotion
    from truegauge_tasks.workspace import Workspace

    show(*promotion.roll_back(Workspace(project)), json=json)
