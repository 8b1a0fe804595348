"""The metrics of capacity, forecasts and ranking in the monitoring cycle."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import truegauge as tg
from support.memory import Watched, settings_with
from support.predictions import random_predictions
from support.streams import stream
from truegauge.config.experiments import TrialSettings
from truegauge.config.production import ProductionSettings
from truegauge.data.build import build_dataset
from truegauge.data.table import Table
from truegauge.experiments.trial import look_at_split, plan_trial
from truegauge.lifecycle.memory.project import MemoryProject
from truegauge.lifecycle.policy.state import State
from truegauge.lifecycle.retraining import challenge
from truegauge.lifecycle.retraining.checks import beside_champion, no_better_than_chance, ships_worse
from truegauge.lifecycle.retraining.fits import Fits
from truegauge.lifecycle.retraining.timeline import Timeline
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.registry import get_metric
from truegauge.monitoring.columns.label_signs import label_signs
from truegauge.monitoring.samples import Sample
from truegauge.monitoring.windows.cutting import closed_windows, reference_scores
from truegauge.monitoring.windows.rates import pooled_rates
from truegauge_tasks.tracking.runs import safe_name


class Project(Watched):
    def __init__(self, rows, **sections):
        settings = settings_with(**sections)
        history = build_dataset(rows, settings.data)
        past = Timeline.of(history)
        MemoryProject.__init__(self, settings, history, Table(rows), Fits())
        selection = Fits().selection(past, range(len(history)), settings)
        self.offer(challenge.from_selection(selection, past, None, State(), settings))

    @property
    def records(self):
        return [each.record for each in self.log.windows(1, self.state.window)]


def searches(first, count, slope=2):
    rng = np.random.default_rng(first)
    rows = pd.DataFrame({"query": np.arange(first, first + count).repeat(7), "x": rng.normal(size=count * 7)})
    y = 1 * (slope * rows.x + rng.logistic(size=len(rows)) > 1.5)
    return rows.assign(y=y, sex=rng.choice(["f", "m"], len(rows)))


def test_a_ranker_is_watched_in_whole_groups_and_retrained():
    sections = {"data": {"group": "query", "ignore": ["sex"]}, "selection": {"metric": "ndcg(3)"}}
    project = Project(searches(0, 300), **sections)
    rows = searches(1000, 120)
    project.feed(rows[:201])  # in the middle of a search
    assert not project.state.window
    project.feed(rows[201:])
    assert [each.rows for each in project.records] == [203] * 4
    first = rows[:203]
    expected = tg.score(first.y, first.x, metrics="ndcg(3)", groups=first["query"])["ndcg(3)"]
    assert project.records[0].metrics["ndcg(3)"].value == pytest.approx(expected.value)

    kinds = project.windows(searches(2000, 250, slope=-2))
    assert kinds.index("alarm") < kinds.index("promote")
    assert any("judges whole groups" in action.reason for _, action in project.journal.actions)
    project.feed(searches(3000, 40), labelled=False)
    assert "judges whole groups" in project.cycle.outlook(project.state).windows[0].withheld


def test_a_few_hard_searches_are_no_broken_labels_but_constant_ones_are():
    def long_searches(first, levels):
        rng, level = np.random.default_rng(first), np.repeat(levels, 50)
        x = rng.normal(size=len(level))
        y = 1 * (2 * x + level + rng.logistic(size=len(x)) > 0)
        return pd.DataFrame({"query": first + np.arange(len(x)) // 50, "x": x, "y": y})

    usual = [-3, -1, 1, 3]
    project = Project(long_searches(0, usual * 10), data={"group": "query"}, selection={"metric": "ndcg(3)"})
    assert "broken" not in project.windows(long_searches(100, usual * 3 + [-3] * 4 + usual * 2))
    assert "broken" in project.windows(long_searches(200, usual * 12).assign(y=0))


def test_a_feature_of_the_whole_search_gives_no_label_away():
    groups = np.arange(4).repeat(50)
    truth = 1 * ((groups > 1) ^ (np.arange(200) % 50 == 0))
    columns = pd.DataFrame({"query_length": 1.0 * groups, "dwell": 1.0 * truth})
    sample = Sample(columns, Predictions(truth, np.arange(200.0) % 7, groups=groups))
    assert [*label_signs(sample).left_by] == ["query_length", "dwell"]
    assert [*label_signs(sample, by_group=True).left_by] == ["dwell"]


def test_a_group_that_never_ends_does_not_stop_the_windows():
    groups = np.arange(3000) % 50
    cuts = closed_windows(np.arange(3000.0), None, None, None, ProductionSettings(window=100), 0, groups)
    assert cuts[0] == slice(0, 100)


def test_a_baseline_of_a_count_has_windows_of_the_live_size():
    rows, settings = random_predictions("binary", 0, rows=2000), ProductionSettings(window=500)
    counts = [
        len(reference_scores(rows, None, get_metric(name), settings, 10)) for name in ("recall_top(50)", "f1")
    ]
    assert counts == [4, 10]


def test_each_floor_raises_and_ends_its_own_alarm():
    floors = {"roc_auc": 0.1, "recall": 0.3, "precision_top(10%)": 0.01}
    project = Watched(alarm={"floor": floors, "tolerance": 9}, retrain={"on_alarm": False})
    rows = stream(1000, seed=1)
    missed = rows[:200].assign(y=1 * (np.arange(200) % 10 > 0))
    features = missed.columns.drop("y")
    negatives = rows[rows.y == 0]
    missed[features] = negatives[features][:200].to_numpy()
    assert "alarm" in project.feed(missed.astype(rows.dtypes))
    assert [(each.kind, each.subject) for each in project.state.alarms] == [("floor", "recall")]
    assert "resolved" in project.windows(rows[200:600])
    assert not project.state.alarms


def test_new_costs_start_a_new_baseline_and_raise_no_alarm():
    costs = {"false_positive_cost": 1, "false_negative_cost": 2}
    project = Project(stream(2000), selection={"metric": "cost", "threshold": costs})
    rows = stream(1600, seed=1)
    assert "baseline" not in project.windows(rows[:400])
    dearer = {"threshold": {name: 10 * each for name, each in costs.items()}}
    project.cycle = replace(project.cycle, settings=project.cycle.settings.updated(selection=dearer))
    assert not project.feed(rows[400:600], labelled=False)
    project.label(400, rows.y[400:600])
    kinds = project.windows(rows[600:])
    assert kinds.count("baseline") == 1
    assert "alarm" not in kinds
    assert any("now cost(10:20)" in action.reason for _, action in project.journal.actions)


def test_a_floor_for_a_metric_that_cannot_be_measured_is_refused():
    with pytest.raises(tg.InputError, match="needs the rows' groups"):
        Watched(alarm={"floor": {"mrr": 0.5}}).feed(stream(200))


def test_the_selection_rate_counts_rows_without_a_label():
    project = Project(searches(0, 200), data={"segments": ["sex"], "ignore": ["query"]})
    rows = searches(500, 58)[:400]
    project.deliver(Table(rows.drop(columns="y")), "rows.csv")
    known = np.flatnonzero(np.arange(400) % 25)
    project.log.label(known, rows.y[known].astype(str).to_numpy(object))
    project.monitor()
    [found] = pooled_rates(project.records)
    flagged = pd.Series(project.versions.predictor(1).score(Table(rows)).predicted)
    assert found.rows == rows.sex.value_counts().to_dict()
    for name, counted in (("selection_rate", rows.index), ("true_positive_rate", known[rows.y[known] == 1])):
        expected = flagged[counted].groupby(rows.sex).mean().to_dict()
        assert {sex: each.value for sex, each in found.rates[name].items()} == pytest.approx(expected)


@pytest.mark.parametrize("metric", ["relative_mae", "bias", "pinball(0.8)"])
def test_a_forecast_is_replayed_and_estimated(metric):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(10, 2, 900)})
    y = X.x + rng.normal(size=900)
    X["last"] = y + rng.normal(0, 3, 900)
    found = tg.replay(
        X, y, window=100, start=5, metric=metric, naive="last", candidates=["ridge"], label_delay=1
    )
    assert np.isfinite(found.policies["always"].values).all()
    assert all(found.policies["never"].estimates)


def test_a_ranker_is_replayed_without_waiting_for_the_next_window():
    rows = searches(0, 200)
    options = {"groups": rows["query"], "candidates": ["logistic"]}
    found = tg.replay(rows[["x"]], rows.y, window=150, start=4, metric="mrr", **options)
    assert found.policies["always"].retrains == found.windows


def test_a_guardrail_named_cost_stays_a_column_unless_the_project_measures_it():
    settings = TrialSettings(guardrails={"cost": "5%", "recall_top(2%)": "5%"})
    assert plan_trial(settings, "split", metric="f1").columns == ("cost",)
    assert plan_trial(settings, "split", metric="f1", measured=["cost"]).columns == ()


def test_names_in_mlflow_are_readable():
    names = ["precision_top(5%)", "precision_top(5)_low", "pinball(0.9)", "cost(1:20)"]
    assert [*map(safe_name, names)] == [
        "precision_top_5pct",
        "precision_top_5_low",
        "pinball_0.9",
        "cost_1_to_20",
    ]


@pytest.mark.parametrize(("whole", "outcome"), [(True, "lost"), (False, "running")])
def test_a_split_trial_of_rankers_needs_units_that_hold_whole_groups(whole, outcome):
    rows = searches(0, 600)
    units = rows["query"].to_numpy() if whole else np.arange(len(rows))
    arms = np.where(units % 2, "challenger", "champion")
    scores = np.where(units % 2, -rows.x, rows.x)
    served = Predictions(rows.y.to_numpy(float), scores, groups=rows["query"].to_numpy())
    plan = plan_trial(TrialSettings(), "split", metric="ndcg(3)")
    found = look_at_split(None, plan, windows=1, units=units, arms=arms, predictions=served)
    assert found.outcome == outcome
    assert ("several units" in found.summary) != whole


def test_a_quantile_that_has_moved_away_from_the_mean_does_not_ship_worse():
    truth = np.random.default_rng(0).normal(size=500)
    shipped, tested = (Predictions(truth, np.full(500, level)) for level in (1.28, 0))
    assert ships_worse(get_metric("rmse"), shipped, tested)
    assert not ships_worse(get_metric("pinball(0.9)"), shipped, tested)


def test_a_quantile_that_follows_the_spread_is_neither_chance_nor_reversed():
    rng, metric = np.random.default_rng(0), get_metric("pinball(0.95)")
    spread = np.exp(rng.normal(size=1000) / 2)
    truth = spread * (rng.normal(size=1000) - 0.6)
    sound = Predictions(truth, spread * 1.045)
    assert no_better_than_chance(metric, sound) is None
    assert beside_champion(metric, sound, sound, watched=False) is None
    assert no_better_than_chance(metric, Predictions(truth, np.full(1000, 1.2)))
