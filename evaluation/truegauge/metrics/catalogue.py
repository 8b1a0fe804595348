"""The built-in metrics, each defined once. All that other code needs to know of one is in its Metric."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from truegauge.arrays import Floats, Task
from truegauge.metrics import classification, cuts, losses, ranking
from truegauge.metrics.cuts import Amount
from truegauge.metrics.groups import group_codes
from truegauge.metrics.losses import calibration_slope
from truegauge.metrics.metric import Batch, Measured, Metric, Needs, RowLoss
from truegauge.metrics.predictions import Predictions

_CLASSES: tuple[Task, ...] = ("binary", "multiclass")
_NUMBERS: tuple[Task, ...] = ("regression",)
_ONE_CLASS = "the rows hold only one class"


def _share(name: str, label: str, needs: Needs, measure: Callable[[Batch], Measured]) -> Metric:
    return Metric(name, label, _CLASSES, needs, measure, 1.0, "higher", (0.0, 1.0))


def _loss(name: str, label: str, needs: Needs, loss: RowLoss) -> Metric:
    tasks = _NUMBERS if needs == "values" else _CLASSES
    measure = partial(losses.mean_loss, loss=loss)
    return Metric(name, label, tasks, needs, measure, 0.0, "lower", (0.0, np.inf), loss=loss)


def _ratios(kind: classification.Ratio, label: str, undefined: str) -> list[Metric]:
    positive = _share(kind, label, "labels", partial(classification.ratio, kind=kind, macro=False))
    return [
        replace(positive, tasks=("binary",), undefined=undefined),
        _share(
            f"{kind}_macro", f"macro {label}", "labels", partial(classification.ratio, kind=kind, macro=True)
        ),
        # With one label per row, pooling the classes' counts gives the accuracy.
        replace(
            _share(f"{kind}_micro", f"micro {label}", "labels", classification.accuracy), loss=losses.wrong
        ),
    ]


def cost(false_positive: float, false_negative: float) -> Metric:
    loss = partial(losses.cost, false_positive=false_positive, false_negative=false_negative)
    return replace(
        _loss("cost", "cost", "labels", loss),
        tasks=("binary",),
        rare_loss=max(false_positive, false_negative),
    )


def _relative(name: str, label: str, measure: Callable[[Batch], Measured], undefined: str) -> Metric:
    metric = Metric(name, label, _NUMBERS, "values", measure, 0.0, "lower", (0.0, np.inf))
    return replace(metric, undefined=undefined, trains_on="absolute_error")


_ALL_ZERO = "the truth is 0 in every row"
_AUC = replace(
    _share("roc_auc", "AUC", "ranking", classification.roc_auc), no_information=0.5, undefined=_ONE_CLASS
)
_ALL = [
    replace(_share("accuracy", "accuracy", "labels", classification.accuracy), loss=losses.wrong),
    *_ratios("precision", "precision", "no row is predicted positive"),
    *_ratios("recall", "recall", "no row is positive"),
    *_ratios("f1", "F1", "no row is positive or predicted positive"),
    _share("f1_macro_harmonic", "harmonic macro F1", "labels", classification.f1_macro_harmonic),
    _AUC,
    replace(
        _AUC, name="roc_auc_ovo", label="pairwise AUC", measure=partial(classification.roc_auc, pairs=True)
    ),
    replace(
        _share("average_precision", "average precision", "ranking", classification.average_precision),
        undefined="no row is positive",
    ),
    replace(
        _share("ks", "KS", "ranking", cuts.ks),
        tasks=("binary",),
        no_information=0.0,
        undefined=_ONE_CLASS,
        cases=lambda rows: np.bincount(rows.truth).min(),
        is_maximum=True,
        moves_with_size=True,
    ),
    replace(cost(math.nan, math.nan), requires=("costs",), undefined="the costs are not set"),
    _loss("log_loss", "log loss", "probabilities", losses.log_loss),
    _loss("brier", "Brier score", "probabilities", losses.brier),
    Metric(
        "calibration_slope",
        "calibration slope",
        ("binary", "regression"),
        "probabilities",
        calibration_slope,
        ideal=1.0,
        better="closer",
        no_information=0.0,
        undefined="the predictions are constant, or the classes' predictions do not overlap",
    ),
    _loss("mse", "MSE", "values", losses.squared_error),
    Metric("rmse", "RMSE", _NUMBERS, "values", losses.rmse, 0.0, "lower", (0.0, np.inf)),
    replace(_loss("mae", "MAE", "values", losses.absolute_error), trains_on="absolute_error"),
    replace(
        _loss("mape", "MAPE", "values", losses.relative_error),
        undefined="the truth is 0 in {zeros}; use mae or wape",
        trains_on="absolute_error",
    ),
    _relative("wape", "WAPE", losses.wape, _ALL_ZERO),
    Metric("bias", "bias", _NUMBERS, "values", losses.bias, 0.0, "closer", undefined=_ALL_ZERO),
    replace(
        _relative(
            "relative_mae", "relative MAE", losses.relative_mae, "the naive forecast is blank or has no error"
        ),
        requires=("naive",),
    ),
    Metric(
        "r2",
        "R²",
        _NUMBERS,
        "values",
        losses.r2,
        1.0,
        "higher",
        (-np.inf, 1.0),
        undefined="the truth is constant",
    ),
]
PLAIN = {metric.name: metric for metric in _ALL}


def _amount(text: str) -> Amount:
    amount = Amount(float(text[:-1]) / 100, True) if text.endswith("%") else Amount(int(text), False)
    if not 0 < amount.size <= (1 if amount.is_share else math.inf):
        raise ValueError(text)
    return amount


def _at_cut(label: str, amount: Amount, measure: Callable[..., Measured], undefined: str) -> Metric:
    return replace(
        _share("", label, "ranking", partial(measure, amount=amount)),
        tasks=("binary",),
        undefined=undefined,
        cases=lambda rows: int(rows.truth.sum()),
        moves_with_size=not amount.is_share,
        counts_rows=0 if amount.is_share else int(amount.size),
    )


def _precision_top(text: str) -> Metric:
    amount = _amount(text)
    metric = _at_cut(f"top-{text} precision", amount, cuts.precision_top, "there are no scores")
    return replace(metric, cases=lambda rows: float(amount.of(np.array(len(rows), float))))


def _recall_top(text: str) -> Metric:
    measure = partial(cuts.recall_at, of_negatives=False)
    return _at_cut(f"top-{text} recall", _amount(text), measure, "no row is positive")


def _recall_at_fpr(text: str) -> Metric:
    measure = partial(cuts.recall_at, of_negatives=True)
    metric = _at_cut(f"recall at {text} false positives", _amount(text), measure, _ONE_CLASS)
    return replace(metric, moves_with_size=True)  # few negatives allow only a lower rate than was asked


def _cost(text: str) -> Metric:
    false_positive, false_negative = map(float, text.split(":"))
    if not (0 < false_positive < math.inf and 0 < false_negative < math.inf):
        raise ValueError(text)
    return replace(cost(false_positive, false_negative), label=f"{text} cost")


def _pinball(text: str) -> Metric:
    quantile = float(text)
    if not 0 < quantile < 1:
        raise ValueError(text)
    metric = _loss("", f"{text}-quantile loss", "values", partial(losses.pinball, quantile=quantile))
    return replace(metric, trains_on=quantile)


def _judged_groups(rows: Predictions) -> float:
    assert rows.groups is not None
    return len(np.unique(group_codes(rows.groups)[rows.truth > 0]))


def _ranking(label: str, of_group: Callable[[ranking.Lists, float], Floats], text: str) -> Metric:
    depth = int(text) if text else math.inf
    if depth < 1:
        raise ValueError(text)
    measure = partial(ranking.mean_over_groups, of_group=of_group, depth=depth)
    return replace(
        _share("", f"{label}@{text}" if text else label, "ranking", measure),
        tasks=("binary", "regression"),
        undefined="no group has a relevant row, or a relevance is below 0",
        cases=_judged_groups,
        requires=("groups",),
        by_group=True,
    )


class Family(NamedTuple):
    """Metrics that take a parameter in brackets. `make` raises ValueError for one that it cannot take."""

    make: Callable[[str], Metric]
    example: str
    takes: str


_AMOUNT = "a whole number of rows, or a share with a percent sign"
_DEPTH = "how many of each group's rows count"
FAMILIES = {
    "precision_top": Family(_precision_top, "5%", _AMOUNT),
    "recall_top": Family(_recall_top, "100", _AMOUNT),
    "recall_at_fpr": Family(_recall_at_fpr, "1%", _AMOUNT),
    "cost": Family(_cost, "1:20", "the costs of a false positive and a false negative"),
    "pinball": Family(_pinball, "0.9", "a quantile between 0 and 1"),
    "ndcg": Family(partial(_ranking, "NDCG", ranking.ndcg), "10", _DEPTH),
    "map": Family(partial(_ranking, "MAP", ranking.average_precision), "10", _DEPTH),
    "mrr": Family(partial(_ranking, "MRR", ranking.reciprocal_rank), "10", _DEPTH),
}
