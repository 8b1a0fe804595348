"""The order of the steps: Prefect flows and the command line."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import truegauge_tasks  # noqa: F401  (turns telemetry off before Prefect is imported)

if TYPE_CHECKING:
    from truegauge_flows.evaluate import evaluate_flow
    from truegauge_flows.monitor import monitor_flow
    from truegauge_flows.retrain import retrain_flow

__all__ = ["evaluate_flow", "monitor_flow", "retrain_flow"]


def __getattr__(name: str) -> Any:
    """Loaded on first use, so that `--help` does not wait for Prefect."""
    if name not in __all__:
        raise AttributeError(f"module 'truegauge_flows' has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{name.removesuffix('_flow')}"), name)
