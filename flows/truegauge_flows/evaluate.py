"""The offline flow: validate, select, refit, meet the champion, log and register."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from truegauge.selection.outcome import Selection
from truegauge_flows.running import job, keep_report, opened, settle, summarise
from truegauge_tasks import links, training
from truegauge_tasks.publish import notify, status
from truegauge_tasks.store.decisions import Entry
from truegauge_tasks.task import whole
from truegauge_tasks.tracking.stories import REPORT
from truegauge_tasks.versions import register


@dataclass(frozen=True)
class Evaluation:
    """The result of `evaluate_flow`: the `selection`, its `version`, and the `champion` afterwards."""

    selection: Selection
    report: Path
    version: int
    registered: bool  # False when an earlier run made this version from the same data and settings
    run_id: str
    link: str | None
    champion: int | None
    actions: list[Entry]

    def to_dict(self) -> dict[str, Any]:
        """The keys of `evaluate --json`.

        Example:
            >>> # In the folder of a project, with its truegauge.toml and history.csv
            >>> from truegauge_flows import evaluate_flow
            >>> evaluate_flow("truegauge.toml").to_dict()["model_version"]
            1
        """
        return self.selection.to_dict() | {
            "model_version": self.version,
            "run_id": self.run_id,
            "report": str(self.report),
            "registered": self.registered,
            "champion": self.champion,
            "actions": [action.to_dict() for action in self.actions],
        }


@job("evaluate")
def evaluate_flow(config: str | Path) -> Evaluation:
    """Validate candidates, choose one, refit it on all rows and register it.

    Args:
        config: The path of the project file.

    Example:
        >>> # In the folder of a project, with its truegauge.toml and history.csv
        >>> from truegauge_flows import evaluate_flow
        >>> evaluation = evaluate_flow("truegauge.toml")
        >>> evaluation.selection.winner.name, evaluation.champion
        ('logistic', 1)
    """
    with opened("evaluate", config) as work:
        training.read_history(work)
        with work.store.lock("training"):
            if work.erasures_seen < work.suppressed.requests:  # `forget` had the lock first
                del work.history
            register.claim_alias(work)  # before any training, since it also fails if MLflow is away
            register.register_drafts(work)  # those of a run that was cut short
            start = status.bookmark(work)
            register.load_champion(work)
            rows = training.gather_rows(work)
            selection = training.select_model(work, whole(rows))
            version, is_new = training.offer_selection(work, rows, selection)
        notify.run_worked(work, "evaluate")
        settle(work)

        run_id, link = register.run_of(work, version)
        page = training.write_report(work, whole(selection), version)
        report = keep_report(work, version, page, run_id if is_new else None)
        settle(work)  # the monitoring page now links to the report
        actions = status.actions_since(work, start)
        lines = [selection.summary, *(action.reason for action in actions), f"Report: {report}"]
        in_mlflow = {"Open in MLflow": link, "Report": link and links.artifact(link, REPORT)}
        summarise(work, "evaluate", lines, in_mlflow)
        return Evaluation(selection, report, version, is_new, run_id, link, status.serving(work), actions)
