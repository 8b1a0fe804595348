"""The online flow: score new rows, join labels, close windows, decide, alert, and start a retrain."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from truegauge.lifecycle.policy.state import Notice
from truegauge_flows.handover import hand_over
from truegauge_flows.running import RetrainError, job, opened, summarise
from truegauge_tasks.errors import Unavailable, Unloadable
from truegauge_tasks.ingest import labels, rows
from truegauge_tasks.ingest.deliveries import IngestResult
from truegauge_tasks.monitor import columns, decide, experiments, measure, outlook, trials
from truegauge_tasks.monitor.decide import Standing
from truegauge_tasks.project import MONITOR_PAGE
from truegauge_tasks.publish import notify, pages
from truegauge_tasks.publish.status import broken_columns, cause
from truegauge_tasks.run import checks
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.versions import adopted, logged, register

_MOST_SECONDS = 6 * 3600  # a run that hangs would have every later tick cancelled


@dataclass(frozen=True)
class Monitoring:
    """The result of `monitor_flow`: what was new, whether an `alarm` stands, and the `champion`."""

    intake: IngestResult
    windows: int  # closed in this run
    standing: Standing
    report: Path

    @property
    def alarm(self) -> bool:
        return bool(self.standing.state.alarm_reasons)

    @property
    def champion(self) -> int | None:
        return self.standing.state.serving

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

    def to_dict(self) -> dict[str, Any]:
        """The keys of `monitor --json`.

        Example:
            >>> # In the folder of a project, with its truegauge.toml and history.csv
            >>> from truegauge_flows import monitor_flow
            >>> monitor_flow("truegauge.toml").to_dict()["broken_columns"]
            []
        """
        return {
            "scored": self.intake.scored,
            "labelled": self.intake.labelled,
            "repeated": self.intake.repeated,
            "quarantined": self.intake.quarantined,
            "corrected": self.intake.corrected,
            "windows": self.windows,
            "alarm": self.alarm,
            "champion": self.champion,
            "actions": [action.to_dict() for action in self.standing.actions],
            "problems": [problem.reason for problem in self.standing.state.problems],
            "alerts_waiting": self.standing.alerts_waiting,
            "unmatched_labels": self.standing.unmatched_labels,
            "broken_columns": broken_columns(self.standing.state),
            **self.standing.outlook.to_dict(),
            "cause": cause(self.standing.state),
            "report": str(self.report) if self.report.is_file() else None,
        }


@job("monitor", timeout_seconds=_MOST_SECONDS)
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
            before = decide.standing(work)
            try:
                taken = _take_in_production(work) if work.settings.production.source else IngestResult()
            finally:
                if work.settings.experiments:
                    experiments.update_experiments(work)
                notify.send_alerts(work)

        now = decide.standing(work)
        if now.retrain_due:
            _retrain(work, config)
        in_mlflow = {}
        if any(problem.key == "mlflow" for problem in now.state.problems):
            pages.draw_page(work)
        else:
            in_mlflow = {"Open in MLflow": pages.publish(work), "Monitoring page": pages.link(work)}
        if work.settings.store.keep_rows is not None:
            pages.prune(work, work.settings.store.keep_rows)

        after = decide.standing(work, before.last_action)
        closed = after.state.window - before.state.window
        done = Monitoring(taken, closed, after, work.project.report(MONITOR_PAGE))
        reasons = dict.fromkeys([*(action.reason for action in after.actions), *after.state.troubles])
        page = [f"Page: {done.report}"] if done.report.is_file() else []
        summarise(work, "monitor", [done.summary, *reasons, *page], in_mlflow)
        return done


def _retrain(work: Workspace, config: str | Path) -> None:
    pages.refresh(work)  # first, for whoever follows the alert while it trains
    if not hand_over():
        from truegauge_flows.retrain import retrain_flow  # only a retrain needs what trains

        with suppress(RetrainError):  # that run has failed, but this one has done its work
            retrain_flow(config)


def _take_in_production(work: Workspace) -> IngestResult:
    problems = _sync_alias(work)
    if not _prepare_champion(work):
        nothing = rows.check_source(work)
        decide.review_input(work, problems + nothing.problems, new_rows=False)
        return nothing
    try:
        register.load_models(work)
    except Unloadable as error:
        decide.review_input(work, (*problems, Notice(key="model", reason=str(error))), new_rows=False)
        raise

    taken = rows.ingest_rows(work) + labels.ingest_labels(work)
    columns.inspect_columns(work)
    decide.review_input(work, problems + taken.problems, new_rows=taken.scored > 0)
    measure.close_windows(work)
    outlook.look_ahead(work)
    state = decide.standing(work).state
    if state.waiting:
        decide.look_at_gate(work)
    if work.settings.selection.interval:  # the windows that have just closed may show that they miss
        decide.review_input(work, problems + taken.problems, new_rows=False)
    if state.trial:
        trials.look_at_trial(work)
    if decide.standing(work).alias_due and not problems:
        _sync_alias(work)
    return taken


def _prepare_champion(work: Workspace) -> bool:
    """An adopted or logged model learns its columns from the first rows. False while there are none."""
    column = work.settings.production.prediction
    if column is None:
        return adopted.complete(work)
    return logged.register_logged(work, column)


def _sync_alias(work: Workspace) -> tuple[Notice, ...]:
    try:
        if work.settings.promotion.follow_alias and work.settings.production.prediction is None:
            problems = adopted.follow_alias(work)
            if problems:
                return problems
        return register.sync_alias(work)
    except Unavailable as error:
        meanwhile = "Scoring goes on with the last known champion; logging and retraining wait."
        return (Notice(key="mlflow", reason=f"{str(error).rstrip('.')}. {meanwhile}"),)
