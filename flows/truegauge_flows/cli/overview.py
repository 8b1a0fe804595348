"""truegauge overview"""

from pathlib import Path

from truegauge.errors import InputError
from truegauge_flows.cli import output
from truegauge_flows.cli.options import Json

PAGE = Path("truegauge-overview.html")


def overview(*projects: Path, report: Path = PAGE, json: Json = False) -> None:
    """Show several projects at a glance, those that need attention first.

    Example: `truegauge overview churn demand`

    Parameters
    ----------
    projects
        Their folders or project files.
    report
        Where to write the page.
    """
    if not projects:
        raise InputError("Name the projects' folders or files, as in: truegauge overview churn demand")
    from truegauge.report.pages.overview import HEADER
    from truegauge_tasks.publish.overview import write_overview

    found = write_overview(projects, report)
    if json:
        output.emit({"projects": [each.to_dict() for each in found], "report": report.resolve()})
        return
    output.table([name[0].lower() + name[1:] for name in HEADER], [each.cells for each in found])
    for each in found:
        for reason in each.verdict.reasons:
            output.say(f"{each.name}: {reason.text}")
        if each.verdict.needs_attention:
            output.say(f"{each.name}: Next: {each.verdict.next_step}")
    output.say(f"\nPage: {report.resolve()}")
