"""Recipes for the projects in tests/stored/FORMAT/. Each leaves a project in the situation that it names."""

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


# Each returns rows to predict, if its model can be called.
SITUATIONS = (blend, boosted, forest, adopted, logged, pending, broken, gate, approval, shadow, split)
