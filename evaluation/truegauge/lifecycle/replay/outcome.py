"""What a replay found, and the policy that it recommends."""

import json
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from truegauge.arrays import Floats, Ints
from truegauge.comparison.difference import by_long_runs
from truegauge.config.production import RetrainSettings
from truegauge.config.project import Settings
from truegauge.data.finding import Finding
from truegauge.lifecycle.policy.actions import Action
from truegauge.metrics.metric import Metric
from truegauge.monitoring.estimates.track_record import Checked
from truegauge.monitoring.records import ExpectedScore
from truegauge.result import Result
from truegauge.wording import alike, counted, number, span

_FEWEST_WINDOWS = 10  # for any advice, beyond those that wait for the first labels
_SHARE_FORGONE = 0.3  # of the best policy's gain, for the sake of fewer retrains
_NEGLIGIBLE = 0.01  # of the distance from the ideal


@dataclass(frozen=True, eq=False)
class Outcome:
    """How one policy fared. `actions` are listed by the window whose closing led to them."""

    values: Floats  # the serving model's score in each window
    retrains: int
    fits: int
    actions: dict[int, tuple[Action, ...]]
    _sizes: Ints
    _settings: RetrainSettings
    estimates: tuple[ExpectedScore | None, ...] = ()  # of each of `values`, when its window was scored
    losses: Floats = field(default_factory=lambda: np.empty(0))  # its Brier score or RMSE in each window
    held: int = 0  # windows in which a broken column made retraining wait

    @property
    def loss(self) -> float:
        return _mean(self.losses, self._sizes) if len(self.losses) else math.nan

    @property
    def value(self) -> float:
        return _mean(self.values, self._sizes)

    @property
    def _checked(self) -> list[Checked]:
        pairs = enumerate(zip(self.estimates, self.values.tolist(), strict=False), 1)
        return [Checked(each, real, window) for window, (each, real) in pairs if each and math.isfinite(real)]

    def windows_with(self, kind: str) -> list[int]:
        """The windows at which an action of that kind was taken, after the first model's."""
        return [w for w, actions in self.actions.items() if w and any(a.kind == kind for a in actions)]


@dataclass(frozen=True, repr=False, eq=False)
class Replay(Result):
    """Each retraining policy's score and cost on one history."""

    metric: str
    policies: dict[str, Outcome]
    history_rows: int
    label_delay: int
    findings: tuple[Finding, ...]
    _metric: Metric
    _settings: Settings
    _loss: str = "loss"

    @property
    def windows(self) -> int:
        return len(self.policies["never"].values)

    @property
    def recommended(self) -> str:
        """The cheaper of the two safe policies, unless the other gains much more.

        `never` and `always` switch a safeguard off, so they must be ahead beyond doubt.
        """
        if self._too_short:
            own = self._settings.retrain
            if own.refresh:
                return "refresh"
            return "on_drop" if own.on_alarm else "never"
        lead, error, _ = self._lead("refresh", "on_drop")
        safe = "refresh" if lead > max(self._slight, error) else "on_drop"
        if all(self._clearly_ahead("always", other) for other in ("refresh", "on_drop", "never")):
            return "always"
        return "never" if self._clearly_ahead("never", safe) else safe

    @property
    def conclusive(self) -> bool:
        """Whether the recommendation holds throughout the 95% intervals."""
        if self._too_short:
            return False
        lead, _, margin = self._lead("refresh", "on_drop")
        return {"refresh": lead > margin, "on_drop": lead + margin <= self._slight}.get(
            self.recommended, True
        )

    @property
    def settings(self) -> str:
        """The recommended policy, as lines for the project file."""
        retrain = self._settings.retrain if self._too_short else self.policies[self.recommended]._settings
        changed = {key: value for key, value in retrain if value != getattr(RetrainSettings(), key)}
        values = {"on_alarm": retrain.on_alarm} | changed
        window, candidates = self._settings.production.window, self._settings.selection.candidates
        basis = f"replayed with window = {json.dumps(window)} and candidates = {json.dumps(candidates)}"
        if self._too_short:
            basis = "unchanged: too few windows for advice"
        lines = (f"{key} = {json.dumps(value)}" for key, value in values.items())
        return "\n".join([f"[retrain]  # {basis}", *lines])

    @property
    def summary(self) -> str:
        return " ".join(self._advice_and_evidence)

    @property
    def _advice_and_evidence(self) -> tuple[str, str]:
        name = self.recommended
        chosen, never, always = (self.policies[each] for each in (name, "never", "always"))
        if math.isnan(chosen.value):
            return f"The {self._metric.label} is undefined in every window.", "Try another metric or window."
        if self._too_short:
            return (
                f"Too few windows to tell the policies apart: {self._scored} have a score, and it takes "
                f"{_FEWEST_WINDOWS + self.label_delay}.",
                "Change nothing on this evidence. Try a smaller window or start, or a longer history.",
            )
        every = chosen._settings.refresh
        pace = "at its own pace" if every == "auto" else f"every {every} windows"
        advice = {
            "never": "Do not retrain automatically",
            "always": "Retrain after every window",
            "on_drop": "Retrain when the alarm fires",
            "refresh": f"Refresh {pace}, and retrain when the alarm fires",
        }[name]
        others = {
            "never": f"{number(never.value)} with none",
            "always": f"{number(always.value)} with {always.retrains}",
        }
        against = " and ".join(text for other, text in others.items() if other != name)
        retrains = counted(chosen.retrains, "retrain")
        headline, doubt = f"{advice} ({name}).", ""
        if not self.conclusive:
            headline = f"This history does not settle it. The best guess: {advice.lower()} ({name})."
            lead, _, margin = self._lead("refresh", "on_drop")
            doubt = (
                "The gain of refresh over on_drop may be anything from "
                f"{span(lead - margin, lead + margin)}. "
            )
        loss = ""
        if name != "never" and never.loss > 0:
            loss = (
                f" The {self._loss} that it serves is {chosen.loss / never.loss:.2f} times that of never "
                "retraining."
            )
        if self._gain_may_be_chance:
            loss += " Its gain over never retraining may be chance."
        held = ""
        if chosen.held and name != "never":
            held = f" Retraining waited for broken columns or labels in {counted(chosen.held, 'window')}."
        return (
            headline,
            f"{doubt}Over {self.windows} windows that gives {self._metric.label} "
            f"{number(chosen.value)} with {retrains}, against {against}.{loss}{held}",
        )

    def to_frame(self) -> pd.DataFrame:
        """A row for each policy, with its score, its gain over never retraining, and its cost.

        Example:
            >>> import truegauge as tg
            >>> from sklearn.datasets import make_regression
            >>> X, y = make_regression(600, n_features=3, noise=10, random_state=0)
            >>> replay = tg.replay(X, y, window=100, start=3, candidates=["ridge"])
            >>> replay.to_frame()["retrains"].to_dict()
            {'never': 0, 'always': 3, 'on_drop': 0, 'refresh': 0}
        """
        rows = {name: self._figures(name) for name in self.policies}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("policy")

    def to_dict(self) -> dict[str, Any]:
        """The recommendation and each policy's course as plain values, ready for JSON.

        Example:
            >>> import truegauge as tg
            >>> from sklearn.datasets import make_regression
            >>> X, y = make_regression(600, n_features=3, noise=10, random_state=0)
            >>> replay = tg.replay(X, y, window=100, start=3, candidates=["ridge"])
            >>> list(replay.to_dict()["policies"])
            ['never', 'always', 'on_drop', 'refresh']
        """

        def details(outcome: Outcome) -> dict[str, Any]:
            actions = [
                {"window": window, "kind": action.kind, "version": action.version, "reason": action.finding}
                for window, taken in outcome.actions.items()
                for action in taken
            ]
            estimates = [each.to_dict() if each else None for each in outcome.estimates]
            return {"values": outcome.values.tolist(), "estimates": estimates, "actions": actions}

        return {
            "metric": self.metric,
            "windows": self.windows,
            "history_rows": self.history_rows,
            "label_delay": self.label_delay,
            "policies": {name: self._figures(name) | details(each) for name, each in self.policies.items()},
            "recommended": self.recommended,
            "conclusive": self.conclusive,
            "settings": self.settings,
            "summary": self.summary,
            "findings": [{"code": finding.code, "message": finding.message} for finding in self.findings],
        }

    @property
    def _gain_may_be_chance(self) -> bool:
        gain, _, margin = self._lead(self.recommended, "never")
        return 0 < gain <= margin

    @property
    def _scored(self) -> int:
        return int(np.isfinite(self.policies["never"].values).sum())

    @property
    def _too_short(self) -> bool:
        return self._scored < _FEWEST_WINDOWS + self.label_delay

    @property
    def _slight(self) -> float:
        """A lead that is not worth more retrains."""
        best = max(np.nan_to_num(self._lead(name, "never")[0]) for name in self.policies)
        return float(max(_SHARE_FORGONE * best, self._negligible))

    def _clearly_ahead(self, name: str, other: str) -> bool:
        lead, _, margin = self._lead(name, other)
        return lead > max(self._slight, margin)

    @property
    def _negligible(self) -> float:
        never = self.policies["never"]
        return _NEGLIGIBLE * abs(_mean(self._metric.distance(never.values), never._sizes))

    def _table(self) -> list[list[str]]:
        """The figures as text, under a header."""
        counts = ("retrains", "fits", "promotions", "rollbacks", "alarms")
        rows = [
            [
                "policy",
                self._metric.label,
                "gain over never (95%)",
                "share of always's gain",
                f"served {self._loss}",
                *counts,
            ]
        ]
        for name in self.policies:
            figures = self._figures(name)
            gain, low, high = alike(figures["gain"], figures["gain_low"], figures["gain_high"])
            share = figures["share_of_gain"]
            compared = [f"{gain} ({low} to {high})", "undefined" if math.isnan(share) else f"{share:.0%}"]
            scores = [number(figures["value"]), *(["", ""] if name == "never" else compared)]
            rows.append([name, *scores, number(figures["loss"]), *(f"{figures[key]:,}" for key in counts)])
        return rows

    def _figures(self, name: str) -> dict[str, float]:
        outcome = self.policies[name]
        gain, _, margin = self._lead(name, "never")
        full, error, _ = self._lead("always", "never")
        return {
            "value": outcome.value,
            "gain": gain,
            "gain_low": gain - margin,
            "gain_high": gain + margin,
            # A share of a gain that may be nothing would be noise.
            "share_of_gain": gain / full if full > max(error, self._negligible) else math.nan,
            "loss": outcome.loss,
            "retrains": outcome.retrains,
            "fits": outcome.fits,
            "promotions": len(outcome.windows_with("promote")),
            "rollbacks": len(outcome.windows_with("rollback")),
            "alarms": len(outcome.windows_with("alarm")),
            "held": outcome.held,
        }

    def _lead(self, name: str, other: str) -> tuple[float, float, float]:
        """How much nearer the ideal one policy is, the standard error, and the 95% margin."""
        ours, theirs = self.policies[name], self.policies[other]
        found = by_long_runs(self._metric.shortfall(theirs.values, ours.values), ours._sizes)
        return found.shortfall, found.error, found.reach()


def _mean(values: Floats, sizes: Ints) -> float:
    defined = np.isfinite(values)
    return float(np.average(values[defined], weights=sizes[defined])) if defined.any() else math.nan
