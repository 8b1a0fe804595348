"""truegauge gate"""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from truegauge.errors import InputError
from truegauge_flows.cli import output
from truegauge_flows.cli.options import (
    Config,
    DataFlags,
    ForeignFlags,
    Json,
    ReadFlags,
    given,
    project_with_flags,
)

_WORSE = 3


def gate(
    data: Annotated[
        str, Parameter(help="The labelled test set: a file, folder, glob, remote path or SQL URL.")
    ],
    /,
    *,
    challenger: str,
    champion: str | None = None,
    metric: str | None = None,
    margin: str = "0",
    threshold: float | None = None,
    report: Path | None = None,
    columns: DataFlags | None = None,
    foreign: ForeignFlags | None = None,
    reading: ReadFlags | None = None,
    config: Config = None,
    json: Json = False,
) -> int:
    """Compare two fitted models on a test set. Exit with 3 if the challenger is worse.

    Example: `truegauge gate test.csv --target churned --champion column:old --challenger column:new`

    Parameters
    ----------
    challenger
        An MLflow URI or folder, a version of the project, or column:NAME for predictions in DATA.
    champion
        The same. Default: the project's champion.
    metric
        The deciding metric, by name or import path.
    margin
        A loss that you accept: in the metric's units, or such as 2% of the champion's score.
    threshold
        The probability from which the positive class is predicted. Default: a model's own, or 0.5.
    report
        The page to write. The Markdown summary goes beside it, as .md. Default: gate.html among the reports.
    """
    chosen = given(metric=metric, threshold=threshold)
    flags = (columns or DataFlags()).settings() | (reading or ReadFlags()).settings()
    project = project_with_flags(config, data, data=flags, selection=chosen)
    if report is not None and report.suffix.lower() not in (".html", ".md"):
        raise InputError(f"--report is {report}.", "Name a file that ends in .html or .md; both are written.")
    from truegauge.report.pages.gate import gate_markdown, gate_page
    from truegauge_tasks.commands.gate import champion_of, compare_models
    from truegauge_tasks.run.workspace import Workspace
    from truegauge_tasks.secrets import redact
    from truegauge_tasks.sources.read import training_cells

    work, foreign = Workspace(project), foreign or ForeignFlags()
    champion = champion or champion_of(work)
    result = compare_models(
        work,
        training_cells(project),
        champion,
        challenger,
        margin=margin,
        hints=foreign.hints(),
        ignore_requirements=foreign.ignore_requirements,
        python=foreign.interpreter(),
    )
    names = {
        role: f"version {name}" if name.isdigit() else redact(name)
        for role, name in (("champion", champion), ("challenger", challenger))
    }
    page, markdown = (
        (report or project.report("gate.html")).absolute().with_suffix(end) for end in (".html", ".md")
    )
    page.parent.mkdir(parents=True, exist_ok=True)
    page.write_text(gate_page(result, now=datetime.now(UTC), **names), encoding="utf-8")
    markdown.write_text(gate_markdown(result, **names), encoding="utf-8")
    if json:
        output.emit(result.to_dict() | {"report": page, "markdown": markdown})
    else:
        files = f"Report: {page}", f"For a pull request: {markdown}"
        for line in (result.summary, *result._other_notes, f"Next: {result._next_step}", *files):
            output.say(line)
    return 0 if result.passed else _WORSE
