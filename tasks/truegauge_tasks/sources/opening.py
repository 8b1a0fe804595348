"""One file as frames, whatever its format, compression and place."""

import csv
import io
import lzma
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, cast
from zipfile import BadZipFile, ZipFile

import fsspec
import pandas as pd
from fsspec.compression import compr
from fsspec.utils import infer_compression

from truegauge.data.columns import name_key
from truegauge.data.limits import LONGEST_ARRAY, LONGEST_LINE
from truegauge.errors import InputError
from truegauge_tasks.secrets import detail
from truegauge_tasks.sources.files import SourceFile, UnreadableFile, is_data, partitions_of, remote_errors
from truegauge_tasks.sources.formats import read_arff, read_batches, read_excel, read_json, read_parquet
from truegauge_tasks.sources.grid import ReadOptions, read_delimited

_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_GZIP_START = b"\x1f\x8b"
_ENCRYPTED = 0x1  # among the flags of a zip's member
_TOO_LONG = f"is longer than {LONGEST_LINE:,} characters, which is the limit"


def read_file(file: SourceFile, options: ReadOptions) -> Iterator[pd.DataFrame]:
    """One frame, or one for each part. A corrupt, truncated or ragged file raises UnreadableFile."""
    name = PurePosixPath(file.path.partition("?")[0] if "://" in file.path else file.name.lower())
    compression = infer_compression(name.name)
    suffix = (name.with_suffix("") if compression else name).suffix.lower()
    remedy = ""
    with remote_errors(file.path):
        try:
            if file.batches is not None:
                yield from read_batches(file.batches())
                return
            with _open(file.path) as raw:
                stream = _unpacked(raw, _as_sent(raw, compression) if "://" in file.path else compression)
                for frame in _read(stream, suffix, options):
                    yield _with_partitions(frame, file, options.name_keys)
            return
        except csv.Error:
            problem = f"A cell {_TOO_LONG}. Perhaps a quote is never closed."
        except UnicodeError:
            problem = f"It is not {options.settings.encoding.removesuffix('-sig')} text."
            remedy = (
                "Unless it is damaged, set `encoding` (--encoding): Windows programs often write cp1252 or "
                "utf-16."
            )
        except (EOFError, zlib.error, lzma.LZMAError, BadZipFile) as error:
            problem = f"It is damaged or cut short ({error})."
        except RecursionError:
            problem = "It is nested too deeply to be a table."
        except RuntimeError as error:  # as for a zip that is packed in an unknown way
            problem = f"It cannot be opened ({detail(error)})."
        except OSError as error:
            problem = f"{detail(error.strerror or error, file.path)}."
        except InputError as error:
            problem, remedy = error.problem, error.remedy
    raise UnreadableFile(f"Cannot read {file.name}. {problem}", remedy)


@contextmanager
def _open(path: str) -> Iterator[IO[bytes]]:
    if "://" not in path:
        with Path(path).open("rb") as file:
            yield file
        return
    # Fetched to disk first, since not every server can seek.
    store, inner = fsspec.url_to_fs(path)
    with tempfile.TemporaryDirectory(prefix="truegauge-") as folder:
        copy = Path(folder, "copy")
        store.get_file(inner, str(copy))
        with copy.open("rb") as file:
            yield file


def _with_partitions(frame: pd.DataFrame, file: SourceFile, wanted: set[str]) -> pd.DataFrame:
    """A folder such as region=north gives its column. Above the source's folder, something must name it."""
    for name, value in partitions_of(file.path).items():
        is_wanted = name in partitions_of(file.inner_path) or name_key(name) in wanted
        if is_wanted and name_key(name) not in map(name_key, frame.columns):
            frame = frame.assign(**{name: pd.Series(value, frame.index, "str")})
    return frame


def _as_sent(raw: IO[bytes], named: str | None) -> str | None:
    """Under `Content-Encoding: gzip`, web clients unpack a file and those of object stores do not."""
    start = raw.read(len(_GZIP_START))
    raw.seek(0)
    if start == _GZIP_START:
        return "gzip"
    return None if named == "gzip" else named


def _unpacked(raw: IO[bytes], compression: str | None) -> IO[bytes]:
    if compression is None:
        return raw
    if compression != "zip":
        return cast("IO[bytes]", compr[compression](raw, mode="rb"))
    archive = ZipFile(raw)
    members = [name for name in archive.namelist() if all(map(is_data, name.split("/")))]
    if len(members) != 1:
        raise InputError(f"It holds {len(members)} files, not one.", "Unpack it first.")
    if archive.getinfo(members[0]).flag_bits & _ENCRYPTED:
        raise InputError("It is encrypted.", "Unpack it first.")
    return archive.open(members[0])


def _read(stream: IO[bytes], suffix: str, options: ReadOptions) -> Iterator[pd.DataFrame]:
    start = stream.read(4)
    stream.seek(0)
    if start == b"PAR1" or suffix == ".parquet":
        yield from read_parquet(stream, options)
    elif start in _WORKBOOK_STARTS:
        yield from read_excel(stream, options)
    else:
        with io.TextIOWrapper(stream, encoding=options.settings.encoding, newline="") as text:
            if suffix == ".arff":
                yield from read_arff(_lines(text), options)
            elif suffix in (".jsonl", ".ndjson", ".json"):
                is_array = b"[" in start.partition(b"{")[0]
                yield from read_json(_array(text) if is_array else _lines(text), options)
            else:
                yield from read_delimited(_lines(text), options)


def _lines(text: IO[str]) -> Iterator[str]:
    for number, line in enumerate(iter(partial(text.readline, LONGEST_LINE), ""), 1):
        if len(line) == LONGEST_LINE:
            raise InputError(f"Line {number:,} {_TOO_LONG}.")
        yield line


def _array(text: IO[str]) -> Iterator[str]:
    """It is parsed at once, and may well be written on one line."""
    whole = text.read(LONGEST_ARRAY)
    if len(whole) == LONGEST_ARRAY:
        raise InputError(
            f"It is one JSON array of over {LONGEST_ARRAY:,} characters, which is the limit.",
            "Save it as JSON Lines.",
        )
    yield whole
