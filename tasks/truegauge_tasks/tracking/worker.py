"""Runs models in a team's own interpreter, and answers calls on its standard streams.

That interpreter has no truegauge, so this file keeps to Python 3.9 and pandas 1.5, as `libraries.py` does.
A message is a list of parts, each after its length: JSON, and then a table of Arrow for each frame or array.
"""

from __future__ import annotations

import json
import os
import queue
import runpy
import signal
import sys
import threading
import warnings
from importlib.metadata import distributions
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

READY = b"truegauge worker ready\n"
_LENGTH_BYTES = 8


def send(stream: IO[bytes], message: dict[str, Any]) -> None:
    header: dict[str, Any] = {"plain": {}, "frames": []}
    tables = []
    for key, value in message.items():
        if isinstance(value, (pd.DataFrame, np.ndarray)):
            frame = value if isinstance(value, pd.DataFrame) else pd.DataFrame(value, dtype=value.dtype)
            columns, table = _pack(frame)
            header["frames"].append([key, columns, None if frame is value else value.shape])
            tables.append(table)
        else:
            header["plain"][key] = value
    parts = [json.dumps(header, default=_as_json).encode(), *tables]
    stream.write(len(parts).to_bytes(_LENGTH_BYTES, "big"))
    for part in parts:
        stream.write(len(part).to_bytes(_LENGTH_BYTES, "big"))
        stream.write(part)
    stream.flush()


def read_parts(stream: IO[bytes]) -> list[bytes]:
    """Raises EOFError once the other side has gone."""

    def read(size: int) -> bytes:
        content = stream.read(size)
        if len(content) < size:
            raise EOFError
        return content

    def number() -> int:
        return int.from_bytes(read(_LENGTH_BYTES), "big")

    return [read(number()) for _ in range(number())]


def decode(parts: list[bytes]) -> dict[str, Any]:
    header = json.loads(parts[0])
    message: dict[str, Any] = header["plain"]
    for (key, columns, shape), table in zip(header["frames"], parts[1:]):
        frame = _unpack(columns, table)
        message[key] = frame if shape is None else frame.to_numpy().reshape(shape)
    return message


def installed(names: list[str]) -> dict[str, Any]:
    """The version of each of these packages that this interpreter has."""
    found = {name: next(iter(distributions(name=name)), None) for name in names}
    return {"versions": {name: package.version for name, package in found.items() if package}}


def end_with_children(process: int) -> None:
    """It leads a group of its own, except on Windows."""
    if sys.platform == "win32":
        os.kill(process, signal.SIGTERM)
    else:
        os.killpg(process, signal.SIGKILL)


def _as_json(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else str(value)


def _pack(frame: pd.DataFrame) -> tuple[list[dict[str, Any]], Any]:
    """Arrow knows one blank and one type for a column. So objects and categories travel as their codes."""
    columns, arrays = [], []
    for name, values in frame.items():
        column = {"name": name}
        if isinstance(values.dtype, pd.CategoricalDtype):
            categories = values.cat.categories
            dtype = None if categories.dtype.kind == "O" else str(categories.dtype)
            column |= {"categories": categories.tolist(), "dtype": dtype}
            values = values.cat.codes
        elif values.dtype == object:
            is_nested = len(values) and not pd.api.types.is_scalar(values.iloc[0])
            codes, distinct = pd.factorize(values.map(str) if is_nested else values)
            column["objects"] = [*distinct, *values[codes < 0].iloc[:1]]
            values = codes
        columns.append(column)
        arrays.append(pa.array(values))
    table = pa.table(arrays, names=[str(place) for place in range(len(arrays))])
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return columns, sink.getvalue()


def _unpack(columns: list[dict[str, Any]], table: bytes) -> pd.DataFrame:
    frame = {}
    for column, array in zip(columns, pa.ipc.open_stream(table).read_all().columns):
        values = pa.table([array], names=["values"]).to_pandas()["values"]
        if "categories" in column:
            values = pd.Categorical.from_codes(values, pd.Index(column["categories"], dtype=column["dtype"]))
        elif "objects" in column:
            values = pd.Series(np.array(column["objects"], object)[values.to_numpy()], dtype=object)
        elif values.dtype == object and array.null_count:
            values = values.where(values.notna(), np.nan)
        frame[column["name"]] = values
    return pd.DataFrame(frame)


def _listen(stream: IO[bytes], requests: queue.Queue[list[bytes]]) -> None:
    """In a thread of its own, so that the worker ends with the command even while a model hangs."""
    try:
        while True:
            requests.put(read_parts(stream))
    finally:
        end_with_children(os.getpid())


def main(libraries_file: str) -> None:
    # What a model prints, or reads, must not touch the messages.
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    requests: queue.Queue[list[bytes]] = queue.Queue()
    threading.Thread(target=_listen, args=(incoming, requests), daemon=True).start()
    warnings.simplefilter("ignore")
    sys.path.append(os.getcwd())  # noqa: PTH109 (the project's folder, for a model that was logged without its code)
    import mlflow

    libraries, models = runpy.run_path(libraries_file), {}
    outgoing.write(b"\n" + READY)
    outgoing.flush()
    while True:
        parts = requests.get()
        try:
            request = decode(parts)
            method, folder = request.pop("method"), request.pop("folder")
            if method == "installed":
                reply = installed(**request)
            elif method == "load":
                models[folder], reply = libraries["Hosted"](mlflow, folder), {}
            else:
                reply = getattr(models[folder], method)(**request)
            send(outgoing, reply if isinstance(reply, dict) else reply._asdict())
        except Exception as error:  # a model may fail in any way
            is_outage = libraries["is_outage"](error) or isinstance(error, MemoryError)
            send(outgoing, {"error": type(error).__name__, "message": str(error), "is_outage": is_outage})


if __name__ == "__main__":
    main(sys.argv[1])
