"""A copy of somebody's MLflow model. Nothing here runs its code, or changes the original."""

import re
import tempfile
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from truegauge.errors import InputError
from truegauge.wording import sentence
from truegauge_tasks.secrets import detail, redact
from truegauge_tasks.tracking import registry
from truegauge_tasks.tracking.archives import zipped
from truegauge_tasks.tracking.client import Tracker

_REGISTERED = re.compile(r"models:/([^/@]+)(?:@(.+)|/(\d+)|/(.+))")


@dataclass(frozen=True)
class Fetched:
    source: str  # with the version in place of an alias, and without secrets
    archive: bytes  # a zip of its folder
    made: float  # when it was saved
    in_place: registry.Identity | None = None  # where it is a version under this project's own name


def fetch(tracker: Tracker, uri: str) -> Fetched:
    from mlflow.models import Model

    with tempfile.TemporaryDirectory() as temporary:
        if re.match(r"\w\w+:/", uri):
            with tracker.reachable():
                source, in_place, folder = _download(tracker, uri, temporary)
        else:
            folder = Path(uri).expanduser()
            source, in_place = folder.name or uri, None
        if not (folder / "MLmodel").is_file():
            raise InputError(
                f"{redact(uri)} is no MLflow model, as it has no file MLmodel.",
                "Give models:/NAME/VERSION, models:/NAME@ALIAS, runs:/RUN/PATH or a model's folder.",
            )
        made = datetime.fromisoformat(Model.load(str(folder)).utc_time_created).replace(tzinfo=UTC)
        return Fetched(source, zipped(folder), made.timestamp(), in_place)


def _download(tracker: Tracker, uri: str, folder: str) -> tuple[str, registry.Identity | None, Path]:
    from mlflow.artifacts import download_artifacts
    from mlflow.exceptions import MlflowException

    client, in_place, location = tracker.client, None, uri
    try:
        if found := _REGISTERED.fullmatch(uri):
            name, alias, number, stage = found.groups()
            if stage:
                latest = client.get_latest_versions(name, None if stage.lower() == "latest" else [stage])
                number = str(max((int(each.version) for each in latest), default=0))
            if alias:
                pinned = client.get_model_version_by_alias(name, alias)
            else:
                pinned = client.get_model_version(name, number)
            uri = f"models:/{name}/{pinned.version}"
            in_place = registry.identify(pinned) if name == tracker.name else None
            # Given a version's URI, MLflow asks its default registry for some of the files.
            if not tracker.registry_uri.startswith(("http:", "https:", "databricks")):
                location = client.get_model_version_download_uri(name, pinned.version)
        path = download_artifacts(
            location, dst_path=folder, tracking_uri=tracker.uri, registry_uri=tracker.registry_uri
        )
    except MlflowException as error:
        if error.error_code not in registry.NOT_FOUND:
            raise
        raise InputError(
            f"MLflow at {redact(tracker.uri)} has no {redact(uri)}: {sentence(detail(error))}",
            "Check the name, and MLFLOW_TRACKING_URI.",
        ) from None
    return redact(uri), in_place, Path(path)
