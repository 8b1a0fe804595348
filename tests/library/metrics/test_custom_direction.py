import numpy as np
import pytest
from sklearn import metrics

from truegauge.metrics.registry import get_metric


def my_mae(y_true, y_pred):
    return np.abs(y_true - y_pred).mean()


def my_mape(y_true, y_pred):
    return np.abs((y_true - y_pred) / y_true).mean()


def saved_cost(y_true, y_pred):
    return (y_true == y_pred).sum()


def squared_gap(y_true, y_prob):
    return np.mean((y_true - y_prob) ** 2)


def shipping_cost(y_true, y_pred):
    return np.mean(y_pred)


@pytest.mark.parametrize(
    ("function", "better"),
    [
        (my_mae, "lower"),
        (my_mape, "lower"),
        (squared_gap, "lower"),
        (metrics.mean_gamma_deviance, "lower"),
        (shipping_cost, "lower"),
        (saved_cost, "higher"),
        (metrics.matthews_corrcoef, "higher"),
        (metrics.roc_auc_score, "higher"),
    ],
)
def test_the_better_way_is_the_way_of_right_answers_whatever_the_name(function, better):
    assert get_metric(function).better == better
