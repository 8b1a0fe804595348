"""truegauge card"""

from pathlib import Path

from truegauge_flows.cli import output
from truegauge_flows.cli.options import Config, Json, workspace


def card(
    version: int | None = None, /, *, report: Path | None = None, config: Config = None, json: Json = False
) -> None:
    """Write the document that a model reviewer asks for, as one page that prints well.

    Example: `truegauge card 3 --report card.html`

    Parameters
    ----------
    version
        The version's number in MLflow. Default: the champion.
    report
        Where to write it. Default: among the project's reports.
    """
    work = workspace(config)
    from truegauge_tasks.commands.card import write_card

    version, report = write_card(work, version, report)
    if json:
        output.emit({"version": version, "report": report})
    else:
        output.say(f"Card: {report}")
