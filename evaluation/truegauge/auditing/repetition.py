"""One repetition: a sample, what each technique says of its model, and how that model really does."""

import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from truegauge.config.validation import ValidationSettings
from truegauge.data.dataset import Dataset
from truegauge.errors import InputError
from truegauge.metrics.metric import Metric
from truegauge.validation.engine import Fitter, Validation, prepare
from truegauge.validation.intervals import Estimate
from truegauge.validation.plan import Plan, make_plan
from truegauge.validation.techniques import TECHNIQUES


@dataclass(frozen=True)
class Repetition:
    """Plain lists, to be kept as JSON. An undefined number is NaN."""

    truth: list[float]  # by metric
    estimates: list[list[list[float]]]  # by technique and metric: value, low, high
    fits: list[int]  # by technique, were it run alone
    failed: list[int]
    reasons: dict[str, str]  # why a gap is undefined, by "technique metric"


def repeat(
    estimator: Any,
    rows: Dataset,
    sampled: int,
    techniques: Sequence[str],
    metrics: Sequence[Metric],
    seed: int,
) -> Repetition:
    """The first `sampled` of `rows` are the sample, and the rest are unseen."""
    whole_sample = make_plan(
        rows.y, rows.schema.task, ValidationSettings(), seed=seed, resamples=[np.arange(sampled)]
    )
    truth = fitter_for(estimator, rows).run(whole_sample, metrics)
    found = _validate(estimator, rows.take(slice(sampled)), techniques, metrics, seed)
    estimates = [[_estimate(each, metric) for metric in metrics] for each in found]
    reasons = {}
    for technique, by_metric in zip(techniques, estimates, strict=True):
        for metric, estimate in zip(metrics, by_metric, strict=True):
            if np.isnan(truth[metric.name].value):
                reasons[f"{technique} {metric.name}"] = f"on the unseen rows, {truth[metric.name].note}"
            elif np.isnan(estimate.value):
                reasons[f"{technique} {metric.name}"] = str(estimate.note)
    return Repetition(
        [truth[metric.name].value for metric in metrics],
        [[[each.value, each.low, each.high] for each in by_metric] for by_metric in estimates],
        [0 if isinstance(each, str) else fits_of(each.plan) for each in found],
        [0 if isinstance(each, str) else each.failed for each in found],
        reasons,
    )


def fitter_for(estimator: Any, rows: Dataset) -> Fitter:
    classes = len(rows.schema.classes)
    return prepare(estimator, rows.X, rows.y, n_classes=classes, weights=rows.weights, roles=rows.roles)


def fits_of(plan: Plan) -> int:
    return len(plan.resamples) + TECHNIQUES[plan.technique].fits_all_rows


def plans_for(sample: Dataset, techniques: Sequence[str], seed: int) -> dict[str, Plan | str]:
    """Each technique's plan, or why it has none. Bootstraps with equally many rounds share one."""
    splits = {technique: _splits(technique) for technique in techniques}
    users = Counter(splits.values())
    plans: dict[str, Plan | str] = {}
    for technique, label in splits.items():
        if label in plans:
            continue
        try:
            plans[label] = make_plan(
                sample.y,
                sample.schema.task,
                ValidationSettings(technique=label if users[label] > 1 else technique),
                seed=zlib.crc32(f"{seed} {label}".encode()),
                groups=sample.groups,
                times=sample.times,
            )
        except InputError as error:
            plans[label] = str(error)
    return plans


def _splits(technique: str) -> str:
    name, bracket, rounds = technique.partition("(")
    return f"bootstrap_optimism{bracket}{rounds}" if name.startswith("bootstrap") else technique


def _validate(
    estimator: Any, sample: Dataset, techniques: Sequence[str], metrics: Sequence[Metric], seed: int
) -> list[Validation | str]:
    fitter = fitter_for(estimator, sample)
    runs = {
        label: plan if isinstance(plan, str) else fitter.run(plan, metrics)
        for label, plan in plans_for(sample, techniques, seed).items()
    }

    def seen_as(technique: str) -> Validation | str:
        run = runs[_splits(technique)]
        if isinstance(run, str) or not technique.startswith("bootstrap"):
            return run
        return run.as_technique(technique.partition("(")[0])

    return [seen_as(technique) for technique in techniques]


def _estimate(found: Validation | str, metric: Metric) -> Estimate:
    return Estimate(np.nan, note=found) if isinstance(found, str) else found[metric.name]
