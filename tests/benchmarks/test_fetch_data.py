"""The command that fetches the public data, against a server on loopback."""

import gzip
import hashlib
import json
import lzma
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pandas as pd
import pytest

import data_conversions
import fetch_data

ROWS = b"x,y\n" + b"1,2\n" * 1000


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        address = self.path.lstrip("/")
        self.server.asked.append(address)
        if address not in self.server.files:
            self.send_error(404)
            return
        content = self.server.files[address]
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if address in self.server.cut_off else content)

    def log_message(self, *_):
        pass


class Mirror(HTTPServer):
    """Serves `files`, of which it sends only half of those in `cut_off`."""

    def __init__(self, catalogue, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.catalogue, self.folder = catalogue, folder
        self.files, self.cut_off, self.asked = {}, set(), []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def publish(self, file, served=ROWS, conversion="unchanged"):
        """Lists `file` with the checksum of ROWS, at an address of the same name."""
        self.files[file] = served
        entry = {"addresses": [file], "conversion": conversion, "sha256": hashlib.sha256(ROWS).hexdigest()}
        with self.catalogue.open("a") as catalogue:
            print(f'["{file}"]', file=catalogue)
            for key, value in entry.items():
                print(f"{key} = {json.dumps(value)}", file=catalogue)

    def fetch(self, *names):
        return fetch_data.main([*names, "--to", str(self.folder), "--mirror", self.url])

    def stored(self):
        """Every file under the folder, with any scratch folder that was left."""
        paths = [path.relative_to(self.folder) for path in self.folder.rglob("*")]
        return sorted(path.as_posix() for path in paths if len(path.parts) > 1)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(fetch_data, "CATALOGUE", tmp_path / "sources.toml")
    with Mirror(fetch_data.CATALOGUE, tmp_path / "data") as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_files_are_stored_plain_or_gzipped_as_their_names_say(mirror):
    mirror.publish("tables/plain.csv")
    mirror.publish("streams/packed-2.0.csv.gz", lzma.compress(ROWS), "from_xz")
    assert mirror.fetch() == 0
    assert mirror.stored() == ["streams/packed-2.0.csv.gz", "tables/plain.csv"]
    assert (mirror.folder / "tables/plain.csv").read_bytes() == ROWS
    assert gzip.decompress((mirror.folder / "streams/packed-2.0.csv.gz").read_bytes()) == ROWS


def test_names_choose_the_files_and_a_defect_system_brings_the_index(mirror):
    mirror.publish("tables/other.csv")
    mirror.publish("defects/system-2.0.csv.gz")
    assert mirror.fetch("system-2.0") == 0
    assert mirror.stored() == ["defects/index.csv", "defects/system-2.0.csv.gz"]


def test_an_unknown_name_fetches_nothing(mirror, capsys):
    mirror.publish("tables/churn.csv")
    with pytest.raises(SystemExit, match="2"):
        mirror.fetch("churn", "chrun")
    assert "no data set is named chrun. Choose from: churn." in capsys.readouterr().err
    assert mirror.asked == []


def test_a_failure_leaves_no_file_and_does_not_stop_the_others(mirror, capsys):
    mirror.publish("tables/changed.csv", ROWS + b"3,4\n")
    mirror.publish("tables/cut.csv")
    mirror.publish("tables/gone.csv")
    mirror.publish("tables/garbled.csv", b"<html>", "from_xz")
    mirror.publish("tables/good.csv")
    mirror.cut_off.add("tables/cut.csv")
    del mirror.files["tables/gone.csv"]

    assert mirror.fetch() == 1
    assert mirror.stored() == ["tables/good.csv"]
    printed = capsys.readouterr()
    changed, cut, gone, garbled, last = printed.err.splitlines()
    assert "checksum" in changed and "did not finish" in cut and "404" in gone
    assert "not the expected kind of file" in garbled
    assert last.startswith("Not fetched: changed cut gone garbled.")
    assert "1 of 5 data sets" in printed.out


def test_a_rerun_fetches_only_what_is_missing_or_damaged(mirror):
    files = ["tables/kept.csv", "tables/kept_too.csv.gz", "tables/edited.csv", "tables/torn.csv.gz"]
    for file in [*files, "tables/cut.csv"]:
        mirror.publish(file)
    mirror.cut_off.add("tables/cut.csv")
    assert mirror.fetch() == 1
    (mirror.folder / "tables/edited.csv").write_bytes(b"x,y\n")
    (mirror.folder / "tables/torn.csv.gz").write_bytes(gzip.compress(ROWS)[:20])

    mirror.cut_off.clear()
    mirror.asked.clear()
    assert mirror.fetch() == 0
    assert mirror.asked == ["tables/edited.csv", "tables/torn.csv.gz", "tables/cut.csv"]
    assert (mirror.folder / "tables/edited.csv").read_bytes() == ROWS


def test_a_write_that_fails_halfway_leaves_nothing(mirror, monkeypatch, capsys):
    def fill_the_disk(file, content):
        file.write_text("x,")
        raise OSError("No space left on device")

    mirror.publish("tables/churn.csv")
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    assert mirror.fetch() == 1
    assert mirror.stored() == []
    assert "No space left" in capsys.readouterr().err


def test_the_script_puts_a_real_file_where_the_variable_says(real_data, mirror, monkeypatch):
    monkeypatch.setattr(fetch_data, "CATALOGUE", Path(fetch_data.__file__).with_name("data_sources.toml"))
    telco = next(source for source in fetch_data.read_catalogue() if source.name == "telco_churn")
    mirror.files[telco.addresses[0]] = (real_data / telco.file).read_bytes()
    command = [sys.executable, fetch_data.__file__, "telco_churn", "--mirror", mirror.url]
    subprocess.run(command, env=os.environ | {"TRUEGAUGE_DATA": str(mirror.folder)}, check=True)
    assert mirror.stored() == ["tables/telco_churn.csv"]


def test_the_catalogue_agrees_with_the_manual_and_the_index():
    sources = fetch_data.read_catalogue()
    manual = (Path(__file__).parents[2] / "docs/data.md").read_text(encoding="utf-8")
    assert len({source.name for source in sources}) == len(sources)
    assert [source.name for source in sources if f"`{source.name}`" not in manual] == []
    assert all(hasattr(data_conversions, source.conversion) for source in sources)
    systems = {f"defects/{file}" for file in pd.read_csv(fetch_data.DEFECTS_INDEX)["file"]}
    assert systems == {source.file for source in sources if source.file.startswith("defects/")}


def test_the_checksums_are_those_of_the_data_in_use(real_data):
    for source in fetch_data.read_catalogue():
        content = (real_data / source.file).read_bytes()
        content = gzip.decompress(content) if source.is_gzipped else content
        assert hashlib.sha256(content).hexdigest() == source.sha256, source.file
