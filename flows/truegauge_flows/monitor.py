"""The online flow: score new rows, join labels, close windows, decide, alert, and start a retrain."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prefect import Flow, get_run_logger
from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import FlowRun, State
from prefect.states import Completed

from truegauge.lifecycle.policy.state import Notice
from truegauge.lifecycle.verdict import Verdict
from truegauge.wording import sentence
from truegauge_flows.handover import hand_over
from truegauge_flows.running import RetrainError, announce, job, opened, summarise
from truegauge_tasks.alerts import failures
from truegauge_tasks.errors import MLFLOW_OUTAGE, MlflowDown, Unavailable, Unloadable
from truegauge_tasks.ingest import labels, rows
from truegauge_tasks.ingest.deliveries import IngestResult
from truegauge_tasks.monitor import experiments, steps
from truegauge_tasks.publish import events, notify, pages, status
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.secrets import printable, without_secrets
from truegauge_tasks.store.decisions import Entry
from truegauge_tasks.task import service_task
from truegauge_tasks.versions import adopted, checks, logged, register

_MOST_SECONDS = 6 * 3600  # a run that hangs would have every later tick cancelled
_STATUS_KEYS = (
    "condition", "verdict", "next_step", "reasons", "alarm", "champion", "problems", "alerts_waiting",
    "unmatched_labels", "broken_columns", "estimate", "estimate_withheld", "cause",
)  # fmt: skip


@dataclass(frozen=True)
class Monitoring:
    """The result of `monitor_flow`: what was new, whether an `alarm` stands, and the `champion`."""

    intake: IngestResult
    windows: int  # closed in this run
    actions: list[Entry]
    verdict: Verdict
    status: dict[str, Any]  # as the command of that name gives it

    @property
    def alarm(self) -> bool:
        return bool(self.verdict.alarms)

    @property
    def champion(self) -> int | None:
        version: int | None = self.status["champion"]
        return version

    @property
    def summary(self) -> str:
        rows = self.intake
        counts = {"Rows scored": rows.scored, "Labels joined": rows.labelled, "Windows closed": self.windows}
        others = {
            "Rows passed over, as their id (and time, if set) was scored before": rows.repeated,
            "Rows set aside": rows.quarantined,
            "Labels corrected": rows.corrected,
        }
        counts |= {what: count for what, count in others.items() if count}
        if not any(counts.values()) and not rows.notes:
            return "Nothing was scored." if rows.problems else "No new data."
        return " ".join([*(f"{what}: {count:,}." for what, count in counts.items()), *rows.notes])

    @property
    def lines(self) -> list[str]:
        """The run for people. What still stands is said once, by the verdict, with its latest figures."""
        standing = {reason.kind for reason in self.verdict.reasons}
        past = [action.reason for action in self.actions if action.kind not in standing]
        return [self.summary, *past, *status.verdict_lines(self.verdict, self.status["cause"])]

    def to_dict(self) -> dict[str, Any]:
        """The keys of `monitor --json`.

        Example:
            >>> # In the folder of a project, with its truegauge.toml and history.csv
            >>> from truegauge_flows import monitor_flow
            >>> monitor_flow("truegauge.toml").to_dict()["broken_columns"]
            []
        """
        report = self.status["report"]
        return {
            "scored": self.intake.scored,
            "labelled": self.intake.labelled,
            "repeated": self.intake.repeated,
            "quarantined": self.intake.quarantined,
            "corrected": self.intake.corrected,
            "windows": self.windows,
            "actions": [action.to_dict() for action in self.actions],
            **{key: self.status[key] for key in _STATUS_KEYS},
            "report": report and str(report),
        }


def _mark_problems(flow: Flow[Any, Any], flow_run: FlowRun, state: State[Any]) -> None:
    """A run that could not read its input has done its work, but must not look like any other."""
    problems = state.result(_sync=True).status["problems"]  # type: ignore[call-overload]
    for problem in problems:
        get_run_logger().warning("%s", printable(without_secrets(problem)))
    if problems:
        marked: State[Any] = Completed(name="Problem", message=printable(without_secrets(problems[0])))
        with get_client(sync_client=True) as client:
            client.set_flow_run_state(flow_run.id, marked, force=True)


@job("monitor", timeout_seconds=_MOST_SECONDS, on_completion=[_mark_problems])
def monitor_flow(config: str | Path) -> Monitoring:
    """Score new production rows, join labels, alert, and start a retrain when the model has decayed.

    Args:
        config: The path of the project file.

    Example:
        >>> # In the folder of a project, with its truegauge.toml and history.csv
        >>> from truegauge_flows import monitor_flow
        >>> monitoring = monitor_flow("truegauge.toml")
        >>> monitoring.champion, monitoring.alarm
        (1, False)
    """
    with opened("monitor", config) as work:
        checks.check_monitor(work)
        with work.store.lock("monitor"):
            start = status.bookmark(work)
            experiments.update_experiments(work)
            taken, watching = _take_in_production(work)
            try:
                for step in steps.CYCLE if watching else [steps.review_input]:
                    step(work)
            except Unloadable as error:  # no problem is on the record, so it needs the alert of a failed run
                raise Unavailable(str(error)) from None
            register.carry_out_moves(work)
            events.send_events(work)
        notify.run_worked(work, "monitor")
        try:
            announce(work)
            _retrain_if_due(work, config)
        except MlflowDown as error:  # it answered at the start, but may refuse every upload
            if not work.settings.production.source:
                raise
            others = [problem for problem in status.problems(work) if problem.key != MLFLOW_OUTAGE]
            steps.note_problems(work, (*others, _outage(error)))
            announce(work)
        steps.prune(work)

        now, verdict = status.bookmark(work), status.verdict_of(work)
        actions, found = status.actions_since(work, start), status.project_status(work, verdict)
        done = Monitoring(taken, now.window - start.window, actions, verdict, found)
        page = [f"Page: {found['report']}"] if found["report"] else []
        summarise(work, "monitor", [*done.lines, *page], pages.links_in_mlflow(work))
        return done


def _take_in_production(work: Workspace) -> tuple[IngestResult, bool]:
    """What was new, and whether a model watches it. Whatever could not be read is put on the record."""
    if not work.settings.production.source:
        return IngestResult(), False
    problems = _sync_alias(work)
    try:
        watching = _prepare_champion(work)
        taken = _ingest(work) if watching else rows.check_source(work)
    except Unloadable as error:
        steps.note_problems(work, (*problems, Notice(key="model", reason=str(error))))
        raise
    steps.note_problems(work, problems + taken.problems)
    return taken, watching


def _ingest(work: Workspace) -> IngestResult:
    """New rows load the models. So do new labels, and a failure, to see whether it is over."""
    taken = rows.ingest_rows(work)
    taken += labels.ingest_labels(work, rows_are_unread=bool(taken.problems))
    if taken.labelled or taken.corrected or failures.standing(work.project) or status.problems(work):
        register.load_models(work)
    return taken


def _prepare_champion(work: Workspace) -> bool:
    """An adopted or logged model learns its columns from the first rows. False while there are none."""
    column = work.settings.production.prediction
    if column is None:
        return adopted.complete(work)
    return logged.register_logged(work, column)


def _sync_alias(work: Workspace) -> tuple[Notice, ...]:
    try:
        problems = adopted.follow_alias(work) or register.sync_alias(work)
        if any(problem.key == MLFLOW_OUTAGE for problem in status.problems(work)):
            _catch_up(work)
    except Unavailable as error:
        return (_outage(error),)
    return problems


@service_task("Catch up with MLflow")
def _catch_up(work: Workspace) -> None:
    """An outage is over only once MLflow has taken what it missed."""
    work.tracker.check_uploads()
    pages.publish(work, retry=True)
    with work.store.lock("training", wait=False) as locked:
        if locked:
            register.upload_drafts(work)


def _outage(error: Unavailable) -> Notice:
    meanwhile = "Scoring goes on with the last known champion; logging and retraining wait."
    return Notice(key=MLFLOW_OUTAGE, reason=f"{sentence(str(error))} {meanwhile}")


def _retrain_if_due(work: Workspace, config: str | Path) -> None:
    if not status.retrain_due(work):
        if failures.worked(work.project, "retrain"):  # whatever stopped the last one, none is wanted now
            announce(work)
    elif not hand_over():
        from truegauge_flows.retrain import retrain_flow  # only a retrain needs what trains

        with suppress(RetrainError):  # that run has failed, but this one has done its work
            retrain_flow(config)
