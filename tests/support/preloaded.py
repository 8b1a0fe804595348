"""All that a command would load, once, in the process that launched commands fork from."""

import gc
import importlib
import pkgutil

gc.disable()

PACKAGES = ("truegauge", "truegauge_tasks", "truegauge_flows")
LIBRARIES = (
    "mlflow.pyfunc",
    "mlflow.store.tracking.sqlalchemy_store",
    "mlflow.store.model_registry.sqlalchemy_store",
    "skops.io",
    "pytest",
)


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

    from support.quick import spare_the_collector

    Apprise.instantiate("json://127.0.0.1")  # loads every plugin, and sends nothing
    warn_dependency_requirement_mismatches(["numpy"])  # lists the installed packages
    configure_mappers()
    spare_the_collector()
    gc.enable()


_load()
