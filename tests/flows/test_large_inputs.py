"""Tables that are read in parts, with the size of a part turned down, and the limits on size."""

import gzip
import shutil
import subprocess
import sys
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest

from support.projects import Project, arrivals, customers
from support.servers import PROGRAMS, Process, free_ports, wait_for
from truegauge.errors import InputError
from truegauge.lifecycle.retraining.gathering import RowSample
from truegauge.lifecycle.steps import backlog
from truegauge_tasks.ingest import scoring
from truegauge_tasks.sources.feeds import without_totals
from truegauge_tasks.sources.spool import Spool, TimeOrder
from truegauge_tasks.store import batches, quarantine

pytestmark = pytest.mark.direct


def in_parts(patch, rows=300):
    patch.setattr("truegauge.data.limits.PART_ROWS", rows)
    patch.setattr(backlog, "ROWS_AT_ONCE", rows)


def record(project):
    project.run("export", "predictions", "--output", "all.parquet")
    status = project.run("status")
    windows = [
        (each["number"], each["rows"], each["labelled"], each["metrics"]["roc_auc"]["value"])
        for each in (*status["latest_windows"], *status["open_windows"])
    ]
    return pd.read_parquet("all.parquet").drop(columns="arrival").round({"probability": 12}).astype(
        str
    ).to_dict("list"), windows


@pytest.mark.slow
@pytest.mark.parametrize(("window", "keyed"), [(200, True), ("day", True), ("day", False)])
def test_parts_give_what_the_whole_table_gives(project, tmp_path_factory, monkeypatch, window, keyed):
    def dated(rows, start):
        rows = rows.assign(at=pd.date_range(start, periods=len(rows), freq="10min"))
        return rows if keyed else rows.drop(columns="id")

    data = {"time": "at", "id": "id" if keyed else None}
    project.train(dated(customers(600), "2023"), data=data, production={"window": window})
    rows = dated(arrivals(2000), "2024")
    rows["y"] = rows.y.where((rows.index >= 500) & (rows.index < 1500))  # some are lost, and some are late
    project.write("incoming/1.csv", rows.sample(frac=1, random_state=0))
    copy = Project(shutil.copytree(project.folder, tmp_path_factory.mktemp("copy") / "project"), project.cli)
    project.run("monitor")
    whole = record(project)
    in_parts(monkeypatch)
    with chdir(copy.folder):
        assert copy.run("monitor")["scored"] == 2000
        assert record(copy) == whole


@pytest.mark.parametrize("name", ["1.csv", "1.parquet"])
def test_a_killed_run_resumes_after_its_last_part(trained, monkeypatch, name):
    in_parts(monkeypatch)
    trained.configure(production={"source": "incoming"})
    rows, add, starts = arrivals(1000), batches.add, []
    (rows.to_csv if name == "1.csv" else rows.to_parquet)(trained.folder / "incoming" / name, index=False)

    def crash(db, start, *rest):
        starts.append(start)
        if len(starts) == 3:
            raise KeyboardInterrupt
        add(db, start, *rest)

    monkeypatch.setattr(batches, "add", crash)
    assert trained.cli("monitor").status == 130
    done = trained.run("monitor")
    assert (done["scored"], done["repeated"], starts) == (400, 0, [0, 300, 600, 600, 900])
    assert record(trained)[0]["id"] == rows.id.tolist()


def test_rows_that_were_rolled_back_do_not_stand_in_for_those_of_a_large_file(trained, monkeypatch):
    in_parts(monkeypatch)
    rows, release = arrivals(1200), quarantine.release_scored
    trained.write("incoming/1.csv", rows[:200].assign(a=np.nan))
    trained.write("incoming/2.csv", rows[200:])

    def refuse_once(db, start):
        monkeypatch.setattr(quarantine, "release_scored", release)
        raise InputError("It cannot be stored.")

    monkeypatch.setattr(quarantine, "release_scored", refuse_once)
    done = trained.run("monitor")
    assert (done["scored"], done["broken_columns"]) == (1000, [])
    assert "broken" not in [action["kind"] for action in done["actions"]]


def test_predict_in_parts_keeps_the_order(trained, monkeypatch):
    trained.run("predict", "history.csv", "--output", "whole.csv")
    in_parts(monkeypatch)
    assert trained.run("predict", "history.csv", "--output", "parts.csv")["rows"] == 2000
    pd.testing.assert_frame_equal(pd.read_csv("parts.csv"), pd.read_csv("whole.csv"))


def test_many_small_files_are_stored_together_and_one_bad_file_stops_no_other(trained):
    rows = arrivals(400)
    for number in range(40):
        part = rows[10 * number : 10 * number + 10]
        trained.write(f"incoming/{number}.csv", part.assign(a="?x") if number == 7 else part)
    done = trained.run("monitor")
    assert done["scored"] == 390 and "incoming/7.csv" in done["problems"][0]
    assert trained.run("exclude", "--source", "incoming/21.csv")["rows"] == 10
    stored = pd.DataFrame(record(trained)[0])
    assert stored.id[stored.excluded == "True"].tolist() == rows.id[210:220].tolist()


def test_joined_files_give_what_one_by_one_gives(trained, tmp_path_factory, monkeypatch):
    rows = arrivals(300).astype({"a": object})
    rows.loc[75, "a"] = "?x"
    for number in range(30):
        overlap = 3 if number == 20 else 0
        trained.write(f"incoming/{number}.csv", rows[10 * number : 10 * number + 10 + overlap])
    copy = Project(shutil.copytree(trained.folder, tmp_path_factory.mktemp("copy") / "project"), trained.cli)

    def outcome(project):
        done = project.run("monitor")
        return [done[count] for count in ("scored", "repeated", "quarantined")], record(project)

    joined = outcome(trained)
    assert joined[0] == [299, 3, 1]
    monkeypatch.setattr("truegauge_tasks.ingest.reader._MOST_FILES_JOINED", 1)
    with chdir(copy.folder):
        assert outcome(copy) == joined


def test_a_retrain_on_too_many_rows_says_that_it_took_a_sample(trained):
    trained.configure(retrain={"most_rows": 1000, "refresh": 15, "history": "all"})
    done = trained.feed(arrivals(3000))
    assert any("a sample of the 3,000 from production" in each["reason"] for each in done["actions"])
    description = trained.mlflow.get_model_version("shop", "2").description
    assert "a sample of the 3,000" in " ".join(description.split())
    evaluated = trained.run("evaluate")
    assert "sampled_rows" in [each["code"] for each in evaluated["findings"]]
    assert evaluated["rows"] == pytest.approx(2000 + 1000, abs=100)


def test_the_sample_favours_recent_rows_and_shrinks_within_itself():
    positions = np.arange(100_000)
    larger, smaller = (RowSample(98_000, 98_000, 2000, most).holds(positions) for most in (10_000, 5000))
    assert larger[98_000:].all() and not (smaller & ~larger).any()
    assert larger.sum() == pytest.approx(10_000, abs=300)
    assert larger[:49_000].sum() == pytest.approx(4000, abs=250)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "start"),
    [("a.csv.gz", b"a,b,y\n1,2,"), ("a.csv.gz", b'a,b,y\n1,2,"'), ("a.json.gz", b'[{"y": "')],
)
def test_a_huge_cell_is_refused_under_a_cap_on_memory(tmp_path, name, start):
    with gzip.open(tmp_path / name, "wb", compresslevel=1) as file:
        file.write(start)
        file.writelines([b"x" * (10**6 - 1) + (b"\n" if b'"' in start else b"x")] * 1000)
    capped = "import resource as r; r.setrlimit(r.RLIMIT_DATA, (2**30, 2**30))\n"
    command = capped + "from truegauge_flows.cli import main; main()"
    arguments = ["evaluate", name, "--target", "y"]
    done = subprocess.run(
        [sys.executable, "-c", command, *arguments], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 2 and "which is the limit" in done.stderr


@pytest.mark.slow
def test_batches_are_scored_on_a_cluster_that_loses_a_worker(trained, monkeypatch):
    from distributed import Client

    monkeypatch.setattr(scoring, "FEWEST_ROWS_SENT", 100)
    monkeypatch.setattr(scoring, "BATCH_ROWS", 100)
    trained.run("predict", "history.csv", "--output", "here.csv")
    [port] = free_ports(1)
    address, local = f"tcp://127.0.0.1:{port}", ["--host", "127.0.0.1", "--no-dashboard"]
    local += ["--dashboard-address", "127.0.0.1:0"]
    worker = [PROGRAMS / "dask", "worker", address, *local, "--nthreads", 1, "--no-nanny"]
    with (
        Process([PROGRAMS / "dask", "scheduler", "--port", port, *local], trained.folder) as scheduler,
        Process(worker, trained.folder) as doomed,
        Process(worker, trained.folder) as other,
        Client(address, timeout=120) as client,
    ):
        wait_for(lambda: len(client.nthreads()) == 2, scheduler, doomed, other)
        fetch, fetched = scoring.Scorer._fetch, []

        def losing_a_worker(*arguments):
            if len(fetched) == 1:
                doomed.kill()
            fetched.append(fetch(*arguments))
            return fetched[-1]

        monkeypatch.setattr(scoring.Scorer, "_fetch", losing_a_worker)
        trained.configure(validation={"dask": address})
        trained.run("predict", "history.csv", "--output", "there.csv")
        assert len(fetched) == 20 and all(said is not None for said in fetched)
        pd.testing.assert_frame_equal(pd.read_csv("there.csv"), pd.read_csv("here.csv"))
        assert trained.feed(arrivals(1000))["scored"] == 1000 and len(fetched) == 30

        in_parts(monkeypatch, 500)  # each is sent before the last is back
        trained.run("predict", "history.csv", "--output", "parts.csv")
        assert len(fetched) == 50 and all(said is not None for said in fetched)
        pd.testing.assert_frame_equal(pd.read_csv("parts.csv"), pd.read_csv("here.csv"))

        def reversing(*arguments):
            said = fetch(*arguments)
            return said and {1: said[1][::-1]}

        with monkeypatch.context() as patch:
            patch.setattr(scoring.Scorer, "_fetch", reversing)
            doubted = trained.cli("predict", "history.csv", "--output", "doubted.csv")
        assert "Its answers differ" in doubted.out + doubted.err
        pd.testing.assert_frame_equal(pd.read_csv("doubted.csv"), pd.read_csv("here.csv"))

        other.kill()
        wait_for(lambda: not client.nthreads(), scheduler)
        trained.write("incoming/more.csv", arrivals(1000, seed=2))
        alone = trained.cli("monitor")
        assert "Rows scored: 1,000" in alone.out and "not on the Dask cluster" in alone.out


def test_a_label_that_is_corrected_back_in_a_later_part_counts(trained, monkeypatch):
    in_parts(monkeypatch)
    trained.configure(production={"labels": "labels.csv"})
    rows = arrivals(700)
    trained.write("incoming/1.csv", rows.drop(columns="y"))
    first = rows[["id", "y"]][:1]
    log = pd.concat([rows[["id", "y"]], first.assign(y=rows.y[rows.y != rows.y[0]].iloc[0])])
    trained.write("labels.csv", log)
    trained.run("monitor")
    trained.write("labels.csv", pd.concat([log, first]))
    assert trained.run("monitor")["corrected"] == 1


def test_rows_without_a_time_are_spread_over_the_sorted_parts(tmp_path):
    times = pd.Series(np.random.default_rng(0).permutation(20_000), dtype=float)
    times[::1000] = np.nan
    with Spool(tmp_path) as spool:
        order = TimeOrder(spool)
        for start in range(0, len(times), 1000):
            part = times[start : start + 1000]
            order.add(part.to_frame("at"), part.dropna())
        blank = [part["at"].isna() for part in order.parts()]
    assert sum(map(sum, blank)) == 20 and max(each.mean() for each in blank) < 0.01


@pytest.mark.parametrize(("litres", "rows"), [(7, 602), (3005, 601)])
def test_a_last_part_loses_a_row_of_totals_but_no_row_that_only_says_so(litres, rows):
    table = pd.DataFrame({"brand": ["Shell"] * 601 + ["Total"], "litres": [5] * 601 + [litres]})
    parts = without_totals(iter([table[:300], table[300:600], table[600:]]), "fuel", [])
    assert sum(len(part) for part, _ in parts) == rows


@pytest.mark.slow
def test_a_killed_run_resumes_on_a_replaced_file_whose_rows_have_twins(project, monkeypatch):
    def with_twins(seed):
        rows = arrivals(800, seed=seed).drop(columns="id")
        return pd.concat([rows, rows[:200]])

    project.train(customers(600).drop(columns="id"), data={"id": None})
    in_parts(monkeypatch)
    project.write("incoming/1.csv", with_twins(1))
    project.run("monitor")
    project.write("incoming/1.csv", with_twins(2))
    add = batches.add

    def crash(db, start, *rest):
        if start == 1600:
            raise KeyboardInterrupt
        add(db, start, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(batches, "add", crash)
        assert project.cli("monitor").status == 130
    done = project.run("monitor")
    assert (done["scored"], done["problems"]) == (400, [])
