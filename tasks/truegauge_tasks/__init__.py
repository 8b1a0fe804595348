"""Everything that reads or writes: sources, our database, MLflow and alerts.

The tasks in `__all__` are public. Every submodule is private.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from truegauge_tasks.public import (
        analyse_experiment,
        gate_models,
        read_table,
        register_model,
        select_model,
        validate_model,
    )

__all__ = [
    "analyse_experiment",
    "gate_models",
    "read_table",
    "register_model",
    "select_model",
    "validate_model",
]

# Prefect and MLflow read these as they are imported. The user's own settings win.
_QUIET_DEFAULTS = {
    "DO_NOT_TRACK": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SKIP_PIP_REQUIREMENTS_CHECK": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",  # the next run tries again; this one should go on scoring
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
    # Recorded one by one, the tasks of a run take a server two seconds.
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "200",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
}
for _name, _value in _QUIET_DEFAULTS.items():
    os.environ.setdefault(_name, _value)


def __getattr__(name: str) -> Any:
    """Loaded on first use, so that `--help` does not wait for Prefect."""
    if name not in __all__:
        raise AttributeError(f"module 'truegauge_tasks' has no attribute {name!r}")
    return getattr(import_module("truegauge_tasks.public"), name)
