"""The model registry: versions that plain MLflow can load, and the alias `champion`."""

import json
import sys
import tempfile
import warnings
from importlib.metadata import packages_distributions
from importlib.metadata import version as installed
from pathlib import Path
from typing import NamedTuple

from mlflow.exceptions import MlflowException

from truegauge_tasks.outputs import output_labels, probability_columns
from truegauge_tasks.store.models import ModelRecord
from truegauge_tasks.tracking.client import Tracker

ALIAS = "champion"
_KEY = "truegauge.key"
_ALWAYS_NEEDED = ("mlflow", "numpy", "pandas", "scikit-learn", "scipy", "skops")


class Aliased(NamedTuple):
    version: int
    key: str | None


def register(tracker: Tracker, record: ModelRecord, file: bytes) -> int:
    """The model's version. Called again for the same model, it finds the one that it made."""
    with tracker.reachable():
        client = tracker.client
        if found := client.search_model_versions(f"run_id = '{record.run_id}'"):
            return int(found[0].version)
        with tempfile.TemporaryDirectory() as folder:
            client.log_artifacts(record.run_id, str(_save(tracker, record, file, Path(folder))), "model")
        if not client.search_registered_models(f"name = '{tracker.name}'"):
            client.create_registered_model(tracker.name)
        source = f"{client.get_run(record.run_id).info.artifact_uri}/model"
        made = client.create_model_version(
            tracker.name, source, record.run_id, {_KEY: record.key}, description=record.offer.description
        )
        return int(made.version)


def champion(tracker: Tracker) -> Aliased | None:
    with tracker.reachable():
        try:
            found = tracker.client.get_model_version_by_alias(tracker.name, ALIAS)
        except MlflowException as error:
            # The first code is for a model that has no such alias.
            if error.error_code in ("INVALID_PARAMETER_VALUE", "RESOURCE_DOES_NOT_EXIST"):
                return None
            raise
    return Aliased(int(found.version), found.tags.get(_KEY))


def key_of(tracker: Tracker, version: int) -> str | None:
    with tracker.reachable():
        try:
            return tracker.client.get_model_version(tracker.name, str(version)).tags.get(_KEY)
        except MlflowException as error:
            if error.error_code == "RESOURCE_DOES_NOT_EXIST":
                return None
            raise


def set_champion(tracker: Tracker, version: int) -> None:
    with tracker.reachable():
        tracker.client.set_registered_model_alias(tracker.name, ALIAS, str(version))


def _save(tracker: Tracker, record: ModelRecord, file: bytes, folder: Path) -> Path:
    from mlflow.models import ModelSignature
    from mlflow.pyfunc import save_model
    from mlflow.types.schema import AnyType, ColSpec, Schema

    columns, labels = record.columns, output_labels(record.columns)
    description = {
        "numeric": columns.numeric,
        "categories": {name: columns.categories.get(name, ()) for name in columns.categorical},
        "missing": columns.missing,
        "labels": labels,
        "threshold": record.recipe.threshold,
        "trusted_types": record.trusted_types,
    }
    (folder / "columns.json").write_text(json.dumps(description))
    (folder / "pipeline.skops").write_bytes(file)
    # Typed columns would refuse whole numbers, or else the blanks among them, so the model casts them itself.
    inputs = Schema([ColSpec(AnyType(), name) for name in columns.features])  # type: ignore[no-untyped-call]
    kind = "double" if not labels else "long" if isinstance(labels[0], int) else "string"
    shares = probability_columns(columns)
    outputs = [ColSpec(kind, "prediction"), *(ColSpec("double", name, required=False) for name in shares)]
    requirements, code = _needs(tracker, record)
    with warnings.catch_warnings(action="ignore"):
        save_model(
            str(folder / "model"),
            python_model=str(Path(__file__).with_name("served_model.py")),
            artifacts={name: str(folder / name) for name in ("columns.json", "pipeline.skops")},
            signature=ModelSignature(inputs, Schema([*outputs])),
            pip_requirements=requirements,
            code_paths=code or None,
        )
    return folder / "model"


def _needs(tracker: Tracker, record: ModelRecord) -> tuple[list[str], list[str]]:
    """The distributions that the model needs, and the modules of it that lie beside the project file."""
    packages = {name.partition(".")[0] for name in record.trusted_types}
    packages -= {"sklearn", *_ALWAYS_NEEDED, *sys.stdlib_module_names}
    beside = [tracker.project.folder / f"{name}{ending}" for name in packages for ending in ("", ".py")]
    distributions = packages_distributions() if packages else {}
    names = {*_ALWAYS_NEEDED, *(name for package in packages for name in distributions.get(package, ()))}
    requirements = [f"{name}=={installed(name)}" for name in sorted(names)]
    return requirements, [str(path) for path in beside if path.exists()]
