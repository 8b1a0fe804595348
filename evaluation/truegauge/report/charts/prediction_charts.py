"""Charts of predictions against the truth. Their size does not grow with the rows."""

from collections.abc import Sequence

import numpy as np

from truegauge.arrays import Floats, Ints
from truegauge.metrics import curves
from truegauge.metrics.predictions import Predictions
from truegauge.report.charts.layers import (
    BLUE,
    COLOURS,
    INK,
    RED,
    Axis,
    Chart,
    Cloud,
    Dots,
    Hint,
    Layer,
    Line,
    Rule,
    short_apart,
    some,
)
from truegauge.report.page import Cell, Heatmap
from truegauge.wording import number, percent

MOST_CURVES = 6
MOST_CLASSES = 20
MOST_DOTS = 4_000
_MOST_POINTS = 300
_HINTS_A_CURVE = 40
_MOST_CLASSES_WITH_SHARES = 4
_DECISIONS = "The model's decisions"


def roc(predictions: Predictions, classes: Sequence[str]) -> Chart:
    lines = []
    for each, colour in _curve_classes(predictions):
        curve = curves.roc_curve(predictions, each)
        points = _thinned(curve.false_positive_rate, curve.true_positive_rate)
        lines.append(Line(*points, colour, short_apart(classes, 20)[each]))
    decisions = []
    if predictions.n_classes == 2:
        (rejected, false), (missed, true) = curves.confusion_matrix(predictions)
        decisions = [Dots([false / (false + rejected)], [true / (true + missed)], INK, _DECISIONS)]
    return _of_shares("False-positive rate", "Recall", [_diagonal(0, 1)], [*lines, *decisions])


def precision_recall(predictions: Predictions, classes: Sequence[str]) -> Chart:
    shown: list[Line | Dots] = []
    for each, colour in _curve_classes(predictions):
        curve = curves.precision_recall_curve(predictions, each)
        recall, precision = _thinned(np.r_[0, curve.recall], np.r_[curve.precision[0], curve.precision])
        steps = np.repeat(recall, 2)[:-1], np.repeat(precision, 2)[1:]
        shown.append(Line(*steps, colour, short_apart(classes, 20)[each]))
    guess = []
    if predictions.n_classes == 2:
        (rejected, false), (missed, true) = curves.confusion_matrix(predictions)
        guess = [Rule(y=(true + missed) / (true + missed + false + rejected), dash="dashed")]
        if true + false:
            shown.append(Dots([true / (true + missed)], [true / (true + false)], INK, _DECISIONS))
    return _of_shares("Recall", "Precision", guess, shown)


def calibration(predictions: Predictions, classes: Sequence[str], bins: int | None = None) -> Chart:
    """With several classes, the finding is about the likeliest, so that curve is always drawn."""
    bins, drawn = bins or int(np.clip(len(predictions) // 50, 3, 10)), []
    if predictions.n_classes <= MOST_CURVES:
        names = short_apart(classes, 20)
        drawn = [(predictions, each, colour, names[each]) for each, colour in _curve_classes(predictions)]
    if predictions.n_classes > 2:
        drawn.append((curves.as_two_classes(predictions), 1, INK, "The likeliest class"))
    lines, highest = [], 0.01
    for rows, positive, colour, label in drawn:
        curve = curves.calibration_curve(rows, positive, bins)
        lines.append(Line(curve.predicted, curve.observed, colour, label, dotted_points=True))
        highest = max(highest, curve.predicted.max(), curve.observed.max())
    return _of_shares("Predicted probability", "Observed share", [_diagonal(0, highest)], lines, highest)


def confusion(predictions: Predictions, classes: Sequence[str]) -> Heatmap:
    shown = range(len(classes))
    if len(classes) > MOST_CLASSES:
        shown = np.sort(_commonest(predictions)[:MOST_CLASSES]).tolist()
    counts = curves.confusion_matrix(predictions)

    def cell(actual: int, predicted: int) -> Cell:
        count, total = counts[actual, predicted], counts[actual].sum()
        share = count / total if total else 0.0
        text = f"{count:,.0f}"
        hint = f"Actual {classes[actual]}, predicted {classes[predicted]}\n{text} of {total:,.0f}"
        roomy = len(shown) <= _MOST_CLASSES_WITH_SHARES
        return Cell(f"{text}\n{share:.0%}" if roomy and total else text, hint, share)

    names = short_apart([classes[each] for each in shown], 16)
    cells = [[cell(actual, predicted) for predicted in shown] for actual in shown]
    return Heatmap(names, names, cells, BLUE, down="Actual", across="Predicted")


def actual_against_predicted(predictions: Predictions) -> Chart:
    predicted = predictions.predicted
    layers = [_cloud(predicted, predictions.truth), _diagonal(predicted.min(), predicted.max())]
    hints = [
        Hint(f"Predicted about {number(x)}\nactual {number(y)} on average", x)
        for x, y in _binned(predicted, predictions.truth)
    ]
    return Chart(Axis("Predicted"), Axis("Actual"), layers, hints)


def residuals(predictions: Predictions) -> Chart:
    errors = predictions.truth - predictions.predicted
    means = _binned(predictions.predicted, errors)
    layers: list[Layer] = [
        _cloud(predictions.predicted, errors),
        Rule(y=0, dash="dashed"),
        Line(means[:, 0], means[:, 1], RED, "Mean residual"),
    ]
    hints = [Hint(f"Predicted about {number(x)}\nmean residual {number(y)}", x) for x, y in means]
    return Chart(Axis("Predicted"), Axis("Actual minus predicted"), layers, hints)


def _of_shares(
    across: str, up: str, guides: Sequence[Layer], shown: Sequence[Line | Dots], highest: float = 1
) -> Chart:
    hints = []
    for layer in shown:
        points = np.column_stack([layer.x, layer.y])
        for x, y in points[some(len(points), _HINTS_A_CURVE)]:
            hints.append(Hint(f"{layer.label}\n{across} {percent(x)}\n{up} {percent(y)}", x, y))
    limits = -0.02 * highest, 1.02 * highest
    return Chart(Axis(across, "percent", limits), Axis(up, "percent", limits), [*guides, *shown], hints)


def _commonest(predictions: Predictions) -> Ints:
    counts = np.bincount(predictions.truth)
    return np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]


def _curve_classes(predictions: Predictions) -> list[tuple[int, str]]:
    """The classes that get a curve, each with its colour."""
    shown = [1] if predictions.n_classes == 2 else sorted(_commonest(predictions)[:MOST_CURVES].tolist())
    return list(zip(shown, COLOURS, strict=False))


def _thinned(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Points at even steps along the curve, so that its steep parts keep their shape."""
    travelled = np.r_[0, (np.abs(np.diff(x)) + np.abs(np.diff(y))).cumsum()]
    kept = np.searchsorted(travelled, np.linspace(0, travelled[-1], _MOST_POINTS))
    kept = np.unique(np.r_[kept - 1, kept].clip(0, len(x) - 1))
    return x[kept], y[kept]


def _binned(x: Floats, y: Floats) -> Floats:
    """The means of both, in bins of `x` that hold equally many rows."""
    bins = np.array_split(np.argsort(x), np.clip(len(x) // 30, 1, 15))
    return np.array([[x[rows].mean(), y[rows].mean()] for rows in bins])


def _diagonal(low: float, high: float) -> Layer:
    return Line([low, high], [low, high], INK, dash="dashed", width=1.2)


def _cloud(x: Floats, y: Floats) -> Layer:
    rows = np.random.default_rng(0).permutation(len(x))[:MOST_DOTS]
    return Cloud(x[rows], y[rows])
