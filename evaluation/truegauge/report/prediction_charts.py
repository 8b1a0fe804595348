"""Charts of predictions against the truth. Their size does not grow with the rows."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from truegauge.arrays import Floats, Ints
from truegauge.metrics import curves
from truegauge.metrics.predictions import Predictions
from truegauge.report import style

MOST_CURVES = 6
MOST_CLASSES = 20
MOST_DOTS = 4_000
_MOST_POINTS = 300
_MOST_CLASSES_WITH_COUNTS = 10
_HEIGHT = 3.7


def roc(predictions: Predictions, classes: Sequence[str]) -> Figure:
    figure, axes = _unit_square("False-positive rate", "True-positive rate (recall)")
    _diagonal(axes, 0, 1)
    for each in _curve_classes(predictions):
        curve = curves.roc_curve(predictions, each)
        axes.plot(*_thinned(curve.false_positive_rate, curve.true_positive_rate), label=_name(classes[each]))
    if predictions.n_classes == 2:
        (rejected, false), (missed, true) = curves.confusion_matrix(predictions)
        _mark_decision(axes, false / (false + rejected), true / (true + missed))
    style.legend(axes, loc="lower right")
    return figure


def precision_recall(predictions: Predictions, classes: Sequence[str]) -> Figure:
    figure, axes = _unit_square("Recall", "Precision")
    for each in _curve_classes(predictions):
        curve = curves.precision_recall_curve(predictions, each)
        recall, precision = _thinned(np.r_[0, curve.recall], np.r_[curve.precision[0], curve.precision])
        axes.step(recall, precision, where="pre", label=_name(classes[each]))
    if predictions.n_classes == 2:
        (rejected, false), (missed, true) = curves.confusion_matrix(predictions)
        rate = (true + missed) / (true + missed + false + rejected)
        axes.axhline(rate, color=style.GREY, linestyle="--", linewidth=1)
        if true + false:
            _mark_decision(axes, true / (true + missed), true / (true + false))
    style.legend(axes, loc="best")
    return figure


def calibration(predictions: Predictions, classes: Sequence[str]) -> Figure:
    figure, axes = style.figure(width=style.HALF, height=_HEIGHT)
    bins, highest = int(np.clip(len(predictions) // 50, 3, 10)), 0.01
    for each in _curve_classes(predictions):
        curve = curves.calibration_curve(predictions, each, bins)
        axes.plot(curve.predicted, curve.observed, marker="o", markersize=4, label=_name(classes[each]))
        highest = max(highest, curve.predicted.max(), curve.observed.max())
    _diagonal(axes, 0, highest)
    axes.set(xlabel="Predicted probability", ylabel="Observed share")
    style.legend(axes, loc="upper left")
    return figure


def confusion(predictions: Predictions, classes: Sequence[str]) -> Figure:
    shown = np.sort(_commonest(predictions)[:MOST_CLASSES]) if len(classes) > MOST_CLASSES else slice(None)
    everything = curves.confusion_matrix(predictions)
    totals = everything.sum(axis=1, keepdims=True)[shown]
    counts = everything[shown][:, shown]
    shares = np.divide(counts, totals, out=np.zeros_like(counts), where=totals > 0)
    names = [style.short(name, 16) for name in np.asarray(classes)[shown]]
    figure, axes = style.figure(width=style.HALF, height=_HEIGHT)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    for (row, column), count in np.ndenumerate(counts) if len(names) <= _MOST_CLASSES_WITH_COUNTS else ():
        few = len(names) <= 4
        text = f"{count:,.0f}\n{shares[row, column]:.0%}" if few and totals[row] else f"{count:,.0f}"
        colour = "white" if shares[row, column] > 0.55 else style.INK
        axes.text(column, row, text, color=colour, fontsize=10 if few else 7.5, ha="center", va="center")
    crowded = len(names) * max(map(len, names)) > 36
    axes.set_xticks(range(len(names)), names, rotation=90 if crowded else 0)
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Predicted", ylabel="Actual")
    axes.tick_params(length=0, labelsize=9 if len(names) <= _MOST_CLASSES_WITH_COUNTS else 7)
    axes.grid(visible=False)
    axes.spines[:].set_visible(False)
    return figure


def actual_against_predicted(predictions: Predictions) -> Figure:
    figure, axes = _dots(predictions.predicted, predictions.truth)
    _diagonal(axes, predictions.predicted.min(), predictions.predicted.max())
    axes.set(xlabel="Predicted", ylabel="Actual")
    return figure


def residuals(predictions: Predictions) -> Figure:
    errors = predictions.truth - predictions.predicted
    figure, axes = _dots(predictions.predicted, errors)
    axes.axhline(0, color=style.GREY, linestyle="--", linewidth=1)
    bins = np.array_split(np.argsort(predictions.predicted), np.clip(len(errors) // 30, 1, 15))
    means = np.array([[predictions.predicted[rows].mean(), errors[rows].mean()] for rows in bins])
    axes.plot(*means.T, color=style.RED, label="Mean residual")
    axes.set(xlabel="Predicted", ylabel="Actual minus predicted")
    style.legend(axes, loc="upper left")
    return figure


def _commonest(predictions: Predictions) -> Ints:
    counts = np.bincount(predictions.truth)
    return np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]


def _curve_classes(predictions: Predictions) -> list[int]:
    return [1] if predictions.n_classes == 2 else sorted(_commonest(predictions)[:MOST_CURVES].tolist())


def _name(label: str) -> str:
    # A legend skips labels that begin with an underscore.
    return f" {style.short(label, 20)}"


def _thinned(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Points at even steps along the curve, so that its steep parts keep their shape."""
    travelled = np.r_[0, (np.abs(np.diff(x)) + np.abs(np.diff(y))).cumsum()]
    kept = np.searchsorted(travelled, np.linspace(0, travelled[-1], _MOST_POINTS))
    kept = np.unique(np.r_[kept - 1, kept].clip(0, len(x) - 1))
    return x[kept], y[kept]


def _unit_square(across: str, up: str) -> tuple[Figure, Axes]:
    figure, axes = style.figure(width=style.HALF, height=_HEIGHT)
    axes.set(xlabel=across, ylabel=up, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return figure, axes


def _diagonal(axes: Axes, low: float, high: float) -> None:
    axes.plot([low, high], [low, high], color=style.GREY, linestyle="--", linewidth=1)


def _mark_decision(axes: Axes, x: float, y: float) -> None:
    axes.scatter(x, y, color=style.RED, s=30, zorder=3, label=" The model's decisions")


def _dots(x: Floats, y: Floats) -> tuple[Figure, Axes]:
    figure, axes = style.figure(width=style.HALF, height=_HEIGHT)
    rows = np.random.default_rng(0).permutation(len(x))[:MOST_DOTS]
    alpha = 0.6 if len(rows) < 500 else 0.3
    axes.scatter(x[rows], y[rows], s=10, color=style.BLUE, alpha=alpha, linewidths=0, rasterized=True)
    return figure, axes
