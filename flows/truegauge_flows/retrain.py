"""The retrain flow: train the challenger that the policy asked for, and let the policy judge it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from truegauge.errors import InputError
from truegauge.lifecycle.retraining.command import CommandsModel
from truegauge_flows.running import RetrainError, job, keep_report, opened, settle, summarise
from truegauge_tasks import training
from truegauge_tasks.errors import Unforeseen
from truegauge_tasks.publish import notify, pages, status
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.secrets import without_secrets
from truegauge_tasks.store.decisions import Entry
from truegauge_tasks.task import whole
from truegauge_tasks.versions import command, register


@dataclass(frozen=True)
class Retraining:
    """The result of `retrain_flow`: the `champion` afterwards, and the `actions` taken."""

    champion: int | None
    actions: list[Entry]

    def to_dict(self) -> dict[str, Any]:
        """The champion and the actions as plain values, ready for JSON.

        Example:
            >>> # In the folder of a project, with its truegauge.toml and history.csv
            >>> from truegauge_flows import retrain_flow
            >>> retrain_flow("truegauge.toml").to_dict()
            {'champion': 1, 'actions': []}
        """
        return {"champion": self.champion, "actions": [action.to_dict() for action in self.actions]}


@job("retrain")
def retrain_flow(config: str | Path) -> Retraining:
    """Train the challenger that monitoring asked for. After a failed retrain, try that again.

    A retrain that fails is put on the record and alerted, and then raises a RuntimeError with its cause.

    Args:
        config: The path of the project file.

    Example:
        >>> # In the folder of a project, with its truegauge.toml and history.csv
        >>> from truegauge_flows import retrain_flow
        >>> retrain_flow("truegauge.toml")
        Retraining(champion=1, actions=[])
    """
    with opened("retrain", config) as work, work.store.lock("training", wait=False) as locked:
        start = status.bookmark(work)
        if not locked:
            summarise(work, "retrain", ["Another process is training, so this run does nothing."], {})
            return Retraining(status.serving(work), [])
        register.register_drafts(work)  # those of a run that was cut short
        register.sync_alias(work)
        training.retry_failed(work)
        if status.retrain_due(work):
            register.check_experiment(work)
            register.load_champion(work)
        retrain = training.start_retrain(work)
        version = None if retrain is None else _train(work, retrain)
        notify.run_worked(work, "retrain")
        settle(work)
        actions = status.actions_since(work, start)
        lines = [action.reason for action in actions] or ["No retrain is due."]
        failures = [without_secrets(action.reason) for action in actions if action.kind == "failed"]
        in_mlflow = pages.links_in_mlflow(work)
        if failures:
            in_mlflow["Open in MLflow"] = register.log_failure(work, failures[0])
        elif version is not None:
            _, in_mlflow["Open in MLflow"] = register.run_of(work, version)
        summarise(work, "retrain", lines, in_mlflow)
        if failures:
            raise RetrainError(failures[0])
        return Retraining(status.serving(work), actions)


def _train(work: Workspace, retrain: int) -> int | None:
    """The new version. A fault in the data or the code ends the retrain; after an outage it stays due."""
    try:
        trained = training.train_challenger(work, retrain)
        if trained is None:
            return None
        challenger, history = trained
        if isinstance(challenger, CommandsModel):
            selection, run_id = None, command.save(work, whole(challenger), history)
        else:
            selection = challenger.selection
            run_id = register.save_challenger(work, whole(challenger), history)
    except (InputError, Unforeseen) as error:
        training.record_failure(work, retrain, str(error))
        return None
    version = register.register_drafts(work)
    register.sync_alias(work)
    if selection is not None and version is not None:
        settle(work)  # the report takes a while
        page = training.write_report(work, whole(selection), version)
        keep_report(work, version, page, run_id)
    return version
