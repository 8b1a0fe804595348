"""The figure behind each result's `plot()`."""

from importlib import import_module

from matplotlib.figure import Figure

from truegauge.report.figures import figure
from truegauge.report.marks import Chart

# A result's class, and its chart's module and function. Only the one asked for is imported.
_CHARTS = {
    "Comparison": "validation.difference",
    "Validation": "validation.estimates",
    "Scored": "validation.scores",
    "GateResult": "gate.differences",
    "ABTest": "experiments.effects_charts",
    "Audit": "audit_charts.bias_against_variance",
    "Drop": "monitor_charts.drop",
    "Replay": "replay.score_against_cost",
    "Power": "experiments.power_chart",
    "Selection": "evaluation_charts.leaderboard",
}


def chart(result: object) -> Figure:
    module, function = next(
        _CHARTS[kind.__name__] for kind in type(result).__mro__ if kind.__name__ in _CHARTS
    ).split(".")
    drawn: Chart | list[list[Chart]] = getattr(import_module(f"truegauge.report.{module}"), function)(result)
    return figure([[drawn]] if isinstance(drawn, Chart) else drawn)
