"""A result that holds an estimate for each of several metrics."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import pandas as pd

from truegauge.errors import unknown_name
from truegauge.metrics.metric import Metric
from truegauge.result import Result
from truegauge.validation.intervals import Estimate


class Estimates(Result):
    metrics: tuple[Metric, ...]
    positive: Any  # the caller's label for the positive class, where there are two

    @abstractmethod
    def _estimate(self, metric: Metric) -> Estimate: ...

    @cached_property
    def _estimates(self) -> dict[str, Estimate]:
        return {}

    def __getitem__(self, name: str) -> Estimate:
        if name not in self._estimates:
            self._estimates[name] = self._estimate(self.metric(name))
        return self._estimates[name]

    def __iter__(self) -> Iterator[str]:
        return (metric.name for metric in self.metrics)

    def metric(self, name: str) -> Metric:
        """The definition of one of this result's metrics. For its estimate, use `result[name]`.

        Args:
            name: The metric's name.

        Example:
            >>> import truegauge as tg
            >>> scored = tg.score([0, 0, 1, 1] * 25, [0.1, 0.6, 0.4, 0.9] * 25, metrics=["roc_auc", "brier"])
            >>> scored.metric("brier").better
            'lower'
        """
        by_name = {metric.name: metric for metric in self.metrics}
        if name not in by_name:
            raise unknown_name("metric of this result", name, by_name)
        return by_name[name]

    def to_frame(self) -> pd.DataFrame:
        """A row for each metric, with its value and 95% interval.

        Example:
            >>> import truegauge as tg
            >>> scored = tg.score([0, 0, 1, 1] * 25, [0.1, 0.6, 0.4, 0.9] * 25, metrics=["roc_auc", "brier"])
            >>> scored.to_frame()[["value", "low", "high"]].round(3)
                     value    low   high
            metric
            roc_auc  0.750  0.651  0.849
            brier    0.185  0.154  0.223
        """
        table = pd.DataFrame([vars(self[name]) for name in self], pd.Index(list(self), name="metric"))
        return table.assign(note=table["note"].fillna(""))

    def to_dict(self) -> dict[str, Any]:
        return {"metrics": {name: self[name].to_dict() for name in self}, "positive": self.positive}

    @property
    def _positive_note(self) -> str:
        return "" if self.positive is None else f" The positive class is {self.positive!r}."
