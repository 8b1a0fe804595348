"""Writes what has become of each version to the registry and to its run. What is there is not sent again."""

import re
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from truegauge.metrics.registry import label_of
from truegauge.wording import number
from truegauge_tasks.store.models import ModelRecord
from truegauge_tasks.tracking import registry
from truegauge_tasks.tracking.client import Tracker
from truegauge_tasks.tracking.descriptions import rewritten
from truegauge_tasks.tracking.runs import NOTE, Run, safe_name

if TYPE_CHECKING:
    import mlflow.entities
    from mlflow.entities.model_registry import ModelVersion

REPORT = "evaluation.html"
_NAME_PREFIX = re.compile(r"^v\d+ [^|]*\| ")
_LONGEST_NAME = 250


class Story(NamedTuple):
    version: int
    status: str
    decided_by: str
    served: str  # how it did in production
    paragraphs: list[str]


class RunScores(NamedTuple):
    figures: Mapping[str, float | None]
    rows: str  # that they come from


def tell_version(
    tracker: Tracker,
    record: ModelRecord,
    story: Story,
    measure: Callable[[], RunScores],
    dated: Callable[[str], str],
) -> None:
    """`measure` is for a run that has no scores, and `dated` makes an earlier release's report hold."""
    with tracker.reachable():
        version = registry.find(tracker.client.get_model_version, tracker.name, str(story.version))
        if version is None or registry.identify(version).key != record.key:
            return
        is_ours = registry.is_ours(registry.identify(version))
        # The store keeps the run's id from before any move.
        run = registry.find(tracker.client.get_run, str(version.run_id) if is_ours else record.run_id)
        tags = {"status": story.status, "decided_by": story.decided_by, "served": story.served}
        if run is not None and run.info.lifecycle_stage == "active":
            if "status" not in run.data.tags:
                _rewrite_report(tracker, run.info.run_id, dated)
            tags |= _tell_run(tracker, run, record.offer.card.metric, story, tags, measure)
        if is_ours:
            _tell_registry(tracker, version, record, story, tags)


def tell_project(tracker: Tracker, paragraphs: list[str], *, own_model: bool) -> None:
    """Describes the experiment, and the registered model unless that is the team's own."""
    with tracker.reachable():
        client = tracker.client
        before = client.get_experiment(tracker.experiment).tags.get(NOTE)
        client.set_experiment_tag(tracker.experiment, NOTE, rewritten(before, paragraphs))
        if own_model and (model := registry.find(client.get_registered_model, tracker.name)):
            client.update_registered_model(tracker.name, rewritten(model.description, paragraphs))


def _tell_run(
    tracker: Tracker,
    found: "mlflow.entities.Run",
    metric: str,
    story: Story,
    tags: dict[str, str],
    measure: Callable[[], RunScores],
) -> dict[str, str]:
    """Returns the tags on its score."""
    run, data = Run(tracker, found.info.run_id), found.data
    value, rows = _scored(run, data, metric, measure)
    score = "unscored" if value is None else f"{number(value)} {label_of(metric)}"
    scored = {"score": score, "scored_on": rows}
    # The list of runs shows only about twenty characters of a name.
    name = f"v{story.version} {story.status} {score} | {_NAME_PREFIX.sub('', found.info.run_name or '')}"
    wanted = tags | scored | {"version": str(story.version), "mlflow.runName": name[:_LONGEST_NAME]}
    wanted[NOTE] = rewritten(data.tags.get(NOTE), story.paragraphs)
    run.tags({key: text for key, text in wanted.items() if data.tags.get(key) != text})
    return scored


def _scored(
    run: Run, data: "mlflow.entities.RunData", metric: str, measure: Callable[[], RunScores]
) -> tuple[float | None, str]:
    """The run's score, and its rows. Those are a parameter too, as a comparison shows no tags."""
    value = data.metrics.get(safe_name(metric))
    rows = data.params.get("scored_on")
    if "scored_on" in data.tags:
        return value, data.tags["scored_on"]
    if value is not None and "technique" in data.params:  # a selection has logged its own
        scores = RunScores({}, f"{int(data.params['rows']):,} rows, by {data.params['technique']}")
    else:
        scores = measure()
    rows = rows or scores.rows
    run.params({"scored_on": rows})
    run.metrics(scores.figures)
    return scores.figures.get(metric, value), rows


def _tell_registry(
    tracker: Tracker, version: "ModelVersion", record: ModelRecord, story: Story, tags: dict[str, str]
) -> None:
    client = tracker.client
    before = "" if version.description == record.offer.description else version.description
    description = rewritten(before, story.paragraphs)
    if description != version.description:
        client.update_model_version(tracker.name, version.version, description)
    for key, text in tags.items():
        if version.tags.get(key) != text:
            client.set_model_version_tag(tracker.name, version.version, key, text)


def _rewrite_report(tracker: Tracker, run_id: str, dated: Callable[[str], str]) -> None:
    if REPORT in (file.path for file in tracker.client.list_artifacts(run_id)):
        with tempfile.TemporaryDirectory() as folder:
            page = Path(tracker.client.download_artifacts(run_id, REPORT, folder)).read_text(encoding="utf-8")
        Run(tracker, run_id).text(REPORT, dated(page))
