"""`sample` writes a sheet, a person fills it in, and `monitor` measures all rows by it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from support.projects import arrivals, customers

pytestmark = pytest.mark.direct


class Team:
    """Logged predictions for one window of 2,000 rows, whose labels only a person can give."""

    def __init__(self, project, id="id"):
        self.project = project
        rows = arrivals(2000).assign(id=[f"{number:05}" for number in range(2000)], text="=1+1 é")
        self.rows = rows.assign(p=1 / (1 + np.exp(2 - 2 * rows["a"] - rows["b"])), line=range(2000))
        project.configure(
            data={"source": None, "id": id, "task": "binary"},
            selection={"metric": "f1"},
            production={"prediction": "p", "labels": "labels", "window": 2000},
        )
        project.feed(self.rows.assign(y=None))

    def sample(self, name, rows=300):
        return self.project.run("sample", "--rows", str(rows), "--output", f"labels/{name}")

    def label(self, name, first=None):
        """As a spreadsheet does it, which takes the zeros off the ids."""
        sheet = pd.read_csv(f"labels/{name}", sep=None, engine="python")
        sheet["y"] = self.rows["y"].iloc[sheet["line"]].reset_index(drop=True)[:first]
        sheet.to_csv(f"labels/{name}", index=False, sep=";")
        return self.project.cli("monitor").out

    def window(self):
        self.project.run("export", "windows", "--output", "windows.csv")
        return pd.read_csv("windows.csv").iloc[-1]

    @property
    def f1(self):
        return f1_score(self.rows["y"], self.rows["p"] >= 0.5)


@pytest.mark.parametrize("id", ["id", None])
def test_a_sheet_comes_back_from_a_spreadsheet_and_stands_for_all_rows(project, id):
    team = Team(project, id)
    done = team.sample("one.csv")
    sheet = pd.read_csv("labels/one.csv", dtype=str)
    assert done["rows"] == len(sheet) == 300
    assert "p" not in sheet and sheet["y"].isna().all() and set(sheet["text"]) == {"'=1+1 é"}
    assert project.run("monitor")["windows"] == 0

    team.label("one.csv")
    assert team.window()["labelled"] == 300
    assert team.window()["f1"] == pytest.approx(team.f1, abs=2 * done["margin"])
    variance = project.run("status")["latest_windows"][0]["metrics"]["f1"]["variance"]
    assert 1.96 * variance**0.5 == pytest.approx(done["margin"], rel=0.2)

    assert "exists already" in project.cli("sample", "--rows", "9", "--output", "labels/one.csv").err
    assert "read as rows" in project.cli("sample", "--rows", "9", "--output", "incoming/two.csv").err


def test_rounds_and_labels_that_come_by_another_way_leave_the_figure_fair(project):
    team = Team(project)
    team.sample("one.csv")
    assert "wait for at least a fifth" in team.label("one.csv", first=30)
    assert "50% labelled" in team.label("one.csv", first=150)
    first = team.window()
    assert first["labelled"] == 150

    team.sample("two.csv", rows=900)
    on_sheets = pd.concat([pd.read_csv("labels/one.csv", sep=";"), pd.read_csv("labels/two.csv")])["line"]
    assert on_sheets.is_unique
    complaints = team.rows[(team.rows["y"] == 1) & ~team.rows["line"].isin(on_sheets)]
    project.write("labels/complaints.csv", complaints[["id", "y"]])
    assert "passed over" in project.cli("monitor").out
    assert team.window()["f1"] == pytest.approx(first["f1"])

    team.label("two.csv")
    assert team.window()["labelled"] == 1050
    assert team.window()["f1"] == pytest.approx(team.f1, abs=0.04)

    project.feed(team.rows[["id", "y"]], into="labels")
    assert team.window()["labelled"] == 2000
    assert team.window()["f1"] == pytest.approx(team.f1)


def test_a_sheet_brings_back_no_label_for_a_row_that_was_erased(project):
    team = Team(project)
    team.sample("one.csv")
    project.run("forget", pd.read_csv("labels/one.csv", dtype=str)["id"][0])
    assert "Labels joined: 299." in team.label("one.csv")
    assert project.run("status")["problems"] == []


def test_a_sheet_that_a_later_one_has_overtaken_is_named(project):
    team = Team(project)
    team.sample("one.csv")
    more = team.rows.assign(id="next" + team.rows["id"], line=team.rows["line"] + 2000)
    team.rows = pd.concat([team.rows, more], ignore_index=True)
    assert "one.csv" not in str(project.feed(more.assign(y=None))["reasons"])
    team.sample("two.csv")
    team.label("two.csv")
    status = project.run("status")
    assert (status["condition"], "one.csv" in str(status["reasons"])) == ("warning", True)
    team.label("one.csv")
    status = project.run("status")
    assert (status["windows"], "one.csv" in str(status["reasons"])) == (2, False)


def test_a_draw_whose_sheet_was_not_written_is_written_next_time(project):
    team = Team(project)
    (project.folder / "blocked").write_text("a file, not a folder")
    assert "Cannot write" in project.cli("sample", "--rows", "50", "--output", "blocked/one.csv").err
    assert team.sample("one.csv")["rows"] == 50

    sheet = pd.read_csv("labels/one.csv").assign(y=1, truegauge_row="sheet1-0000000000")
    project.write("labels/other.csv", sheet)
    assert "no sheet of this project" in project.cli("monitor").out


def test_rows_that_came_with_a_chance_are_not_drawn_and_reread_corrects_only_theirs(project):
    rows = arrivals(2000)
    rows["p"] = 1 / (1 + np.exp(2 - 2 * rows["a"] - rows["b"]))
    declined = rows["p"] > 0.5
    rows = rows.assign(
        chance=np.where(declined, 0.25, 1), y=rows["y"].where(declined & (rows.index % 4 == 0))
    )
    project.configure(
        data={"source": None, "task": "binary"},
        production={"prediction": "p", "label_chance": "chance", "labels": "labels", "window": 2000},
    )
    project.feed(rows.assign(chance=rows["chance"].replace(0.25, 0.5)))
    project.run("sample", "--rows", "200", "--output", "labels/one.csv")
    sheet = pd.read_csv("labels/one.csv")
    assert not sheet["id"].isin(rows["id"][declined]).any()

    project.write("incoming/0001.csv", rows)
    assert f"corrected in {declined.sum()} rows" in project.cli("reread", "0001.csv").out
    truth = arrivals(2000).set_index("id")["y"]
    project.write("labels/one.csv", sheet.assign(y=truth[sheet["id"]].to_numpy()))
    project.run("monitor")
    recall = project.run("status")["latest_windows"][0]["metrics"]["recall"]["value"]
    assert recall == pytest.approx(declined[truth.to_numpy() == 1].mean(), abs=0.08)
    project.run("card", "--report", "card.html")
    assert "effective rows" in (project.folder / "card.html").read_text()
    effective = project.run("status")["latest_windows"][0]["effective"]
    project.run("export", "windows", "--output", "windows.csv")
    assert pd.read_csv("windows.csv")["effective"][0] == pytest.approx(effective)
    [run] = project.runs("production")
    assert run.data.metrics["effective_rows"] == pytest.approx(effective)


def test_a_ranking_is_measured_from_whole_groups_and_not_from_thinned_ones(project):
    rows = arrivals(2020).assign(query=np.arange(2020) // 10, chance=0.5)
    rows["p"] = 1 / (1 + np.exp(-rows["a"]))
    project.configure(
        data={"source": None, "group": "query", "task": "binary"},
        selection={"metric": "ndcg(5)"},
        production={"prediction": "p", "label_chance": "chance", "window": 1000},
    )
    drawn = np.where(rows.index < 1000, rows["query"], rows.index) % 2 == 0
    project.feed(rows.assign(y=rows["y"].where(drawn)))
    project.run("export", "windows", "--output", "windows.csv")
    assert pd.read_csv("windows.csv")["ndcg(5)"].notna().tolist() == [True, False]


def test_no_challenger_is_judged_on_thinned_groups(project):
    project.train(
        customers(600).assign(query=np.arange(600) // 10),
        data={"group": "query"},
        selection={"metric": "ndcg(5)"},
        validation={"technique": "kfold(3)"},
        production={"label_chance": "chance", "window": 400},
        retrain={"refresh": 2},
    )
    rows = arrivals(820).assign(query=100 + np.arange(820) // 10, chance=0.5)
    done = project.feed(rows.assign(y=rows["y"].where(rows.index % 2 == 0)))
    assert (done["champion"], done["actions"][-1]["kind"]) == (1, "failed")
    assert "label whole groups" in " ".join(done["reasons"])
