"""One call of `decide` in progress."""

from dataclasses import dataclass, field
from typing import Any

from truegauge.config.project import Settings
from truegauge.lifecycle.policy.actions import Action
from truegauge.lifecycle.policy.state import State, Tracked


@dataclass
class Decision:
    state: State
    settings: Settings
    actions: list[Action] = field(default_factory=list)

    def set(self, **changes: Any) -> None:
        self.state = self.state.but(**changes)

    def act(
        self,
        kind: str,
        reason: str,
        version: int | None = None,
        *,
        alert: bool = False,
        harmless: bool = False,
    ) -> None:
        self.actions.append(Action(kind=kind, reason=reason, version=version, alert=alert, harmless=harmless))

    def reference(self, model: Tracked) -> int:
        """How many of the first windows in a model's record are its baseline."""
        return model.reference or self.settings.alarm.reference

    def dismiss_challenger(self) -> None:
        self.set(challenger=None)

    def retry_refresh(self, *, at_window: int) -> None:
        """Make the next refresh due then, as the second try of the last."""
        every = self.settings.retrain.refresh or 0
        self.set(refreshed=at_window - every, retried=self.state.started + 1)

    def cool_down(self) -> None:
        self.set(cooldown=self.state.window + self.settings.retrain.cooldown)
