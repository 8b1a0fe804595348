"""The result of validating one estimator."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from truegauge.arrays import Array, Floats
from truegauge.errors import InputError, unknown_name
from truegauge.metrics.metric import Metric
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.score import score_blocks
from truegauge.validation.intervals import Estimate, Estimates
from truegauge.validation.plan import Plan
from truegauge.validation.techniques import TECHNIQUES, FitResults, OutOfSample

LOW_AUC = "By leave_one_out, a weak model's AUC runs low: leaving a row out makes its own class rarer."


@dataclass(frozen=True, repr=False, eq=False)
class Validation(Estimates):
    """`validation["roc_auc"]` is that metric's Estimate."""

    evidence: FitResults
    metrics: tuple[Metric, ...]
    fits: int
    batched: int  # how many of the fits were computed together
    failures: tuple[str, ...]  # a message for each failed fit
    unavailable: tuple[str, ...] = ()  # metrics that need probabilities, of a model that gives none
    positive: Any = None

    @property
    def plan(self) -> Plan:
        return self.evidence.plan

    @property
    def technique(self) -> str:
        return self.plan.technique

    @property
    def failed(self) -> int:
        return len(self.failures)

    @property
    def scores(self) -> dict[str, Floats]:
        """By metric, each resample's score on the rows that it left out."""
        return self.evidence.scores["test"]

    @property
    def out_of_sample(self) -> OutOfSample:
        return self.evidence.out_of_sample

    @property
    def apparent(self) -> dict[str, float]:
        """By metric, the score of the fit on all rows on those same rows. NaN without such a fit."""
        return {
            metric.name: np.nan if metric.name in self.unavailable else self.evidence.apparent(metric)
            for metric in self.metrics
        }

    def as_technique(self, technique: str) -> "Validation":
        """Another bootstrap estimate from the same fits. Those of bootstrap_optimism serve all five.

        Args:
            technique: The name of a bootstrap technique.

        Example:
            >>> import truegauge as tg
            >>> from sklearn.datasets import load_breast_cancer
            >>> from sklearn.naive_bayes import GaussianNB
            >>> X, y = load_breast_cancer(return_X_y=True)
            >>> result = tg.validate(GaussianNB(), X, y, technique="bootstrap_optimism(50)")
            >>> round(result.as_technique("bootstrap_632")["roc_auc"].value, 2)
            0.99
        """
        if technique not in TECHNIQUES:
            raise unknown_name("technique", technique, TECHNIQUES)
        wanted, evidence = TECHNIQUES[technique], self.evidence
        fitted = set(wanted.views) <= set(evidence.scores) and (
            evidence.whole is not None or not wanted.fits_all_rows
        )
        if not (fitted and technique.startswith("bootstrap") and self.technique.startswith("bootstrap")):
            raise InputError(
                f"The fits of {self.technique} do not give {technique}.",
                "Those of bootstrap_optimism give every bootstrap estimate.",
            )
        plan = replace(
            self.plan, technique=technique, label=self.plan.label.replace(self.technique, technique)
        )
        return replace(self, evidence=replace(evidence, plan=plan))

    @property
    def summary(self) -> str:
        first = self.metrics[0]
        sentences = [f"By {self.plan.label}, {first.label} is {self[first.name]}.", self.plan.reason]
        if self.plan.interval_note:
            sentences.append(self.plan.interval_note)
        if self.failures:
            sentences.append(f"{self.failed} of {self.fits} fits failed; the first with {self.failures[0]}")
        if self.technique == "leave_one_out" and any(each.name == "roc_auc" for each in self.metrics):
            sentences.append(LOW_AUC)
        if self.memorises:
            sentences.append(
                f"The model reproduces its training rows, which flatters {self.technique}; use bootstrap_oos."
            )
        return " ".join(sentences) + self._positive_note

    def to_dict(self) -> dict[str, Any]:
        """The technique, the count of fits and every metric's estimate as plain values, ready for JSON.

        Example:
            >>> import truegauge as tg
            >>> from sklearn.datasets import load_breast_cancer
            >>> from sklearn.naive_bayes import GaussianNB
            >>> X, y = load_breast_cancer(return_X_y=True)
            >>> tg.validate(GaussianNB(), X, y, technique="kfold").to_dict()["label"]
            'kfold(10)'
        """
        return {
            "technique": self.technique,
            "label": self.plan.label,
            "reason": self.plan.reason,
            **super().to_dict(),
            "fits": self.fits,
            "failed": self.failed,
        }

    def _estimate(self, metric: Metric) -> Estimate:
        if self.failed == self.fits:
            return Estimate(np.nan, note=f"every fit failed; the first with {self.failures[0]}")
        if metric.name in self.unavailable:
            return Estimate(np.nan, note="the model gives no probabilities")
        return TECHNIQUES[self.technique].combine(self.evidence, metric)

    @property
    def memorises(self) -> bool:
        whole, held_out = self.evidence.whole, self.out_of_sample.predictions
        if whole is None or not TECHNIQUES[self.technique].fits_all_rows or not len(held_out):
            return False
        seen, unseen = (np.isclose(each.truth, each.predicted).mean() for each in (whole, held_out))
        return bool(seen > 0.99 and unseen < 0.9)


def from_held_out(plan: Plan, truth: Array, held_out: OutOfSample, metrics: Sequence[Metric]) -> Validation:
    """A Validation of predictions that were made outside the engine."""
    evidence = FitResults(plan, truth, {"test": _scores(held_out, metrics)}, held_out, None)
    return Validation(evidence, tuple(metrics), len(held_out), 0, ())


def _scores(held_out: OutOfSample, metrics: Sequence[Metric]) -> dict[str, Floats]:
    blocks = score_blocks(metrics, held_out.predictions, held_out.starts)
    return {name: np.array([each.value for each in found]) for name, found in blocks.items()}


def join(parts: Sequence[Validation], plan: Plan) -> Validation:
    """One Validation from runs of consecutive parts of `plan`, from its first resample on."""
    first = parts[0].evidence
    scores = {
        view: {
            name: np.concatenate([part.evidence.scores[view][name] for part in parts]) for name in by_metric
        }
        for view, by_metric in first.scores.items()
    }
    complete = [len(part.out_of_sample) == len(part.plan.resamples) for part in parts]
    kept = parts if all(complete) else parts[: complete.index(False) + 1]
    evidence = FitResults(
        plan.first(sum(len(part.plan.resamples) for part in parts)),
        first.truth,
        scores,
        OutOfSample.join([part.out_of_sample for part in kept]),
        next((part.evidence.whole for part in parts if part.evidence.whole is not None), None),
    )
    return replace(
        parts[0],
        evidence=evidence,
        fits=sum(part.fits for part in parts),
        batched=sum(part.batched for part in parts),
        failures=tuple(message for part in parts for message in part.failures),
    )


def relabelled(validation: Validation, labels: Callable[[Predictions], Array]) -> Validation:
    """The same fits with other predicted classes, as from a tuned threshold, scored on the kept resamples.

    The ordinary and optimism bootstraps and the jackknife keep no predictions for their training
    rows, so they give way to the out-of-sample estimate.
    """
    evidence, kept, plan = validation.evidence, validation.out_of_sample, validation.plan
    kept = replace(kept, predictions=replace(kept.predictions, predicted=labels(kept.predictions)))
    scores = _scores(kept, validation.metrics)
    if len(TECHNIQUES[plan.technique].views) > 1:
        name = "leave_one_out" if plan.technique == "jackknife" else "bootstrap_oos"
        plan = replace(plan, technique=name, label=plan.label.replace(plan.technique, name))
    whole = evidence.whole and replace(evidence.whole, predicted=labels(evidence.whole))
    return replace(
        validation, evidence=FitResults(plan.first(len(kept)), evidence.truth, {"test": scores}, kept, whole)
    )
