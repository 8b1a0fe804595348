from dataclasses import replace

import numpy as np
import pytest

from support.memory import verdict_on
from support.samples import sample
from truegauge.metrics.custom import custom_metric
from truegauge.metrics.registry import get_metric
from truegauge.monitoring.causes.cause import diagnose
from truegauge.monitoring.estimates.estimate import Estimator
from truegauge.monitoring.records import Diagnosis
from truegauge.monitoring.samples import Sample
from truegauge.monitoring.windows.history import History
from truegauge.report.pages.monitor import monitor_page

METRICS = {"binary": "roc_auc", "multiclass": "log_loss", "regression": "mae"}
CLASSES = {"binary": ["no", "yes"], "multiclass": ["low", "middle", "high"], "regression": []}
each_task = pytest.mark.parametrize("task", METRICS)


def cause(since, task="binary", metric=None, before=None, **more):
    metric, before = get_metric(metric or METRICS[task], task), before or sample(4000, 0, task=task)
    found = diagnose(metric, [before], [since], classes=CLASSES[task], **more)
    assert Diagnosis.model_validate_json(found.model_dump_json()) == found
    return found


def throughout(rows):
    return np.arange(len(rows)) % 2 == 0


@each_task
def test_a_harder_population(task):
    found = cause(sample(2000, 1, task=task, hard=0.7), task)
    assert (found.kind, found.column) == ("population", "region")
    assert found.share > 0.7


@each_task
def test_a_category_that_nobody_named(task):
    found = cause(sample(2000, 1, task=task, spoiled=lambda rows: rows.region == "east"), task)
    assert (found.kind, found.column) == ("segment", "region")
    assert "'region' is 'east'" in found.sentence
    assert found.share > 0.75


def test_a_range_of_numbers():
    found = cause(sample(2000, 1, spoiled=lambda rows: rows.b > 0.85))
    assert (found.kind, found.column) == ("segment", "b")
    assert "'b' is above 0.8" in found.sentence
    inside, outside = found.changes
    assert inside.after < 0.6 and outside.after == pytest.approx(outside.before, abs=0.02)


@each_task
def test_a_relationship_that_changed_throughout(task):
    found = cause(sample(2000, 1, task=task, spoiled=throughout), task)
    assert (found.kind, found.column) == ("relationship", None)


def test_positives_that_became_rare():
    rows = sample(6000, 1)
    found = cause(
        rows.take((rows.predictions.truth == 0) | (np.arange(6000) % 8 == 0)), metric="average_precision"
    )
    assert found.kind == "class_balance"
    assert "'yes' went from" in found.sentence


def test_a_broken_column_is_blamed_only_for_a_drop_that_came_with_it():
    low = sample(2000, 1, spoiled=throughout)
    found = cause(low, broken=["a"])
    assert (found.kind, found.column, found.share) == ("broken_column", "a", 1)
    since = [sample(2000, 2, spoiled=throughout), low]
    earlier = diagnose(
        get_metric("roc_auc"), [sample(4000, 0)], since, classes=["no", "yes"], broken=["a"], intact=1
    )
    assert earlier.kind == "relationship"


def test_it_is_unclear_without_a_drop_or_with_few_rows():
    assert cause(sample(2000, 1)).kind == "unclear"
    few = cause(sample(60, 1, spoiled=throughout))
    assert (few.kind, few.share) == ("unclear", None)
    assert "too few" in few.sentence


def test_it_needs_neither_probabilities_nor_features():
    def bare(rows):
        return Sample(rows.columns[[]], replace(rows.predictions, probabilities=None))

    found = cause(bare(sample(2000, 1, spoiled=throughout)), metric="accuracy", before=bare(sample(4000, 0)))
    assert found.kind == "relationship"


def test_the_cause_heads_the_page_and_users_text_stays_text():
    def renamed(rows):
        return replace(rows, columns=rows.columns.rename(columns={"region": "<b>$\\frac{$"}))

    found = cause(renamed(sample(2000, 1, hard=0.7)), before=renamed(sample(4000, 0)))
    history = History(get_metric("roc_auc"), [], [], cause=found, fallen=True)
    html = monitor_page(history, verdict_on([0.8] * 5 + [0.53] * 3), name="x")
    first = html[html.index('id="section-1"') :].partition("</section>")[0]
    assert "a different population" in first and "&lt;b&gt;" in first and "<b>" not in html
    assert first.count("<figure") == 2


def test_a_metric_of_ones_own_need_not_take_weights():
    def hits(y_true, y_pred):
        return y_true[y_pred == 1].mean()

    rows = sample(6000, 1)
    rare = rows.take((rows.predictions.truth == 0) | (np.arange(6000) % 8 == 0))
    found = diagnose(custom_metric(hits, "hits"), [sample(4000, 0)], [rare], classes=["no", "yes"])
    assert found.kind == "class_balance"


def test_a_metric_that_fails_on_other_rows_than_a_windows_stops_nothing():
    def hits(y_true, y_pred):
        assert len(y_true) <= 500
        return np.mean(y_true == y_pred)

    metric, windows = custom_metric(hits, "hits"), [sample(500, seed) for seed in range(4)]
    assert "raised AssertionError" in diagnose(metric, windows[:2], windows[2:]).sentence
    assert "raised AssertionError" in Estimator(metric, None, windows).estimate(windows[0], 500, [])
