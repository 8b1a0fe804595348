"""However the same rows are cut, ordered, repeated, grown or saved, the same rows and labels are stored."""

import os
import shutil
import sqlite3
from contextlib import chdir, closing

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from support.projects import Project, arrivals, customers

pytestmark = [pytest.mark.slow, pytest.mark.direct]

ROWS = 120
LIMITS = settings(
    max_examples=15,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
SAVERS = {
    "plain": lambda rows, path: rows.to_csv(path, index=False),
    "padded": lambda rows, path: rows.to_csv(path, index=False, float_format="%.6f", lineterminator="\r\n"),
    "european": lambda rows, path: rows.to_csv(path, index=False, sep=";", decimal=",", float_format="%.4f"),
    "titled": lambda rows, path: path.write_text(
        "Export\n\n" + rows.rename(columns=str.upper).to_csv(index=False)
    ),
    "reversed": lambda rows, path: rows[rows.columns[::-1]].to_csv(path, index=False, sep="\t"),
    "parquet": lambda rows, path: rows.to_parquet(path, index=False),
    "excel": lambda rows, path: path.write_bytes(workbook(rows)),
}
STEPS = st.tuples(st.integers(1, ROWS), st.sampled_from(list(SAVERS)), st.integers(0, 2**16))


def workbook(rows):
    from io import BytesIO

    rows.to_excel(content := BytesIO(), index=False)
    return content.getvalue()


def shaped(rows):
    return rows.round(4).assign(plan=np.where(rows.c > 0, "Gold", "None"), id=[f"{n:05}" for n in rows.index])


def stored(project):
    project.run("export", "predictions", "--features", "--output", "stored.parquet")
    return pd.read_parquet("stored.parquet").rename(columns={"label": "y"})


@pytest.mark.parametrize("keyed", [True, False])
def test_the_same_rows_are_stored(project, tmp_path_factory, monkeypatch, keyed):
    """With ids, files may also overlap. Without, a row belongs to its file, which grows and is saved anew."""
    dropped = [] if keyed else ["id"]
    history = shaped(customers(300)).drop(columns=dropped)
    project.train(history, data={"id": "id" if keyed else None}, production={"source": "incoming"})
    rows = shaped(arrivals(ROWS)).drop(columns=dropped)
    monkeypatch.setattr("truegauge_tasks.publish.pages.publish", lambda *_, **__: None)

    @seed(0)
    @LIMITS
    @given(
        cuts=st.lists(st.integers(1, ROWS - 1), max_size=2),
        steps=st.lists(STEPS, max_size=4),
        small=st.booleans(),
    )
    def deliver(cuts, steps, small):
        # Every limit by which a table counts as large is within reach.
        monkeypatch.setattr("truegauge_tasks.sources.grid._CELLS_KEPT_AS_TEXT", 100 if small else 10**6)
        monkeypatch.setattr("truegauge_tasks.ingest.scoring.BATCH_ROWS", 25 if small else 50_000)
        monkeypatch.setattr("truegauge.data.limits.PART_ROWS", 40 if small else 200_000)
        copy = Project(
            shutil.copytree(project.folder, tmp_path_factory.mktemp("copy") / "project"), project.cli
        )
        files, have, scored = np.split(np.arange(ROWS), sorted(set(cuts))), 0, 0
        with chdir(copy.folder):
            for upto, saver, shuffle in [*sorted(steps), (ROWS, "plain", 0)]:
                random, have = np.random.default_rng(shuffle), max(have, upto)
                for number, own in enumerate(files):
                    repeats = random.choice(have, 10 * keyed)
                    if len(lines := np.r_[own[own < have], repeats]):
                        SAVERS[saver](
                            rows.iloc[random.permutation(lines)], copy.folder / f"incoming/{number}.dat"
                        )
                outcome = copy.run("monitor")
                scored += outcome["scored"]
                assert (scored, outcome["problems"], outcome["quarantined"], outcome["corrected"]) == (
                    have,
                    [],
                    0,
                    0,
                )
            found = stored(copy)[rows.columns]
        pd.testing.assert_frame_equal(
            *(each.sort_values(["a", "b"], ignore_index=True) for each in (found, rows)), check_dtype=False
        )

    deliver()


class Courier:
    """Brings the parts of one true table to a project, with mishaps, and keeps what `monitor` said."""

    def __init__(self, project, truth, random, mishaps):
        self.project, self.truth, self.random, self.mishaps = project, truth, random, mishaps
        self.complaints, self.sent = [], set()

    def monitor(self):
        outcome = self.project.run("monitor")
        self.complaints += outcome["problems"]
        return outcome

    def deliver(self, number, start, stop):
        if "overlapping" in self.mishaps:
            start = max(start - 25, 0)
        rows = self.truth[0 if "cumulative" in self.mishaps else start : stop]
        if "labels first" in self.mishaps:
            self.project.write(f"labels/{number}.csv", rows[["id", "y"]])
            self.monitor()
        send = self.insert if "cursor" in self.mishaps else self.save
        send(number, rows.drop(columns="y") if "labels first" in self.mishaps else rows)
        new, self.sent = set(rows.index) - self.sent, self.sent | set(rows.index)
        return self.monitor()["scored"] == len(new)

    def save(self, number, rows):
        path = self.project.folder / f"incoming/{number}.csv"
        text = rows[self.random.permutation(rows.columns)].to_csv(index=False)
        if "half written" in self.mishaps:
            line_ends = [at for at, letter in enumerate(text) if letter == "\n"]
            path.write_text(text[: self.random.choice(line_ends[25:]) - self.random.integers(4)])
            if self.random.random() < 0.5:  # and the writer stalls
                os.utime(path, (0, 0))
            self.monitor()
        path.write_text(text)
        if "renamed" in self.mishaps:
            self.monitor()
            path.rename(path.with_stem(f"done-{number}"))

    def insert(self, _, rows):
        with closing(sqlite3.connect(self.project.folder / "live.db")) as db, db:
            rows.to_sql("scored", db, if_exists="append", index=False)


WAYS = {
    "id": (
        {},
        ["overlapping", "cumulative", "renamed", "half written", "repeated ids", "labels first", "cursor"],
    ),
    "id and time": (
        {"time": "day"},
        ["overlapping", "half written", "repeated ids", "labels first", "cursor"],
    ),
    "no id": ({"id": None}, ["overlapping", "cumulative", "renamed", "half written"]),
}
CAUSES = ("comes again", "Add day to the labels", "could not be read", "shares", "cut short", "being written")


@pytest.mark.parametrize("way", WAYS)
def test_the_store_holds_the_truth_or_a_problem_names_the_cause(project, tmp_path_factory, monkeypatch, way):
    roles, mishaps = WAYS[way]
    dropped = [name for name, role in (("id", "id" in roles), ("day", "time" not in roles)) if role]
    days = pd.date_range("2024", periods=300).strftime("%Y-%m-%d")
    project.train(customers(300).assign(day=days).drop(columns=dropped), data=roles)
    monkeypatch.setattr("truegauge_tasks.publish.pages.publish", lambda *_, **__: None)
    random = np.random.default_rng(0)
    mixed = [random.choice(mishaps, 2, replace=False).tolist() for _ in range(4)]

    if "labels first" in mishaps:
        mixed.append(["repeated ids", "labels first"])

    for chosen in [[], *([mishap] for mishap in mishaps), *mixed]:
        truth = arrivals(180).round(6).assign(day=np.repeat(["2025-01-15", "2025-02-15", "2025-03-15"], 60))
        if "repeated ids" in chosen:
            truth["id"] = np.tile(truth.id[:60], 3)
        truth = truth.drop(columns=dropped)
        copy = Project(
            shutil.copytree(project.folder, tmp_path_factory.mktemp("copy") / "project"), project.cli
        )
        production = {"labels": "labels/*.csv" if "labels first" in chosen else None}
        if "cursor" in chosen:
            query = "SELECT rowid AS serial, * FROM scored"
            production |= {"source": "sqlite:///live.db", "query": query, "cursor": "serial"}
        copy.configure(data=roles, production=production)
        courier = Courier(copy, truth, random, chosen)
        with chdir(copy.folder):
            if "cursor" in chosen:
                courier.insert(0, truth[:0].drop(columns=["y"] if "labels first" in chosen else []))
            on_time = [courier.deliver(part, 60 * part, 60 * part + 60) for part in random.permutation(3)]
            problems, found = courier.monitor()["problems"], stored(copy)

        assert all(any(cause in each for cause in CAUSES) for each in courier.complaints), courier.complaints
        is_clean = set(chosen) <= (
            {"renamed"} if way == "no id" else {"overlapping", "cumulative", "renamed", "cursor"}
        )
        if is_clean:
            assert not courier.complaints and (all(on_time) or "renamed" in chosen), chosen
        columns = [name for name in truth if name != "day"]
        if problems:  # then some rows or labels may be missing, but none may be wrong or there twice
            found = found.dropna(subset="y") if found.y.notna().any() else found[:0]
            truth = truth[truth.a.isin(found.a)]
        expected, found = (each[columns].sort_values("a", ignore_index=True) for each in (truth, found))
        pd.testing.assert_frame_equal(found, expected, check_dtype=False, obj=f"{chosen}")
