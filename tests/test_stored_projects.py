"""Projects as earlier releases stored them. The files in stored/ never change.

To add this release's: TRUEGAUGE_STORE_AS=VERSION pytest tests/test_stored_projects.py -k store_this
"""

import io
import json
import lzma
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.metrics import roc_auc_score

from support import situations
from support.foreign import old_python
from support.projects import arrivals, customers, kinds
from support.situations import SITUATIONS, orders, production, with_hint, with_scores

pytestmark = [pytest.mark.slow, pytest.mark.direct]

STORED = Path(__file__).with_name("stored")
STORE = ".truegauge/shop.store.db"
DESIGN = {"source": "log.csv", "arm": "arm", "control": "a", "metrics": ["y"], "planned_units": 4000}
STORE_AS = os.environ.get("TRUEGAUGE_STORE_AS")

HOME = "/srv/shop"  # where a stored project says that it was


@pytest.fixture
def storing(monkeypatch):
    if not STORE_AS:
        pytest.skip("only when a release changes a format")
    monkeypatch.setenv("TRUEGAUGE_ACTOR", "risk-team")


when_storing = pytest.mark.usefixtures("storing")


def without_ids(rows):
    return rows.drop(columns="id").round(2)


def deliveries():
    """Rows without ids, so that the recipe for their keys is pinned too. The last have no label."""
    rows = without_ids(arrivals(1050, change=0, reversal=True))
    return rows.assign(y=rows.y.where(rows.index < 1020).astype("Int64"))


def assert_follows_the_reversal(project, rows, version):
    """The stored projects' rule was reversed. Where that looks like inverted labels, a person accepts it."""
    outcome = project.feed(rows)
    if outcome["broken_columns"]:
        project.run("accept")
        outcome = project.run("monitor")
    assert outcome["champion"] == project.alias() == version


def log(units):
    return pd.DataFrame({"arm": np.resize(["a", "b"], units), "y": np.arange(units) % 7})


def dump(project):
    with closing(sqlite3.connect(project.folder / STORE)) as db:
        return "\n".join(db.iterdump())


def save(stored, file):
    file.parent.mkdir(exist_ok=True)
    with lzma.open(file, "xt") as new:  # never over an existing file
        new.write(json.dumps(stored).replace(str(Path.cwd()), HOME))


def lasting_status(project):
    """A later release may judge the same facts by more rules, and in other words."""
    worded = {"condition", "verdict", "reasons", "next_step", "notes", "next_refresh", "warnings", "report"}
    return {key: value for key, value in project.run("status").items() if key not in worded}


def probe_scores(project):
    project.run("predict", "probe.csv", "--output", "scores.csv")
    return (project.folder / "scores.csv").read_text()


@when_storing
def test_store_this_release(project):
    project.write("log.csv", log(1000))
    project.train(
        without_ids(customers(600)),
        data={"id": None},
        experiments={"button": DESIGN | {"split": {"a": 0.5, "b": 0.5}}},
    )
    project.write("incoming/rows.csv", deliveries())
    project.run("monitor")
    project.run("accept", "--note", "the rule was reversed")
    assert project.run("monitor")["champion"] == 2
    project.write("new.csv", deliveries()[:5])
    project.run("predict", "new.csv", "--output", "scores.csv")
    stored = {
        "store": dump(project),
        "files": {
            name: (project.folder / name).read_text() for name in ("truegauge.toml", "incoming/rows.csv")
        },
        "status": lasting_status(project),
        "probabilities": pd.read_csv(project.folder / "scores.csv").probability.tolist(),
    }
    save(stored, STORED / f"{STORE_AS}.json.xz")


@when_storing
@pytest.mark.parametrize("situation", SITUATIONS)
def test_store_this_situation(project, situation):
    probe = situation(project)
    stored = {"scikit-learn": sklearn.__version__, "scores": None}
    if probe is not None:
        project.write("probe.csv", probe)
        stored["scores"] = probe_scores(project)
    files = [
        project.folder / "truegauge.toml",
        *project.folder.glob("*.csv"),
        *project.folder.glob("*/*.csv"),
    ]
    stored["files"] = {file.relative_to(project.folder).as_posix(): file.read_text() for file in files}
    stored["store"] = dump(project)
    stored["status"] = lasting_status(project)
    if stored["status"]["shadow"]:
        project.run("rollback")
        stored["scores_after_rollback"] = probe_scores(project)
    save(stored, STORED / STORE_AS / f"{situation.__name__}.json.xz")


def holds(now, then):
    """Whether all that was said then is still said, whatever has been added."""
    if isinstance(then, float):  # processors differ in the last digit
        return now == pytest.approx(then, rel=1e-12, abs=0)
    if isinstance(then, dict):
        return all(holds(now[key], value) for key, value in then.items())
    return len(now) == len(then) and all(map(holds, now, then)) if isinstance(then, list) else now == then


def restore(project, file):
    """Lays out a stored project, and checks that `status` says all that it said then."""
    stored = json.loads(lzma.decompress(file.read_bytes()))
    for name, text in stored["files"].items():
        (project.folder / name).parent.mkdir(exist_ok=True)
        (project.folder / name).write_text(text)
    with closing(sqlite3.connect(project.folder / STORE)) as db:
        db.executescript(stored["store"])
        keys = db.execute("SELECT key FROM models WHERE version > 0 ORDER BY version").fetchall()
    # MLflow answers for its own database. This is what we rely on in it.
    project.mlflow.create_registered_model("shop")
    for (key,) in keys:
        project.mlflow.create_model_version("shop", "model", tags={"truegauge.key": key})
    if keys:
        project.mlflow.set_registered_model_alias("shop", "champion", str(stored["status"]["champion"]))
    assert holds(project.run("status"), stored["status"])
    return stored


@pytest.mark.parametrize("file", sorted(STORED.glob("*.json.xz")), ids=lambda file: file.name)
def test_it_opens_whole_and_goes_on(project, file):
    stored = restore(project, file)
    project.run("predict", "incoming/rows.csv", "--output", "scores.csv")
    said = pd.read_csv(project.folder / "scores.csv").probability[:5].tolist()
    assert said == pytest.approx(stored["probabilities"], abs=1e-6)

    project.write("log.csv", log(2000))
    project.write("incoming/rows.csv", without_ids(arrivals(1050, change=0, reversal=True)))
    outcome = project.feed(without_ids(arrivals(150, change=0, reversal=True, seed=2)))
    assert [outcome[key] for key in ("scored", "labelled", "windows", "problems")] == [150, 180, 1, []]
    assert project.run("status")["experiments"][0]["look"] == 2
    assert project.run("rollback")["champion"] == 1
    assert_follows_the_reversal(project, without_ids(arrivals(1000, change=0, reversal=True, seed=3)), 3)


def assert_predicts(project, scores):
    now = pd.read_csv(io.StringIO(probe_scores(project)))
    pd.testing.assert_frame_equal(now, pd.read_csv(io.StringIO(scores)))


def read_every_file_again(project):
    for file in project.folder.glob("*/*.csv"):
        file.touch()
    outcome = project.run("monitor")
    assert [outcome[key] for key in ("scored", "labelled", "windows", "problems")] == [0, 0, 0, []]
    return outcome


def caught_in(project, situation):
    """A project that was stored in some situation. It predicts as it did, and has nothing to do."""
    stored = restore(project, STORED / f"{situation}.json.xz")
    if stored["scores"]:
        assert_predicts(project, stored["scores"])
    if stored["status"]["scored"]:
        assert read_every_file_again(project)["actions"] == []
        assert holds(project.run("status") | {"report": None}, stored["status"])
    return stored


def assert_rolls_back(project, scores):
    assert project.run("rollback")["champion"] == project.alias() == 1
    assert_predicts(project, scores)


def test_an_incident_under_a_rule_goes_on(project):
    """Labels of 1 or 5, of which >3 is positive. Version 2 waits for a person, and a label was corrected."""
    before = caught_in(project, "0001/incident")["status"]["latest_windows"]
    rows = arrivals(1400, change=0, reversal=True).round(2).assign(y=lambda rows: rows.y * 4 + 1)
    project.write("incoming/1.csv", rows.drop(columns="y"))
    project.write("labels/3.csv", pd.concat([rows[1000:1090], rows[1100:]])[["id", "y"]])
    outcome = project.run("monitor")
    assert [outcome[key] for key in ("scored", "labelled", "windows", "alarm")] == [350, 400, 2, True]

    # Window 2 is measured again, from labels and predictions that were stored before.
    for label in (6 - rows.y[200], rows.y[200]):
        project.feed(rows[200:201][["id"]].assign(y=label), "labels")
    assert holds(project.run("status")["latest_windows"][:5], before)
    assert kinds(project.run("promote", 2)) == ["promote"]
    assert project.run("rollback")["champion"] == 1
    assert kinds(done := project.run("evaluate")) == ["hold"]
    assert done["rows"] == 2000


def test_a_shadow_trial_goes_on(project):
    assert caught_in(project, "0001/trial")["status"]["trial"]["mode"] == "shadow"
    rows = arrivals(2400, change=0, reversal=True, seed=2).round(2)
    rows = rows.assign(at=pd.date_range("2025-09-01", periods=len(rows), freq="h"), plan="Gold")
    assert (
        project.feed(rows.assign(y=rows.y.map({0: "stay", 1: "churn"})))["champion"] == project.alias() == 2
    )
    assert project.run("rollback")["champion"] == 1


def test_a_model_served_elsewhere_goes_on(project):
    caught_in(project, "0001/logged")
    rows = arrivals(350, change=0, reversal=True, seed=2).assign(
        score=lambda rows: 1 / (1 + np.exp(-2 * rows.a - rows.b))
    )
    outcome = project.feed(rows)
    assert [outcome[key] for key in ("windows", "alarm", "champion")] == [2, True, None]
    assert kinds(outcome) == ["broken"]  # its rule is reversed, and the alarm is not sent again


def test_a_champion_with_own_code_is_frozen_and_can_be_compared_without_production_rows(project):
    stored = caught_in(project, "0001/code")
    module = project.folder / "team_model.py"
    module.write_text(module.read_text().replace("X.a / 2", "X.c"))
    assert_predicts(project, stored["scores"])
    assert kinds(project.run("evaluate")) == ["reject"]
    assert kinds(project.run("evaluate", "--candidates", "logistic")) == ["promote"]


def test_code_that_was_edited_before_the_upgrade_lets_no_worse_model_in(project):
    restore(project, STORED / "0001" / "code.json.xz")
    module = project.folder / "team_model.py"
    module.write_text(module.read_text().replace("X.a / 2", "X.c"))
    assert project.cli("predict", "probe.csv", "--output", "scores.csv").status == 1
    done = project.run("evaluate")
    assert kinds(done) == ["reject"] and "well short" in done["actions"][0]["reason"]


LEARNERS = {"blend": "binary", "boosted": "regression", "forest": "multiclass"}


def actions_on_record(project):
    with closing(sqlite3.connect(project.folder / STORE)) as db:
        return db.execute("SELECT kind FROM actions").fetchall()


@pytest.mark.parametrize("situation", LEARNERS)
def test_each_learner_loads_from_its_file(project, situation):
    """A refit gives the same answers, so it would hide a class or an attribute that was renamed."""
    stored = restore(project, STORED / "0003" / f"{situation}.json.xz")
    if stored["scikit-learn"] != sklearn.__version__:
        pytest.skip("another scikit-learn may have to refit these")
    before = actions_on_record(project)
    assert_predicts(project, stored["scores"])
    assert_rolls_back(project, stored["scores_after_rollback"])
    assert actions_on_record(project) == [*before, ("rollback",)]


@pytest.mark.parametrize(("situation", "task"), LEARNERS.items())
def test_each_learner_goes_on_with_its_predecessor_in_shadow(project, situation, task):
    stored = restore(project, STORED / "0003" / f"{situation}.json.xz")
    assert_predicts(project, stored["scores"])
    read_every_file_again(project)
    outcome = project.feed(orders(70, seed=2, task=task))
    assert [outcome[key] for key in ("scored", "windows", "problems")] == [70, 1, []]
    assert project.run("status")["shadow"]
    project.run("rollback")
    assert_predicts(project, stored["scores_after_rollback"])


def test_an_adopted_model_goes_on(project):
    stored = caught_in(project, "0003/adopted")
    assert project.feed(production(70, seed=2))["windows"] == 1
    assert_rolls_back(project, stored["scores_after_rollback"])
    (project.folder / "reference.csv").unlink()  # the store has it
    assert_follows_the_reversal(project, production(800, seed=3, change=0), 3)


def test_the_drop_of_a_logged_model_goes_on(project):
    caught_in(project, "0003/logged")
    outcome = project.feed(with_scores(production(170, seed=2, change=0)))
    assert [outcome[key] for key in ("windows", "alarm", "champion")] == [2, True, None]
    assert kinds(outcome) == ["broken"]  # its rule is reversed, and the alarm is not sent again


@pytest.mark.parametrize("format", ["0002", "0003"])
def test_a_pending_retrain_runs_once(project, format):
    stored = restore(project, STORED / format / "pending.json.xz")
    assert_predicts(project, stored["scores"])
    assert read_every_file_again(project)["champion"] == 2
    assert project.feed(production(70, seed=2, change=0))["windows"] == 1
    assert project.run("status")["retrains"] == 1
    assert_rolls_back(project, stored["scores"])


@pytest.mark.parametrize("format", ["0002", "0003"])
def test_a_broken_column_holds_until_it_mends(project, format):
    stored = caught_in(project, f"{format}/broken")
    outcome = project.feed(production(70, seed=3).assign(a=np.nan))
    assert [outcome[key] for key in ("windows", "alarm", "actions")] == [1, True, []]
    outcome = project.feed(production(300, seed=4))
    assert (kinds(outcome)[0], outcome["broken_columns"], outcome["alarm"]) == ("mended", [], False)
    done = project.run("evaluate")
    assert (done["rows"], done["champion"]) == (600 + 200 + 300, 2)
    assert_rolls_back(project, stored["scores"])


def test_a_challenger_at_the_gate_is_judged_once_rows_allow(project):
    stored = caught_in(project, "0003/gate")
    assert kinds(project.feed(with_hint(production(370, seed=2)))) == ["promote"]
    assert_rolls_back(project, stored["scores"])


def test_a_challenger_still_waits_for_approval(project):
    stored = caught_in(project, "0003/approval")
    outcome = project.feed(production(70, seed=2, change=0))
    assert [outcome[key] for key in ("windows", "alarm", "champion")] == [1, True, 1]
    assert project.run("promote", 2)["champion"] == 2
    assert_rolls_back(project, stored["scores"])


@pytest.mark.parametrize("situation", ["0002/split", "0003/split", "0003/shadow"])
def test_a_trial_goes_on_to_its_end(project, situation):
    stored = caught_in(project, situation)
    assert_follows_the_reversal(project, production(770, seed=3, change=0), 2)
    assert project.run("status")["trial"] is None

    # In a split, version 2 gave some of the stored scores.
    assert project.run("rollback")["champion"] == 1
    then = pd.read_csv(io.StringIO(stored["scores"])).query("model_version == 1")
    now = pd.read_csv(io.StringIO(probe_scores(project)))
    assert len(then) > 5
    pd.testing.assert_frame_equal(now.loc[then.index], then[now.columns])


@pytest.mark.parametrize(("situation", "mode"), [("approval", "manual"), ("split", "split")])
def test_the_promotion_mode_that_a_release_ran_with_is_remembered(project, situation, mode):
    restore(project, STORED / f"0003/{situation}.json.xz")
    file = project.folder / "truegauge.toml"
    file.write_text(file.read_text().replace(f'mode = "{mode}"', ""))
    assert f'promotion.mode from "{mode}" to "automatic"' in project.run("status")["warnings"][-1]


def test_the_card_of_a_releases_version_says_what_was_not_stored(project):
    restore(project, STORED / "0003/approval.json.xz")
    page = Path(project.run("card")["report"]).read_text()
    assert "did not store how" in page and "a release that recorded none" in page and "In production" in page


def exported(project, what):
    project.run("export", what, "--output", "exported.csv")
    return pd.read_csv(project.folder / "exported.csv")


def test_a_model_in_another_interpreter_waits_until_it_is_told_where_that_has_moved(project):
    python, was = old_python(), f"{HOME}/model-env/bin/python"
    stored = restore(project, STORED / "0004/interpreter.json.xz")
    project.write("incoming/new.csv", production(70, seed=2))
    assert f"truegauge move --python {was}=NEW" in project.cli("monitor").err

    assert project.run("move", "--python", f"{was}={python}")["versions"] == 1
    assert_predicts(project, stored["scores"])
    outcome = project.run("monitor")
    assert [outcome[key] for key in ("scored", "windows", "problems", "champion")] == [70, 1, [], 1]


def test_a_sheet_that_is_half_back_keeps_its_chances_and_takes_the_rest(project):
    [before] = caught_in(project, "0004/sampled")["status"]["latest_windows"]
    rows, sheet = situations.payments(400, seed=1), pd.read_csv("labels/sheet.csv")
    situations.fill_in("labels/sheet.csv", rows)
    outcome = project.run("monitor")
    assert [outcome[key] for key in ("labelled", "unmatched_labels", "problems")] == [80, 0, []]
    assert project.run("status")["latest_windows"][0]["effective"] > 1.5 * before["effective"]

    project.run("sample", "--rows", 60, "--output", "labels/second.csv")
    assert not pd.read_csv("labels/second.csv").id.isin(sheet.id).any()

    # Once all that can have a label do, only the chances that came with the rows are left.
    project.feed(rows[rows.chance == 1][["id", "y"]], "labels")
    window = project.run("status")["latest_windows"][0]
    known = exported(project, "predictions")[: window["rows"]].dropna(subset="label")
    weighted = roc_auc_score(known.label, known.probability, sample_weight=1 / rows.chance[known.index])
    assert window["metrics"]["roc_auc"]["value"] == pytest.approx(weighted)


def test_erased_rows_stay_out_of_files_that_come_again_and_of_new_ones(project):
    caught_in(project, "0004/erased")
    project.write("incoming/again.csv", pd.read_csv("incoming/0001.csv")[::-1])
    new = situations.with_emails(production(73, seed=2), situations.ERASED_IDS[0])
    assert project.feed(new)["scored"] == 73 - 3
    assert project.run("evaluate")["rows"] == (400 - 3) + (130 - 3) + (73 - 3)

    with closing(sqlite3.connect(project.folder / STORE)) as db:
        parts = db.execute("SELECT content FROM batches UNION ALL SELECT content FROM blobs").fetchall()
    kept = dump(project) + "".join(pd.read_parquet(io.BytesIO(part)).to_csv() for (part,) in parts)
    assert "p2-0@example.org" in kept
    assert not [each for each in (*situations.ERASED_IDS, situations.ERASED_EMAIL) if each in kept]


def test_safeguards_stay_in_force_and_the_record_says_who_and_why(project, monkeypatch):
    caught_in(project, "0004/erased")
    assert "accept --settings" in project.run("status")["next_step"]
    project.feed(production(70, seed=2))
    done = project.run("evaluate")
    assert (kinds(done), done["champion"]) == (["safeguard", "hold"], 1)

    monkeypatch.setenv("TRUEGAUGE_ACTOR", "omar")
    [accepted] = project.run("accept", "--settings", "--note", "review 114")["actions"]
    assert all(name in accepted["reason"] for name in ("promotion.mode", "retrain.gate", "alarm.tolerance"))
    noted = exported(project, "actions").dropna(subset="note")
    assert [*zip(noted.actor, noted.note, strict=True)] == [
        ("risk-team", "request 17"),
        ("risk-team", "request 18"),
        ("omar", "review 114"),
    ]


def test_inverted_labels_hold_the_refresh_until_they_are_corrected(project):
    assert caught_in(project, "0004/spoiled")["status"]["retrains"] == 1
    project.write("incoming/0002.csv", production(200, seed=2))
    project.write("incoming/0003.csv", production(200, seed=3))
    outcome = project.run("monitor")
    assert [outcome[key] for key in ("corrected", "broken_columns", "alarm")] == [400, [], False]
    assert project.feed(production(100, seed=4))["champion"] == 3


def test_the_hold_on_inverted_labels_counts_the_windows_before_the_upgrade(project):
    restore(project, STORED / "0004/spoiled.json.xz")
    assert kinds(project.feed(situations.inverted(production(300, seed=4)))) == []
    outcome = project.feed(situations.inverted(production(100, seed=5)))
    assert "new_normal" in kinds(outcome) and outcome["champion"] == 3


def test_the_forecasting_learners_load_from_their_files(project):
    stored = restore(project, STORED / "0004/forecast.json.xz")
    if stored["scikit-learn"] != sklearn.__version__:
        pytest.skip("another scikit-learn may have to refit these")
    before = actions_on_record(project)
    assert_predicts(project, stored["scores"])
    assert project.run("rollback")["champion"] == 2
    assert_predicts(project, stored["scores_after_rollback"])
    assert project.run("promote", 1)["champion"] == 1
    naive = pd.read_csv(io.StringIO(probe_scores(project))).prediction
    assert naive.tolist() == pd.read_csv("probe.csv").last_week.tolist()
    assert actions_on_record(project) == [*before, ("rollback",), ("promote",)]


def test_a_forecast_goes_on_with_its_predecessor_in_shadow(project):
    stored = restore(project, STORED / "0004/forecast.json.xz")
    assert_predicts(project, stored["scores"])
    read_every_file_again(project)
    outcome = project.feed(situations.sales(70, first_day=370))
    assert [outcome[key] for key in ("scored", "windows", "problems")] == [70, 1, []]
    project.run("rollback")
    assert_predicts(project, stored["scores_after_rollback"])
