import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

import truegauge as tg
from support.browser import browser, visit  # noqa: F401
from truegauge.config.project import Settings
from truegauge.data.build import build_dataset
from truegauge.report.audit import audit_page
from truegauge.report.evaluation import evaluation_page
from truegauge.selection.explain import explain
from truegauge.selection.select import run_selection

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error")]

SCRIPT = "<script>alert(1)</script>"
FORMULA = r"$\frac{$"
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
    return evaluation_page(selection, explain(selection), name=name)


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
    assert page.locator("tr.strong").inner_text().startswith("logistic")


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
    lead = visit(explained_page(selection, name="leak")).locator(".lead").inner_text()
    assert lead.startswith("Do not use logistic yet")
    assert selection.blocked in lead


def test_the_audit(visit):  # noqa: F811
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 4))
    y = X[:, 0] + rng.normal(size=500) > 1
    techniques = ["holdout", "kfold(5)", "kfold(500)", "bootstrap_oos(20)"]
    audit = tg.audit(X, y, candidates={SCRIPT: GaussianNB()}, techniques=techniques, repetitions=4)
    page = visit(audit_page(audit, name="bugs"))
    assert page.locator(".lead").inner_text() == audit.summary
    assert page.locator("pre").inner_text() == f'[validation]\ntechnique = "{audit.recommended}"'
    assert pictures(page)[:3] == ["Bias against variance", "Groups by bias", "Groups by variance"]
    assert "too few for 500 folds" in page.text_content("main")
    assert len(audit.plot().axes[0].get_legend().texts) == 3
