"""The settings that guard the champion. The store remembers them, so that a stale checkout cannot drop one.

A project file tightens them at once, and loosens them only when a person accepts that.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from truegauge.config.project import Settings
from truegauge.wording import enumerated

Guarded = dict[str, Any]  # by key in the project file

# Whether a change tightens. Neither a trial nor an approval implies the other.
_TIGHTENS: dict[str, Callable[[Any, Any], bool]] = {
    "promotion.mode": lambda old, new: old == "automatic",
    "promotion.follow_alias": lambda old, new: not new,
    "retrain.gate": lambda old, new: new,
    "retrain.rollback": lambda old, new: new,
    "alarm.tolerance": lambda old, new: new < old,
}


@dataclass(frozen=True)
class Safeguards:
    asked: Guarded  # by the project file
    in_force: Guarded

    @classmethod
    def of(cls, settings: Settings, remembered: Guarded | None) -> "Safeguards":
        asked = {key: attrgetter(key)(settings) for key in _TIGHTENS}
        kept = {key: old for key, old in (remembered or {}).items() if not _TIGHTENS[key](old, asked[key])}
        return cls(asked, asked | kept)

    @property
    def loosened(self) -> list[str]:
        """The keys whose value in the project file is not in force."""
        return [key for key, value in self.asked.items() if value != self.in_force[key]]

    def applied_to(self, settings: Settings) -> Settings:
        for key in self.loosened:
            name, field = key.split(".")
            section = getattr(settings, name).model_copy(update={field: self.in_force[key]})
            settings = settings.model_copy(update={name: section})
        return settings

    @property
    def changes(self) -> str:
        """What accepting the project file would change, in words."""
        return enumerated(
            [
                f"{key} from {json.dumps(self.in_force[key])} to {json.dumps(self.asked[key])}"
                for key in self.loosened
            ]
        )

    @property
    def refusal(self) -> str | None:
        if not self.loosened:
            return None
        return f"The project file changes {self.changes}, which is not in force until a person accepts it."
