"""What the pages say, where no browser is needed to see it."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from truegauge.config.project import Settings
from truegauge.data.build import build_dataset
from truegauge.lifecycle.verdict import Verdict
from truegauge.metrics.registry import get_metric
from truegauge.monitoring.records import Diagnosis, Reading, Segment, Window
from truegauge.monitoring.windows.history import History
from truegauge.report.charts.layers import Strokes
from truegauge.report.charts.monitor_charts import timeline
from truegauge.report.pages.evaluation import evaluation_page
from truegauge.report.pages.monitor import monitor_page
from truegauge.report.pages.overview import ProjectSummary, overview_page
from truegauge.selection.explain import explain
from truegauge.selection.select import run_selection

CALM = Verdict("healthy", "There is no alarm.", "Nothing has to be done.")


def history(values, **changes):
    readings = [Reading(value=value, variance=1) for value in values]
    windows = [
        Window(
            number=number,
            rows=500,
            labelled=500,
            model_version="1",
            metrics={"rmse": reading},
            segments=(Segment(column="region", value="north", labelled=500, score=reading),),
        )
        for number, reading in enumerate(readings, 1)
    ]
    return replace(History(get_metric("rmse"), windows, [50] * len(windows)), **changes)


@pytest.mark.parametrize(
    ("fallen", "serving", "on_top"), [(True, 1, True), (False, 2, True), (False, 1, False)]
)
def test_the_cause_of_a_drop_leads_only_until_the_score_is_seen_to_recover(fallen, serving, on_top):
    cause = Diagnosis(kind="unclear", since=2, through=3, finding="It is unclear.", next_step="Look.")
    record = history([50, 90, 90, 50], cause=cause, fallen=fallen, serving=serving)
    html = monitor_page(record, CALM, name="bikes")
    assert (html.index("Why it got worse") < html.index("Over time")) == on_top
    assert "Lower is better." in html


def test_a_single_window_shows_its_sampling_error():
    [band] = [layer for layer in timeline(history([50]))[0].layers if isinstance(layer, Strokes)]
    assert np.ravel(band.y) == pytest.approx([48.04, 51.96])


def test_excluded_windows_do_not_count_against_a_segment():
    html = monitor_page(history([50] * 8 + [90], excluded={9}), CALM, name="bikes")
    assert "from window 5 on, against windows 1 to 4" in html and '<tr class="strong' not in html


def test_the_overview_names_the_metric_and_says_when_a_level_is_not_known():
    glance = ProjectSummary("churn", CALM, champion=1, metric="roc_auc", level_at_promotion=0.8)
    assert glance.cells[3:6] == ["AUC", "not known yet", "0.8"]
    assert "Hover over a chart" not in overview_page([glance], datetime.now(UTC))


@pytest.mark.parametrize(("time", "words"), [(None, "may flatter the score"), ("day", "for the next block")])
@pytest.mark.parametrize("signal", [0, 1])
def test_the_report_on_dated_rows_says_at_the_top_what_its_figure_is_for(time, words, signal):
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    days = pd.date_range("2024-01-01", periods=200).strftime("%Y-%m-%d")
    frame = pd.DataFrame({"x": x, "day": days, "y": signal * x + noise})
    settings = Settings.parse(
        data={"target": "y"} | ({"time": time} if time else {}),
        selection={"candidates": ["ridge"]},
        validation={"n_jobs": 1},
    )
    selection = run_selection(build_dataset(frame, settings.data), settings)
    html = evaluation_page(selection, explain(selection), name="bikes")
    assert words in html.partition("</header>")[0]
    assert ("may flatter" in " ".join(each.next_step for each in selection.findings)) == (time is None)
