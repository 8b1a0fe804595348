"""Copies a project's runs, versions and aliases to another MLflow. What is there already is skipped."""

import hashlib
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from mlflow.entities import Metric, Param, Run, RunTag
from mlflow.entities.model_registry import ModelVersion

from truegauge.arrays import Progress
from truegauge.errors import InputError
from truegauge_tasks.secrets import without_secrets
from truegauge_tasks.tracking import registry
from truegauge_tasks.tracking.archives import unzip
from truegauge_tasks.tracking.client import Tracker
from truegauge_tasks.tracking.fetching import fetch

_ORIGIN, _COPIED = "truegauge.origin", "truegauge.copied"
_PARENT = "mlflow.parentRunId"
_GAP, _SKIPPED_TO = "gap", "truegauge.skipped_to"


def copy_project(old: Tracker, new: Tracker, last_version: int, progress: Progress) -> int:
    """Returns the number of runs. The new one's next version is numbered after `last_version`."""
    wanted, there = _versions(old), _versions(new)
    _drop_stand_ins(new, wanted, there)
    runs = sorted(_runs(old), key=lambda run: (_PARENT in run.data.tags, run.info.start_time))
    known = {_origin(run): run for run in _runs(new)}
    copies: dict[str, Run] = {}
    for done, run in enumerate(runs):
        progress("Copying runs", done, len(runs))
        parent = copies.get(run.data.tags.get(_PARENT, ""))
        copies[run.info.run_id] = _copy_run(old, new, run, known.get(_origin(run)), parent)
    if not wanted:
        return len(runs)

    with old.reachable():
        model = old.client.get_registered_model(old.name)
    with new.reachable():
        if not new.client.search_registered_models(f"name = '{new.name}'"):
            new.client.create_registered_model(new.name, model.tags, model.description)
    originals = {run.info.run_id: run for run in runs}
    for done, (number, version) in enumerate(sorted(wanted.items())):
        progress("Copying versions", done, len(wanted))
        if number not in there:
            there[number] = _copy_version(old, new, version, originals.get(version.run_id), copies)
    with new.reachable():
        if last_version > max(wanted):  # the latest were deleted in the old one
            _skip_to(new, there[max(wanted)], last_version)
        for alias, number in model.aliases.items():
            new.client.set_registered_model_alias(new.name, alias, str(number))
    return len(runs)


def _pages(search: Callable[..., Any], *arguments: Any) -> Iterator[Any]:
    page = search(*arguments)
    yield from page
    while page.token:
        page = search(*arguments, page_token=page.token)
        yield from page


def _versions(tracker: Tracker) -> dict[int, ModelVersion]:
    with tracker.reachable():
        found = _pages(tracker.client.search_model_versions, f"name = '{tracker.name}'")
        return {int(version.version): version for version in found}


def _runs(tracker: Tracker) -> list[Run]:
    with tracker.reachable():
        return list(_pages(tracker.client.search_runs, [tracker.experiment]))


def _origin(run: Run) -> str:
    return str(run.data.tags.get(_ORIGIN, run.info.run_id))


def _drop_stand_ins(new: Tracker, wanted: dict[int, ModelVersion], there: dict[int, ModelVersion]) -> None:
    """A kill may have left one. Any other version that is not this project's stops the move."""
    numbers = {registry.identify(version).key: number for number, version in wanted.items()}
    for number, version in sorted(there.items()):
        key = registry.identify(version).key
        if key == _GAP or numbers.get(key, 0) > number:
            with new.reachable():
                new.client.delete_model_version(new.name, str(number))
            del there[number]
        elif numbers.get(key) != number:
            raise InputError(
                f"MLflow at {without_secrets(new.uri)} has a version {number} of {new.name!r} that the "
                "present one lacks.",
                "If the project runs there already, set MLFLOW_TRACKING_URI to it. If the model is another "
                "project's, rename it there.",
            )


def _copy_run(old: Tracker, new: Tracker, run: Run, copy: Run | None, parent: Run | None) -> Run:
    info, data = run.info, run.data
    state = hashlib.sha256(repr((info.status, info.end_time, data.to_dictionary())).encode()).hexdigest()[:16]
    if copy is not None and copy.data.tags.get(_COPIED) == state:
        return copy
    tags = {name: value for name, value in data.tags.items() if name != _COPIED} | {_ORIGIN: _origin(run)}
    tags |= {_PARENT: parent.info.run_id} if parent else {}
    with tempfile.TemporaryDirectory() as folder:
        with old.reachable():
            history = [
                each for name in data.metrics for each in old.client.get_metric_history(info.run_id, name)
            ]
            if has_files := bool(old.client.list_artifacts(info.run_id)):
                old.client.download_artifacts(info.run_id, "", folder)
        with new.reachable():
            client = new.client
            copy = copy or client.create_run(
                new.experiment, info.start_time, {_ORIGIN: _origin(run)}, info.run_name
            )
            client.log_batch(
                copy.info.run_id,
                [Metric(each.key, each.value, each.timestamp, each.step) for each in history],
                [Param(*pair) for pair in data.params.items()],
                [RunTag(*pair) for pair in tags.items()],
            )
            if has_files:
                client.log_artifacts(copy.info.run_id, folder)
            client.set_terminated(copy.info.run_id, info.status, info.end_time)
            client.set_tag(copy.info.run_id, _COPIED, state)  # last, since it marks the copy as whole
    return copy


def _copy_version(
    old: Tracker, new: Tracker, version: ModelVersion, run: Run | None, copies: dict[str, Run]
) -> ModelVersion:
    source = str(version.source)
    if run is not None and source.startswith(f"{run.info.artifact_uri}/"):
        home = copies[run.info.run_id]
        source = home.info.artifact_uri + source.removeprefix(run.info.artifact_uri)
    else:  # the team's own, whose files lie outside the project's runs
        archive = fetch(old, f"models:/{old.name}/{version.version}").archive
        with tempfile.TemporaryDirectory() as folder, new.reachable():
            unzip(archive, Path(folder, "model"))
            home = new.client.create_run(new.experiment, run_name=f"version {version.version}")
            new.client.log_artifacts(home.info.run_id, folder)
            new.client.set_terminated(home.info.run_id)
        source = f"{home.info.artifact_uri}/model"
    tags = version.tags | {registry.KEY: registry.identify(version).key}
    with new.reachable():
        # MLflow numbers versions itself, so a gap is passed by making stand-ins and deleting them.
        while True:
            made = new.client.create_model_version(
                new.name, source, home.info.run_id, tags, description=version.description
            )
            if int(made.version) == int(version.version):
                return made
            new.client.delete_model_version(new.name, made.version)
            if int(made.version) > int(version.version):
                raise InputError(
                    f"MLflow at {without_secrets(new.uri)} has used the number {version.version} for a "
                    f"deleted version of {new.name!r}.",
                    "Delete that model there, and run this again.",
                )


def _skip_to(new: Tracker, like: ModelVersion, last: int) -> None:
    number = int(new.client.get_registered_model(new.name).tags.get(_SKIPPED_TO, 0))
    while number < last:
        made = new.client.create_model_version(new.name, str(like.source), like.run_id, {registry.KEY: _GAP})
        new.client.delete_model_version(new.name, made.version)
        number = int(made.version)
        new.client.set_registered_model_tag(new.name, _SKIPPED_TO, str(number))
