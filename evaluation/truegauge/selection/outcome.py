"""The result of a selection."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Floats, Ints
from truegauge.comparison.rates import GroupRates
from truegauge.data.columns import unique_names
from truegauge.data.dataset import Dataset
from truegauge.data.finding import Finding
from truegauge.data.frames import as_frame, feature_frame
from truegauge.data.table import Table, find_columns
from truegauge.errors import InputError
from truegauge.metrics.metric import Metric
from truegauge.metrics.predictions import Predictions
from truegauge.models.model import Model
from truegauge.models.recipe import Recipe
from truegauge.result import Result
from truegauge.selection.segments import rates_of
from truegauge.selection.trials import Trial
from truegauge.validation.intervals import Estimate
from truegauge.validation.plan import Plan
from truegauge.wording import number

EstimateMethod = Literal["bbc", "test", "nested"]

# The findings under which the estimate is no promise for new rows.
FLATTERING = ("leak", "shuffled_dates", "in_sample_technique", "repeated_rows", "ungrouped", "steered_search")

_HOW: dict[EstimateMethod, str] = {
    "bbc": "corrected for selection bias",
    "test": "measured on test rows that had no part in the choice",
    "nested": "measured by repeating the whole selection inside each outer fold",
}


@dataclass(frozen=True, eq=False)
class Candidate:
    """A line of the leaderboard: one candidate at its best settings."""

    recipe: Recipe
    metrics: dict[str, Estimate]
    training: float  # the deciding metric on the rows that it was fitted on
    tied_with_winner: bool  # False for the winner itself
    failed: int  # fits
    dropped: bool = False  # it lost clearly on the first resamples, and its scores are carried on from those

    @property
    def name(self) -> str:
        return self.recipe.candidate

    @property
    def params(self) -> dict[str, Any]:
        return self.recipe.params

    @property
    def sole_member(self) -> str | None:
        """The candidate that has all of a blend's weight, if one has."""
        members = self.recipe.members
        return members[0].candidate if len(members) == 1 else None

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "params": self.params,
            "metrics": {name: estimate.to_dict() for name, estimate in self.metrics.items()},
            "training": self.training if math.isfinite(self.training) else None,
            "tied_with_winner": self.tied_with_winner,
            "failed": self.failed,
            "dropped": self.dropped,
        }


@dataclass(frozen=True, repr=False, eq=False)
class Selection(Result):
    """The result of `select`: the `winner`, its `estimate` on new rows, and all the `candidates`."""

    dataset: Dataset
    metric: Metric
    plan: Plan
    candidates: tuple[Candidate, ...]  # best first; those with no score last
    winner: Candidate
    estimate: Estimate  # of the winner on new rows, free of selection bias
    estimate_method: EstimateMethod
    model: Model  # the winner, refitted on all rows
    out_of_sample: Predictions  # the winner's, one for each of out_of_sample_rows
    out_of_sample_rows: Ints
    trials: tuple[Trial, ...]  # in the order tried
    fits: int
    findings: tuple[Finding, ...] = ()
    labels: Array | None = None  # the classes as a Python caller gave them, where they are not text

    @property
    def blocked(self) -> str | None:
        """Why the model may not serve unless a person promotes it."""
        return " ".join(finding.message for finding in self.findings if finding.blocks_promotion) or None

    @property
    def _flattery(self) -> Finding | None:
        return next((finding for finding in self.findings if finding.code in FLATTERING), None)

    @property
    def _rates(self) -> list[GroupRates]:
        return rates_of(self.dataset, self.out_of_sample_rows, self.out_of_sample)

    @property
    def estimate_note(self) -> str:
        """How the estimate was made, as a clause."""
        alone = self.estimate_method == "bbc" and len(self.trials) == 1
        return f"measured by {self.plan.label}" if alone else _HOW[self.estimate_method]

    @property
    def _interval_note(self) -> str:
        return "" if self.estimate_method == "test" else self.plan.interval_note

    @property
    def summary(self) -> str:
        figure = f"{self.metric.label} {self.estimate}"
        promise = f"Expect {figure} on new rows, {self.estimate_note}."
        if self._flattery:
            promise = f"It scored {figure}, {self.estimate_note}, but new rows may score worse."
        sentences = [f"{self.winner.name} wins.", promise]
        if self._interval_note:
            sentences.append(self._interval_note)
        if tied := [candidate.name for candidate in self.candidates if candidate.tied_with_winner]:
            sentences.append(f"It is not significantly better than {' or '.join(tied)}.")
        if self.model.threshold is not None:
            positive, threshold = self.model.schema.positive, number(self.model.threshold)
            sentences.append(f"It predicts {positive!r} at a probability of {threshold} or more.")
        elif self.model.schema.positive is not None:
            sentences.append(f"The positive class is {self.model.schema.positive!r}.")
        if band := self.model.recipe.band:
            sentences.append(f"Its predictions come with {band.level * 100:g}% intervals.")
        if self.findings:
            sentences.append(f"See the findings: {', '.join(dict.fromkeys(f.code for f in self.findings))}.")
        return " ".join(sentences)

    def predict(self, X: Any) -> Array:
        """The winner's labels or numbers for new rows, with the threshold applied.

        Args:
            X: New rows, with the columns that the winner learned from.

        Example:
            >>> import truegauge as tg
            >>> from sklearn.datasets import load_wine
            >>> X, y = load_wine(return_X_y=True)
            >>> selection = tg.select(X, y, candidates=["baseline", "naive_bayes"], technique="kfold")
            >>> selection.predict(X[[0, 100, 170]]).tolist()
            [0, 1, 2]
        """
        predicted = self._predict(X).predicted
        return self._classes[predicted] if len(self._classes) else predicted

    def predict_proba(self, X: Any) -> pd.DataFrame:
        """The winner's probabilities for new rows, with a column for each class.

        Args:
            X: New rows, with the columns that the winner learned from.

        Example:
            >>> import truegauge as tg
            >>> from sklearn.datasets import load_wine
            >>> X, y = load_wine(return_X_y=True)
            >>> selection = tg.select(X, y, candidates=["baseline", "naive_bayes"], technique="kfold")
            >>> selection.predict_proba(X[:1]).round(2)
                 0    1    2
            0  1.0  0.0  0.0
        """
        if not self.model.gives_probabilities:
            raise InputError(f"The winner, {self.winner.name}, gives no probabilities.", "Use predict.")
        probabilities: Floats | None = self._predict(X).probabilities
        return pd.DataFrame(probabilities, X.index if isinstance(X, pd.DataFrame) else None, self._classes)

    def predict_interval(self, X: Any) -> pd.DataFrame:
        """The winner's `prediction` for new rows, with the `low` and `high` of its interval.

        Args:
            X: New rows, with the columns that the winner learned from.

        Example:
            >>> import truegauge as tg
            >>> from sklearn.datasets import load_diabetes
            >>> X, y = load_diabetes(return_X_y=True)
            >>> selection = tg.select(X, y, candidates=["ridge"], technique="kfold", interval=0.9)
            >>> selection.predict_interval(X[:1]).round(-1)
               prediction    low   high
            0       210.0  120.0  300.0
        """
        band = self.model.recipe.band
        if band is None:
            raise InputError(
                "This selection has no intervals.", "Ask for them, as in select(X, y, interval=0.9)."
            )
        predicted = self.predict(X)
        low, high = band.around(predicted)
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame({"prediction": predicted, "low": low, "high": high}, index)

    @property
    def _classes(self) -> Array:
        return np.array(self.model.schema.classes, object) if self.labels is None else self.labels

    def _predict(self, X: Any) -> Predictions:
        frame, schema = as_frame(X), self.model.schema
        if frame is not None:  # other columns may be of any kind
            frame = frame.set_axis(unique_names(frame.columns), axis=1)
            X = pd.DataFrame(find_columns(frame.reset_index(drop=True), schema.features, schema.features))
        return self.model.score(Table.of(feature_frame(X).reset_index(drop=True), schema))

    def to_frame(self) -> pd.DataFrame:
        """The leaderboard: a row for each candidate, the best first.

        Example:
            >>> import truegauge as tg
            >>> from sklearn.datasets import load_wine
            >>> X, y = load_wine(return_X_y=True)
            >>> selection = tg.select(X, y, candidates=["baseline", "naive_bayes"], technique="kfold")
            >>> list(selection.to_frame().index)
            ['naive_bayes', 'baseline']
        """

        def line(candidate: Candidate) -> dict[str, Any]:
            deciding, *others = candidate.metrics.items()
            first = {deciding[0]: deciding[1].value, "low": deciding[1].low, "high": deciding[1].high}
            rest = {name: estimate.value for name, estimate in others}
            return first | {"training": candidate.training, "tied": candidate.tied_with_winner} | rest

        names = pd.Index([candidate.name for candidate in self.candidates], name="candidate")
        return pd.DataFrame([line(candidate) for candidate in self.candidates], names)

    def to_dict(self) -> dict[str, Any]:
        """The winner, the leaderboard and the findings as plain values, ready for JSON.

        Example:
            >>> import truegauge as tg
            >>> from sklearn.datasets import load_wine
            >>> X, y = load_wine(return_X_y=True)
            >>> selection = tg.select(X, y, candidates=["baseline", "naive_bayes"], technique="kfold")
            >>> selection.to_dict()["winner"]
            'naive_bayes'
        """
        schema = self.dataset.schema
        return {
            "task": schema.task,
            "rows": len(self.dataset),
            "features": len(schema.features),
            "positive": schema.positive,
            "metric": self.metric.name,
            "technique": self.plan.technique,
            "technique_label": self.plan.label,
            "technique_reason": self.plan.reason,
            "winner": self.winner.name,
            "estimate": self.estimate.to_dict(),
            "estimate_method": self.estimate_method,
            "threshold": self.model.threshold,
            "calibration": self.model.recipe.calibration,
            "interval": self.model.recipe.band and self.model.recipe.band.level,
            "blocked": self.blocked,
            "candidates": [candidate.to_dict() for candidate in self.candidates],
            "trials": [trial.to_dict() for trial in self.trials],
            "rates": [each.to_dict() for each in self._rates],
            "findings": [dict(vars(finding)) for finding in self.findings],
        }
