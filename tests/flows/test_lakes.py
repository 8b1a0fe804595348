"""Partitioned folders and lake tables are read as their own libraries read them."""

import sys

import pandas as pd
import pytest
from deltalake import DeltaTable, write_deltalake

from support.projects import arrivals, customers
from truegauge.config.data import DataSettings
from truegauge.errors import InputError
from truegauge_tasks.sources import opening
from truegauge_tasks.sources.read import read_table

pytestmark = pytest.mark.direct

ROWS = pd.DataFrame({"id": range(6), "x": 0.5, "region": ["far north", "south", None] * 2})


def read(source, folder):
    return read_table(source, DataSettings(), folder=folder).sort_values("id", ignore_index=True)


@pytest.mark.parametrize("source", ["lake", "lake/*/*.parquet", "file://{}/lake"])
def test_partition_columns_come_back(tmp_path, source):
    (folder := tmp_path / "run=7").mkdir()
    ROWS.to_parquet(folder / "lake", partition_cols=["region"])
    pd.testing.assert_frame_equal(read(source.format(folder), folder), ROWS)


def test_a_model_learns_from_a_partition_column(project):
    history = customers(400)
    history.assign(
        region=history.y.map(dict(zip(history.y.unique(), "ns", strict=True))).where(
            history.index % 3 > 0, "w"
        )
    ).to_parquet("lake", partition_cols=["region"])
    project.configure(data={"source": "lake"}, validation={"technique": "holdout"})
    project.run("evaluate")
    assert "'region' is missing" in project.feed(arrivals(20))["problems"][0]


@pytest.mark.parametrize("source", ["lake", "file://{}/lake/"])
@pytest.mark.parametrize("features", [{}, {"delta.enableDeletionVectors": "true"}])
def test_a_delta_table_gives_its_present_rows(tmp_path, source, features):
    for rows in (ROWS[:3], ROWS[3:]):
        write_deltalake(tmp_path / "lake", rows, mode="append", partition_by="region", configuration=features)
    table = DeltaTable(tmp_path / "lake")
    table.update(new_values={"x": 2.0}, predicate="id = 1")
    table.delete("id = 5")
    table.optimize.compact()
    expected = ROWS[:5].assign(x=[0.5, 2, 0.5, 0.5, 0.5])
    pd.testing.assert_frame_equal(read(source.format(tmp_path), tmp_path), expected)


@pytest.mark.parametrize("id", ["id", None])
def test_no_row_of_a_delta_table_is_scored_twice(project, monkeypatch, id):
    settings = {"data": {"id": id}, "validation": {"technique": "holdout"}, "production": {"source": "lake"}}
    rows = arrivals(100).drop(columns=[] if id else "id")
    project.train(customers(300)[rows.columns], **settings)
    sizes, read_batches = [], opening.read_batches
    monkeypatch.setattr(
        opening, "read_batches", lambda each: (sizes.append(len(f)) or f for f in read_batches(each))
    )

    def scored_after(appended, *, optimize=False):
        sizes.clear()
        if len(appended):
            write_deltalake("lake", appended.reset_index(drop=True), mode="append")
        if optimize:
            DeltaTable("lake").optimize.compact()
        done = project.run("monitor")
        assert done["problems"] == []
        return done["scored"]

    assert [scored_after(rows[:40]), scored_after(rows[40:70])] == [40, 30]
    assert sizes == [30 if id else 70]
    assert [scored_after(rows[:0], optimize=True), scored_after(rows[70:], optimize=True)] == [0, 30]
    DeltaTable("lake").delete("a > 1")
    assert scored_after(rows[:0]) == 0


def test_a_delta_table_of_labels_may_be_corrected_but_not_contradict_itself(trained):
    trained.configure(production={"labels": "lake"})
    rows = arrivals(30)
    write_deltalake("lake", rows[["id", "y"]])
    assert trained.feed(rows.drop(columns="y"))["labelled"] == 30
    [other] = set(rows.y) - {rows.y[0]}
    write_deltalake("lake", rows[["id"]][:1].assign(y=other), mode="append")
    assert "'p1-0' has two labels" in trained.run("monitor")["problems"][0]
    DeltaTable("lake").update(new_values={"y": other}, predicate="id = 'p1-0'")
    done = trained.run("monitor")
    assert (done["corrected"], done["problems"]) == (1, [])


def test_delta_needs_its_extra_and_a_whole_log(tmp_path, monkeypatch):
    write_deltalake(tmp_path / "lake", ROWS)
    next(tmp_path.glob("lake/_delta_log/*.json")).write_text("{")
    with pytest.raises(InputError, match="Cannot read the Delta table"):
        read("lake", tmp_path)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(InputError, match=r"truegauge\[delta\]"):
        read("lake", tmp_path)


@pytest.mark.parametrize("start", ["", "file://{}/"])
@pytest.mark.parametrize("source", ["all", "all/t/**/*.parquet", "all/t/data/d=1"])
@pytest.mark.parametrize(
    ("marker", "name"),
    [("_delta_log/0.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg"), (".hoodie/x", "Hudi")],
)
def test_a_lake_table_is_never_a_heap_of_files(tmp_path, start, source, marker, name):
    for file in (marker, "data/d=1/0.parquet"):
        (path := tmp_path / "all/t" / file).parent.mkdir(parents=True)
        ROWS.to_parquet(path)
    with pytest.raises(InputError, match=f"'t' is an? {name} table"):
        read(start.format(tmp_path) + source, tmp_path)


def test_a_delta_table_that_was_scored_file_by_file_is_not_scored_again(project):
    rows = arrivals(60).drop(columns="id")
    settings = {"data": {"id": None}, "validation": {"technique": "holdout"}}
    project.train(customers(300)[rows.columns], production={"source": "lake"}, **settings)
    for part in (rows[:20], rows[20:40]):
        write_deltalake("lake", part.reset_index(drop=True), mode="append")
    log = (project.folder / "lake/_delta_log").rename("log")  # as earlier releases saw it
    assert project.run("monitor")["scored"] == 40
    log.rename("lake/_delta_log")
    write_deltalake("lake", rows[40:].reset_index(drop=True), mode="append")
    done = project.run("monitor")
    assert (done["scored"], done["problems"]) == (20, [])
    DeltaTable("lake").optimize.compact()
    assert (project.run("monitor")["scored"], project.run("status")["scored"]) == (0, 60)
