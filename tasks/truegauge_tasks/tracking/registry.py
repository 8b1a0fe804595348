"""The model registry: versions that plain MLflow can load, and the alias `champion`."""

import json
import sqlite3
import sys
import tempfile
import warnings
from collections.abc import Callable
from contextlib import closing
from importlib.metadata import packages_distributions
from importlib.metadata import version as installed
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from truegauge.data.table import Notation
from truegauge.frozen import Code
from truegauge.models.outputs import output_labels, probability_columns
from truegauge_tasks.store.models import ModelRecord, TrainedOrigin
from truegauge_tasks.tracking.archives import requirements, unzip
from truegauge_tasks.tracking.client import Tracker

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion


T = TypeVar("T")

ALIAS = "champion"
KEY = "truegauge.key"
NOT_FOUND = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")  # the second is for a missing alias
_THEIRS = "mlflow-"
_ALWAYS_NEEDED = ("mlflow", "numpy", "pandas", "pyarrow", "pydantic", "scikit-learn", "scipy", "skops")
_ALIASED = """
    SELECT version, value, creation_time
    FROM registered_model_aliases JOIN model_versions USING (name, version)
    LEFT JOIN (SELECT name, version, value FROM model_version_tags WHERE key = :key) USING (name, version)
    WHERE name = :name AND alias = :alias
"""


class Identity(NamedTuple):
    version: int
    key: str


def register(tracker: Tracker, record: ModelRecord, file: bytes, code: Code | None) -> int:
    """The model's version. Called again for the same model, it finds the one that it made."""
    with tracker.reachable():
        client = tracker.client
        if found := client.search_model_versions(f"run_id = '{record.run_id}'"):
            return int(found[0].version)
        with tempfile.TemporaryDirectory() as folder:
            client.log_artifacts(record.run_id, str(_save(record, file, code, Path(folder))), "model")
        if not client.search_registered_models(f"name = '{tracker.name}'"):
            client.create_registered_model(tracker.name)
        source = f"{client.get_run(record.run_id).info.artifact_uri}/model"
        made = client.create_model_version(
            tracker.name, source, record.run_id, {KEY: record.key}, description=record.offer.description
        )
        return int(made.version)


def champion(tracker: Tracker) -> Identity | None:
    """Most commands ask this and no more, so the project's own database is read without loading MLflow."""
    with tracker.reachable():
        if tracker.registry_file is not None:
            return _champion_in(tracker.registry_file, tracker.name)
        found = find(tracker.client.get_model_version_by_alias, tracker.name, ALIAS)
    return None if found is None else identify(found)


def find(get: Callable[..., T], *arguments: str) -> T | None:
    """What one of the client's methods gets, or None where MLflow has no such thing."""
    from mlflow.exceptions import MlflowException

    try:
        return get(*arguments)
    except MlflowException as error:
        if error.error_code in NOT_FOUND:
            return None
        raise


def _champion_in(database: Path, name: str) -> Identity | None:
    if not database.exists():
        return None
    with closing(sqlite3.connect(database, timeout=60)) as db:
        found = db.execute(_ALIASED, {"name": name, "alias": ALIAS, "key": KEY}).fetchone()
    return None if found is None else _identity(*found)


def identify(found: "ModelVersion") -> Identity:
    return _identity(int(found.version), found.tags.get(KEY), found.creation_timestamp)


def _identity(version: int, key: str | None, created: int) -> Identity:
    """A version of the team's own is never tagged, so it is known by when it was made."""
    return Identity(version, key or f"{_THEIRS}{version}-{created}")


def is_ours(version: Identity) -> bool:
    return not version.key.startswith(_THEIRS)


def key_of(tracker: Tracker, version: int) -> str | None:
    with tracker.reachable():
        found = find(tracker.client.get_model_version, tracker.name, str(version))
    return None if found is None else identify(found).key


def run_of(tracker: Tracker, version: int) -> str:
    with tracker.reachable():
        return str(tracker.client.get_model_version(tracker.name, str(version)).run_id)


def run_with_key(tracker: Tracker, key: str) -> str | None:
    """The run of the version that has this key, if there is one."""
    with tracker.reachable():
        found = tracker.client.search_model_versions(f"name = '{tracker.name}' AND tags.`{KEY}` = '{key}'")
        return found[0].run_id if found else None


def set_champion(tracker: Tracker, version: int) -> None:
    with tracker.reachable():
        tracker.client.set_registered_model_alias(tracker.name, ALIAS, str(version))


def set_notation(tracker: Tracker, version: int, notation: Notation) -> None:
    """Tells a version's copy how cells are written now. The model itself stays as it is."""
    run_id = run_of(tracker, version)
    path = "model/artifacts/description.json"
    with tracker.reachable(), tempfile.TemporaryDirectory() as folder:
        description = json.loads(Path(tracker.client.download_artifacts(run_id, path, folder)).read_text())
        description["columns" if "contract" in description else "schema"] |= notation.model_dump(mode="json")
        tracker.client.log_dict(run_id, description, path)


def _save(record: ModelRecord, file: bytes, code: Code | None, folder: Path) -> Path:
    from mlflow.models import ModelSignature
    from mlflow.pyfunc import save_model
    from mlflow.types.schema import AnyType, ColSpec, Schema

    from truegauge.models.serving import describe
    from truegauge_tasks import freezing

    columns, labels, scoring = record.columns, output_labels(record.columns), freezing.scoring_code()
    origin = record.origin
    if origin.kind == "adopted" and origin.python:  # our typing cannot run beside its libraries
        return unzip(file, folder / "model")
    if isinstance(origin, TrainedOrigin):
        description = describe(columns, origin.recipe, origin.trusted_types, origin.pickled)
        name = "pipeline.pkl" if origin.pickled else "pipeline.skops"
        (folder / name).write_bytes(file)
        needed = _pinned(origin.trusted_types, code)
    else:
        description = origin.model_dump(mode="json", include={"contract", "threshold"})
        description["columns"] = columns.model_dump(mode="json")
        name = "original"
        unzip(file, folder / name)
        theirs = [str(each) for each in requirements(file) if each.name not in _ALWAYS_NEEDED]
        needed = [*_pinned((), None), *theirs]
    description["scoring"] = f"{scoring.package}.{freezing.SCORING_MODULE}"
    (folder / "description.json").write_text(json.dumps(description))
    # Typed columns would refuse whole numbers, or else the blanks among them, so the model casts them itself.
    inputs = Schema([ColSpec(AnyType(), name) for name in columns.features])  # type: ignore[no-untyped-call]
    kind = "double"
    if labels:
        kind = "long" if isinstance(labels[0], int) else "string"
    shares = probability_columns(columns)
    outputs = [ColSpec(kind, "prediction"), *(ColSpec("double", name, required=False) for name in shares)]
    if record.band:
        outputs += [ColSpec("double", "low"), ColSpec("double", "high")]
    with warnings.catch_warnings(action="ignore"):
        save_model(
            str(folder / "model"),
            python_model=str(Path(__file__).with_name("served_model.py")),
            artifacts={"description.json": str(folder / "description.json"), "model": str(folder / name)},
            signature=ModelSignature(inputs, Schema([*outputs])),
            pip_requirements=needed,
            code_paths=[str(each.unpack(folder)) for each in (scoring, code) if each],
        )
    return folder / "model"


def _pinned(types: tuple[str, ...], code: Code | None) -> list[str]:
    from truegauge_tasks import freezing

    packages = {name.partition(".")[0] for name in types}
    if code is not None:
        packages |= freezing.libraries(code)
    packages -= {"sklearn", "truegauge", *_ALWAYS_NEEDED, *sys.stdlib_module_names}
    distributions = packages_distributions() if packages else {}  # slow, and seldom needed
    names = {*_ALWAYS_NEEDED, *(name for package in packages for name in distributions.get(package, ()))}
    return [f"{name}=={installed(name)}" for name in sorted(names)]
