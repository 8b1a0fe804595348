"""The chart behind each result's `plot()`."""

from importlib import import_module

from matplotlib.figure import Figure

# A result's class, and its chart's module and function. Only the one asked for is imported.
_CHARTS = {
    "Comparison": "validation.difference",
    "Validation": "validation.estimates",
    "Scored": "validation.scores",
    "ABTest": "experiments.effects_chart",
    "Audit": "audit_charts.bias_against_variance",
    "Drop": "monitor_charts.drop",
    "Replay": "replay.score_against_cost",
    "Power": "experiments.power_chart",
    "Selection": "evaluation_charts.leaderboard",
}


def chart(result: object) -> Figure:
    module, function = _CHARTS[type(result).__name__].split(".")
    drawing: Figure = getattr(import_module(f"truegauge.report.{module}"), function)(result)
    return drawing
