"""The figure behind each result's `plot()`."""

from importlib import import_module

from matplotlib.figure import Figure

from truegauge.report.charts.figures import figure
from truegauge.report.charts.marks import Chart

# A result's class, and its chart's module and function. Only the one asked for is imported.
_CHARTS = {
    "Comparison": "charts.validation_charts.difference",
    "Validation": "charts.validation_charts.estimates",
    "Scored": "charts.validation_charts.scores",
    "GateResult": "pages.gate.differences",
    "ABTest": "charts.experiment_charts.effects_charts",
    "Audit": "charts.audit_charts.bias_against_variance",
    "Drop": "charts.monitor_charts.drop",
    "Replay": "pages.replay.score_against_cost",
    "Power": "charts.experiment_charts.power_chart",
    "Selection": "charts.evaluation_charts.leaderboard",
}


def chart(result: object) -> Figure:
    module, function = next(
        _CHARTS[kind.__name__] for kind in type(result).__mro__ if kind.__name__ in _CHARTS
    ).rsplit(".", 1)
    drawn: Chart | list[list[Chart]] = getattr(import_module(f"truegauge.report.{module}"), function)(result)
    return figure([[drawn]] if isinstance(drawn, Chart) else drawn)
