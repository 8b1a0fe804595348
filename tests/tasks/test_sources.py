"""Folders, globs, remote paths and databases."""

import gzip
import re
import sqlite3
import threading
from contextlib import closing
from datetime import datetime
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from truegauge.config.data import DataSettings
from truegauge.data.numbers import as_numbers
from truegauge.data.text import as_text
from truegauge.errors import InputError
from truegauge_tasks.secrets import detail, redact
from truegauge_tasks.sources.files import list_files
from truegauge_tasks.sources.read import read_table


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def read(source, folder, **options):
    return read_table(source, DataSettings(), folder=folder, **options)


@pytest.mark.parametrize("source", ["in [1]", "in [1]/*.csv", "in [1]/**", "*/week*"])
def test_files_come_in_natural_order_without_the_clutter(tmp_path, source):
    files = {"week10.csv": "Y;X\n4;3\n", "week2.csv": "x,y\n1,2\n"}
    write(
        tmp_path / "in [1]", files | dict.fromkeys([".a.csv", "~$b.csv", "week3.csv.part", "_SUCCESS"], "?")
    )
    assert [file.name for file in list_files(source, tmp_path)] == ["in [1]/week2.csv", "in [1]/week10.csv"]
    assert read(source, tmp_path).to_dict("list") == {"x": ["1", "3"], "y": ["2", "4"]}


def test_files_of_another_shape_are_not_joined(tmp_path):
    write(tmp_path, {"a.csv": "x,y\n1,2\n", "b.csv": "x,z\n1,2\n"})
    with pytest.raises(InputError, match=r"b\.csv and a\.csv have different columns: 'y', 'z'"):
        read("*.csv", tmp_path)


def test_a_name_survives_a_move_and_a_fingerprint_shows_a_change(tmp_path):
    write(tmp_path, {"old/in/a.csv": "x\n1\n"})
    [before] = list_files("in", tmp_path / "old")
    moved = (tmp_path / "old").rename(tmp_path / "new")
    [after] = list_files("in", moved)
    assert (after.name, after.fingerprint) == (before.name, before.fingerprint)
    write(moved, {"in/a.csv": "x\n1\n2\n"})
    assert list_files("in", moved)[0].fingerprint != before.fingerprint


def test_no_file_is_an_empty_list_or_an_error_with_the_nearest_name(tmp_path):
    write(tmp_path, {"history.csv": "x\n"})
    assert list_files("incoming/*.csv", tmp_path) == []
    with pytest.raises(InputError, match=r"Did you mean 'history\.csv'"):
        read("histroy.csv", tmp_path)


@pytest.mark.parametrize("ending", ["", "/", "/*.csv.gz"])
def test_a_remote_store(tmp_path, ending):
    folder = f"memory://{tmp_path.name}"
    for day in (1, 2):
        with fsspec.open(f"{folder}/{day}.csv.gz", "wt", compression="gzip") as file:
            file.write(f"day,y\n{day},0\n")
    assert read(folder + ending, tmp_path)["day"].tolist() == ["1", "2"]


def test_a_web_server_and_its_token(tmp_path):
    write(tmp_path, {"a.jsonl": '{"x": 1}\n', "bad.csv": "x,y\n1\n"})
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://me:hunter2@127.0.0.1:{server.server_port}/{{}}?token=sesame"
        try:
            assert read(url.format("a.jsonl"), tmp_path)["x"].tolist() == ["1"]
            assert "hunter2" not in repr(list_files(url.format("a.jsonl"), tmp_path))
            for name in ("bad.csv", "absent.csv"):
                with pytest.raises(InputError, match=rf"me:\*\*\*@.*{name}\?token=\*\*\*") as caught:
                    read(url.format(name), tmp_path)
                assert "hunter2" not in str(caught.value)
        finally:
            server.shutdown()


def test_a_query_runs_as_written(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database, database:
        database.execute("create table sales (id, note, price)")
        database.executemany(
            "insert into sales values (?, ?, ?)", [(2**60 + 1, "a :b", 1.5), (None, "c :b", None)]
        )
    frame = read("sqlite:///shop.db", tmp_path, query="select *, price from sales where note like '% :b'")
    assert list(frame) == ["id", "note", "price", "price.1"]
    assert (as_text(frame["id"])[0], as_numbers(frame["price"])[0]) == (str(2**60 + 1), 1.5)
    assert read("sqlite:///shop.db", tmp_path, query="select * from sales where 0").shape == (0, 3)
    with pytest.raises(InputError, match="no such table: sale"):
        read("sqlite:///shop.db", tmp_path, query="select * from sale")


def test_a_missing_database_is_not_created(tmp_path):
    with pytest.raises(InputError, match="No SQLite database"):
        read("sqlite:///shop.db", tmp_path, query="select 1")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("query", [None, "select 1"])
@pytest.mark.parametrize("password", ["hunter2", "p@x:hunter2", "a/hunter2"])
def test_a_password_never_reaches_a_message(tmp_path, password, query):
    with pytest.raises(InputError) as caught:
        read(f"nosuchkind://me:{password}@server/shop", tmp_path, query=query)
    assert "me:***@server" in str(caught.value)
    assert "hunter2" not in str(caught.value)


def test_redaction():
    assert redact("postgresql://me:p%40ss@db:5432/shop") == "postgresql://me:***@db:5432/shop"
    assert redact("https://token@host/a.csv?sig=abc&se=1") == "https://***@host/a.csv?sig=***&se=***"
    assert redact("s3://bucket/day=1/a.csv") == "s3://bucket/day=1/a.csv"
    assert detail("no login for p@ss1\nmore", "postgresql://me:p%40ss1@db/shop") == "no login for ***"


def test_empty_shares_and_folder_markers_are_passed_over(tmp_path):
    write(tmp_path, {"d=1/part-00000.csv": "", "d=1/part-00001.csv": "x\n1\n", "d=1_$folder$": ""})
    (tmp_path / "d=1/part-00002.csv.gz").write_bytes(gzip.compress(b""))
    for source in (".", f"file://{tmp_path}"):
        assert read(source, tmp_path).to_dict("list") == {"x": ["1"], "d": ["1"]}


@pytest.mark.parametrize("ending", ["", "/", "/*.csv"])
def test_an_address_whose_container_stands_before_its_host(tmp_path, ending):
    class Azure(MemoryFileSystem):
        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(re.sub(r"^azure-like://(\w+)@[^/]+", r"\1", path))

    fsspec.register_implementation("azure-like", Azure, clobber=True)
    Azure().pipe("lake/orders/1.csv", b"x\n1\n")
    folder = "azure-like://lake@account.example/orders"
    assert [file.path for file in list_files(folder + ending, tmp_path)] == [f"{folder}/1.csv"]
    assert read(folder + ending, tmp_path)["x"].tolist() == ["1"]


def test_a_gzip_file_that_is_served_with_its_encoding(tmp_path):
    class Handler(SimpleHTTPRequestHandler):
        def end_headers(self):
            self.send_header("Content-Encoding", "gzip")
            super().end_headers()

    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"x\n1\n"))
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            assert read(f"http://127.0.0.1:{server.server_port}/a.csv.gz", tmp_path)["x"].tolist() == ["1"]
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("kind", "id"),
    [
        (pa.int32(), 2**31 - 1),
        (pa.uint64(), 2**60 + 1),
        (pa.uint64(), 2**64 - 1),
        (pa.decimal128(38, 9), 2**60 + 1),
        (pa.decimal256(40, 0), 2**70 + 1),
        (pa.dictionary(pa.int8(), pa.int64()), 2**60 + 1),
    ],
)
def test_whole_ids_stay_exact_beside_a_null_and_another_file(tmp_path, kind, id):
    pq.write_table(pa.table({"id": pa.array([id, None], kind)}), tmp_path / "1.parquet")
    pq.write_table(pa.table({"id": [2**60 + 3]}), tmp_path / "2.parquet")
    assert as_text(read(".", tmp_path)["id"]).fillna("").tolist() == [str(id), "", str(2**60 + 3)]


def test_the_last_day_in_int96(tmp_path):
    last = datetime(9999, 12, 31)
    pq.write_table(pa.table({"until": [last]}), tmp_path / "a.parquet", use_deprecated_int96_timestamps=True)
    assert read("a.parquet", tmp_path)["until"].tolist() == [last]
