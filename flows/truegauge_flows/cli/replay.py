"""`truegauge replay`."""

from datetime import UTC, datetime
from pathlib import Path

from truegauge.errors import InputError
from truegauge_flows.cli import output
from truegauge_flows.cli.options import (
    Config,
    Data,
    DataFlags,
    Json,
    ModelFlags,
    ReadFlags,
    project_with_flags,
)


def replay(
    data: Data = None,
    /,
    *,
    window: str | None = None,
    start: int | None = None,
    refresh: str | None = None,
    label_delay: int = 0,
    report: Path | None = None,
    columns: DataFlags | None = None,
    models: ModelFlags | None = None,
    reading: ReadFlags | None = None,
    config: Config = None,
    json: Json = False,
) -> None:
    """Run a history through the retraining policies, to see which would have paid.

    Example: `truegauge replay history.csv --target churned --time seen_at --window 500`

    Args:
        window: Rows per window, or hour, day, week or month. Default: the project's, or 500.
        start: Windows of history for the first model. Default: 10, or a third of a short history.
        refresh: Windows between the retrains of the refresh policy, or auto. Default: the project's, or 4.
        label_delay: How many more windows are scored before a window's labels come.
        report: Where to write the page with the charts. Default: .truegauge/reports/replay.html.
    """
    project = project_with_flags(
        config,
        data,
        data=(reading or ReadFlags()).settings() | (columns or DataFlags()).settings(),
        selection=(models or ModelFlags()).settings(),
        production={} if window is None else {"window": int(window) if window.isdecimal() else window},
        retrain={} if refresh is None else {"refresh": int(refresh) if refresh.isdecimal() else refresh},
    )
    if report and (report.is_dir() or not report.absolute().parent.is_dir()):
        raise InputError(f"Cannot write the report to {report}. Name a file in a folder that exists.")
    path = report or project.state / "reports" / "replay.html"

    from truegauge_tasks.run.workspace import Workspace
    from truegauge_tasks.sources.read import load_dataset

    dataset = load_dataset(project) if data else Workspace(project).history.dataset  # less erased rows

    from truegauge.lifecycle.replay.simulation import run_replay
    from truegauge.monitoring.estimates.track_record import track_record
    from truegauge.report.pages.replay import replay_page

    with output.progress() as progress:
        result = run_replay(
            dataset, project.settings, start=start, label_delay=label_delay, progress=progress
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(replay_page(result, name=dataset.schema.target, now=datetime.now(UTC)), encoding="utf-8")
    if json:
        output.emit(result.to_dict() | {"report": str(path)})
        return
    header, *rows = result._table()
    output.table(header, rows)
    for finding in result.findings:
        output.say(f"Note: {finding.message} {finding.next_step}")
    if record := track_record(result.policies[result.recommended]._checked):
        output.say(f"Estimates before labels came, under {result.recommended}: {record.sentence}")
    output.say(f"\n{result.summary}", "bold")
    output.say(f"\nFor the project file, in place of its [retrain] section:\n\n{result.settings}")
    output.say(f"\nCharts and every decision: {path}")
