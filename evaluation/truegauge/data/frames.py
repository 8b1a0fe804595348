"""Tables of any library and column type, as plain pandas: numbers, text, categories and dates."""

from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy

from truegauge.data.limits import check_size
from truegauge.errors import InputError

_MOST_DENSE_CELLS = 250_000_000
_PLAIN = ("float64", "float32", "int64", "bool", "str")
_NESTED = (list, tuple, set, frozenset, dict, np.ndarray, complex)


def as_frame(X: Any) -> pd.DataFrame | None:
    """A table that names its columns, as pandas. None for an array."""
    if isinstance(X, pd.DataFrame):
        return X
    if isinstance(X, pa.Table | pa.RecordBatch):
        return X.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
    if _is_polars(X) and hasattr(X, "get_columns"):
        return pd.DataFrame({column.name: _from_polars(column) for column in X.get_columns()})
    if _is_polars(X) and hasattr(X, "collect"):
        raise InputError("X is a LazyFrame, which holds no rows yet.", "Pass X.collect().")
    return pd.DataFrame(X) if getattr(getattr(X, "dtype", None), "names", None) else None


def as_series(values: Any, name: str, rows: int | None = None) -> pd.Series:
    """One value for each row, also from a table of one column."""
    table = as_frame(values)
    if table is None and not _is_polars(values) and np.ndim(values) == 2:
        table = pd.DataFrame(values.toarray() if scipy.sparse.issparse(values) else values).rename(
            columns={0: None}
        )
    if table is not None and table.shape[1] == 1:
        values = table.iloc[:, 0].rename(table.columns[0] if isinstance(table.columns[0], str) else None)
    elif isinstance(values, pa.Array | pa.ChunkedArray):
        values = pd.arrays.ArrowExtensionArray(values)
    elif table is None and _is_polars(values):
        values = _from_polars(values).rename(values.name or None)
    if np.ndim(values) != 1 or rows not in (None, len(values)):
        known = "Each row needs one value" if rows is None else f"X has {rows:,} rows"
        raise InputError(f"{known}, but {name} has the shape {np.shape(values)}.", "Give one value per row.")
    series = pd.Series(values).reset_index(drop=True)
    return plain_column(series.rename(series.name or name)).rename(series.name)


def plain_frame(X: Any) -> pd.DataFrame:
    """The columns of an array are called x0, x1 and so on."""
    frame = as_frame(X)
    if frame is None:
        frame = pd.DataFrame(_dense(X)).add_prefix("x")
    return with_columns(frame, strict=True)


def feature_frame(X: Any) -> pd.DataFrame:
    """As `plain_frame`, but datetimes with several offsets keep their own clocks, and do not become UTC."""

    def own_clock(column: pd.Series) -> pd.Series:
        if column.dtype != object or pd.api.types.infer_dtype(column) != "datetime":
            return column
        return column.map(lambda time: time.replace(tzinfo=None), na_action="ignore")

    has_objects = isinstance(X, pd.DataFrame) and any(map(pd.api.types.is_object_dtype, X.dtypes))
    return plain_frame(X.apply(own_clock) if has_objects else X)


def with_columns(frame: pd.DataFrame, *, strict: bool) -> pd.DataFrame:
    """Unless `strict`, a column stays as it is where its plain form would lose anything."""
    if all(str(dtype) in _PLAIN for dtype in frame.dtypes):
        return frame
    convert = plain_column if strict else _lossless
    columns = [convert(series).reset_index(drop=True) for _, series in frame.items()]
    return pd.concat(columns, axis=1).set_axis(frame.columns, axis=1).set_axis(frame.index)


def plain_column(series: pd.Series) -> pd.Series:
    """A duration becomes its seconds, and a period its start."""
    series = _lossless(series)
    if series.dtype == object:
        if pd.api.types.infer_dtype(series) in ("date", "datetime", "datetime64"):
            return pd.to_datetime(series, utc=True).dt.tz_localize(None)
        if any(issubclass(kind, _NESTED) for kind in set(map(type, series))):
            raise _no_plain_form(series, "lists or other compound values")
    if series.dtype.kind == "c":
        raise _no_plain_form(series, "complex numbers")
    if series.dtype.kind == "m":
        return series.dt.total_seconds()
    if isinstance(series.dtype, pd.PeriodDtype):
        return series.dt.to_timestamp()
    return series.astype("str") if isinstance(series.dtype, pd.IntervalDtype) else series


def _lossless(series: pd.Series) -> pd.Series:
    dtype = series.dtype
    if isinstance(dtype, pd.SparseDtype):
        return _lossless(series.sparse.to_dense())
    if isinstance(dtype, pd.ArrowDtype):
        return _lossless(pa.array(series).to_pandas().set_axis(series.index).rename(series.name))
    if isinstance(dtype, pd.StringDtype):
        return series.astype("str")
    if dtype.kind in "biuf" and not isinstance(dtype, np.dtype):
        return series.astype(float if series.hasnans else dtype.numpy_dtype)
    if dtype == np.float16:
        return series.astype(float)
    if not pd.api.types.is_object_dtype(dtype):
        return series
    known = series.dropna()
    kinds = set(map(type, known))
    if not all(issubclass(kind, Real | Decimal | np.bool_) for kind in kinds):
        if kinds == {str} and not series.hasnans:
            return series
        return series.where(series.notna(), np.nan).infer_objects()
    inferred = series.infer_objects()
    return inferred if inferred.dtype.kind in "biuf" else series.where(series.notna(), np.nan).astype(float)


def _dense(X: Any) -> Any:
    if scipy.sparse.issparse(X):
        check_size(*X.shape)
        if X.shape[0] * X.shape[1] > _MOST_DENSE_CELLS:
            raise InputError(
                f"X is sparse, and would have more than {_MOST_DENSE_CELLS:,} cells as a dense table. "
                "`validate` takes it as it is."
            )
        return X.toarray()
    try:
        dimensions = np.ndim(X)
    except ValueError:
        raise InputError(
            "The rows of X differ in length.", "Pass a table, such as an array or a frame."
        ) from None
    if dimensions != 2:
        raise InputError(f"X must be a table of rows and columns, but it has {dimensions} dimensions.")
    return X


def _is_polars(value: Any) -> bool:
    return type(value).__module__.startswith("polars.")


def _from_polars(column: Any) -> pd.Series:
    if str(column.dtype) in ("Object", "Int128", "UInt128"):  # Arrow has no such types
        return pd.Series(column.to_list(), dtype=object, name=column.name)
    return pd.Series(pd.arrays.ArrowExtensionArray(column.to_arrow()), name=column.name)


def _no_plain_form(series: pd.Series, what: str) -> InputError:
    return InputError(
        f"Column {series.name!r} holds {what}, which no model here can read.",
        "Derive numbers or text from it, or leave it out.",
    )
