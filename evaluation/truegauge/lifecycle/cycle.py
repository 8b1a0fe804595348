"""What every step of the monitoring cycle works on, and the one way in which its state changes."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np

from truegauge.arrays import Array, Progress, silent
from truegauge.config.project import Settings
from truegauge.lifecycle.journal import (
    ACCEPTED_PROFILE,
    OUTLOOK,
    REFUSED_SETTINGS,
    SAFEGUARDS,
    STATE,
    Journal,
)
from truegauge.lifecycle.labelled import LabelledSamples
from truegauge.lifecycle.policy.actions import Action
from truegauge.lifecycle.policy.decide import decide, opens_a_drop
from truegauge.lifecycle.policy.evidence import Evidence, Offered
from truegauge.lifecycle.policy.state import State
from truegauge.lifecycle.production import Production, Versions
from truegauge.lifecycle.row_log import ClosedWindow, RowLog
from truegauge.lifecycle.safeguards import Safeguards
from truegauge.models.band import Band
from truegauge.monitoring.columns.drift import Profile
from truegauge.monitoring.estimates.outlook import Outlook


@dataclass(frozen=True)
class Cycle:
    settings: Settings  # as the project file has them. See `settings_in_force`.
    log: RowLog
    journal: Journal
    versions: Versions
    clock: Callable[[], float]  # seconds since 1970
    progress: Progress = silent

    def transaction(self) -> AbstractContextManager[object]:
        return self.journal.transaction()

    def state(self) -> State:
        return self.journal.recall(STATE) or State()

    def safeguards(self) -> Safeguards:
        return Safeguards.of(self.settings, self.journal.recall(SAFEGUARDS))

    def settings_in_force(self) -> Settings:
        """The project file's, less any loosening of a safeguard that nobody has accepted."""
        return self.safeguards().applied_to(self.settings)

    def keep_safeguards(self, *, repeat: bool = False) -> Settings:
        """Remember those in force, and return the settings with them.

        A file that loosens one is put on the record, with an alert. `repeat` records it again, without one.
        """
        with self.transaction():
            safeguards = self.safeguards()
            self.journal.remember(SAFEGUARDS, safeguards.in_force)
            if refusal := safeguards.refusal:
                is_news = refusal != self.journal.recall(REFUSED_SETTINGS)
                if is_news or repeat:
                    self.record(
                        "safeguard", f"{refusal} To do so: truegauge accept --settings", alert=is_news
                    )
                    self.journal.remember(REFUSED_SETTINGS, refusal)
        return safeguards.applied_to(self.settings)

    def production(self) -> Production:
        with self.transaction():
            return Production.of(self.state(), self.versions, self.settings_in_force())

    def tell(self, *evidence: Evidence, closing: int = 0) -> list[State]:
        """Decide on each piece in turn, and keep what is decided. Returns the state before and after each.

        `closing` is the window that the evidence comes from, if the policy has yet to hear of that.
        """
        with self.transaction():
            settings = self.keep_safeguards(repeat=any(isinstance(piece, Offered) for piece in evidence))
            states = [self.state()]
            for piece in evidence:
                after, actions = decide(states[-1], piece, settings)
                if opens_a_drop(states[-1], after):  # once more with its cause, so that the alert gives it
                    production = Production.of(after, self.versions, settings)
                    cause = LabelledSamples(self.log, self.versions, production).cause()
                    after, actions = decide(states[-1], piece, settings, cause)
                states.append(after)
                for action in actions:
                    self.journal.record(action, max(after.window, closing))
            if states[-1] != states[0]:
                self.journal.remember(STATE, states[-1])
        return states

    def record(self, kind: str, reason: str, version: int | None = None, *, alert: bool = False) -> None:
        """Put something on the record that changes no state."""
        with self.transaction():
            action = Action(kind=kind, finding=reason, version=version, alert=alert)
            self.journal.record(action, self.state().window)

    def latest_windows(self, state: State, count: int) -> list[ClosedWindow]:
        return self.log.windows(state.window - count + 1, state.window)

    def outlook(self, state: State) -> Outlook:
        """What was last seen of the open windows."""
        return (self.journal.recall(OUTLOOK) or Outlook()).after(state.window)

    def profile(self, production: Production) -> Profile | None:
        """What drift is measured against: the champion's training rows, unless later ones were accepted."""
        accepted = self.journal.recall(ACCEPTED_PROFILE)
        if accepted and accepted.version == production.champion:
            return accepted.profile
        return production.record.profile

    def bands(self, versions: Array) -> dict[int, Band]:
        """The prediction intervals of those of these versions that have any."""
        records = {version: self.versions.record(version) for version in np.unique(versions).tolist()}
        return {version: record.band for version, record in records.items() if record and record.band}
