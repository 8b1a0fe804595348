"""The online flow: score new rows, join labels, close windows, decide, alert, and start a retrain."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from truegauge.policy.state import Notice
from truegauge_flows.handover import hand_over
from truegauge_flows.running import job, opened, summarise
from truegauge_tasks import (
    checks,
    decide,
    experiments,
    ingest,
    logged,
    measure,
    notify,
    publish,
    register,
    trials,
)
from truegauge_tasks.decide import Standing
from truegauge_tasks.errors import Unavailable, Unloadable
from truegauge_tasks.ingest import Intake
from truegauge_tasks.workspace import Workspace

_MOST_SECONDS = 6 * 3600  # a run that hangs would have every later tick cancelled


@dataclass(frozen=True)
class Monitoring:
    intake: Intake
    windows: int  # closed in this run
    standing: Standing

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
        said = " ".join(f"{what}: {count:,}." for what, count in counts.items())
        repeated = f" Rows passed over, as their id (and time, if set) was scored before: {rows.repeated:,}."
        return (said if any(counts.values()) else "No new data.") + (repeated if rows.repeated else "")

    def to_dict(self) -> dict[str, Any]:
        """The keys of `monitor --json`."""
        return {
            "scored": self.intake.scored,
            "labelled": self.intake.labelled,
            "repeated": self.intake.repeated,
            "windows": self.windows,
            "alarm": self.alarm,
            "champion": self.champion,
            "actions": [action.to_dict() for action in self.standing.actions],
            "problems": [problem.reason for problem in self.standing.state.problems],
            "alerts_waiting": self.standing.alerts_waiting,
        }


@job("monitor", timeout_seconds=_MOST_SECONDS)
def monitor_flow(config: str | Path) -> Monitoring:
    """Score new production rows, join labels, alert, and start a retrain when the model has decayed.

    Args:
        config: The path of the project file.
    """
    with opened("monitor", config) as work:
        checks.check_monitor(work)
        with work.store.lock("monitor"):
            before = decide.standing(work)
            try:
                intake = _watch(work) if work.settings.production.source else Intake()
            finally:
                if work.settings.experiments:
                    experiments.update_experiments(work)
                notify.send_alerts(work)

        now = decide.standing(work)
        if now.retrain_due and not hand_over():
            from truegauge_flows.retrain import retrain_flow  # only a retrain needs the charts of its report

            retrain_flow(config)
        link = None
        if any(problem.key == "mlflow" for problem in now.state.problems):
            publish.draw_page(work)
        else:
            link = publish.publish(work)
        if work.settings.store.keep_rows is not None:
            publish.prune(work, work.settings.store.keep_rows)

        after = decide.standing(work, before.last_action)
        done = Monitoring(intake, after.state.window - before.state.window, after)
        reasons = dict.fromkeys([*(action.reason for action in after.actions), *after.state.troubles])
        summarise(work, "monitor", [done.summary, *reasons], link)
        return done


def _watch(work: Workspace) -> Intake:
    problems = _sync_alias(work)
    column = work.settings.production.prediction
    if column is not None and not logged.register_logged(work, column):
        decide.review_input(work, problems, new_rows=False)
        return Intake()
    try:
        register.load_models(work)
    except Unloadable as error:
        decide.review_input(work, (*problems, Notice(key="model", reason=str(error))), new_rows=False)
        raise

    intake = ingest.ingest_rows(work) + ingest.ingest_labels(work)
    decide.review_input(work, problems + intake.problems, new_rows=intake.scored > 0)
    measure.close_windows(work)
    state = decide.standing(work).state
    if state.waiting:
        decide.look_at_gate(work)
    if state.trial:
        trials.look_at_trial(work)
    if decide.standing(work).alias_due and not problems:
        _sync_alias(work)
    return intake


def _sync_alias(work: Workspace) -> tuple[Notice, ...]:
    try:
        return register.sync_alias(work)
    except Unavailable as error:
        meanwhile = "Scoring goes on with the last known champion; logging and retraining wait."
        return (Notice(key="mlflow", reason=f"{str(error).rstrip('.')}. {meanwhile}"),)
