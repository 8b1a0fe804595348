"""truegauge reread"""

from truegauge_flows.cli import output
from truegauge_flows.cli.options import Config, Json, Note, workspace


def reread(source: str, /, *, note: Note = "", config: Config = None, json: Json = False) -> None:
    """Replace the stored rows of a file that was corrected. What was predicted at the time stays.

    Example: `truegauge reread incoming/2024-03-01.csv`

    Parameters
    ----------
    source
        The corrected file. Where rows come from a query, write: query
    """
    work = workspace(config)
    from truegauge_tasks.commands import reread

    rows, actions = reread.reread(work, source, note)
    output.actions(actions, {"rows": rows}, json=json)
