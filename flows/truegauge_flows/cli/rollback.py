"""truegauge rollback"""

from truegauge_flows.cli import output
from truegauge_flows.cli.options import Config, Json, Note, workspace


def rollback(*, note: Note = "", config: Config = None, json: Json = False) -> None:
    """Bring back the previous champion and its baseline, on the record.

    Example: `truegauge rollback`
    """
    work = workspace(config, note)
    from truegauge_tasks.commands import promotion

    champion, actions = promotion.roll_back(work)
    output.actions(actions, {"champion": champion}, json=json)
