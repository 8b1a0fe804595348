import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, recall_score, roc_auc_score

from support.projects import arrivals, customers
from truegauge.comparison.gating import run_gate
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.registry import get_metric

FLAGS = "gate", "test.csv", "--target", "y", "--champion", "column:old", "--challenger", "column:new"


def models(rows=6000, seed=0, noise=(1.0, 1.0)):
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=rows) * 2
    old, new = (1 / (1 + np.exp(-signal - each * rng.normal(size=rows))) for each in noise)
    y = (signal + rng.logistic(size=rows) > 1).astype(int)
    return pd.DataFrame({"y": y, "old": old, "new": new, "region": rng.integers(0, 20, rows).astype(str)})


def gate(cli, frame, *flags):
    frame.to_csv("test.csv", index=False)
    outcome = cli(*FLAGS, *flags, "--json")
    assert outcome.status in (0, 3), outcome.err
    return outcome.status, json.loads(outcome.out)


def test_a_worse_model_fails_unless_the_margin_allows_it(cli, tmp_path):
    frame = models(noise=(1, 1.5))
    status, result = gate(cli, frame)
    assert (status, result["passed"], result["metric"]) == (3, False, "roc_auc")
    old, new = (roc_auc_score(frame["y"], frame[name]) for name in ("old", "new"))
    assert (result["champion"], result["challenger"], result["effect"]) == pytest.approx(
        (old, new, new - old)
    )
    assert result["low"] < result["effect"] < result["high"] < 0
    assert not list(tmp_path.rglob("*.db"))
    assert gate(cli, frame, "--margin", "10%")[0] == gate(cli, frame, "--margin", "0.1")[0] == 0
    status, result = gate(cli, frame, "--metric", "log_loss")
    assert (status, result["challenger"]) == (3, pytest.approx(log_loss(frame["y"], frame["new"])))
    assert gate(cli, frame.rename(columns={"old": "new", "new": "old"}), "--metric", "log_loss")[0] == 0
    result = gate(cli, frame, "--metric", "recall", "--threshold", "0.1")[1]
    assert result["champion"] == pytest.approx(recall_score(frame["y"], frame["old"] >= 0.1))


def test_a_better_model_fails_for_one_segment_whose_name_stays_text(cli, tmp_path):
    frame, name = models(noise=(2, 0.5)), "<b>|[x](http://a.b) @all"
    hit = frame["region"] == "7"
    frame.loc[hit, "new"], frame.loc[hit, "region"] = np.random.default_rng(1).random(hit.sum()), name
    frame.loc[:5, "region"] = "tiny"
    status, result = gate(cli, frame, "--segments", "region", "--report", "out/gate.html")
    assert (status, result["effect"] > 0) == (3, True)
    assert [each["value"] for each in result["segments"] if each["worse"]] == [name]
    assert next(each for each in result["segments"] if each["value"] == "tiny")["low"] is None
    markdown, page = ((tmp_path / "out" / f"gate.{end}").read_text() for end in ("md", "html"))
    assert not any(raw in markdown for raw in ("<b>", "[x]", "@all", "://a"))
    assert len({line.replace("\\|", "").count("|") for line in markdown.splitlines() if line[:1] == "|"}) == 1
    assert "<b>|" not in page


def test_an_equal_challenger_seldom_fails_with_twenty_segments():
    def fails(seed):
        frame = models(3000, seed)
        said = [np.c_[1 - frame[name], frame[name]] for name in ("old", "new")]
        old, new = (Predictions(frame["y"].to_numpy(), each.argmax(1), each, None, 2) for each in said)
        return not run_gate(get_metric("roc_auc"), old, new, segments=frame[["region"]]).passed

    assert 0 < np.mean([fails(seed) for seed in range(300)]) <= 0.05 + 2 * np.sqrt(0.05 * 0.95 / 300)


def test_a_column_for_each_class(cli):
    rows = customers(900, task="multiclass")
    scores = np.exp(np.outer(2 * rows["a"], [-1, 0, 1]))
    shares = pd.DataFrame(scores / scores.sum(1, keepdims=True), columns=["p_0", "p_1", "p_2"])
    rows.join(shares).assign(q0=0.4, q1=0.2, q2=0.4).to_csv("test.csv", index=False)
    result = cli(
        *FLAGS[:4], "--champion", "column:q0,q1,q2", "--challenger", "column:p_2,p_0,p_1", "--json"
    ).json
    assert result["challenger"] == pytest.approx(log_loss(rows["y"], shares))


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        (lambda frame: frame.assign(new=frame["new"].mask(frame.index == 4)), (), "row 5"),
        (lambda frame: frame.assign(y=1), (), "undefined"),
        (lambda frame: frame[:20], (), "larger test set"),
        (lambda frame: frame.drop(columns="new"), (), "'new'"),
        (lambda frame: frame, ("--margin", "much"), "The margin"),
        (lambda frame: frame.assign(new=frame["y"]), ("--metric", "roc_auc"), "needs probabilities"),
    ],
)
def test_what_cannot_be_judged_neither_passes_nor_fails(cli, change, flags, message):
    change(models(500)).to_csv("test.csv", index=False)
    refused = cli(*FLAGS, *flags)
    assert (refused.status, message in refused.err) == (2, True), refused.err


@pytest.mark.direct
def test_the_champion_defaults_to_the_projects(trained):
    trained.write("test.csv", arrivals(1000).assign(guess=np.random.default_rng(0).random(1000)))
    assert trained.cli("gate", "test.csv", "--challenger", "column:guess").status == 3
    assert trained.run("gate", "test.csv", "--champion", "column:guess", "--challenger", "1")["effect"] > 0.25
    assert "learned from" in trained.cli("gate", "history.csv", "--challenger", "1").out


def test_two_labels_are_classes_whatever_their_numbers(cli):
    frame = models()
    frame.assign(y=frame["y"] + 1, new=0.9, percent=frame["old"] * 100).to_csv("test.csv", index=False)
    flags = "gate", "test.csv", "--target", "y", "--challenger", "column:new", "--champion"
    assert cli(*flags, "column:old").status == 3
    assert "neither those nor probabilities" in cli(*flags, "column:percent").err
    assert "its AUC is 0.5 against 0.83" in cli(*flags, "column:percent", "--metric", "roc_auc").out
    frame.assign(y=1 - frame["y"]).to_csv("test.csv", index=False)
    assert "for the other class" in cli(*flags, "column:old").err
