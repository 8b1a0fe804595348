"""A model's predictions for labelled rows that it had not learned from."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd

from truegauge.arrays import Ints
from truegauge.data.dataset import Dataset
from truegauge.metrics.metric import Metric
from truegauge.metrics.predictions import Predictions
from truegauge.validation.intervals import Estimate, on_test_set


@dataclass(frozen=True)
class ScoredRows:
    title: str
    source: str  # which rows the estimates are from
    rows: Dataset
    predictions: Predictions
    remark: str = ""
    selected: Mapping[str, Estimate] = field(default_factory=dict)  # a selection's own, by metric

    def estimate(self, metric: Metric) -> Estimate:
        return self.selected.get(metric.name) or self.among(slice(None), metric)

    def among(self, positions: Ints | slice, metric: Metric) -> Estimate:
        groups = None if self.rows.groups is None else pd.factorize(self.rows.groups[positions])[0]
        return on_test_set(metric, self.predictions.take(positions), groups, seed=0)
