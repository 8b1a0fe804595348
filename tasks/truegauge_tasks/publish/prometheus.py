"""`status` in Prometheus' text format. A figure that is undefined has no sample."""

import math
from collections.abc import Mapping
from typing import Any, get_args

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from truegauge.arrays import Z_95
from truegauge.lifecycle.verdict import Condition

# By name: the key in `status`, and the help text. A list is counted.
_COUNTS = {
    "champion_version": ("champion", "The version that serves."),
    "challenger_version": ("challenger", "The version that waits or is on trial."),
    "rows_scored": ("scored", "Production rows that have been scored."),
    "rows_labelled": ("labelled", "Scored rows that have a label."),
    "rows_quarantined": ("quarantined", "Rows and labels that cannot be read."),
    "labels_unmatched": ("unmatched_labels", "Labels that match no scored row."),
    "windows": ("windows", "Closed windows."),
    "retrains": ("retrains", "Challengers that have been trained."),
    "alarms": ("alarms", "Alarms that stand."),
    "problems": ("problems", "Problems with the input that stand."),
    "warnings": ("warnings", "Warnings that stand."),
    "broken_columns": ("broken_columns", "Columns that are broken."),
    "alerts_waiting": ("alerts_waiting", "Alerts that have not been delivered."),
}
_HELP = {name: text for name, (_, text) in _COUNTS.items()} | {
    "condition": "1 for the project's condition, and 0 for the others.",
    "last_good_run_timestamp_seconds": "When the command last worked in this folder. 0 if monitor never has.",
    "metric_value": "The metric in the latest closed window.",
    "metric_low": "The lower end of its 95% interval.",
    "metric_high": "The upper end of its 95% interval.",
    "business_value": "The mean of a business metric in the latest closed window.",
    "business_low": "The lower end of its 95% interval.",
    "business_high": "The upper end of its 95% interval.",
    "baseline": "The level that the alarm held the latest closed window to.",
}


class _Gauges:
    def __init__(self, project: str) -> None:
        self.registry = CollectorRegistry()
        self._project = project
        self._by_name: dict[str, Gauge] = {}

    def set(self, name: str, value: float | None, **labels: str) -> None:
        if value is None:
            return
        labels = {"project": self._project} | labels
        if name not in self._by_name:
            self._by_name[name] = Gauge(f"truegauge_{name}", _HELP[name], labels, registry=self.registry)
        self._by_name[name].labels(**labels).set(value)


def exposition(status: dict[str, Any], good_runs: Mapping[str, float]) -> bytes:
    """`status` is as `project_status` gives it, and `good_runs` says when each command last worked."""
    gauges = _Gauges(status["name"])
    for condition in get_args(Condition):
        gauges.set("condition", condition == status["condition"], condition=condition)
    for command, at in {"monitor": 0.0, **good_runs}.items():
        gauges.set("last_good_run_timestamp_seconds", at, command=command)
    for name, (key, _) in _COUNTS.items():
        gauges.set(name, len(status[key]) if isinstance(status[key], list) else status[key])
    for window in status["latest_windows"][-1:]:
        _set_readings(gauges, "business", window["business"])
        if status["champion"] is not None and window["served_by"] not in ([], [status["champion"]]):
            continue  # its scores would pass for the champion's
        _set_readings(gauges, "metric", window["metrics"])
        if status["metric"] in window["metrics"]:
            gauges.set("baseline", window["baseline"], metric=status["metric"])
    return generate_latest(gauges.registry)


def _set_readings(gauges: _Gauges, kind: str, readings: Mapping[str, Any]) -> None:
    for name, reading in readings.items():
        value, variance = reading["value"], reading["variance"]
        gauges.set(f"{kind}_value", value, metric=name)
        if value is not None and variance is not None:
            reach = Z_95 * math.sqrt(variance)
            gauges.set(f"{kind}_low", value - reach, metric=name)
            gauges.set(f"{kind}_high", value + reach, metric=name)
