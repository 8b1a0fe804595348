"""The audit flow: repeat, rank, report, and log to MLflow."""

from collections.abc import Callable
from pathlib import Path

from truegauge.arrays import Progress
from truegauge.auditing.design import Design
from truegauge.auditing.outcome import Audit
from truegauge_flows.runtime import step
from truegauge_tasks.audits import run_audit, write_page
from truegauge_tasks.project import Project
from truegauge_tasks.tracking.client import Tracker
from truegauge_tasks.tracking.runs import Run, new_run


def audit(
    project: Project, design: Design, name: str, tell: Callable[[str], None], progress: Progress
) -> tuple[Audit, Path, str]:
    """The result, its page, and the id of its MLflow run."""
    # The run opens first, so that an MLflow that is down is noticed before the long part.
    with new_run(Tracker(project), "audit", "audit") as run:
        found = step("Repeat and rank", run_audit, project, design, tell=tell, progress=progress)
        report = step("Write the report", write_page, project, found, name)
        step("Log to MLflow", _log, run, project, found, report)
    return found, report, run.id


def _log(run: Run, project: Project, found: Audit, report: Path) -> None:
    results, data = found.results, project.settings.data
    varied = ["dataset", "candidate", "metric", "technique", "epv", "rows", "repetitions"]
    run.params(
        {column: ", ".join(map(str, results[column].dropna().unique())) or None for column in varied}
        | {"source": data.source, "target": data.target, "seed": project.settings.selection.seed}
    )
    run.tag("recommended", found.recommended)
    run.metrics(
        {
            # MLflow takes no brackets in a name.
            f"{column}/{technique.replace('(', ' ').rstrip(')')}": value
            for column, values in found.ranking.astype(float).items()
            for technique, value in values.items()
        }
    )
    run.text("audit.html", report.read_text(encoding="utf-8"))
    run.text("results.json", results.to_json(orient="records", indent=2))
