"""A file as people save it gives the same rows as the clean one, or a message that names the cause."""

import gzip
import io
import json
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest
import xlwt

from truegauge.config.data import DataSettings
from truegauge.data.build import build_dataset
from truegauge.data.numbers import as_numbers
from truegauge.errors import InputError
from truegauge_tasks.sources.read import read_table
from truegauge_tasks.sources.write import write_table

pytestmark = pytest.mark.filterwarnings("error")

TABLE = pd.DataFrame(
    {
        "key": ["007", "008", "009", "010", "011", "012"],
        "seen": pd.to_datetime([f"2024-01-{day}" for day in (1, 2, 3, 13, 14, 15)]),
        "city": ["Köln", "Rome, IT", "NA", "Köln", "NA", "Köln"],
        "price": [1.5, 1234.25, None, 4, 5.125, 6],
        "y": ["yes", "no", "no", "yes", "no", "no"],
    }
)


def csv(**options):
    return TABLE.to_csv(**{"index": False} | options)


def saved(method, **options):
    buffer = io.BytesIO()
    getattr(TABLE, method)(buffer, **options)
    return buffer.getvalue()


def zipped(*names):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in names:
            archive.writestr(name, CLEAN)
    return buffer.getvalue()


def old_workbook(*sheets):
    book, buffer = xlwt.Workbook(), io.BytesIO()
    book.add_sheet("Notes").write(0, 0, "Exported on Monday")
    rows = [TABLE.columns, *TABLE.astype({"seen": "str"}).astype(object).fillna("").to_numpy()]
    for sheet in map(book.add_sheet, sheets):
        for row, values in enumerate(rows):
            for position, value in enumerate(values):
                sheet.write(row, position, value)
    book.save(buffer)
    return buffer.getvalue()


CLEAN = csv()
HEADER, BODY = CLEAN.split("\n", 1)
ARFF = "% A remark\n@RELATION r\n" + "".join(f"@attribute '{name}' string\n" for name in TABLE) + "@data\n"
JSON = {"orient": "records", "date_format": "iso"}
SAME = {
    "semicolons.csv": csv(sep=";", decimal=","),
    "quoted decimal commas.csv": csv(decimal=","),
    "tabs.xls": csv(sep="\t"),
    "pipes.dat": csv(sep="|"),
    "spaces.txt": csv(sep=" ", na_rep="NA"),
    "declared separator.csv": "sep=:\n" + csv(sep=":"),
    "padded.csv": csv(sep=";", quoting=1).replace(";", " ; ").replace("\n", " ; \n"),
    "trailing separator.csv": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "trailing separator in the header.csv": HEADER + ",\n" + BODY,
    "byte-order mark.CSV": "\ufeff" + csv(quoting=1),
    "windows.csv": CLEAN.replace("\n", "\r\n"),
    "old mac.csv": CLEAN.replace("\n", "\r"),
    "no final newline.csv": CLEAN.strip(),
    "empty rows.csv": "\n" + CLEAN.replace("\n", "\n  \n,,,,\n"),
    "title.csv": "Y\nExported by, me; on Monday\nTarget,y\n\n" + CLEAN,
    "padded title.csv": "Report,,,,\nWho,When,Where,What,Outcome\n" + CLEAN,
    "header twice.csv": CLEAN.replace("\n010", f"\n{HEADER}\n010"),
    "row names.csv": csv(index=True),
    "r row names.csv": csv(index=True, index_label=False, quoting=1),
    "r row names.tsv": csv(index=True, index_label=False, sep="\t"),
    "question marks.csv": csv(na_rep="?"),
    "day first.csv": csv(date_format="%d.%m.%Y"),
    "month first.csv": csv(date_format="%m/%d/%y"),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "packed.tsv.xz": lzma.compress(csv(sep="\t").encode()),
    "packed.zip": zipped("__MACOSX/._a.csv", "a.csv"),
    "typed.parquet": saved("to_parquet"),
    "sheet.xlsx": saved("to_excel", index=False, startrow=2, startcol=1),
    "sheet.xls": old_workbook("Rows"),
    "lines.jsonl": TABLE.to_json(lines=True, **JSON),
    "array.json": TABLE.to_json(indent=2, **JSON),
    "weka.arff": ARFF + csv(header=False, quotechar="'", na_rep="?"),
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", expect=("y",), columns=None, **settings):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(name, DataSettings(**settings), folder=tmp_path, expect=expect, columns=columns)

    return read


def digest(frame):
    return build_dataset(frame, DataSettings(target="y", id="key", time="seen")).digest()


@pytest.mark.parametrize("name", SAME)
def test_same_rows_as_the_clean_table(read, name):
    assert digest(read(SAME[name], name)) == digest(TABLE)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_the_encoding_is_a_setting(read, encoding):
    with pytest.raises(InputError, match="`encoding`"):
        read(CLEAN.encode(encoding))
    assert digest(read(CLEAN.encode(encoding), encoding=encoding)) == digest(TABLE)


def test_no_header_is_a_setting(read):
    with pytest.raises(InputError, match="--no-header"):
        digest(read(BODY))
    assert len(read(BODY, expect=["no"])) == 5  # a later row that holds the name is no header
    assert digest(read(BODY, header=False).rename(columns=dict(zip("12345", TABLE, strict=True)))) == digest(
        TABLE
    )


def test_the_sheet_is_a_setting(read):
    with pytest.raises(InputError, match=r"\['A', 'B'\].*`sheet`"):
        read(old_workbook("A", "B"), "t.xls")
    assert digest(read(old_workbook("A", "B"), "t.xls", sheet="B")) == digest(TABLE)


BROKEN = {
    "half a line.csv": (CLEAN + "013,2024-0", "Line 8 has 2 fields.*cut short"),
    "half the only line.csv": (HEADER + "\n01", "Line 2 has 1 field,"),
    "half a quote.csv": (CLEAN + '013,2024-01-16,a,1,"n', "Line 8 opens a quote"),
    "no last value.csv": (CLEAN + "013,2024-01-16,a,1,", "Line 8 stops in its last value"),
    "half the last word.csv": (CLEAN + "013,2024-01-16,a,1,ye", "Line 8 stops in its last value"),
    "unquoted comma.csv": (CLEAN.replace('"', ""), "Line 3 has 6 fields.*quotes"),
    "bare decimal commas.csv": ("n,x,y\n1,2,5,no\n2,3,5,yes\n", "Line 2 has 4 fields"),
    "nothing.csv": ("", "empty"),
    "half.csv.gz": (SAME["packed.csv.gz"][:-12], "cut short"),
    "plain.csv.gz": (CLEAN, "Not a gzipped file"),
    "two.zip": (zipped("a.csv", "b.csv"), "holds 2 files"),
    "half.parquet": (SAME["typed.parquet"][:-20], "not a whole Parquet file"),
    "half.xlsx": (SAME["sheet.xlsx"][:-200], "not a whole Excel workbook"),
    "half.jsonl": (SAME["lines.jsonl"][:-9], "Line 6 is not whole JSON"),
    "half.arff": (SAME["weka.arff"][:-9], "Line 14 has 3 fields"),
    "sparse.arff": (ARFF + "{0 a}\n", "sparse"),
    "wide.csv": (",".join(f"c{n}" for n in range(10_001)), "limit is 10,000"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_is_named_with_its_fault(read, name):
    content, message = BROKEN[name]
    with pytest.raises(InputError, match=f"Cannot read {name}.*{message}"):
        read(content, name)


@pytest.mark.parametrize("body", ["", "\n1,2024-01-01,,,", "\n1,,,,\n2,,,,\n"])
def test_small_and_sparse_files_keep_their_columns(read, body):
    frame = read(HEADER + body)
    assert (list(frame), len(frame)) == (list(TABLE), len(body.split()))


def test_long_text_with_line_breaks_is_one_cell(read):
    text = "word, word\n" * 20_000
    assert read(f'note,y\n"{text}",1\n')["note"].tolist() == [text]


def test_dashes_under_the_header_are_no_row_unless_others_are_like_them(read):
    assert read("a,b,c\n-,-,\n1,2,x\n").a.tolist() == ["1"]
    assert read("a,b\n-,-\n1,2\n-,-\n").a.tolist() == ["-", "1", "-"]


def test_long_ids_stay_exact(read):
    ids = [2**60 + 1, None]
    lines = "\n".join(json.dumps({"id": id}) for id in ids)
    assert read(lines, "t.jsonl")["id"][0] == str(ids[0])
    assert read(pd.DataFrame({"id": pd.array(ids)}).to_parquet(), "t.parquet")["id"][0] == ids[0]


def test_parquet_reads_only_the_columns_asked_for(read):
    assert list(read(SAME["typed.parquet"], "t.parquet", columns=["PRICE", "y"])) == ["y", "price"]
    assert list(read(SAME["typed.parquet"], "t.parquet", columns=["prize"])) == list(TABLE)


def test_a_large_file_holds_long_decimals_as_floats_without_loss(read, monkeypatch):
    monkeypatch.setattr("truegauge_tasks.sources.grid._CELLS_KEPT_AS_TEXT", 1000)
    monkeypatch.setattr("truegauge_tasks.sources.grid._CELLS_PER_CHUNK", 600)
    x = np.append(np.random.default_rng(0).normal(size=999), np.nan)
    table = pd.DataFrame({"y": [f"{n:06}" for n in range(1000)], "x": x, "marked": [*x[:-1], "?"]})
    frame = read(table.to_csv(index=False))
    assert (frame["y"][999], frame["x"].dtype.kind) == ("000999", "f")
    np.testing.assert_array_equal(as_numbers(frame["x"]), x)
    np.testing.assert_array_equal(as_numbers(frame["marked"]), x)


@pytest.mark.parametrize("name", ["out.csv", "new/out.TSV", "out.csv.gz", "out.parquet", "out.jsonl"])
def test_what_is_written_reads_back(tmp_path, name):
    write_table([TABLE[:1], TABLE[1:]], tmp_path / name)
    assert digest(read_table(name, DataSettings(), folder=tmp_path)) == digest(TABLE)
    assert not list(tmp_path.rglob(".*"))


def test_written_text_is_never_a_formula(tmp_path):
    write_table([pd.DataFrame({"=a": ["=1+1", "@x", "-1", "-1+A1", None], "n": -1})], tmp_path / "o.csv")
    lines = (tmp_path / "o.csv").read_text().splitlines()
    assert lines == ["'=a,n", "'=1+1,-1", "'@x,-1", "-1,-1", "'-1+A1,-1", ",-1"]
    with pytest.raises(InputError, match=r"\.csv"):
        write_table([TABLE], tmp_path / "o.doc")


ODD_LINES = ['7,"a, ""b"""\n', '7,"a\nb"\n', '7,"a\n', '7, "a,b"\n', "7\n", "7,a,b\n", ",\n", "\n", "x,y\n"]
ODD_LINES += ["7,ye", "\ufeff7,a\n", "7,a\0b\n"]


@pytest.mark.parametrize("at", [199, 200, 399, 400, 500, 999])
@pytest.mark.parametrize("odd", ODD_LINES)
def test_a_long_file_reads_the_same_with_arrow_as_line_by_line(read, monkeypatch, odd, at):
    lines = [f"{number},{'yes' if number == 300 else 'no'}\n" for number in range(1000)]
    lines[at] = odd

    def outcome(cells_per_chunk):
        monkeypatch.setattr("truegauge_tasks.sources.grid._CELLS_PER_CHUNK", cells_per_chunk)
        try:
            return read("".join(["x,y\n", *lines])).to_dict("list")
        except InputError as error:
            return str(error)

    assert outcome(400) == outcome(10**6)  # Python's reader always takes the first chunk


@pytest.mark.parametrize("separator, name", [(",", "o.csv"), ("\t", "o.tsv")])
def test_text_is_written_as_pandas_writes_it(tmp_path, separator, name):
    table = TABLE.assign(
        extreme=[-0.0, 1e-5, 1e-4, 123456789012.0, 1e22, -np.inf],
        text=pd.array(['a "b"', "c\td", "e\nf", "", None, " g"], "str"),
        count=pd.array([1, None] * 3, "Int64"),
        at=TABLE["seen"].dt.tz_localize("UTC"),
    )
    for columns in (table, table[["price"]]):
        write_table([columns], tmp_path / name)
        assert (tmp_path / name).read_bytes().decode() == columns.to_csv(index=False, sep=separator)
