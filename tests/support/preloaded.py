"""All that a command would load, once, in the process that launched commands fork from."""

import gc
import importlib
import pkgutil
import sys

gc.disable()

PACKAGES = ("truegauge", "truegauge_tasks", "truegauge_flows")
LIBRARIES = (
    "mlflow.pyfunc",
    "mlflow.store.tracking.sqlalchemy_store",
    "mlflow.store.model_registry.sqlalchemy_store",
    "prefect.utilities.visualization",
    "pyarrow.dataset",
    "skops.io",
    "sqlalchemy.dialects.sqlite",
    "pytest",
)


def _build_validators():
    """Pydantic would build each at its first use."""
    from pydantic import BaseModel

    for name, module in list(sys.modules.items()):
        if name.startswith(("truegauge", "prefect.client.schemas", "prefect.events.schemas")):
            for each in list(vars(module).values()):
                if isinstance(each, type) and issubclass(each, BaseModel) and each is not BaseModel:
                    each.model_rebuild(raise_errors=False)


def _load():
    for package in map(importlib.import_module, PACKAGES):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not module.name.endswith("served_model") and ".migrations" not in module.name:
                importlib.import_module(module.name)
    for name in LIBRARIES:
        importlib.import_module(name)

    from apprise import Apprise
    from mlflow.utils.requirements_utils import warn_dependency_requirement_mismatches
    from sqlalchemy.orm import configure_mappers

    from support import quick
    from truegauge_tasks.freezing import scoring_code

    Apprise.instantiate("json://127.0.0.1")  # loads every plugin, and sends nothing
    warn_dependency_requirement_mismatches(["numpy"])  # lists the installed packages
    configure_mappers()
    scoring_code()
    _build_validators()
    quick.read_mlflows_migrations_once()
    quick.spare_the_collector()
    gc.enable()


_load()
