"""Recipes for the projects in tests/stored/FORMAT/. Each leaves a project in the situation that it names."""

import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from support import foreign
from support.projects import arrivals, customers
from support.streams import stream

SMALL_MODELS = {
    "blend": {"weights": {"logistic": 1, "kernel_ridge": 1, "extra_trees": 1, "boosted_trees": 2}},
    "extra_trees": {"n_estimators": 5, "min_samples_leaf": 10},
    "gradient_boosting": {"max_iter": 10, "max_leaf_nodes": 4},
    "kernel_ridge": {"n_components": 20},
    "random_forest": {"n_estimators": 5, "min_samples_leaf": 10},
}
QUICK = {"validation": {"technique": "kfold(3)"}, "production": {"window": 100}}


def orders(rows, *, seed, task):
    """The stream, with its signal spread over a number, a date, a category and a text."""
    frame = stream(rows, seed=seed, task=task).round(2)
    days = pd.to_timedelta((frame.b * 30).round(), unit="D")
    mood = np.where(frame.a > 0, "arrived late", "all fine")
    return frame.drop(columns="b").assign(
        id=[f"o{seed}-{row}" for row in range(rows)],
        placed=(pd.Timestamp("2025-06-01") + days).dt.strftime("%Y-%m-%d"),
        plan=np.where(frame.a + frame.c > 0, "gold", "basic"),
        remark=[f"{words} box {row % 60}" for row, words in enumerate(mood)],
    )


def production(rows, *, seed, change=None):
    return arrivals(rows, change=change, seed=seed, reversal=True).round(2)


def with_scores(rows):
    return rows.assign(score=expit(2 * rows.a + rows.b).round(3))


def _two_champions(project, task, first, second):
    """Version 2 serves, and version 1 scores in shadow."""
    project.configure(**QUICK, retrain={"gate": False})
    for name in (first, second):
        selection = {"candidates": [name], "params": SMALL_MODELS, "dates_and_texts": True}
        project.train(orders(240, seed=0, task=task), selection=selection)
    assert project.feed(orders(130, seed=1, task=task))["champion"] == 2
    return orders(20, seed=9, task=task)


def blend(project):
    return _two_champions(project, "binary", "kernel_ridge", "blend")


def boosted(project):
    return _two_champions(project, "regression", "gradient_boosting", "boosted_trees")


def forest(project):
    return _two_champions(project, "multiclass", "random_forest", "extra_trees")


def adopted(project):
    """Two of the team's models, each adopted with a reference."""
    project.configure(**QUICK, data={"source": None})
    project.write("reference.csv", customers(400, seed=4).round(2))
    rows = customers(400)
    for folder, columns in (("first", ["a", "b", "c"]), ("second", ["a", "b"])):
        foreign.save("sklearn", LogisticRegression().fit(rows[columns], rows.y), folder, **foreign.PICKLED)
        project.run("adopt", folder, "--reference", "reference.csv")
    assert project.feed(production(230, seed=1))["champion"] == 2
    return production(20, seed=9)


def logged(project):
    """A model that is served elsewhere, and has dropped."""
    project.configure(**QUICK, data={"source": None})
    project.configure(production={"prediction": "score", "reference": "reference.csv"})
    project.write("reference.csv", with_scores(customers(600).round(2)))
    assert project.feed(with_scores(production(530, seed=1, change=100)))["alarm"]


def _trained(project, **sections):
    project.configure(**QUICK)
    project.train(customers(600).round(2), **sections)
    return production(20, seed=9)


def _dropped(project, **sections):
    probe = _trained(project, **sections)
    project.feed(production(630, seed=1, change=0))
    return probe


def pending(project):
    """A drop has raised the alarm, and its retrain was handed to a worker that has not begun."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("truegauge_flows.monitor.hand_over", lambda: True)
        probe = _dropped(project)
    assert project.run("status")["retrain_pending"]
    return probe


def broken(project):
    """A blank column has raised the alarm, and holds retraining."""
    probe = _trained(project)
    project.feed(production(200, seed=1))
    outcome = project.feed(production(630, seed=2).assign(a=np.nan))
    assert outcome["alarm"] and outcome["broken_columns"]
    return probe


def with_hint(rows):
    return rows.assign(hint=(rows.y + np.random.default_rng(0).normal(size=len(rows))).round(2))


def gate(project):
    """The challenger needs a column that production does not have yet."""
    probe = _trained(project)
    project.feed(production(130, seed=1))
    project.train(with_hint(customers(600).round(2)))
    assert project.run("status")["challenger_at_gate"]
    return probe


def approval(project):
    probe = _dropped(project, promotion={"mode": "manual"})
    assert project.run("status")["challenger"] == 2
    return probe


def _on_trial(project, mode):
    probe = _dropped(project, promotion={"mode": mode})
    project.feed(production(100, seed=2, change=0))
    assert project.run("status")["trial"]["mode"] == mode
    return probe


def shadow(project):
    return _on_trial(project, "shadow")


def split(project):
    return _on_trial(project, "split")


OLD_BOOSTING = """
import mlflow, pandas as pd
from sklearn.ensemble import GradientBoostingClassifier

rows = pd.read_csv("history.csv")
model = GradientBoostingClassifier(n_estimators=10).fit(rows[["a", "b"]], rows["y"])
mlflow.sklearn.save_model(model, "old", pip_requirements=["scikit-learn"])
rows = pd.read_csv("reference.csv")
rows.assign(own=model.predict_proba(rows[["a", "b"]])[:, 1]).to_csv("reference.csv", index=False)
"""


def interpreter(project):
    """A model of old libraries, adopted with the interpreter of its own environment."""
    Path("model-env").symlink_to(Path(foreign.old_python()).parents[1])
    python = "model-env/bin/python"
    project.configure(**QUICK, data={"source": None})
    history = project.write("history.csv", customers(400))
    project.write("reference.csv", customers(400, seed=4).round(2))
    subprocess.run([python, "-c", OLD_BOOSTING], check=True)
    history.unlink()
    project.run("adopt", "old", "--python", python, "--reference", "reference.csv", "--expect", "own")
    assert project.feed(production(130, seed=1))["champion"] == 1
    return production(20, seed=9)


def payments(rows, *, seed):
    """The riskiest are declined. Of the risky, every second one is let through."""
    frame = production(rows, seed=seed)
    return frame.assign(chance=np.select([frame.a > 1.5, frame.a > 0.7], [0, 0.5], 1))


def as_delivered(rows):
    """Rows that were let through by chance have their label. The others have none."""
    return rows.assign(y=rows.y.where((rows.chance == 0.5) & (rows.index % 2 == 0)).astype("Int64"))


def fill_in(sheet, rows, first=None):
    cells = pd.read_csv(sheet)
    cells.assign(y=cells.id[:first].map(rows.set_index("id").y).astype("Int64")).to_csv(sheet, index=False)


def sampled(project):
    """Rows came with label chances. A sheet was drawn from the others, and half of it is back."""
    probe = _trained(project, production={"window": 200, "label_chance": "chance", "labels": "labels"})
    rows = payments(400, seed=1)
    project.feed(as_delivered(rows))
    project.run("sample", "--rows", 160, "--output", "labels/sheet.csv", "--note", "week 12")
    fill_in("labels/sheet.csv", rows, first=80)
    assert project.run("monitor")["windows"] == 1
    return probe


ERASED_IDS, ERASED_EMAIL = ["customer-in-history", "customer-in-production"], "leaver@example.org"


def with_emails(rows, erased_id=None):
    """Two of the rows have the address that is erased."""
    rows = rows.assign(email=rows.id + "@example.org")
    rows.loc[[5, 6], "email"] = ERASED_EMAIL
    rows.loc[7, "id"] = erased_id or rows.id[7]
    return rows


def erased(project):
    """Rows were erased by id and by email. The file loosens safeguards, which nobody has accepted."""
    strict = {"promotion": {"mode": "manual"}, "alarm": {"tolerance": 0.01}}
    project.configure(**QUICK, **strict, data={"ignore": ["email"]})
    project.train(with_emails(customers(400).round(2), ERASED_IDS[0]))
    project.feed(with_emails(production(130, seed=1), ERASED_IDS[1]))
    assert project.run("forget", *ERASED_IDS, "--note", "request 17")["rows"] == 2
    assert project.run("forget", "--where", f"email={ERASED_EMAIL}", "--note", "request 18")["rows"] == 4
    project.configure(promotion={"mode": None}, alarm={"tolerance": 0.2}, retrain={"gate": False})
    project.run("monitor")
    return production(20, seed=9)


def inverted(rows):
    return rows.assign(y=1 - rows.y)


def spoiled(project):
    """After a refresh at its own pace, the labels come inverted. Two windows of the hold are over."""
    project.configure(**QUICK, retrain={"refresh": "auto"})
    project.train(customers(300).round(2))
    assert project.feed(production(400, seed=1))["champion"] == 2
    assert project.feed(inverted(production(200, seed=2)))["broken_columns"]
    project.feed(inverted(production(200, seed=3)))
    return production(20, seed=9)


def sales(rows, *, first_day=0):
    """They rise with time, and come with a forecast to beat."""
    frame = stream(rows, seed=first_day, task="regression")
    days = first_day + np.arange(rows)
    return frame.assign(
        id=[f"s{day}" for day in days],
        day=(pd.Timestamp("2024-01-01") + pd.to_timedelta(days, unit="D")).strftime("%Y-%m-%d"),
        last_week=20 + days / 20 + frame.a,
        y=20 + days / 20 + frame.y,
    ).round(2)


def forecast(project):
    """Three champions: the naive forecast, a ridge at a quantile, and a trend."""
    project.configure(
        data={"time": "day", "naive": "last_week"}, production={"window": 100}, retrain={"gate": False}
    )
    for name in ("naive", "ridge", "trend"):
        project.train(sales(240), selection={"candidates": [name], "metric": "pinball(0.8)"})
    assert project.feed(sales(130, first_day=240))["champion"] == 3
    return sales(20, first_day=900)


# Each returns rows to predict, if its model can be called.
SITUATIONS = (blend, boosted, forest, adopted, logged, pending, broken, gate, approval, shadow, split)
SITUATIONS += (interpreter, sampled, erased, spoiled, forecast)
