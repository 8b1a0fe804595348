"""Logged predictions: thresholds, a column for each class, and the versions that made them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, recall_score

from support.projects import arrivals, kinds

pytestmark = pytest.mark.direct


def logged(project, **production):
    project.configure(data={"source": None}, production={"prediction": "p"} | production)


def served(rows, *, noise=0.0):
    blur = noise * np.random.default_rng(0).normal(size=len(rows))
    return rows.assign(p=1 / (1 + np.exp(-2 * rows["a"] - rows["b"] - blur)))


def latest(project, metric):
    project.run("export", "windows", "--output", "windows.csv")
    return pd.read_csv("windows.csv")[metric].iloc[-1]


@pytest.mark.parametrize("command", [["accept"], ["exclude", "--windows", "1"], ["reread", "a.csv"]])
def test_a_response_before_the_first_row_is_refused_in_words(project, command):
    logged(project)
    project.run("monitor")
    assert "has no model yet" in project.cli(*command).err


def test_labels_follow_the_threshold(project):
    logged(project)
    project.configure(selection={"threshold": 0.1})
    rows = served(arrivals(200))
    project.feed(rows)
    assert latest(project, "recall") == pytest.approx(recall_score(rows["y"], rows["p"] >= 0.1))
    project.configure(selection={"threshold": {"least_recall": 0.6}})
    assert "set `reference`" in project.cli("monitor").err
    logged(project, reference="reference.csv")
    project.write("reference.csv", served(arrivals(3000, seed=3))[:0])
    assert "reference.csv has no rows" in project.cli("monitor").err
    project.write("reference.csv", served(arrivals(3000, seed=3)))
    project.feed(served(arrivals(200, seed=2)))
    assert latest(project, "recall") == pytest.approx(0.6, abs=0.1)


@pytest.mark.parametrize(
    "columns", [["p_cow", "p_cat", "p_dog"], {"dog": "p_dog", "cat": "p_cat", "cow": "p_cow"}]
)
def test_a_column_for_each_class(project, columns):
    logged(project, prediction=columns)
    rows = arrivals(200)
    truth = np.array(["cat", "cow", "dog"])[np.digitize(rows["a"] + rows["b"], [-1, 1])]
    scores = np.exp(np.outer(rows["a"], [-1, 0, 1]))
    shares = pd.DataFrame(scores / scores.sum(1, keepdims=True), columns=["p_cat", "p_cow", "p_dog"])
    project.feed(rows.assign(y=truth).join(shares))
    assert latest(project, "log_loss") == pytest.approx(log_loss(truth, shares))


@pytest.mark.parametrize("share", [1.0, 0.3], ids=["switch", "canary"])
def test_a_worse_version_is_named_until_it_is_withdrawn(project, share):
    logged(project, version="model")
    rows = arrivals(3600)
    stage, chosen = rows.index // 1200, np.random.default_rng(0).random(3600) < share
    model = np.where(stage == 0, "1.9", np.where((stage == 2) & chosen, "2.0-beta", "1.10"))
    rows = served(rows, noise=np.where(model == "2.0-beta", 6, 0)).assign(model=model)
    assert not project.feed(rows[:2400])["alarm"]
    raised = project.feed(rows[2400:])
    assert raised["alarm"]
    assert "event" in kinds(raised)
    assert any(
        "'2.0-beta'" in each["reason"] and "worse than '1.10'" in each["reason"] for each in raised["actions"]
    )
    assert "Model versions" in (project.folder / raised["report"]).read_text()
    [run] = project.runs("production")
    assert run.data.metrics["version/2.0-beta"] < run.data.metrics["version/1.10"]
    ended = project.feed(served(arrivals(200, seed=2)).assign(model="1.10"))
    assert any("alarm on model version '2.0-beta' has ended" in each["reason"] for each in ended["actions"])


def test_a_constant_version_and_one_beside_a_bad_canary_are_named(project):
    logged(project, version="model")
    rows = arrivals(3600)
    share = np.random.default_rng(0).integers(3, size=3600)
    model = np.array(["v1", "v2", "v3"])[np.minimum(share, rows.index // 1200)]
    rows = served(rows, noise=np.where(model == "v3", 50, 0)).assign(model=model)
    project.feed(rows.assign(p=rows["p"].mask(model == "v2", 0.4)))
    alarms = " ".join(project.run("status")["alarms"])
    assert ("'v2', which" in alarms, "'v3', which" in alarms, "than 'v2'" in alarms) == (True, True, False)


def test_a_weight_may_be_set_once_rows_are_stored(project):
    logged(project)
    rows = served(arrivals(400)).assign(size=lambda rows: 1 + 9 * (rows.c > 0))
    project.feed(rows[:200])
    project.configure(data={"weight": "sise"})
    assert "Did you mean 'size'" in project.cli("monitor").err
    project.configure(data={"weight": "size"})
    project.feed(rows[200:])
    expected = log_loss(rows.y[200:], rows.p[200:], sample_weight=rows["size"][200:])
    assert latest(project, "log_loss") == pytest.approx(expected)
