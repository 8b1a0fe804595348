"""Ordinary data on which a page could mislead, and what it and its result say instead."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

import truegauge as tg
from support.browser import browser, visit  # noqa: F401
from support.streams import stream
from truegauge.comparison.gating import run_gate
from truegauge.config.project import Settings
from truegauge.data.build import build_dataset
from truegauge.data.segments import segments_in
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.registry import get_metric
from truegauge.report.charts import evaluation_charts, prediction_charts
from truegauge.report.charts.layers import short_apart
from truegauge.report.charts.scales import scale
from truegauge.report.pages.audit import audit_page
from truegauge.report.pages.evaluation import evaluation_page
from truegauge.report.pages.experiment import experiment_page
from truegauge.report.pages.gate import gate_markdown, gate_page
from truegauge.report.pages.replay import replay_page
from truegauge.selection.explain import explain
from truegauge.selection.select import run_selection

pytestmark = pytest.mark.filterwarnings("error")

NAMES = {"champion": "column:old", "challenger": "column:new"}
_BROKEN_WORDS = """() => {
    const broken = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    while (walker.nextNode())
        for (const word of walker.currentNode.data.matchAll(/\\b[A-Za-z]{2,14}\\b/g)) {
            const range = new Range();
            range.setStart(walker.currentNode, word.index);
            range.setEnd(walker.currentNode, word.index + word[0].length);
            if (new Set([...range.getClientRects()].map(box => box.top)).size > 1) broken.push(word[0]);
        }
    return broken;
}"""


@pytest.fixture
def on_a_phone(visit):  # noqa: F811
    def open_page(html):
        page = visit(html, width=390)
        assert page.evaluate(_BROKEN_WORDS) == []
        return page

    return open_page


def tone(page):
    return page.get_attribute(".verdict", "class").removeprefix("verdict ")


def chances(rows, noise=(1, 1)):
    """The truth, and two models' log odds."""
    rng = np.random.default_rng(0)
    signal = 2 * rng.normal(size=rows)
    truth = (signal + rng.logistic(size=rows) > 0) * 1
    return truth, *(signal + each * rng.normal(size=rows) for each in noise)


def gate(truth, old, new, metric="roc_auc", **segments):
    def predictions(odds):
        chance = 1 / (1 + np.exp(-odds))
        return Predictions(truth, (odds > 0) * 1, np.c_[1 - chance, chance], None, 2)

    parts = pd.DataFrame(segments) if segments else None
    return run_gate(get_metric(metric), predictions(old), predictions(new), segments=parts)


def test_the_gate_cuts_a_number_into_ranges_unless_it_is_a_code():
    truth, old, new = chances(2400)
    age = np.arange(2400) % 73 + 18
    new = np.where(age > 72, new + 2 * np.random.default_rng(1).normal(size=2400), old)
    result = gate(truth, old, new, age=age.astype(str))
    assert [each.worse for each in result.segments] == [False, False, False, True]
    assert not result.passed and "age = over 7" in result.summary
    assert len(gate(truth, old, new, shop=pd.Categorical(age)).segments) == 73


def test_segments_too_small_to_test_are_tested_together_and_counted():
    truth, old, _ = chances(1600)
    town = np.array([f"town {row // 20}" if row < 600 else "capital" for row in range(1600)])
    result = gate(truth, old, np.where(town == "capital", old, -old / 9), town=town)
    assert [each.value for each in result.segments if each.worse] == ["(the small ones together)"]
    assert "Of 32 segments, 30 could not be tested" in result.summary


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "colour"), [(60, "warning"), (6000, "good")])
def test_a_pass_is_green_only_if_its_interval_rules_out_harm(on_a_phone, rows, colour):
    result = gate(*chances(rows))
    page = on_a_phone(gate_page(result, **NAMES))
    assert (tone(page), result.passed, result.to_dict()["conclusive"]) == (colour, True, colour == "good")
    assert ("can go ahead" in page.inner_text(".verdict")) == result.conclusive
    assert ("may be worse by as much as" in result.summary) != result.conclusive
    assert ("not conclusive" in gate_markdown(result, **NAMES)) != result.conclusive
    assert not replace(result, flattery="It learned these rows.").conclusive


@pytest.mark.slow
def test_a_harmed_segment_leads_the_gate_and_long_names_stay_apart(on_a_phone):
    truth, old, new = chances(6000, noise=(2, 0.5))
    place = np.arange(6000) % 30
    new = np.where(place == 29, np.random.default_rng(1).normal(size=6000), new)
    region = [f"Northern Europe, enterprise accounts, district {each}" for each in place]
    result = gate(truth, old, new, sales_region=region)
    page = on_a_phone(gate_page(result, **NAMES))
    assert result.overall.effect > 0 and tone(page) == "bad"
    assert page.inner_text(".detail").startswith("On the 200 rows where sales_region")
    assert page.locator("tbody tr").first.get_attribute("class") == "strong bad"
    labels = page.locator(".named > span").all_inner_texts()
    assert len(set(labels)) == 31 and "district 29" in labels[0]


def test_a_slope_is_judged_and_told_by_its_distance_from_one():
    truth, old, _ = chances(3000, noise=(0, 0))
    result = gate(truth, old, 2 * old, "calibration_slope")
    assert not result.passed and result.overall.challenger < result.overall.champion
    assert "changes its distance from 1 by +0.4" in result.summary
    assert "Further from 1 by" in gate_markdown(result, **NAMES)


def test_a_segment_where_both_models_score_nothing_has_no_interval():
    truth, old, new = chances(600)
    silent = np.arange(600) < 200
    result = gate(truth, np.where(silent, -1, old), np.where(silent, -2, new), "recall", silent=silent)
    assert result.to_dict()["segments"][1]["low"] is None
    assert "| none | no difference |" in gate_markdown(result, **NAMES)
    assert "could not be tested" not in result.summary


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["Mar", "Jan", "Dec", "Dec", None], ["Jan", "Mar", "Dec", "(missing)"]),
        (["10", "9", "10"], ["9", "10"]),
        (
            [*map(str, range(41)), "unknown"],
            ["up to 10", "over 10 to 20", "over 20 to 30", "over 30", "unknown"],
        ),
    ],
)
def test_segments_come_in_their_natural_order(cells, labels):
    assert [label for label, _ in segments_in(pd.Series(cells, dtype="str")).members()] == labels


def test_labels_that_share_a_long_start_are_cut_apart():
    labels = [f"Complaint about {what} of the order" for what in ("delivery", "delay", "the price")]
    cuts = short_apart(labels, 16)
    assert len(set(cuts)) == 3 and max(map(len, cuts)) == 16


def experiment(effects, *, rows=4000, **settings):
    """`effects` are each arm's, by metric."""
    rng = np.random.default_rng(0)
    arms = ["old", *next(iter(effects.values()))]
    log = pd.DataFrame({"arm": np.resize(arms, rows)})
    for metric, by_arm in effects.items():
        log[metric] = rng.normal(10 + log["arm"].map(by_arm).fillna(0))
    goals = [metric for metric in effects if metric not in settings.get("guardrails", {})]
    return tg.ab_test(log, arm="arm", control="old", metrics=goals, **settings)


@pytest.mark.slow
def test_an_undecided_guardrail_says_how_to_settle_it(on_a_phone):
    test = experiment({"sales": {"new": 0.5}, "visits": {"new": 0}}, guardrails={"visits": 0.03})
    page = on_a_phone(experiment_page(test, name="sales"))
    assert page.inner_text(".next") == test.to_dict()["next_step"]
    assert test.next_step.startswith("To settle the guardrail visits, run a new test with about")
    assert test.results[1].more_units > 0 and "visits" in page.inner_text("dt")


@pytest.mark.slow
def test_a_loss_is_named_and_stands_above_a_gain(on_a_phone):
    test = experiment({"sales": {"new": 2.75}, "renewals": {"new": -0.3}})
    page = on_a_phone(experiment_page(test, name="sales"))
    assert test.decision == "Keep old: new is worse than old on renewals, though it is better on sales."
    assert page.inner_text("dt") == "new on renewals" and "renewals" in test.findings[0]


def test_the_best_of_several_winners_is_the_one_to_ship():
    test = experiment({"sales": {"a": 0.4, "b": 0.8}, "clicks": {"a": 0.8, "b": 0.4}})
    assert test.decision == "Ship b: it beats old on sales and clicks. a also won."
    assert test.next_step == "End the test, and roll b out."


@pytest.mark.slow
def test_a_harmed_segment_is_told_from_a_split_fault(on_a_phone):
    rng = np.random.default_rng(0)
    system = rng.choice(["android", "ios", "tv", "web"], 12_000, p=[0.45, 0.04, 0.02, 0.49])
    new = rng.random(12_000) < np.where(system == "tv", 0.8, 0.5)
    sales = rng.normal(10 + new * np.where(system == "ios", -1, 0.4))
    log = pd.DataFrame({"arm": np.where(new, "new", "old"), "sales": sales, "system": system})
    test = tg.ab_test(log, arm="arm", control="old", metrics="sales", segments=["system"])
    page = on_a_phone(experiment_page(test, name="sales"))
    notes = [
        (each.get_attribute("class"), each.locator("h3").inner_text()) for each in page.locator("aside").all()
    ]
    assert notes == [("bad", "A segment is harmed"), ("warning", "A segment's split is off")]
    assert page.locator("header aside.bad").count() == 1 and tone(page) == "warning"
    assert page.locator(".legend span").all_inner_texts() == ["helped", "harmed", "split is off"]


def selection_of(frame, candidates, technique="kfold(3)", **data):
    settings = Settings.parse(
        data={"target": "y"} | data,
        selection={"candidates": candidates},
        validation={"technique": technique, "n_jobs": 1},
    )
    return run_selection(build_dataset(frame, settings.data), settings)


def linear(rows):
    x, noise = np.random.default_rng(0).normal(size=(2, rows))
    return pd.DataFrame({"x": x, "y": 3 * x + noise})


@pytest.mark.slow
@pytest.mark.parametrize("data", [{"time": "day"}, {}])
def test_shuffled_rows_with_a_time_promise_nothing(on_a_phone, data):
    frame = linear(300).assign(day=pd.date_range("2024-01-01", periods=300).strftime("%Y-%m-%d"))
    selection = selection_of(frame, ["ridge"], **data)
    page = on_a_phone(evaluation_page(selection, explain(selection), name="sales"))
    assert selection.findings[0].code == "shuffled_dates" and tone(page) == "warning"
    for text in (selection.summary, page.inner_text(".lead")):
        assert "new rows may score worse" in text and "expect" not in text.lower()


@pytest.mark.slow
def test_a_segment_in_which_the_winner_only_guesses_is_at_the_top(on_a_phone):
    frame = linear(1500).assign(shop=np.resize(["east", "north", "south", "west", "online"], 1500))
    healthy = selection_of(frame.assign(y=frame["y"] > 0), ["logistic"], segments=["shop"])
    assert healthy.findings == ()
    frame.loc[frame["shop"] == "online", "y"] = np.random.default_rng(1).normal(size=300)
    selection = selection_of(frame.assign(y=frame["y"] > 0), ["logistic"], segments=["shop"])
    page = on_a_phone(evaluation_page(selection, explain(selection), name="sales"))
    assert tone(page) == "warning" and "'online', the winner is little better" in page.inner_text(".detail")


def test_a_slight_gap_between_training_and_validation_looks_slight():
    selection = selection_of(linear(2000), ["ridge"])
    axis = scale(evaluation_charts.training_against_validation(selection), "x")
    assert np.ptp(axis.place([selection.winner.training, selection.estimate.value])) < 0.02


def test_the_calibration_of_many_classes_shows_the_point_that_its_finding_names():
    rng = np.random.default_rng(0)
    said = rng.integers(0, 40, 2000)
    truth = np.where(rng.random(2000) < 0.5, said, rng.integers(0, 40, 2000))
    sure = Predictions(truth, said, np.eye(40)[said] * 0.9 + 0.0025, None, 40)
    chart = prediction_charts.calibration(sure, list(map(str, range(40))), bins=10)
    assert (chart.layers[-1].x[-1], chart.layers[-1].y[-1]) == pytest.approx((0.9025, np.mean(truth == said)))
    assert chart.x.limits[1] > 0.9


def test_a_blend_of_one_member_is_not_its_rival():
    selection = selection_of(
        linear(400).assign(y=lambda rows: rows["y"] + 50 * rows["x"]), ["ridge", "blend"]
    )
    ridge, blend = selection.candidates
    assert (selection.winner.name, blend.sole_member, blend.tied_with_winner) == ("ridge", "ridge", False)
    assert blend.metrics["rmse"].value == ridge.metrics["rmse"].value and "blend" not in selection.summary


@pytest.mark.slow
def test_an_audit_of_rows_with_a_time_recommends_no_shuffling(on_a_phone):
    frame = stream(600)
    design = {"techniques": ["kfold(5)", "bootstrap_oos(10)"], "rows": 100, "repetitions": 4}
    audit = tg.audit(
        frame[["a", "b"]],
        frame.y,
        times=np.arange(600),
        candidates=[GaussianNB()],
        metrics=["brier"],
        **design,
    )
    assert audit.recommended.startswith("rolling") and "test on later rows" in audit.summary
    assert "rolling" in on_a_phone(audit_page(audit, name="churn")).inner_text("pre")


@pytest.mark.slow
def test_a_replay_offers_no_live_command(on_a_phone):
    frame = stream(2000, change=1000)
    replay = tg.replay(frame[["a", "b"]], frame.y, candidates=["naive_bayes"], window=200, start=3)
    page = on_a_phone(replay_page(replay, name="churn"))
    assert replay.policies["never"].windows_with("broken")
    assert "truegauge " not in page.text_content("main") + str(replay.to_dict())


@pytest.mark.slow
def test_sections_and_values_are_reached_by_keyboard(visit):  # noqa: F811
    result = gate(*chances(600), half=np.arange(600) % 2)
    page = visit(gate_page(result, **NAMES))
    page.keyboard.press("Tab")
    assert page.locator("section").first.evaluate("each => getComputedStyle(each).outlineStyle") == "solid"
    readouts = []
    for key in ("Tab", "ArrowDown", "ArrowDown"):
        page.keyboard.press(key)
        readouts.append(page.locator("output:visible").inner_text().splitlines()[0])
    assert sorted(readouts) == ["0", "1", "All rows"]
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("ArrowDown")
    assert page.locator(":focus").get_attribute("aria-label") == "Rates by group"


def test_equal_models_seldom_leave_a_segment_in_doubt():
    doubts = 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        signal = 2 * rng.normal(size=1500)
        truth, (old, new) = (signal + rng.logistic(size=1500) > 0) * 1, signal + rng.normal(size=(2, 1500))
        doubts += "where shop" in gate(truth, old, new, shop=np.arange(1500) % 10).summary
    assert doubts <= 10  # of a true 5%, more come once in a hundred times
