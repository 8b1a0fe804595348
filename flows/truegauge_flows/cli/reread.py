"""truegauge reread"""

from truegauge_flows.cli import output
from truegauge_flows.cli.options import Config, Json, Note, workspace


def reread(*sources: str, note: Note = "", config: Config = None, json: Json = False) -> None:
    """Replace the stored rows of files that were corrected. What was predicted at the time stays.

    Example: `truegauge reread incoming/2024-03-01.csv`

    Parameters
    ----------
    sources
        The corrected files, or `query`. Default: all that hold rows of a broken column.
    """
    work = workspace(config, note)
    from truegauge_tasks.commands import reread

    rows, actions = reread.reread(work, sources)
    output.actions(actions, {"rows": rows}, json=json)
