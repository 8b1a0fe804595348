"""The example flow, and the other public tasks and flows."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from support.projects import arrivals, customers

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def test_the_example_flow(project):
    project.configure(validation={"technique": "kfold(3)"})
    project.write("history.csv", customers(600))
    holdout = arrivals(600, seed=2)
    project.write("holdout.csv", holdout.assign(rule=1 / (1 + np.exp(-holdout["b"]))))
    project.write("incoming/rows.csv", arrivals(200))
    weekly = runpy.run_path(str(ROOT / "examples/own_flow.py"))["weekly"]
    registration, verdict, watched = weekly()
    assert (registration.version, registration.champion, project.alias()) == (1, 1, 1)
    assert verdict.passed
    assert verdict.overall.low > 0.1
    assert (watched.to_dict()["scored"], watched.to_dict()["windows"]) == (200, 1)


def test_the_other_public_tasks_and_flows(trained):
    from prefect import flow
    from sklearn.linear_model import LogisticRegression

    from truegauge_flows import evaluate_flow, retrain_flow
    from truegauge_tasks import analyse_experiment, validate_model

    rows = customers(400)

    @flow
    def theirs():
        validated = validate_model(LogisticRegression(), rows[["a"]], rows["y"], technique="kfold(3)")
        tested = analyse_experiment(rows.assign(arm=rows["a"] > 0), arm="arm", control="False", metrics="y")
        return validated, tested, evaluate_flow("truegauge.toml"), retrain_flow("truegauge.toml")

    validated, tested, evaluated, retrained = theirs()
    assert validated["roc_auc"].low > 0.7
    assert tested.to_frame()["low"].iloc[0] > 0.3
    assert evaluated.to_dict()["model_version"] == 1
    assert retrained.to_dict() == {"champion": 1, "actions": []}
