"""Labels for only some rows, whose chances are known."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from support.memory import WINDOW, Watched, settings_with
from support.streams import stream
from truegauge.comparison.chance import rank_skill
from truegauge.data.build import build_dataset, data_settings
from truegauge.data.label_chances import weighted_history
from truegauge.data.table import Table
from truegauge.errors import InputError
from truegauge.lifecycle.memory.project import MemoryProject
from truegauge.lifecycle.replay import simulation
from truegauge.lifecycle.steps.health import label_overdue_rows
from truegauge.lifecycle.steps.retrain import prepare_retrain

CHANCES = {"label_chance": "chance"}


def feed(project, rows, known):
    """One run, in which only those rows bring their label."""
    start, known = project.log.count(), np.flatnonzero(known)
    project.deliver(Table(rows.drop(columns="y").reset_index(drop=True)), "rows.csv")
    project.log.label(start + known, rows.y.to_numpy()[known].astype(str).astype(object))
    project.monitor()


def let_through(rows, top=0.25, others=1.0):
    """With the chance of each row, and which of them got a label."""
    chance = np.where(2 * rows.a + rows.b > 1.5, top, others)
    return rows.assign(chance=chance), np.random.default_rng(0).random(len(rows)) < chance


def test_a_window_closes_on_the_labels_that_can_come_and_estimates_all_its_rows():
    project = Watched(production=CHANCES | {"window": 8000, "metrics": ["roc_auc", "recall"]})
    rows, known = let_through(stream(8000, seed=1), top=0.1)
    feed(project, rows, known)
    [window] = (each.record for each in project.log.windows(1, 1))
    scores = project.log.served(0, 8000, project.cycle.production())[1].outputs[:, 1]
    truth = roc_auc_score(rows.y, scores)
    assert window.metrics["roc_auc"].value == pytest.approx(truth, abs=0.015)
    assert roc_auc_score(rows.y[known], scores[known]) < truth - 0.04
    assert window.labelled == known.sum()
    assert window.effective == pytest.approx(8000**2 / (1 / rows.chance).sum(), rel=0.1)


def test_a_window_waits_while_labels_that_can_come_are_missing():
    project = Watched(production=CHANCES)
    rows, known = let_through(stream(WINDOW, seed=1))
    feed(project, rows, known & (np.arange(WINDOW) < 120))
    assert project.state.window == 0


def test_training_weights_each_label_by_its_chance_and_the_history_by_one():
    project = Watched(production=CHANCES, retrain={"refresh": 1})
    rows, known = let_through(stream(4 * WINDOW, seed=1))
    feed(project, rows, known)
    timeline = prepare_retrain(project.cycle, 1).timeline
    live = timeline.dataset.weights[2000:]
    assert (timeline.dataset.weights[:2000] == 1).all()
    assert live.tolist() == (1 / rows.chance[known])[: len(live)].tolist()
    assert "chance" not in timeline.dataset.every_column
    project.retrain()
    assert project.state.retrains == 1


def test_label_default_goes_only_to_rows_that_were_sure_of_a_label():
    project = Watched(production=CHANCES | {"label_default": 0, "label_deadline": "1h"})
    feed(project, stream(4).assign(chance=[1, np.nan, 0.1, 0]), [])
    project.now += 7200
    assert label_overdue_rows(project.cycle) == 2
    assert project.log.labels(0, 4).tolist() == ["0", "0", None, None]
    assert project.log.first_unlabelled(0) is None


@pytest.mark.parametrize("cell", ["-0.1", "10", "inf", "often"])
def test_a_chance_that_is_none_is_refused(cell):
    with pytest.raises(InputError, match=f"chance.*{cell}"):
        feed(Watched(production=CHANCES), stream(2).assign(chance=["0.5", cell]), [])


def test_the_chance_column_is_never_a_feature():
    rows, settings = let_through(stream(200))[0], settings_with(production=CHANCES)
    assert list(build_dataset(rows, data_settings(rows, settings)).every_column) == ["a", "b", "c"]
    with pytest.raises(InputError, match="Version 1 reads 'a'"):
        feed(Watched(production={"label_chance": "a"}), stream(2), [])
    with pytest.raises(InputError, match="another role"):
        settings_with(production=CHANCES, data={"weight": "chance"})


def test_replay_weights_a_history_that_has_chances(monkeypatch):
    rows, known = let_through(stream(1600, seed=1))
    rows, settings = rows[known].reset_index(drop=True), settings_with(production=CHANCES)
    history = weighted_history(build_dataset(rows, data_settings(rows, settings)), Table(rows), "chance")
    projects = []
    monkeypatch.setattr(
        simulation, "MemoryProject", lambda *parts: projects.append(MemoryProject(*parts)) or projects[-1]
    )
    simulation.run_replay(history, settings, start=4)
    [first] = projects[0].log.windows(1, 1)
    weights = 1 / rows.chance[4 * WINDOW :][: first.stop]
    assert first.record.effective == pytest.approx(weights.sum() ** 2 / (weights**2).sum())


@pytest.mark.parametrize("binary", [True, False])
def test_weighted_skill_is_that_of_repeated_rows_but_less_sure(binary):
    rows = stream(300, task="binary" if binary else "regression").round(1)
    copies = np.random.default_rng(0).integers(1, 6, len(rows))
    repeated = pd.DataFrame(rows.loc[rows.index.repeat(copies)])
    weighted = rank_skill(rows.a.to_numpy(), rows.y.to_numpy(), binary=binary, weights=copies.astype(float))
    assert weighted.value == pytest.approx(
        rank_skill(repeated.a.values, repeated.y.values, binary=binary).value
    )
    assert weighted.error > rank_skill(rows.a.to_numpy(), rows.y.to_numpy(), binary=binary).error


def test_a_window_whose_sampled_labels_never_came_gets_no_score_and_teaches_nothing():
    project = Watched(production=CHANCES | {"window": 1000, "label_deadline": "1h"}, retrain={"refresh": 2})
    rows = stream(2600, seed=1)
    rows["chance"] = np.where((rows.y == 1) & (rows.index % 4 == 0), 1, 0.2)  # complaints, and a sample
    sampled = (rows.index % 5 == 0) & (rows.index >= 900)
    feed(project, rows, (rows.chance == 1) | sampled)
    project.now += 7200
    project.monitor()
    lost, whole = (each.record.metrics["roc_auc"] for each in project.log.windows(1, 2))
    assert (lost.value, whole.reason) == (None, None)
    assert "labels of the sampled rows are missing" in lost.reason
    assert set(prepare_retrain(project.cycle, 1).timeline.windows) == {0, 2}


@pytest.mark.parametrize(("others", "condition"), [(0.01, "warning"), (0.5, "healthy")])
def test_labels_that_are_worth_too_few_rows_to_show_a_drop_are_no_sign_of_health(others, condition):
    project = Watched(production=CHANCES | {"window": 500, "rare_rows": 0})
    feed(project, *let_through(stream(1500, seed=1), top=1, others=others))
    assert project.verdict.condition == condition
    assert ("too few to show a drop" in project.verdict.sentence) == (condition == "warning")
