"""Alarms, retrains, promotions and trials in the online flow."""

import time

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import truegauge as tg
from support.projects import arrivals, customers, kinds
from support.servers import Prefect, wait_for
from support.streams import stream

pytestmark = pytest.mark.slow


def test_a_drop_is_alerted_retrained_promoted_and_resolved(trained, receiver):
    trained.configure(alerts={"urls": [receiver.url]})
    rows = arrivals(3000, change=600)
    assert kinds(trained.feed(rows[:600])) == []
    dropped = trained.feed(rows[600:1800])
    assert kinds(dropped) == ["alarm", "retrain", "promote"]
    assert (dropped["champion"], trained.alias(), dropped["alarm"]) == (2, 2, True)
    assert receiver.titles == ["alarm", "promoted"]
    assert "since window 4" in receiver.alerts[0]["message"]

    assert kinds(trained.feed(rows[1800:])) == ["resolved"] == receiver.titles[2:]
    status = trained.run("status")
    assert (status["retrains"], status["shadow"], status["scored"]) == (1, 1, 3000)
    scores = {w["number"]: w["metrics"]["roc_auc"]["value"] for w in status["latest_windows"]}
    assert scores[9] < 0.7 < 0.8 < scores[10]


@pytest.mark.direct
def test_promotion_can_wait_for_a_person_while_the_alarm_fails_the_command(trained):
    trained.configure(promotion={"mode": "manual"})
    assert kinds(trained.feed(arrivals(1200, change=0))) == ["alarm", "retrain", "hold"]
    assert trained.cli("monitor", "--fail-on-alarm").status == 3
    assert "truegauge promote 2" in trained.cli("status").out
    trained.run("promote", 2)
    assert trained.cli("monitor", "--fail-on-alarm").status == 3
    trained.write("incoming/later.csv", arrivals(800, change=0, seed=2))
    assert trained.cli("monitor", "--fail-on-alarm").status == 0


def test_a_retrain_that_fails_says_why_and_the_champion_stays(trained, prefect_api, monkeypatch):
    monkeypatch.setenv("PREFECT_UI_URL", "http://prefect.example.com")
    trained.configure(selection={"candidates": ["no_such_module.Model"]})
    outcome = trained.feed(arrivals(1200, change=0))
    assert (kinds(outcome), outcome["champion"]) == (["alarm", "retrain", "failed"], 1)
    assert "no_such_module" in outcome["actions"][-1]["reason"]

    [in_mlflow] = trained.runs("retrain")
    assert in_mlflow.info.status == "FAILED"
    assert "no_such_module" in in_mlflow.data.tags["mlflow.note.content"]

    prefect, retrains = Prefect(prefect_api), {"name": {"any_": ["truegauge-retrain"]}}
    latest = max(prefect.find("flow_runs", flows=retrains), key=lambda run: run["created"])
    assert latest["state_type"] == "FAILED"
    assert in_mlflow.data.tags["prefect"] == f"http://prefect.example.com/runs/flow-run/{latest['id']}"

    def log():
        return "\n".join(entry["message"] for entry in prefect.of_run("logs", latest["id"]))

    wait_for(lambda: "Finished in state Failed" in log())
    assert "no_such_module" in log() and "Traceback" not in log()


@pytest.mark.direct
def test_a_retrain_that_fails_is_on_record_though_mlflow_cannot_log_it(trained, monkeypatch):
    from mlflow.exceptions import MlflowException

    def away(*_):
        raise MlflowException("It is away.")

    monkeypatch.setattr("truegauge_tasks.tracking.selection.failed_run", away)
    trained.configure(selection={"candidates": ["no_such_module.Model"]})
    assert kinds(trained.feed(arrivals(1200, change=0))) == ["alarm", "retrain", "failed"]
    assert trained.runs("retrain") == []


@pytest.mark.direct
def test_the_old_champion_returns_when_it_is_better_in_shadow(trained):
    assert trained.feed(arrivals(1200, change=0))["champion"] == 2
    back = trained.feed(arrivals(1000, seed=2))
    assert "rollback" in kinds(back)
    assert back["champion"] == trained.alias() == 1


@pytest.mark.direct
def test_evaluate_learns_from_labelled_production_rows_too(trained):
    trained.configure(data={"segments": ["c"]})
    trained.feed(arrivals(450).assign(y=lambda rows: rows.y.where(rows.index >= 5)))
    done = trained.run("evaluate")
    assert (done["rows"], done["model_version"]) == (2395, 2)  # the last 50 are in no closed window
    assert "window 2" in done["actions"][0]["reason"]


@pytest.mark.direct
def test_silence_raises_an_alarm_that_new_rows_end(trained):
    trained.feed(arrivals(10))
    trained.configure(alarm={"no_rows_for": "1s"})
    time.sleep(1)
    silent = trained.run("monitor")
    assert (kinds(silent), silent["alarm"]) == (["silence"], True)
    trained.configure(alarm={"no_rows_for": "1h"})
    assert trained.feed(arrivals(10, seed=2))["alarm"] is False


@pytest.mark.direct
def test_drift_warns_without_labels_and_never_retrains(trained):
    outcome = trained.feed(arrivals(1000).drop(columns="y").assign(c=lambda rows: rows.c + 3))
    assert [action["kind"] for action in outcome["actions"]] == ["drift"]
    assert "c (" in outcome["actions"][0]["reason"]
    assert (outcome["alarm"], trained.run("status")["retrains"]) == (False, 0)


@pytest.mark.direct
def test_a_business_column_is_charted_and_carries_an_alarm(trained):
    trained.configure(alarm={"business": [{"column": "revenue", "alarm": True}]}, retrain={"on_alarm": False})
    revenue = np.random.default_rng(0).exponential(np.repeat([10.0, 5.0], [2400, 1000]))
    outcome = trained.feed(arrivals(3400).assign(revenue=revenue))
    assert kinds(outcome) == ["alarm"]
    assert "revenue fell" in outcome["actions"][0]["reason"]
    logged = trained.runs("production")[0].data.metrics["business/revenue"]
    assert logged == pytest.approx(revenue[-200:].mean())


@pytest.mark.parametrize("reference", [True, False])
@pytest.mark.direct
def test_a_model_served_elsewhere_alerts_and_emits_an_event(project, receiver, monkeypatch, reference):
    from truegauge_tasks.publish import events as prefect_events

    def served(rows):
        return rows.assign(score=expit(2 * rows.a + rows.b))

    events = []
    monkeypatch.setattr(prefect_events, "post_event", lambda name, entry: events.append(name) or True)
    project.configure(
        data={"source": None}, production={"prediction": "score"}, alerts={"urls": [receiver.url]}
    )
    if reference:
        project.configure(production={"reference": "reference.csv"})
        project.write("reference.csv", served(customers(2000)))
    healthy = 400 if reference else 2000
    rows = served(arrivals(healthy + 1000, change=healthy))
    assert project.feed(rows[:400])["scored"] == 400
    assert bool(project.run("status")["warming_up"]) != reference
    outcome = project.feed(rows[400:])
    assert (kinds(outcome), outcome["alarm"], outcome["champion"]) == (["alarm", "event"], True, None)
    project.run("monitor")
    assert (events, receiver.titles) == (["shop"], ["alarm"])


@pytest.mark.direct
def test_a_shadow_trial_promotes_a_better_challenger(trained):
    trained.configure(promotion={"mode": "shadow"})
    rows = arrivals(3200, change=0)
    assert kinds(trained.feed(rows[:1200]))[-1] == "trial"
    assert trained.run("status")["trial"]["mode"] == "shadow"
    won = trained.feed(rows[1200:])
    assert won["champion"] == trained.alias() == 2
    assert "won" in trained.runs("experiment")[0].data.tags["verdict"]


@pytest.mark.parametrize(("better", "champion"), [(True, 2), (False, 1)])
@pytest.mark.direct
def test_a_live_split_promotes_a_better_challenger_and_stops_a_worse_one(trained, better, champion):
    trained.configure(promotion={"mode": "split"}, trial={"metric": "profit"})
    assert kinds(trained.feed(arrivals(1200, change=0).assign(profit=0)))[-1] == "trial"
    trial = trained.run("status")["trial"]

    # The shop acts on `predict`, and earns where it was right. The world stays changed, or changes back.
    rows = arrivals(800, change=0 if better else None, seed=2)
    trained.write("today.csv", rows.drop(columns="y"))
    trained.run("predict", "today.csv", "--output", "scores.csv")
    scores = pd.read_csv(trained.folder / "scores.csv")
    assert scores.arm.tolist() == [
        tg.assign_arm(id, salt=trial["salt"], split=trial["split"]) for id in rows.id
    ]
    assert scores.groupby("arm").model_version.unique().map(list).to_dict() == {
        "challenger": [2],
        "champion": [1],
    }
    ended = trained.feed(rows.assign(profit=(scores.prediction == rows.y) * 10.0))
    assert (ended["champion"], trained.alias(), trained.run("status")["trial"]) == (champion, champion, None)
    assert ("promote" if better else "reject") in kinds(ended)


def test_an_experiment_spends_alpha_across_runs_and_concludes_once(project, receiver):
    design = {"source": "log/*.csv", "arm": "arm", "control": "old", "metrics": ["bought"], "unit": "user"}
    design |= {"split": {"old": 0.5, "new": 0.5}, "planned_units": 8000}
    project.configure(
        production={"source": None}, alerts={"urls": [receiver.url]}, experiments={"button": design}
    )
    random = np.random.default_rng(0)
    arm = random.choice(["old", "new"], 8000)
    log = pd.DataFrame({"user": range(8000), "arm": arm})
    log["bought"] = random.random(8000) < np.where(arm == "new", 0.26, 0.2)
    project.run("monitor")  # before any log

    looks = []
    for start, stop in [(0, 400), (400, 800), (800, 6000), (6000, 8000)]:
        project.feed(log[start:stop], "log")
        looks += project.run("status")["experiments"]
    assert [look["outcome"] for look in looks] == ["running", "running", "won", "won"]
    assert looks[0]["alpha_spent"] <= looks[1]["alpha_spent"] < looks[2]["alpha_spent"] < 0.05
    assert looks[3] == looks[2]
    assert receiver.titles == ["experiment concluded"]
    [run] = project.runs("experiment")
    assert [point.step for point in project.mlflow.get_metric_history(run.info.run_id, "units/new")] == [
        1,
        2,
        3,
    ]


@pytest.mark.direct
def test_replay_and_the_live_flow_decide_alike(project):
    from truegauge.lifecycle.replay.simulation import run_replay
    from truegauge_tasks.project import load_project
    from truegauge_tasks.sources.read import load_dataset

    rows = stream(4400, change=3000)
    project.configure(data={"id": None, "time": "row"}, retrain={"refresh": 4})
    project.write("history.csv", rows)
    loaded = load_project(project.folder)
    replayed = run_replay(load_dataset(loaded), loaded.settings, start=10).policies["refresh"].actions

    def told(actions):
        return [(action["kind"], action["version"], action["reason"]) for action in actions]

    live = {0: told(project.train(rows[:2000])["actions"])}
    for window, start in enumerate(range(2000, 4400, 200), 1):
        live[window] = told(project.feed(rows[start : start + 200])["actions"])
    expected = {
        window: [(action.kind, action.version, action.reason) for action in actions]
        for window, actions in replayed.items()
        if actions
    }
    assert {window: actions for window, actions in live.items() if actions} == expected
    assert {"alarm", "retrain", "promote"} <= {action[0] for actions in live.values() for action in actions}


@pytest.mark.direct
def test_a_person_can_start_the_retrain_that_failed(trained):
    from truegauge_flows.local import prefect_server
    from truegauge_flows.retrain import retrain_flow
    from truegauge_tasks.project import load_project
    from truegauge_tasks.run.workspace import Workspace

    def start():
        return prefect_server.run_flow(retrain_flow, Workspace(load_project(trained.folder))).to_dict()

    trained.configure(selection={"candidates": ["no_such_module.Model"]})
    assert kinds(trained.feed(arrivals(1200, change=0)))[-1] == "failed"
    trained.configure(selection={"candidates": ["logistic"]})
    assert kinds(start()) == ["retrain", "promote"]
    assert start() == {"champion": 2, "actions": []}
