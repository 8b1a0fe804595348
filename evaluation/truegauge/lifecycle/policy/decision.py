"""One call of `decide` in progress."""

from dataclasses import dataclass, field
from typing import Any, Literal

from truegauge.config.project import Settings
from truegauge.lifecycle.policy.state import State, Stored, Tracked

Kind = Literal[
    # To be carried out.
    "promote", "rollback", "retrain", "trial", "event", "refit",
    # For the record.
    "alarm", "resolved", "reject", "hold", "failed", "adopt", "baseline", "problem", "silence", "drift",
    "wait", "broken", "mended", "new_normal", "accept", "warning",
]  # fmt: skip


class Action(Stored):
    kind: Kind
    reason: str
    version: int | None = None
    alert: bool = False
    retrain: int | None = None  # the number of the retrain to start


@dataclass
class Decision:
    state: State
    settings: Settings
    actions: list[Action] = field(default_factory=list)

    def set(self, **changes: Any) -> None:
        self.state = self.state.but(**changes)

    def act(self, kind: Kind, reason: str, version: int | None = None, *, alert: bool = False) -> None:
        self.actions.append(Action(kind=kind, reason=reason, version=version, alert=alert))

    def reference(self, model: Tracked) -> int:
        """How many of the first windows in a model's record are its baseline."""
        return model.reference or self.settings.alarm.reference

    def dismiss_challenger(self) -> None:
        self.set(challenger=None, waiting=None, trial=None)

    def cool_down(self) -> None:
        self.set(cooldown=self.state.window + self.settings.retrain.cooldown)
