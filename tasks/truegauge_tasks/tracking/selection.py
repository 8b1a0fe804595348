"""A selection in MLflow: a run, a child for each candidate, and a grandchild for each trial."""

import math
from collections.abc import Mapping
from typing import Any

from mlflow.entities import Dataset, DatasetInput

from truegauge.config.project import Settings
from truegauge.lifecycle.retraining.challenge import TrainedModel
from truegauge.lifecycle.retraining.choice import estimates_of
from truegauge.selection.outcome import Selection
from truegauge_tasks.tracking.client import Tracker
from truegauge_tasks.tracking.descriptions import code_block
from truegauge_tasks.tracking.runs import NOTE, Run, failed_run, new_run, with_bounds

_RUN_KINDS = {"evaluate": "evaluate", "alarm": "retrain", "refresh": "refresh"}
_LOGGED_SETTINGS: Any = {"data": True, "validation": True, "selection": True, "search": True}


def log_selection(run: Run, selection: Selection, settings: Settings, digest: str) -> None:
    """`digest` is of the rows that the version learned, as on its card. A retrain selects on others."""
    shared = {
        "technique": selection.plan.label,
        "metric": selection.metric.name,
        "seed": settings.selection.seed,
        "rows": len(selection.dataset),
        "features": len(selection.dataset.schema.features),
        "data_digest": selection.dataset.digest(),
    }
    # A query may have had a secret put into it from the environment.
    given = settings.model_dump(include=_LOGGED_SETTINGS, exclude={"data": {"query"}}, mode="json")
    flat = {
        f"{section}.{name}": value
        for section, values in given.items()
        for name, value in values.items()
        if value not in ([], {})
    }
    chosen = {"winner": selection.winner.name, "threshold": selection.model.threshold}
    run.params(shared | chosen | flat | {"data_digest": digest})
    run.metrics(with_bounds({"estimate": selection.estimate}))
    findings = ", ".join(finding.code for finding in selection.findings)
    # The line that is no code keeps it apart from the version's story, which comes above it.
    run.tags({NOTE: f"The selection:\n\n{code_block([selection.summary])}", "findings": findings})
    source = Dataset(settings.name, digest, "truegauge", "{}")
    run.tracker.client.log_inputs(run.id, [DatasetInput(source)])

    searched = len(selection.trials) > len(selection.candidates)
    for candidate in selection.candidates:
        with new_run(run.tracker, candidate.name, "candidate", run) as child:
            child.params(shared | {"candidate": candidate.name} | _model_params(candidate.params))
            training = {f"training_{selection.metric.name}": candidate.training}
            child.metrics(with_bounds(candidate.metrics) | training | {"failed_fits": candidate.failed})
            child.tags({"winner": candidate is selection.winner})
        if candidate.failed and math.isnan(candidate.metrics[selection.metric.name].value):
            cause = candidate.metrics[selection.metric.name].note
            child.tags({NOTE: code_block([f"It has no score: {cause}"])})
            run.tracker.client.set_terminated(child.id, "FAILED")
        trials = [trial for trial in selection.trials if searched and trial.candidate == candidate.name]
        for number, trial in enumerate(trials, 1):
            with new_run(run.tracker, f"{candidate.name} trial {number}", "trial", child) as leaf:
                leaf.params(
                    {"candidate": candidate.name, "dropped": trial.dropped} | _model_params(trial.params)
                )
                leaf.metrics({selection.metric.name: trial.value, "resamples": trial.resamples})


def log_challenger(tracker: Tracker, challenger: TrainedModel) -> str:
    """The id of its run. A refresh chooses nothing, so its run has no children."""
    rows, offer = challenger.training.rows, challenger.offer
    kind, recipe = _RUN_KINDS[offer.cause], challenger.model.recipe
    with new_run(tracker, f"{kind}: {recipe.candidate}", kind) as run:
        if challenger.selection is not None:
            log_selection(run, challenger.selection, tracker.project.settings, rows.digest())
        else:
            learned = {"rows": len(rows), "data_digest": rows.digest()}
            run.params({"winner": recipe.candidate, "seed": recipe.seed} | learned)
        # One that learned from production is scored on its latest windows, as `versions.scores` finds them.
        if (selection := challenger.selection) and not offer.card.through:
            run.metrics(with_bounds(estimates_of(selection)))
        if offer.gate is not None:
            run.metrics({"gate_champion": offer.gate.champion, "gate_challenger": offer.gate.challenger})
    return run.id


def log_failed_retrain(tracker: Tracker, reason: str) -> str:
    """The id of its run."""
    with tracker.reachable():
        run = failed_run(tracker, "retrain: failed", "retrain")
        run.tags({NOTE: code_block([reason])})
    return run.id


def _model_params(params: Mapping[str, Any]) -> dict[str, str]:
    return {f"model.{name}": str(value) for name, value in params.items()}
