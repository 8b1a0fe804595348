"""A selection in MLflow: a run, a child for each candidate, and a grandchild for each trial."""

from collections.abc import Mapping
from typing import Any

from mlflow.entities import Dataset, DatasetInput

from truegauge.config.project import Settings
from truegauge.lifecycle.retraining.challenge import TrainedModel
from truegauge.selection.outcome import Selection
from truegauge.validation.intervals import Estimate
from truegauge_tasks.secrets import printable
from truegauge_tasks.tracking.client import Tracker
from truegauge_tasks.tracking.runs import Run, failed_run, new_run

_RUN_KINDS = {"evaluate": "evaluate", "alarm": "retrain", "refresh": "refresh"}
_LOGGED_SETTINGS: Any = {"data": True, "validation": True, "selection": True, "search": True}


def log_selection(run: Run, selection: Selection, settings: Settings) -> None:
    digest = selection.dataset.digest()
    shared = {
        "technique": selection.plan.label,
        "metric": selection.metric.name,
        "seed": settings.selection.seed,
        "rows": len(selection.dataset),
        "features": len(selection.dataset.schema.features),
        "data_digest": digest,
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
    run.params(shared | chosen | flat)
    run.metrics(_figures(selection.winner.metrics | {"estimate": selection.estimate}))
    run.tag("mlflow.note.content", _as_code_block(selection.summary))
    run.tag("findings", ", ".join(finding.code for finding in selection.findings))
    source = Dataset(settings.name, digest, "truegauge", "{}")
    run.tracker.client.log_inputs(run.id, [DatasetInput(source)])

    searched = len(selection.trials) > len(selection.candidates)
    for candidate in selection.candidates:
        with new_run(run.tracker, candidate.name, "candidate", run) as child:
            child.params(shared | {"candidate": candidate.name} | _model_params(candidate.params))
            training = {f"training_{selection.metric.name}": candidate.training}
            child.metrics(_figures(candidate.metrics) | training | {"failed_fits": candidate.failed})
            child.tag("winner", candidate is selection.winner)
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
            log_selection(run, challenger.selection, tracker.project.settings)
        else:
            learned = {"rows": len(rows), "data_digest": rows.digest()}
            run.params({"winner": recipe.candidate, "seed": recipe.seed} | learned)
        if offer.gate is not None:
            run.metrics({"gate_champion": offer.gate.champion, "gate_challenger": offer.gate.challenger})
    return run.id


def log_failed_retrain(tracker: Tracker, reason: str) -> str:
    """The id of its run."""
    with tracker.reachable():
        run = failed_run(tracker, "retrain: failed", "retrain")
        run.tag("mlflow.note.content", _as_code_block(reason))
    return run.id


def _figures(estimates: Mapping[str, Estimate]) -> dict[str, float]:
    return {
        name + suffix: getattr(estimate, part)
        for name, estimate in estimates.items()
        for suffix, part in (("", "value"), ("_low", "low"), ("_high", "high"))
    }


def _model_params(params: Mapping[str, Any]) -> dict[str, str]:
    return {f"model.{name}": str(value) for name, value in params.items()}


def _as_code_block(text: str) -> str:
    """MLflow shows a note as Markdown, and this one quotes users' labels."""
    lines = text.replace(". ", ".\n").splitlines()
    return "\n\n".join(f"    {printable(' '.join(line.split()))}" for line in lines)
