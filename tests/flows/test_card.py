"""`card`, for each origin of a model."""

import re
from html import unescape
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from support import foreign
from support.projects import arrivals, customers

pytestmark = pytest.mark.direct


def card_text(project, *arguments):
    page = Path(project.run("card", *arguments)["report"]).read_text()
    assert "<details" not in page and "<script" not in page
    return " ".join(unescape(re.sub(r"(?s)<style.*?</style>|<[^>]+>", " ", page)).split())


def assert_as_in_mlflow(project, version):
    run = project.mlflow.get_run(project.mlflow.get_model_version("shop", str(version)).run_id).data
    text = card_text(project, version)
    assert f"Their digest {run.params['data_digest']}" in text
    assert f"In validation: {run.tags['scored_on']}." in text
    for name, start in (
        ("roc_auc", "AUC, in validation"),
        ("roc_auc", "Metric In validation(?: In production)? AUC"),
        ("brier", "Brier score"),
    ):
        shown = re.search(rf"{start} ([\d.]+) ([\d.]+) to ([\d.]+)", text).groups()
        logged = [run.metrics[name + end] for end in ("", "_low", "_high")]
        assert list(map(float, shown)) == pytest.approx(logged, abs=6e-5)


def with_regions(rows):
    return rows.assign(region=["north", "south"] * (len(rows) // 2))


def test_a_refresh_has_its_own_scores_and_record_and_the_choice_of_its_recipe(project, monkeypatch):
    sections = {"retrain": {"refresh": 2}, "promotion": {"mode": "manual"}, "data": {"segments": ["region"]}}
    chosen = project.train(with_regions(customers(1000)), card={"owner": "<script>Risk"}, **sections)
    project.feed(with_regions(arrivals(600)))
    waiting = card_text(project, 2)
    assert "Version 2 does not serve yet" in waiting and "In production" not in waiting

    monkeypatch.setenv("TRUEGAUGE_ACTOR", "Zoë")
    project.run("promote", 2, "--note", "Review 114")
    window = project.feed(with_regions(arrivals(200, seed=2))) and project.run("status")["latest_windows"][-1]
    text = card_text(project)
    assert f"AUC, in production {window['metrics']['roc_auc']['value']:.4f}" in text
    for part in (
        "Owner <script>Risk",
        "Not stated. Set purpose in [card].",
        "chosen for version 1",
        f"Expect AUC {chosen['estimate']['value']:.3f}",
        "Calibration, in production",
        "region, in production Rows AUC north 100",
        "Rows moved PSI",
        "Version 1, the champion then",
        "Recorded by Zoë. Note: Review 114",
    ):
        assert part in text
    assert "In production: 600 labelled rows" in card_text(project, 1, "--report", "first.html")
    for version in (1, 2):  # a selection's winner and a refresh
        assert_as_in_mlflow(project, version)
    project.run("rollback")
    assert re.search(r"Version 1 is the champion\. [^A-Z]+ UTC: Version 1 serves again", card_text(project))
    assert "Nothing has to be done" not in card_text(project, 2)  # the verdict may say to bring it back
    project.run("forget", "c1", "c2", "p1-0")
    erased = card_text(project, 1)
    assert "also learned from 2 rows" in erased and "In production: 599 labelled" in erased
    assert "Name one of: 1, 2." in project.cli("card", 7).err


def test_the_card_of_a_retrain_agrees_with_mlflow(project):
    project.train(customers(1000), retrain={"history": "recent"})
    assert project.feed(arrivals(1200, change=0))["champion"] == 2
    assert_as_in_mlflow(project, 2)


@pytest.mark.parametrize("origin", ["adopted", "logged"])
def test_a_model_from_elsewhere_is_scored_on_its_reference_rows(project, origin):
    features, history = ["a", "b"], customers(300)
    model = LogisticRegression().fit(history[features], history.y)

    def scored(rows):
        return with_regions(rows).assign(p=model.predict_proba(rows[features])[:, 1])

    reference = scored(arrivals(400, seed=5))
    project.write("reference.csv", reference)
    project.configure(data={"source": None, "segments": ["region"]})
    if origin == "adopted":
        foreign.save("sklearn", model, "theirs", **foreign.PICKLED)
        project.run("adopt", "theirs", "--reference", "reference.csv")
    else:
        project.sections["name"] = "model"  # the default, which says nothing
        project.configure(production={"prediction": "p", "reference": "reference.csv"})
    project.feed(scored(arrivals(200)))
    text = card_text(project)
    assert f"AUC, on reference rows {roc_auc_score(reference.y, reference.p):.4f}" in text
    for part in (
        "Reference rows 400",
        "is not known here",
        "region, on reference rows",
        "In production: 200 labelled rows",
    ):
        assert part in text
    if origin == "adopted":
        project.run("forget", *reference.id)
        assert "on reference rows" not in card_text(project)
    else:
        assert "Model card of y" in text
        assert "<title>y: monitoring" in Path(project.run("status")["report"]).read_text()


def test_a_failing_group_is_among_the_first_figures_and_a_fall_heads_the_card(project):
    def few_in_north(rows):
        return rows.assign(region=np.where(rows.index % 25 == 0, "north", "south"))

    project.train(few_in_north(customers(600)), data={"segments": ["region"]}, retrain={"on_alarm": False})
    assert "where region is" not in card_text(project)
    rows = few_in_north(arrivals(1600))
    project.feed(rows.assign(y=rows.y.where(rows.region == "south", 1 - rows.y)))
    assert "AUC where region is north, in production" in card_text(project).partition("Purpose")[0]

    project.feed(few_in_north(arrivals(800, change=0, seed=2)))
    top = card_text(project).partition("Purpose")[0]
    assert top.index("AUC fell from") < top.index("Version 1 is the champion.")
    assert f"Present level {project.run('status')['level']:.4f}" in top
