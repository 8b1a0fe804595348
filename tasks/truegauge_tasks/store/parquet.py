"""Frames as the bytes that the store keeps."""

import io

import pandas as pd
import pyarrow.parquet as pq


def pack(frame: pd.DataFrame) -> bytes:
    return bytes(frame.to_parquet(index=False, compression="zstd"))


def unpack(content: bytes, columns: list[str] | None = None) -> pd.DataFrame:
    return pd.read_parquet(io.BytesIO(content), columns=columns)


def column_names(content: bytes) -> list[str]:
    return list(pq.read_schema(io.BytesIO(content)).names)
