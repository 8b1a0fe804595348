"""Lake tables, whose folders also hold rows that were deleted, changed or copied."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from glob import escape
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from truegauge.errors import InputError
from truegauge_tasks.secrets import detail, redact

Batches = Callable[[], Iterator[pa.RecordBatch]]

_COLUMNAR = (".parquet", ".orc", ".avro")
_EXPORT = "Export its rows, or read them through a SQL engine with `query`."


@dataclass(frozen=True)
class DeltaPiece:
    path: str  # within the table; empty for all of it
    fingerprint: str
    batches: Batches


def is_delta(store: Any, folder: str) -> bool:
    return bool(store.isdir(f"{folder.rstrip('/')}/_delta_log"))


def refuse_lake_files(store: Any, root: str, paths: Iterable[str]) -> None:
    """`root` is the folder that the paths were found under, which may itself be a part of a table."""
    top = PurePosixPath(root)
    while "=" in top.name or top.name == "data":
        top = top.parent
    nearest = {path.rpartition("/")[0] for path in paths if path.endswith(_COLUMNAR)}
    folders = {above for folder in map(PurePosixPath, nearest) for above in (folder, *folder.parents)}
    for folder in sorted(each for each in folders if each.is_relative_to(top) and "=" not in each.name):
        with suppress(PermissionError):  # access may be given to the root alone
            _refuse_table(store, str(folder), folder.name)


def _refuse_table(store: Any, folder: str, name: str) -> None:
    if is_delta(store, folder):
        raise InputError(
            f"The folder {name!r} is a Delta table, whose files cannot be read one by one.",
            "Name that folder itself as the source.",
        )
    if store.isdir(f"{folder}/.hoodie"):
        raise InputError(f"The folder {name!r} is a Hudi table, which is not read.", _EXPORT)
    if store.isdir(f"{folder}/metadata") and store.glob(f"{escape(folder)}/metadata/*.metadata.json*"):
        raise InputError(f"The folder {name!r} is an Iceberg table, which is not read.", _EXPORT)


def delta_pieces(address: str, *, by_file: bool) -> list[DeltaPiece]:
    """The table's present version: as one piece, or as its files, oldest first."""
    try:
        from deltalake import DeltaTable
    except ImportError:
        raise InputError(
            f"{redact(address)} is a Delta table.", "To read it: pip install 'truegauge[delta]'"
        ) from None
    from pyarrow.dataset import ParquetReadOptions

    def batches(*readers: Callable[[], Any]) -> Iterator[pa.RecordBatch]:
        with _delta_errors(address):
            for reader in map(pa.RecordBatchReader.from_stream, (start() for start in readers)):
                yield pa.RecordBatch.from_pylist([], reader.schema)  # it may have no other
                yield from reader

    with _delta_errors(address):
        table = DeltaTable(address)
        protocol, version = table.protocol(), f"{table.metadata().id}:{table.version()}"
        # With deletion vectors or mapped columns, a file does not tell its rows by itself.
        if protocol.min_reader_version == 2 or set(protocol.reader_features or ()) - {"timestampNtz"}:
            return [DeltaPiece("", version, partial(batches, table.scan))]
        options = ParquetReadOptions(coerce_int96_timestamp_unit="us")
        dataset = table.to_pyarrow_dataset(parquet_read_options=options)
        files = {file.path: file for file in dataset.get_fragments()}
        added = pa.table(table.get_add_actions()).select(["modification_time", "path"]).to_pylist()

    def read(path: str) -> pa.RecordBatchReader:
        return files[path].scanner(schema=dataset.schema, use_threads=False).to_reader()

    in_order = sorted((each["modification_time"], unquote(each["path"])) for each in added)
    if by_file:
        return [DeltaPiece(path, str(at), partial(batches, partial(read, path))) for at, path in in_order]
    readers = [partial(read, path) for _, path in in_order]
    return [DeltaPiece("", version, partial(batches, *readers))] if readers else []


@contextmanager
def _delta_errors(address: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the library raises this class itself
        raise InputError(f"Cannot read the Delta table {redact(address)}: {detail(error, address)}") from None
