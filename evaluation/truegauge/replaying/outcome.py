"""What a replay found, and the policy that it recommends."""

import json
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from truegauge.arrays import Floats, Ints
from truegauge.config.project import Settings
from truegauge.config.retrain import RetrainSettings
from truegauge.data.finding import Finding
from truegauge.metrics.registry import Metric
from truegauge.policy.state import Action
from truegauge.result import Result, number

# Cheapest first, but for one thing: waiting for an alarm costs nothing until it is needed.
_PREFERENCE = ("on_drop", "never", "refresh", "always")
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

    @property
    def value(self) -> float:
        return _mean(self.values, self._sizes)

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

    @property
    def windows(self) -> int:
        return len(self.policies["never"].values)

    @property
    def recommended(self) -> str:
        """The cheapest policy that the best one does not beat by much, or beyond doubt."""
        gains = {name: self._lead(name, "never")[0] for name in _PREFERENCE}
        best = max(gains, key=lambda name: np.nan_to_num(gains[name], nan=-np.inf))
        slight = max(_SHARE_FORGONE * gains[best], self._negligible)
        for name in _PREFERENCE:
            lead, error, _ = self._lead(best, name)
            if not lead > max(slight, error):
                return name
        return best

    @property
    def settings(self) -> str:
        """The recommended policy, as lines for the project file."""
        retrain, default = self.policies[self.recommended]._settings, RetrainSettings()
        changed = {key: value for key, value in retrain if value != getattr(default, key)}
        values = {"on_alarm": retrain.on_alarm} | changed
        window, candidates = self._settings.production.window, self._settings.selection.candidates
        measured = f"window = {json.dumps(window)} and candidates = {json.dumps(candidates)}"
        lines = (f"{key} = {json.dumps(value)}" for key, value in values.items())
        return "\n".join([f"[retrain]  # replayed with {measured}", *lines])

    @property
    def summary(self) -> str:
        name = self.recommended
        chosen, never, always = (self.policies[each] for each in (name, "never", "always"))
        if math.isnan(chosen.value):
            return f"The {self._metric.label} is undefined in every window. Try another metric or window."
        advice = {
            "never": "Do not retrain automatically",
            "always": "Retrain after every window",
            "on_drop": "Retrain when the alarm fires",
            "refresh": f"Refresh every {chosen._settings.refresh} windows, and retrain when the alarm fires",
        }[name]
        others = {
            "never": f"{number(never.value)} with none",
            "always": f"{number(always.value)} with {always.retrains}",
        }
        against = " and ".join(text for other, text in others.items() if other != name)
        retrains = "1 retrain" if chosen.retrains == 1 else f"{chosen.retrains} retrains"
        return (
            f"{advice} ({name}). Over {self.windows} windows that gives {self._metric.label} "
            f"{number(chosen.value)} with {retrains}, against {against}."
        )

    def to_frame(self) -> pd.DataFrame:
        rows = {name: self._figures(name) for name in self.policies}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("policy")

    def to_dict(self) -> dict[str, Any]:
        def details(outcome: Outcome) -> dict[str, Any]:
            actions = [
                {"window": window, "kind": action.kind, "version": action.version, "reason": action.reason}
                for window, taken in outcome.actions.items()
                for action in taken
            ]
            return {"values": outcome.values.tolist(), "actions": actions}

        return {
            "metric": self.metric,
            "windows": self.windows,
            "history_rows": self.history_rows,
            "label_delay": self.label_delay,
            "policies": {name: self._figures(name) | details(each) for name, each in self.policies.items()},
            "recommended": self.recommended,
            "settings": self.settings,
            "summary": self.summary,
            "findings": [{"code": finding.code, "message": finding.message} for finding in self.findings],
        }

    @property
    def _negligible(self) -> float:
        never = self.policies["never"]
        return _NEGLIGIBLE * abs(_mean(self._metric.distance(never.values), never._sizes))

    def _table(self) -> list[list[str]]:
        """The figures as text, under a header."""
        counts = ("retrains", "fits", "promotions", "rollbacks", "alarms")
        rows = [["policy", self._metric.label, "gain over never (95%)", "share of always's gain", *counts]]
        for name in self.policies:
            figures = self._figures(name)
            gain, low, high = (number(figures[key]) for key in ("gain", "gain_low", "gain_high"))
            share = figures["share_of_gain"]
            compared = [f"{gain} ({low} to {high})", "undefined" if math.isnan(share) else f"{share:.0%}"]
            scores = [number(figures["value"]), *(["", ""] if name == "never" else compared)]
            rows.append([name, *scores, *(f"{figures[key]:,}" for key in counts)])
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
            "retrains": outcome.retrains,
            "fits": outcome.fits,
            "promotions": len(outcome.windows_with("promote")),
            "rollbacks": len(outcome.windows_with("rollback")),
            "alarms": len(outcome.windows_with("alarm")),
        }

    def _lead(self, name: str, other: str) -> tuple[float, float, float]:
        """How much nearer the ideal one policy is, the standard error, and the 95% margin.

        Neighbouring windows share models and seasons, so the error comes from the means of long runs.
        """
        ours, theirs = self.policies[name], self.policies[other]
        leads = self._metric.distance(theirs.values) - self._metric.distance(ours.values)
        defined = leads[np.isfinite(leads)]
        if len(defined) < 2:
            return _mean(leads, ours._sizes), math.nan, math.nan
        means = [run.mean() for run in np.array_split(defined, max(math.isqrt(len(defined)), 2))]
        error = float(np.std(means, ddof=1) / math.sqrt(len(means)))
        return _mean(leads, ours._sizes), error, float(stdtrit(len(means) - 1, 0.975)) * error


def _mean(values: Floats, sizes: Ints) -> float:
    defined = np.isfinite(values)
    return float(np.average(values[defined], weights=sizes[defined])) if defined.any() else math.nan
