"""A broken feed is named at once, teaches no model, and can be answered by a person."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from support.projects import arrivals, customers, kinds

pytestmark = [pytest.mark.slow, pytest.mark.direct]


def blank(rows):
    return rows.assign(a=np.nan)


def in_cents(rows):
    return rows.assign(b=rows.b * 100)


def reasons(outcome, kind):
    return [action["reason"] for action in outcome["actions"] if action["kind"] == kind]


def rows_to_learn_from(project):
    return project.run("evaluate", "--candidates", "baseline")["rows"]


def test_a_break_is_named_before_any_label_and_so_is_its_end(trained, receiver):
    trained.configure(alerts={"urls": [receiver.url]})
    rows = arrivals(900).drop(columns="y")
    trained.feed(rows[:300])
    outcome = trained.feed(in_cents(rows[300:400]))
    [broken] = outcome["broken_columns"]
    assert (broken["column"], broken["kind"], outcome["windows"]) == ("b", "scale", 0)
    [alert] = receiver.alerts
    for part in (
        "'b'",
        "times as large",
        "incoming/0002.csv",
        "Before:",
        "Now:",
        "probability",
        "truegauge accept",
    ):
        assert part in alert["message"]
    assert "times as large" in (trained.folder / outcome["report"]).read_text()
    assert trained.feed(in_cents(rows[400:700]))["actions"] == []

    outcome = trained.feed(rows[700:])
    assert (outcome["broken_columns"], receiver.titles) == ([], ["broken column", "column mended"])
    assert "incoming/0004.csv" in receiver.alerts[1]["message"]


def test_the_alarm_of_a_break_starts_no_retrain_and_ends_with_it(trained):
    trained.configure(retrain={"refresh": 3})
    rows = arrivals(2000)
    trained.feed(rows[:400])
    # However large, the file that brings the break uses up none of the hold.
    during = trained.feed(blank(arrivals(1600, seed=2)))
    assert kinds(during) == ["broken", "alarm"] and "retraining waits" in reasons(during, "alarm")[0]
    assert trained.feed(blank(rows[400:1400]))["actions"] == []
    assert rows_to_learn_from(trained) == 2400

    after = trained.feed(rows[1400:])
    assert (kinds(after)[:3], after["alarm"]) == (["mended", "resolved", "retrain"], False)
    assert "3,000 rows" in reasons(after, "promote")[0] or "1,000 rows" in reasons(after, "promote")[0]
    assert trained.run("status")["excluded_windows"] == list(range(3, 16))


def test_late_labels_of_a_mended_break_raise_no_alarm(trained):
    trained.configure(production={"labels": "labels/*.csv"})
    rows = arrivals(1600)
    for part in (blank(rows[:1200]), rows[1200:]):
        trained.feed(part.drop(columns="y"))
    outcome = trained.feed(rows[["id", "y"]], "labels")
    assert (outcome["windows"], outcome["actions"]) == (8, [])


def test_a_harmless_break_is_listed_and_holds_nothing(project):
    def with_constant(rows):
        return rows.assign(site="north")

    project.train(with_constant(customers(1000)), retrain={"refresh": 2})
    outcome = project.feed(arrivals(400).assign(site=None))
    assert kinds(outcome) == ["broken", "retrain", "promote"]
    assert "harmless" in outcome["broken_columns"][0]["sentence"]


def test_a_lasting_change_is_the_new_normal_until_the_column_returns(trained):
    trained.configure(alarm={"hold": 3})
    rows = arrivals(3000)
    assert kinds(trained.feed(in_cents(rows[:400]))) == ["broken"]
    assert "new_normal" not in kinds(trained.feed(in_cents(rows[400:800])))
    outcome = trained.feed(in_cents(rows[800:1000]))
    assert {"new_normal", "retrain", "promote"} <= set(kinds(outcome))
    assert (outcome["champion"], outcome["broken_columns"]) == (2, [])
    assert kinds(trained.feed(in_cents(rows[1000:1600]))) == []

    back = trained.feed(rows[1600:2000])
    assert [kind for kind in kinds(back) if kind != "resolved"] == [
        "mended",
        "wait",
        "promote",
        "retrain",
        "promote",
    ]
    assert [each["version"] for each in back["actions"] if each["kind"] == "promote"] == [1, 3]
    assert (back["champion"], trained.alias(), back["reasons"]) == (3, 3, [])
    assert "against" in reasons(back, "promote")[0]
    assert rows_to_learn_from(trained) == pytest.approx(2400, abs=3)


def test_accept_ends_the_hold(trained):
    assert kinds(trained.feed(in_cents(arrivals(1000)))) == ["broken", "alarm"]
    [accepted] = trained.run("accept", "--note", "Cents from now on.")["actions"]
    assert "column 'b'" in accepted["reason"] and accepted["note"] == "Cents from now on."
    outcome = trained.run("monitor")
    assert (kinds(outcome), outcome["broken_columns"], outcome["alarm"]) == (
        ["retrain", "promote"],
        [],
        False,
    )
    assert kinds(trained.feed(in_cents(arrivals(1000, seed=2)))) == []


def test_accept_makes_a_lower_level_and_moved_inputs_the_baseline(trained):
    def worse(seed, share):
        rows = arrivals(1400, seed=seed)
        return rows.assign(y=rows.y.where(np.arange(1400) % 100 >= share, 1 - rows.y), c=rows.c + 1)

    trained.configure(retrain={"on_alarm": False})
    assert trained.feed(worse(1, 15))["alarm"] and trained.run("status")["warnings"]
    trained.run("accept")
    outcome = trained.feed(worse(2, 15))
    assert (outcome["alarm"], outcome["actions"]) == (False, [])
    assert trained.feed(worse(3, 45))["alarm"]


@pytest.mark.parametrize(
    "rows",
    [["--windows", "3-8"], ["--source", "incoming/0002.csv"], ["--from", "2026-03-02", "--to", "2026-03-02"]],
)
def test_exclude_ends_the_alarm_that_its_rows_raised_and_can_be_undone(project, rows):
    project.train(
        customers(2000).assign(at=pd.date_range("2025-01-01", periods=2000, freq="h")),
        data={"time": "at"},
        retrain={"on_alarm": False},
    )
    project.feed(arrivals(400).assign(at="2026-03-01 12:00"))
    assert project.feed(arrivals(1200, change=0, seed=2).assign(at="2026-03-02 12:00"))["alarm"]
    done = project.run("exclude", *rows, "--note", "Labels were inverted.")
    assert (done["rows"], kinds(done)) == (1200, ["exclude", "resolved"])
    assert "Labels were inverted." in (project.folder / project.run("status")["report"]).read_text()
    assert (project.run("exclude", *rows)["rows"], rows_to_learn_from(project)) == (0, 2400)
    assert kinds(project.run("exclude", *rows, "--undo")) == ["exclude", "alarm"]
    assert rows_to_learn_from(project) == 3600


def test_exclude_says_what_it_cannot_find(trained):
    trained.feed(arrivals(400))
    cases = {
        "": "in one way",
        "--windows 2 --source a": "in one way",
        "--windows 2-9": "1 to 2",
        "--windows two": "like 12",
        "--source incoming/001.csv": "Did you mean 'incoming/0001.csv'",
        "--from 03/02/2026": "such as 2024-01-31",
        "--to 2001-01-01": "No row is from that period",
    }
    for flags, message in cases.items():
        refused = trained.cli("exclude", *flags.split())
        assert (refused.status, message in refused.err) == (2, True), refused.err


def test_a_model_that_was_training_on_rows_as_they_were_excluded_does_not_serve(trained, monkeypatch):
    from truegauge_tasks.versions import register

    save = register.save_challenger.fn

    def exclude_first(*arguments, **options):
        trained.run("exclude", "--windows", "1-6")
        return save(*arguments, **options)

    monkeypatch.setattr(register.save_challenger, "fn", exclude_first)
    outcome = trained.feed(arrivals(1200, change=0))
    assert outcome["champion"] == 1 and "excluded while it was being trained" in reasons(outcome, "reject")[0]


@pytest.mark.parametrize("keyed", [True, False])
def test_reread_makes_corrected_rows_fit_to_learn_from_and_keeps_their_predictions(project, keyed):
    dropped = [] if keyed else ["id"]
    project.train(customers(1000).drop(columns=dropped), data={"id": "id" if keyed else None})
    rows = arrivals(1000).drop(columns=dropped)
    assert kinds(project.feed(blank(rows))) == ["broken", "alarm"]
    project.run("export", "predictions", "--features", "--output", "before.parquet")
    project.write("incoming/0001.csv", rows)
    assert "truegauge reread incoming/0001.csv" in project.run("monitor")["problems"][0]

    done = project.run("reread", "incoming/0001.csv")
    assert (done["rows"], kinds(done)) == (1000, ["reread", "resolved", "resolved", "mended"])
    assert project.run("status")["condition"] == "healthy"
    outcome = project.run("monitor")
    assert [outcome[key] for key in ("scored", "repeated", "problems", "broken_columns", "alarm")] == [
        0,
        0,
        [],
        [],
        False,
    ]
    project.run("export", "predictions", "--features", "--output", "after.parquet")
    before, after = pd.read_parquet("before.parquet"), pd.read_parquet("after.parquet")
    assert after.probability.equals(before.probability)
    assert (before.a.isna().all(), after.a.tolist()) == (True, rows.a.tolist())
    assert rows_to_learn_from(project) == 2000


def test_mute_holds_alerts_back_until_it_ends(trained, receiver):
    from truegauge_tasks.alerts import failures
    from truegauge_tasks.project import load_project

    trained.configure(alerts={"urls": [receiver.url]})
    assert trained.run("mute", "2h")["until"] == trained.run("status")["muted_until"] is not None
    outcome = trained.feed(blank(arrivals(300)))
    failures.failed(load_project(trained.folder), "monitor", "The store is being moved.")
    assert (kinds(outcome), outcome["alerts_waiting"], receiver.alerts) == (["broken"], 1, [])
    assert "Alerts held back by the mute, until 20" in trained.cli("monitor").out
    assert trained.run("mute", "off")["until"] is None
    assert sorted(receiver.titles) == ["broken column", "monitor failed", "monitor works again"]
    assert trained.cli("mute", "soon").status == 2


def test_export_gives_what_was_said_and_decided(project):
    def dated(rows, start):
        return rows.assign(
            arrival=pd.date_range(start, periods=len(rows), freq="h"), y=rows.y.map({0: "no", 1: "yes"})
        )

    project.train(dated(customers(600), "2025-01-01"), data={"time": "arrival"})
    rows = dated(arrivals(250), "2026-01-01").assign(id=lambda rows: "=" + rows.id)
    project.feed(rows.assign(y=rows.y.where(rows.index < 240)))
    project.run("predict", "incoming/0001.csv", "--output", "scores.parquet")
    assert project.run("export", "predictions", "--output", "said.parquet")["rows"] == 250
    said, scores = pd.read_parquet("said.parquet"), pd.read_parquet("scores.parquet")
    for column in ("id", "prediction", "probability", "model_version"):
        assert said[column].tolist() == scores[column].tolist()
    assert said.arrival_input.tolist() == rows.arrival.tolist()
    assert (said.window.count(), said.label.dropna().tolist()) == (200, rows.y[:240].tolist())

    day = project.run(
        "export", "predictions", "--from", "2026-01-02", "--to", "2026-01-02", "--output", "day.csv"
    )
    assert (day["rows"], pd.read_csv("day.csv").id[0]) == (24, "'=p1-24")
    project.run("export", "windows", "--output", "windows.csv")
    assert pd.read_csv("windows.csv").roc_auc[0] == pytest.approx(
        project.run("status")["latest_windows"][0]["metrics"]["roc_auc"]["value"]
    )
    project.run("export", "actions", "--output", "actions.jsonl")
    assert pd.read_json("actions.jsonl", lines=True).kind.tolist() == ["promote"]
    for what in ("predictions", "windows", "actions", "quarantine"):
        assert project.run("export", what, "--to", "2001-01-01", "--output", "none.csv")["rows"] == 0


def test_a_model_served_elsewhere_has_its_features_watched_too(project):
    def served(rows):
        return rows.assign(score=expit(2 * rows.a.fillna(0) + rows.b))

    project.configure(data={"source": None}, production={"prediction": "score", "reference": "reference.csv"})
    project.write("reference.csv", served(customers(1000)))
    project.feed(served(arrivals(300)))
    [broken] = project.feed(served(blank(arrivals(300, seed=2))))["broken_columns"]
    assert broken["column"] == "a" and "The mean prediction went from" in broken["sentence"]


def test_mending_one_column_leaves_the_retrain_for_another(trained):
    trained.feed(in_cents(arrivals(150)))
    trained.run("accept")
    rows = in_cents(arrivals(1200, seed=2))
    assert "'b'" not in reasons(trained.feed(blank(rows[:300])), "broken")[0]
    assert {"mended", "retrain"} <= set(kinds(trained.feed(rows[300:])))


def test_a_challenger_that_learned_a_new_normal_goes_when_the_column_returns(trained):
    trained.configure(promotion={"mode": "manual"})
    trained.feed(in_cents(arrivals(1000)))
    trained.run("accept")
    assert "hold" in kinds(trained.run("monitor"))
    outcome = trained.feed(arrivals(1200, seed=2))
    assert "known to be broken" in reasons(outcome, "reject")[0]
    # What was accepted as the usual inputs went with the break.
    assert (outcome["champion"], trained.run("status")["warnings"]) == (1, [])


def test_a_second_break_of_a_column_does_not_erase_the_first(trained):
    trained.feed(in_cents(arrivals(1000)))
    trained.run("accept")
    assert trained.run("monitor")["champion"] == 2
    assert kinds(trained.feed(arrivals(400, seed=2).assign(b=np.nan)))[0] == "broken"
    back = trained.feed(arrivals(1000, seed=3))
    assert (kinds(back).count("mended"), back["champion"], back["broken_columns"]) == (2, 3, [])
    assert trained.run("status")["excluded_windows"] == list(range(1, 8))


def test_after_exclude_the_champion_that_learned_from_the_rows_is_replaced(trained):
    assert trained.feed(arrivals(1200, change=0))["champion"] == 2
    assert "meets version 1 again" in reasons(trained.run("exclude", "--windows", "1-6"), "wait")[0]
    back = trained.feed(arrivals(200, seed=2))
    assert [each["version"] for each in back["actions"] if each["kind"] == "promote"] == [1, 3]
    assert trained.alias() == 3


def test_undoing_an_exclusion_leaves_that_of_a_break(trained):
    trained.feed(blank(arrivals(600)))
    assert "still broken" in trained.cli("exclude", "--windows", "1-3", "--undo").err
    trained.feed(arrivals(400, seed=2))
    trained.run("exclude", "--windows", "1-5")
    assert "600 rows stay out" in reasons(trained.run("exclude", "--windows", "1-5", "--undo"), "exclude")[0]
    assert rows_to_learn_from(trained) == 2400
    assert trained.run("exclude", "--windows", "1-5", "--undo")["rows"] == 600


def test_reread_refuses_a_correction_that_is_broken_too(trained):
    rows = arrivals(600)
    trained.feed(in_cents(rows))
    trained.feed(arrivals(400, seed=2))
    trained.write("incoming/0001.csv", in_cents(in_cents(rows)))
    refused = trained.cli("reread", "incoming/0001.csv")
    assert (refused.status, "'b'" in refused.err) == (2, True)
    assert rows_to_learn_from(trained) == pytest.approx(2400, abs=3)


def test_an_output_never_replaces_what_the_project_reads(trained):
    trained.feed(arrivals(100))
    trained.write("other.csv", arrivals(10))
    for command in (["export", "predictions"], ["predict", "other.csv"]):
        assert "the project reads" in trained.cli(*command, "--output", "incoming/0001.csv").err
