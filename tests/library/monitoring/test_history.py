from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, roc_auc_score

import truegauge as tg
from support.memory import verdict_on
from truegauge.config.production import AlarmSettings
from truegauge.data.dataset import Dataset
from truegauge.data.schema import Schema
from truegauge.lifecycle.policy.state import Notice
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.registry import get_metric
from truegauge.monitoring.columns.drift import drift_warning, make_profile
from truegauge.monitoring.windows.history import Event, History, Window, measure_windows
from truegauge.report.pages.monitor import monitor_page

AUC = get_metric("roc_auc")
ODD = "<script>alert(1)</script> $x_$"


def production(rows):
    rng = np.random.default_rng(0)
    chance = rng.random(rows)
    y = (rng.random(rows) < chance).astype(float)
    extra = pd.DataFrame({"region": rng.choice(["north", ODD], rows), "revenue": rng.exponential(size=rows)})
    times = np.datetime64("2024-01-01", "us") + np.arange(rows) * np.timedelta64(1, "h")
    schema = Schema(task="binary", target="y", classes=("no", "yes"))
    dataset = Dataset(schema, pd.DataFrame({ODD: rng.normal(size=rows)}), y, times=times, extra=extra)
    predicted = (chance > 0.5).astype(int)
    return dataset, Predictions(np.zeros(rows), predicted, np.column_stack([1 - chance, chance]), n_classes=2)


def measure(dataset, predictions, size=200, first=0):
    return measure_windows(
        dataset,
        predictions,
        [slice(start, start + size) for start in range(first, len(dataset), size)],
        metrics=[AUC, get_metric("accuracy")],
        business=["revenue"],
        segments=["region"],
        profile=make_profile(dataset.X, predictions),
    )


def test_only_labelled_rows_are_scored_and_coverage_is_shown():
    dataset, predictions = production(600)
    dataset.y[200:250] = np.nan
    window = measure(dataset, predictions, first=200)[0]
    truth, chance = dataset.y[250:400], predictions.probabilities[250:400, 1]
    assert (window.rows, window.labelled, window.coverage) == (200, 150, 0.75)
    assert window.metrics["roc_auc"].value == pytest.approx(roc_auc_score(truth, chance))
    assert window.first_time == datetime(2024, 1, 9, 8, tzinfo=UTC)

    revenue = dataset.extra.revenue[200:400]
    assert window.business["revenue"].value == pytest.approx(revenue.mean())
    assert window.business["revenue"].variance == pytest.approx(revenue.sem() ** 2)
    assert len(window.segments) == 2
    for segment in window.segments:
        rows = dataset.extra.region[250:400] == segment.value
        assert segment.labelled == rows.sum()
        assert segment.score.value == pytest.approx(roc_auc_score(truth[rows], chance[rows]))


def test_a_window_with_only_negatives_marks_what_is_undefined_and_reports_the_rest():
    dataset, predictions = production(600)
    dataset.y[:200], dataset.y[200:400] = 0, np.nan
    negatives, unlabelled, normal = measure(dataset, predictions)
    assert negatives.metrics["roc_auc"].value is None
    assert "one class" in negatives.metrics["roc_auc"].reason
    assert negatives.metrics["accuracy"].value == pytest.approx(
        accuracy_score(dataset.y[:200], predictions.predicted[:200])
    )
    assert "label" in unlabelled.metrics["accuracy"].reason
    assert normal.metrics["roc_auc"].value > 0.7
    for window in (negatives, unlabelled, normal):
        assert Window.model_validate_json(window.model_dump_json()) == window


@pytest.mark.parametrize(
    ("cells", "mean"), [(["yes", "no", "no", "no"], 0.25), (["2", "4", "oops", None], 3)]
)
def test_a_business_column_of_text_is_averaged_over_what_can_be_read(cells, mean):
    dataset, predictions = production(200)
    dataset.extra["revenue"] = cells * 50
    assert measure(dataset, predictions)[0].business["revenue"].value == mean


def test_a_column_with_many_values_keeps_only_its_largest_segments():
    dataset, predictions = production(200)
    dataset.extra["region"] = [*map(str, range(100)), *[None] * 40, *["500"] * 60]
    [window] = measure(dataset, predictions)
    assert len(window.segments) == 12
    assert {("500", 60), ("(missing)", 40)} <= {(each.value, each.labelled) for each in window.segments}


def test_the_page_points_at_the_trouble_and_keeps_users_text_as_text():
    dataset, predictions = production(4000)
    broken = (np.arange(4000) >= 3200) & (dataset.extra.region == ODD)
    dataset.y[broken] = 1 - dataset.y[broken]
    dataset.X.loc[3800:, ODD] += 3
    events = [
        Event(kind="alarm", reason="AUC fell.", window=18),
        Event(kind="promote", reason=ODD, window=19),
    ]
    history = History(AUC, measure(dataset, predictions), [0.83] * 20, events, AlarmSettings(floor=0.6))
    drift = Notice(key="drift", reason=drift_warning(history.windows[-1].drift, history.settings.drift))
    html = monitor_page(history, verdict_on([0.8] * 16 + [0.53] * 4, drifts=(drift,)), name=ODD)
    assert "<script>alert" not in html
    assert "AUC fell." in html and "AUC fell from 0.8" in html
    assert "moved away from the training rows in &lt;script&gt;" in html
    segments = html[html.index("Labelled rows") :]
    assert segments.index("&lt;script&gt;") < segments.index("north")


def test_the_page_says_when_there_is_nothing_to_judge_yet():
    assert "No window has closed" in monitor_page(History(AUC, [], []), verdict_on([]), name="churn")
    dataset, predictions = production(200)
    windows = measure(replace(dataset, y=np.full(200, np.nan), times=None, extra=None), predictions)
    html = monitor_page(History(AUC, windows, [None]), verdict_on([None], baseline=0), name="churn")
    assert "Warming up" in html
    assert "No row of this window has a label" in html


@pytest.mark.slow
def test_the_page_does_not_grow_with_history():
    windows = measure(*production(200_000), size=40)

    def size(count):
        events = [Event(kind="promote", reason="A refresh.", window=at) for at in range(1, count, 4)]
        history = History(AUC, windows[:count], [0.83] * count, events)
        return len(monitor_page(history, verdict_on([0.8]), name="churn"))

    assert size(5000) < 1.2 * size(1200)


def test_a_drop_plots_its_windows_and_shades_the_alarm():
    values = [0.8] * 15 + [0.6] * 5
    [axes] = tg.detect_drop(values, 1e-4, metric="roc_auc").plot().axes
    assert axes.lines[0].get_ydata().tolist() == values
    assert len(axes.patches) == 1
