"""The audit flow: repeat, rank, report, and log to MLflow."""

from collections.abc import Callable
from pathlib import Path

from truegauge.auditing.design import AuditDesign
from truegauge.auditing.outcome import Audit
from truegauge_flows.running import job, opened, summarise
from truegauge_tasks import links
from truegauge_tasks.commands import audit
from truegauge_tasks.task import task, whole
from truegauge_tasks.tracking.audit import log_audit
from truegauge_tasks.tracking.runs import new_run

_repeat = task("Repeat and rank")(audit.run_audit)
_write_report = task("Write the report")(audit.write_page)
_log = task("Log to MLflow")(log_audit)


@job("audit", validate_parameters=False)
def audit_flow(
    config: str, design: AuditDesign, name: str, tell: Callable[[str], None]
) -> tuple[Audit, Path, str]:
    """The result, its page, and the id of its MLflow run. Only the command starts it."""
    # The run opens first, so that an MLflow that is down is noticed before the long part.
    with opened("audit", config) as work, new_run(work.tracker, "audit", "audit") as run:
        found = _repeat(whole(work.project), whole(design), tell=tell, progress=work.progress)
        report = _write_report(whole(work.project), whole(found), name)
        _log(run, whole(found), report)
        link = work.tracker.link(run.id)
        in_mlflow = {"Open in MLflow": link, "Report": link and links.artifact(link, report.name)}
        summarise(work, "audit", [found.summary, f"Report: {report}"], in_mlflow)
    return found, report, run.id
