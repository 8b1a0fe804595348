"""An audit in MLflow."""

from pathlib import Path

from truegauge.auditing.outcome import Audit
from truegauge_tasks.tracking.runs import Run


def log_audit(run: Run, found: Audit, report: Path) -> None:
    project = run.tracker.project
    results, data = found.results, project.settings.data
    varied = ["dataset", "candidate", "metric", "technique", "epv", "rows", "repetitions"]
    run.params(
        {column: ", ".join(map(str, results[column].dropna().unique())) or None for column in varied}
        | {"source": data.source, "target": data.target, "seed": project.settings.selection.seed}
    )
    run.tags({"recommended": found.recommended})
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
