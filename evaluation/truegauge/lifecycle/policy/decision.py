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
        advice: str = "",
        alert: bool = False,
        harmless: bool = False,
    ) -> None:
        self.actions.append(
            Action(kind=kind, finding=reason, advice=advice, version=version, alert=alert, harmless=harmless)
        )

    def reference(self, model: Tracked) -> int:
        """How many of the first windows in a model's record are its baseline."""
        return model.reference or self.settings.alarm.reference

    def dismiss_challenger(self) -> None:
        self.set(challenger=None)

    def cool_down(self) -> None:
        """The automatic refresh keeps its own pace meanwhile."""
        self.set(cooldown=self.state.window + self.settings.retrain.cooldown)

    def pause(self) -> None:
        """A cooldown that the automatic refresh observes too."""
        self.cool_down()
        if self.settings.retrain.refresh == "auto":
            self.set(refreshed=max(self.state.refreshed, self.state.cooldown - 1))
