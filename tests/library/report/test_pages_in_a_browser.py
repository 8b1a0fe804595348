from dataclasses import replace
from datetime import UTC, datetime, timedelta
from html import escape

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

import truegauge as tg
from support.browser import browser, visit  # noqa: F401
from support.memory import verdict_on
from support.streams import stream
from truegauge.comparison.gating import run_gate
from truegauge.config.project import Settings
from truegauge.data.build import build_dataset
from truegauge.lifecycle.policy.state import (
    BrokenColumn,
    Card,
    Challenger,
    Notice,
    Offer,
    Retrain,
    State,
    Tracked,
)
from truegauge.lifecycle.verdict import Verdict
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.registry import get_metric
from truegauge.monitoring.columns.breaks import Break
from truegauge.monitoring.records import Point, Reading, Window
from truegauge.monitoring.windows.history import Event, History
from truegauge.report.page import Headline, with_headline
from truegauge.report.page import page as written
from truegauge.report.pages.audit import audit_page
from truegauge.report.pages.evaluation import evaluation_page
from truegauge.report.pages.experiment import experiment_page
from truegauge.report.pages.gate import gate_page
from truegauge.report.pages.headlines import version_headline
from truegauge.report.pages.monitor import monitor_page
from truegauge.report.pages.overview import ProjectSummary, overview_page
from truegauge.report.pages.replay import replay_page
from truegauge.selection.explain import explain
from truegauge.selection.select import run_selection

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error")]

SCRIPT = "<script>alert(1)</script>"
FORMULA = r"$\frac{$"
NOW = datetime(2025, 3, 1, 4, 5, tzinfo=UTC)
AUC = get_metric("roc_auc")
FOR_CLASSES = ["ROC curve", "Precision and recall", "Calibration", "Confusion matrix"]


def selection_of(target, *, rows=2000, candidates, **sections):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({FORMULA: rng.normal(size=rows), SCRIPT: rng.choice([SCRIPT, "_b", "日本"], rows)})
    frame["y"] = target(frame[FORMULA].to_numpy(), rng.normal(size=rows))
    settings = Settings.parse(
        data={"target": "y", "segments": [SCRIPT]},
        selection={"candidates": candidates},
        validation={"technique": "kfold(5)", "n_jobs": 1},
        **sections,
    )
    return run_selection(build_dataset(frame, settings.data), settings)


def pictures(page):
    return page.locator("figure h3").all_inner_texts()


def explained_page(selection, name):
    return evaluation_page(selection, explain(selection), name=name, now=NOW)


def header(page):
    """The verdict's colour and text, having checked what every page says at the top."""
    assert page.inner_text("h1") == page.title() != ""
    assert page.inner_text("time") == "As of 2025-03-01 04:05 UTC"
    assert page.inner_text(".verdict .next") and "`" not in page.inner_text("body")
    return page.get_attribute(".verdict", "class").removeprefix("verdict "), page.inner_text(".verdict")


def test_two_classes_with_a_search(visit):  # noqa: F811
    selection = selection_of(
        lambda x, noise: np.where(x + noise > 1, SCRIPT, FORMULA),
        candidates=["baseline", "logistic"],
        search={"method": "grid"},
    )
    page = visit(explained_page(selection, name="churn"))
    assert page.locator(".lead").inner_text().startswith(f"Use logistic: expect AUC {selection.estimate}")
    assert pictures(page)[1:] == [
        *FOR_CLASSES,
        "Learning curve of logistic",
        "Training against validation",
        "Search history",
        "Permutation importance",
        f"By {SCRIPT}",
    ]
    assert header(page)[0] == ("warning" if selection.findings else "good")
    assert page.locator("tr.strong").first.inner_text().startswith("logistic")


def test_many_classes_on_a_phone(visit):  # noqa: F811
    selection = selection_of(
        lambda x, noise: [f"class {each}" for each in np.digitize(x + noise / 3, np.linspace(-2, 2, 24))],
        candidates=["naive_bayes"],
    )
    page = visit(explained_page(selection, name="kinds"), width=400)
    assert pictures(page)[1:5] == FOR_CLASSES
    assert "The 20 commonest of 25 classes" in page.inner_text("main")
    assert selection.plot().axes[0].get_yticklabels()[0].get_text() == "naive_bayes"


def test_a_large_regression_makes_a_small_page(visit):  # noqa: F811
    html = explained_page(selection_of(np.add, rows=100_000, candidates=["ridge"]), name="prices")
    assert len(html.encode()) < 500_000
    assert pictures(visit(html))[1:3] == ["Actual against predicted", "Residuals"]


def test_a_leak_leads_the_page(visit):  # noqa: F811
    selection = selection_of(lambda x, _: x > 0, candidates=["logistic"])
    page = visit(explained_page(selection, name="leak"))
    lead = page.locator(".lead").inner_text()
    assert (header(page)[0], page.inner_text("main aside h3")) == ("bad", "The target may have leaked")
    assert lead.startswith("Do not use logistic yet")
    assert selection.blocked in lead


def test_the_audit(visit):  # noqa: F811
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 4))
    y = X[:, 0] + rng.normal(size=500) > 1
    techniques = ["holdout", "kfold(5)", "kfold(500)", "bootstrap_oos(20)"]
    audit = tg.audit(X, y, candidates={SCRIPT: GaussianNB()}, techniques=techniques, repetitions=4)
    page = visit(audit_page(audit, name="bugs", now=NOW))
    tone, text = header(page)
    assert tone == "warning" and "the ranking is rough" in text
    assert header(visit(audit_page(replace(audit, notes=()), name="bugs", now=NOW)))[0] == "good"
    assert "EPV, or events per variable" in page.inner_text("main")
    assert page.locator(".lead").inner_text() == audit.summary
    assert page.locator("pre").inner_text() == f'[validation]\ntechnique = "{audit.recommended}"'
    assert pictures(page)[:3] == ["Bias against variance", "Groups by bias", "Groups by variance"]
    assert "too few for 500 folds" in page.text_content("main")
    assert len(audit.plot().axes[0].get_legend().texts) == 3


def tracked(version):
    return Tracked(version=version, card=Card(metric="roc_auc"))


FIRST = State(champion=tracked(1))
HELD = Challenger(version=2, offer=Offer(card=Card(metric="roc_auc")), stage="approval")


def test_a_rejected_version_leads_with_the_gate_and_a_rolling_interval_is_explained(visit):  # noqa: F811
    settings = Settings.parse(
        data={"target": "y", "time": "at"},
        selection={"candidates": ["naive_bayes"]},
        validation={"n_jobs": 1},
    )
    selection = run_selection(build_dataset(stream(600).assign(at=range(600)), settings.data), settings)
    html = evaluation_page(selection, explain(selection), name="churn", now=NOW, version=2)
    rejected = Event(kind="reject", reason="Its AUC is 0.6 against 0.8.", at=NOW)
    page = visit(with_headline(html, version_headline(2, FIRST, rejected)))
    tone, text = header(page)
    assert tone == "bad" and text.startswith("Version 2 was not promoted. Version 1 is the champion.")
    assert rejected.reason in text and "Use naive_bayes" not in page.inner_text("body")
    assert "for the next block" in page.inner_text("header") and "for the next block" in selection.summary


def history(values, **changes):
    windows = [
        Window(
            number=number,
            first_time=NOW - timedelta(days=40 - number),
            rows=500,
            labelled=500,
            model_version="1",
            metrics={"roc_auc": Reading(value=value, variance=4e-4), "accuracy": Reading(value=0.7)},
        )
        for number, value in enumerate(values, 1)
    ]
    return replace(History(AUC, windows, [0.8] * len(windows)), **changes)


STEADY = [0.79, 0.81] * 10
FELL = history([*STEADY, 0.53])
FALL = [*STEADY, 0.53, 0.53, 0.53]
FAILED = [Event(kind="failed", reason="Retrain 1 failed: no memory.", window=20, at=NOW)]
MONITORING = {
    "healthy": (STEADY, {}, "good", "There is no alarm."),
    "a little low": ([*STEADY, 0.78], {}, "good", "0.7800 in the latest closed window"),
    "no window": ([], {}, "plain", "Version 1 serves."),
    "warming up": ([0.8], {"baseline": 0}, "warning", "Warming up"),
    "one bad window": ([*STEADY, 0.53], {}, "warning", "0.5300 in window 21"),
    "within the baseline's error": ([0.77, 0.75, 0.78], {}, "good", "There is no alarm."),
    "a low level": ([0.77, 0.75, 0.78, 0.76], {}, "warning", "0.7650 over windows 1 to 4"),
    "undefined": ([*STEADY, None], {}, "warning", "undefined in the latest window"),
    "excluded": ([*STEADY, 0.53], {"excluded": (21,)}, "plain", "is excluded"),
    "drift": (STEADY, {"drifts": (Notice(key="drift", reason=SCRIPT),)}, "warning", SCRIPT),
    "alarm": (FALL, {}, "bad", "truegauge evaluate"),
    "training": (FALL, {"pending": Retrain(number=1, cause="alarm")}, "bad", "is being trained"),
    "waiting": (STEADY, {"challenger": HELD}, "warning", "truegauge promote 2"),
    "retrain failed": (STEADY, {"failure": "Retrain 1 failed: no memory."}, "warning", "no memory"),
    "untested": (
        STEADY,
        {"champion": tracked(2).but(reference=1, record=(Point(value=0.8),))},
        "plain",
        "is untested",
    ),
    "failing": (STEADY, {"failing": {"monitor": "monitor: The disk is full."}}, "bad", "The disk is full."),
}


@pytest.mark.parametrize("case", MONITORING)
def test_the_monitoring_page_is_green_only_when_its_figures_are(visit, case):  # noqa: F811
    values, situation, colour, words = MONITORING[case]
    tone, text = header(
        visit(monitor_page(history(values), verdict_on(values, **situation), name="churn", now=NOW))
    )
    assert tone == colour and words in text


def test_a_long_reason_has_a_short_lead_and_each_is_said_once(visit):  # noqa: F811
    sentence = "Column 'a' is 30.7 times as large. Before: 0.4."
    fault = Break(column="a", kind="unit", start=0, since="", sentence=sentence, matters=True)
    breaks, problems = (
        (BrokenColumn(fault=fault, window=20, told_at=0),),
        (Notice(key="a", reason="No file."),),
    )
    verdict = verdict_on(STEADY, breaks=breaks, problems=problems)
    page = visit(monitor_page(history(STEADY), verdict, name="churn", now=NOW))
    assert page.inner_text(".lead") == "Column 'a' is broken."
    assert page.inner_text(".detail").startswith(sentence) and "reread" in page.inner_text(".next")
    assert page.locator("main aside p").all_inner_texts() == ["No file."]


def test_a_long_figure_is_not_broken_on_a_phone(visit):  # noqa: F811
    facts = {"Rows": "7,043", "Validation": "repeated_kfold(10x10)"}
    page = visit(written("churn", Headline("Fine.", "Nothing."), [], facts=facts), width=390)
    short, long = (each.bounding_box()["height"] for each in page.locator("dd").all())
    assert short == long


@pytest.mark.parametrize("width", [1200, 390])
def test_a_value_shows_on_hover_and_on_a_tap_and_stays_on_the_screen(visit, width):  # noqa: F811
    page = visit(monitor_page(FELL, verdict_on([]), name="churn"), width)
    spots, shown = page.locator(".plot").first.locator("i"), page.locator("output:visible")
    assert shown.count() == 0
    spots.first.hover()
    assert shown.inner_text().startswith("Window 1, 2025-01-21") and shown.bounding_box()["x"] >= 0
    spots.last.click()
    page.mouse.move(0, 0)
    assert "AUC 0.53 (0.4908 to 0.5692)" in shown.inner_text()
    box = shown.bounding_box()
    assert box["x"] + box["width"] <= width


def test_section_links_work_in_a_sandboxed_frame_like_that_of_mlflow(visit):  # noqa: F811
    html = escape(monitor_page(history(STEADY, events=FAILED * 6), verdict_on([]), name="churn"))
    page = visit(f'<iframe sandbox="allow-scripts" width="100%" height="400" srcdoc="{html}"></iframe>')
    frame = page.frame_locator("iframe")
    heading = frame.get_by_role("heading", name="Other metrics")
    assert heading.bounding_box()["y"] > 400
    frame.locator("nav").get_by_text("Other metrics").click()
    assert 0 < heading.bounding_box()["y"] < 400


@pytest.mark.parametrize(("noise", "colour", "words"), [(1, "good", "Passed"), (4, "bad", "Failed")])
def test_the_gate(visit, noise, colour, words):  # noqa: F811
    rng = np.random.default_rng(0)
    truth, errors = rng.normal(size=(2, 600))
    champion, challenger = (Predictions(truth, truth + size * errors, None) for size in (1.5, noise))
    segments = pd.DataFrame({"region": rng.choice([SCRIPT, "north"], 600)})
    result = run_gate(get_metric("rmse"), champion, challenger, segments=segments)
    page = visit(gate_page(result, champion="version 1", challenger=SCRIPT, now=NOW))
    tone, text = header(page)
    assert tone == colour and text.startswith(words)
    assert page.locator("tr.bad").count() == (0 if result.passed else 3)


@pytest.mark.parametrize(
    ("effect", "share", "colour", "words"),
    [
        (0.5, 0.5, "good", "Ship"),
        (-0.5, 0.5, "bad", "Keep"),
        (0, 0.5, "plain", "for now"),
        (0, 0.3, "warning", "Do not use"),
    ],
)
def test_an_experiment(visit, effect, share, colour, words):  # noqa: F811
    rng = np.random.default_rng(1)
    new = rng.random(2000) < share
    days = pd.Timestamp("2025-01-01", tz="UTC") + pd.to_timedelta(rng.integers(0, 9, 2000), "D")
    log = pd.DataFrame({"arm": np.where(new, "new", "old"), "y": rng.normal(effect * new), "day": days})
    log["os"] = rng.choice([SCRIPT, "web"], 2000)
    split = {"old": 0.5, "new": 0.5}
    test = tg.ab_test(log, arm="arm", control="old", metrics="y", time="day", segments=["os"], split=split)
    tone, text = header(visit(experiment_page(test, name="mail", now=NOW)))
    assert tone == colour and words in text
    assert test.plot().axes[0].get_title("left") == "y"


@pytest.mark.parametrize(("rows", "words"), [(1200, "Too few windows"), (2800, "Copy the lines")])
def test_a_replay_hides_no_policy_under_another(visit, rows, words):  # noqa: F811
    frame = stream(rows, change=1000)
    replay = tg.replay(frame[["a", "b"]], frame.y, candidates=["naive_bayes"], window=200, start=3)
    page = visit(replay_page(replay, name="churn", now=NOW))
    assert words in header(page)[1]
    assert page.locator("pre").count() == (words == "Copy the lines")
    lines = page.locator("figure", has_text="each decision").locator(".plot").first.locator("path")
    widths = [float(line.get_attribute("stroke-width")) for line in lines.all()]
    assert len(set(widths)) == 4 and widths == sorted(widths, reverse=True)


@pytest.mark.parametrize(
    ("condition", "colour"), [("healthy", "plain"), ("waiting", "warning"), ("failing", "bad")]
)
def test_the_overview(visit, condition, colour):  # noqa: F811
    projects = [
        ProjectSummary("new one", Verdict("new", "No model.", "Train.")),
        ProjectSummary(SCRIPT, Verdict(condition, "Why.", "Look."), 2, "roc_auc", 0.8, 0.81, NOW, "a.html"),
    ]
    assert header(visit(overview_page(projects, NOW)))[0] == colour
