"""Ordinary production data on which the monitoring page or the overview could mislead."""

import re
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from support.browser import browser, visit  # noqa: F401
from support.memory import Watched, settings_with, verdict_on
from support.streams import stream
from truegauge.data.build import build_dataset
from truegauge.data.table import Table
from truegauge.lifecycle.memory.project import MemoryProject
from truegauge.lifecycle.policy.levels import levels
from truegauge.lifecycle.policy.state import Notice, State
from truegauge.lifecycle.retraining import challenge
from truegauge.lifecycle.retraining.fits import Fits
from truegauge.lifecycle.retraining.timeline import Timeline
from truegauge.lifecycle.verdict import no_model_yet
from truegauge.metrics.registry import get_metric
from truegauge.monitoring.columns.breaks import _what_changed
from truegauge.monitoring.windows.history import History
from truegauge.report.charts.monitor_charts import timeline
from truegauge.report.charts.scales import scale
from truegauge.report.pages.monitor import monitor_page
from truegauge.report.pages.overview import ProjectSummary, overview_page

pytestmark = pytest.mark.filterwarnings("error")

NO_RETRAIN = {"retrain": {"on_alarm": False}}


class TrainedOn(Watched):
    def __init__(self, rows, **sections):
        settings = settings_with(**NO_RETRAIN, **sections)
        history = build_dataset(rows, settings.data)
        MemoryProject.__init__(self, settings, history, Table(rows), Fits())
        self.now, past = 0.0, Timeline.of(history)
        selection = Fits().selection(past, range(len(rows)), settings)
        self.offer(challenge.from_selection(selection, past, None, State(), settings))


def history_of(project):
    state, closed = project.state, project.cycle.latest_windows(project.state, 100)
    return History(
        get_metric(state.champion.card.metric),
        [each.record for each in closed],
        [each.baseline for each in closed],
        levels=levels(state, project.cycle.settings),
        serving=state.serving,
    )


def page_of(project):
    return monitor_page(history_of(project), project.verdict, name="churn")


def districts(rows, seed, harmed=None):
    frame, rng = stream(rows, seed=seed), np.random.default_rng(seed + 100)
    place = rng.integers(0, 12, rows)
    region = [f"Northern Europe, enterprise accounts, district {each}" for each in place]
    return frame.assign(region=region, y=np.where(place == harmed, rng.integers(0, 2, rows), frame.y))


@pytest.mark.slow
def test_a_harmed_segment_heads_the_page(visit):  # noqa: F811
    project = TrainedOn(districts(3000, 0), data={"segments": ["region"]}, production={"window": 1000})
    project.feed(districts(9000, 1))
    assert not project.verdict.texts("segment")
    project.feed(districts(4000, 2, harmed=7))
    page = visit(page_of(project), width=390)
    assert project.verdict.condition == "warning"
    assert "district 7 over windows 10 to 13" in page.inner_text(".lead")
    assert "district 7" in page.inner_text("tr.strong")
    page.locator("figure [tabindex]").first.focus()
    page.keyboard.press("ArrowRight")
    assert page.locator("output:visible").inner_text().startswith("Window")


def test_large_windows_of_an_unchanged_stream_neither_warn_nor_fill_the_chart():
    project = Watched(production={"window": 10_000})
    project.feed(stream(50_000, seed=3))
    history = history_of(project)
    assert history.levels.present < history.levels.baseline and project.verdict.condition == "healthy"
    axis = scale(timeline(history)[0], "y")
    assert np.ptp(axis.place([history.levels.present, history.levels.baseline])) < 0.2


@pytest.mark.slow
def test_a_rare_class_that_is_still_warming_up_shows_its_fall(visit):  # noqa: F811
    def rare(rows, seed, cause):
        frame, noise = stream(rows, seed=seed), np.random.default_rng(seed + 9).logistic(size=rows)
        return frame.assign(y=(2 * frame[cause] + frame.b + noise > 6) * 1)

    project = TrainedOn(rare(3000, 0, "a"))
    project.feed(rare(800, 1, "c"))
    page = visit(page_of(project))
    assert project.state.warming_up and page.inner_text(".lead").startswith("There is no alarm yet, but AUC")
    low, high = map(float, re.search(r"([\d.]+) to ([\d.]+) in window", page.inner_text("header")).groups())
    assert "at promotion" in page.inner_text(".legend") and 0.2 <= high - low < 0.4


def test_the_warm_up_displaces_no_other_next_step():
    skewed = Notice(key="skewed", reason="The labels are skewed.", next_step="Deliver the other labels.")
    assert verdict_on([0.8], baseline=0, warnings=(skewed,)).next_step == skewed.next_step


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_predictions_for_a_few_kinds_of_rows_drift_only_if_the_rows_do(task):
    def plans(rows, seed, shift=0):
        frame = stream(rows, seed=seed, task=task)
        plan, size = np.where(frame.a > shift, "gold", "basic"), np.where(frame.b > shift, "large", "small")
        return pd.DataFrame({"plan": plan, "size": size, "y": frame.y})

    candidate, metric = ("ridge", "rmse") if task == "regression" else ("logistic", "accuracy")
    production = {"metrics": [metric], "window": 1000}
    project = TrainedOn(plans(2000, 0), selection={"candidates": [candidate]}, production=production)
    assert "drift" not in project.feed(plans(1000, 1))
    project.feed(plans(1000, 2, shift=0.5))
    unchanged, shifted = (window.drift.prediction.size for window in history_of(project).windows)
    assert unchanged < 0.05 and shifted > 0.1


def test_corrected_labels_lift_the_alarm_from_their_windows():
    project, rows = Watched(**NO_RETRAIN), stream(1600, seed=4)
    project.feed(rows.assign(y=stream(1600, seed=4, change=600).y))
    assert project.cycle.latest_windows(project.state, 1)[0].alarm
    project.label(0, rows.y)
    project.monitor()
    assert not any(window.alarm for window in project.cycle.latest_windows(project.state, 8))


def test_a_share_is_not_held_against_the_same_share():
    gold = pd.Series(["gold"] * 50)
    assert _what_changed("stuck", gold, gold, None) == "is stuck at 'gold' in 100% of the rows"


@pytest.mark.slow
def test_the_overview_is_green_only_if_every_project_is_measured(visit):  # noqa: F811
    measured = ProjectSummary("churn", verdict_on([0.8]))
    others = [ProjectSummary("fraud", verdict_on([])), ProjectSummary("spam", no_model_yet(settings_with()))]
    now = datetime(2025, 3, 1, tzinfo=UTC)
    assert 'class="verdict good"' in overview_page([measured], now)
    page = visit(overview_page([measured, *others], now), width=390)
    assert page.get_attribute(".verdict", "class") == "verdict plain"
    assert page.inner_text(".detail") == "Not measured yet: spam, fraud."
