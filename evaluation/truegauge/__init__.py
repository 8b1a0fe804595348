"""How good a model really is, before and after it ships.

The names in `__all__` are the public interface. Everything in a submodule is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from truegauge.errors import InputError

if TYPE_CHECKING:
    from truegauge.auditing.api import audit
    from truegauge.comparison.api import compare
    from truegauge.experiments.api import ab_test
    from truegauge.experiments.assignment import assign_arm
    from truegauge.experiments.baseline import baseline
    from truegauge.experiments.planning import power
    from truegauge.lifecycle.replay.api import replay
    from truegauge.monitoring.alarms.drop import detect_drop
    from truegauge.selection.api import select
    from truegauge.validation.api import validate
    from truegauge.validation.sampling import sample
    from truegauge.validation.scored import score

# Loaded on first use, so that `import truegauge` and `--help` do not wait for scikit-learn.
_HOMES = {
    "ab_test": "experiments.api",
    "assign_arm": "experiments.assignment",
    "audit": "auditing.api",
    "baseline": "experiments.baseline",
    "compare": "comparison.api",
    "detect_drop": "monitoring.alarms.drop",
    "power": "experiments.planning",
    "replay": "lifecycle.replay.api",
    "sample": "validation.sampling",
    "score": "validation.scored",
    "select": "selection.api",
    "validate": "validation.api",
}

__all__ = [
    "InputError",
    "ab_test",
    "assign_arm",
    "audit",
    "baseline",
    "compare",
    "detect_drop",
    "power",
    "replay",
    "sample",
    "score",
    "select",
    "validate",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'truegauge' has no attribute {name!r}")
    return getattr(import_module(f"truegauge.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
