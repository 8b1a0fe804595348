"""Any kind of frame and column gives what its plain equivalent gives."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import truegauge as tg

pl = pytest.importorskip("polars")

ROWS = 240
RNG = np.random.default_rng(0)
LEVEL = RNG.integers(0, 6, ROWS)
NOISE = RNG.normal(size=ROWS).round(3)
Y = (LEVEL + RNG.normal(size=ROWS) > 2.5).astype(int)
GAP = np.arange(ROWS) % 17 == 3

NUMBERS = pd.Series(LEVEL, dtype=float)
GAPPY = NUMBERS.mask(GAP)
TRUTHS = (NUMBERS > 2).astype(float)
WORDS = pd.Series([f"w{level}" for level in LEVEL]).mask(GAP)
DATES = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(LEVEL, "D")).mask(GAP)
CLOCKS = pd.Series([dt.time(level) for level in LEVEL])


def listed(series, make):
    return [None if pd.isna(value) else make(value) for value in series]


def arrow(values, kind):
    return pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values, from_pandas=True).cast(kind)))


DECIMALS = listed(GAPPY, lambda value: Decimal(f"{value:.2f}"))
DAYS = listed(DATES, pd.Timestamp.date)
# Each kind of column, and its plain equivalent.
COLUMNS = {
    "int8": (NUMBERS.astype("int8"), NUMBERS),
    "float16": (NUMBERS.astype("float16"), NUMBERS),
    "Int64": (GAPPY.astype("Int64"), GAPPY),
    "Float32": (GAPPY.astype("Float32"), GAPPY),
    "boolean": (TRUTHS.astype("boolean").mask(GAP), TRUTHS.mask(GAP)),
    "object truths": (pd.Series(listed(TRUTHS.mask(GAP), bool)), TRUTHS.mask(GAP)),
    "object numbers": (GAPPY.astype("Int64").astype(object), GAPPY),
    "Decimal": (pd.Series(DECIMALS), GAPPY),
    "sparse": (NUMBERS.astype(pd.SparseDtype(float, 0)), NUMBERS),
    "timedelta": (pd.to_timedelta(GAPPY, "s"), GAPPY),
    "object timedelta": (pd.Series(listed(GAPPY, lambda s: dt.timedelta(seconds=s)), dtype=object), GAPPY),
    "category": (WORDS.astype("category"), WORDS),
    "string": (WORDS.astype("string"), WORDS),
    "object text": (pd.Series(listed(WORDS, str), dtype=object), WORDS),
    "bytes": (pd.Series(listed(WORDS, str.encode)), WORDS),
    "interval": (pd.Series(pd.arrays.IntervalArray.from_arrays(LEVEL, LEVEL + 1)), CLOCKS.astype(str)),
    "time": (CLOCKS, CLOCKS.astype(str)),
    "zoned": (DATES.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"), DATES),
    "period": (DATES.dt.to_period("D"), DATES),
    "date": (pd.Series(DAYS), DATES),
    "arrow int": (arrow(GAPPY, pa.int32()), GAPPY),
    "arrow decimal": (arrow(DECIMALS, pa.decimal128(8, 2)), GAPPY),
    "arrow dictionary": (arrow(WORDS, pa.dictionary(pa.int8(), pa.string())), WORDS),
    "arrow date": (arrow(DAYS, pa.date32()), DATES),
    "polars Int128": (pl.Series(listed(GAPPY, int), dtype=pl.Int128), GAPPY),
    "polars UInt8": (pl.Series(listed(GAPPY, int), dtype=pl.UInt8), GAPPY),
    "polars Decimal": (pl.Series(DECIMALS), GAPPY),
    "polars Boolean": (pl.Series(listed(TRUTHS.mask(GAP), bool)), TRUTHS.mask(GAP)),
    "polars String": (pl.Series(listed(WORDS, str)), WORDS),
    "polars Categorical": (pl.Series(listed(WORDS, str), dtype=pl.Categorical), WORDS),
    "polars Enum": (pl.Series(listed(WORDS, str), dtype=pl.Enum(sorted(set(WORDS.dropna())))), WORDS),
    "polars Duration": (pl.Series(listed(GAPPY, lambda s: dt.timedelta(seconds=s))), GAPPY),
    "polars Date": (pl.Series(DAYS), DATES),
    "polars Time": (pl.Series(CLOCKS.tolist()), CLOCKS.astype(str)),
    "polars Object": (pl.Series(DECIMALS, dtype=pl.Object), GAPPY),
}


def table(column):
    return (pl if isinstance(column, pl.Series) else pd).DataFrame({"signal": column, "noise": NOISE})


class ByMeans:
    """Reads any plain column: each value's share of positives."""

    def __init__(self, X, y):
        self.classes_, self.means = np.array([0, 1]), y.groupby(X["signal"]).mean()

    def predict_proba(self, X):
        return X["signal"].map(self.means).astype(float).fillna(0.5).to_numpy()

    def predict(self, X):
        return (self.predict_proba(X) > 0.5).astype(int)


def train(X, y):
    return ByMeans(X, y)


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_column_gives_what_its_plain_equivalent_gives(kind):
    odd, plain = map(table, COLUMNS[kind])
    candidates = [train if plain["signal"].dtype.kind == "M" else "logistic"]
    found, expected = (tg.select(X, Y, candidates=candidates, technique="kfold(3)") for X in (odd, plain))
    assert expected.estimate.value > 0.8
    assert found.estimate.value == pytest.approx(expected.estimate.value)
    reordered = odd[["noise", "signal"]]
    np.testing.assert_allclose(found.predict_proba(reordered), expected.predict_proba(plain), atol=1e-9)
    found, expected = (tg.validate(train, X, Y, technique="kfold(3)")["roc_auc"].value for X in (odd, plain))
    assert found == pytest.approx(expected)


PLAIN = pd.DataFrame({"x0": NUMBERS, "x1": NOISE})
FRAMES = {
    "array": PLAIN.to_numpy(),
    "objects": PLAIN.to_numpy(object),
    "lists": PLAIN.to_numpy().tolist(),
    "records": PLAIN.to_records(index=False),
    "csr": sparse.csr_array(PLAIN.to_numpy()),
    "coo": sparse.coo_matrix(PLAIN.to_numpy()),
    "arrow": pa.table(PLAIN),
    "polars": pl.DataFrame(PLAIN),
    "repeated index": PLAIN.set_axis(LEVEL).astype({"x0": "Int64"}),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_a_frame_gives_what_a_plain_one_gives(kind):
    both = FRAMES[kind], PLAIN
    found, expected = (tg.select(X, Y, candidates=["logistic"], technique="kfold(3)") for X in both)
    np.testing.assert_allclose(found.predict_proba(FRAMES[kind]), expected.predict_proba(PLAIN))
    found, expected = (tg.validate(LogisticRegression(), X, Y, technique="kfold(3)") for X in both)
    assert found["roc_auc"].value == pytest.approx(expected["roc_auc"].value)


@pytest.mark.parametrize("kind", ["Decimal", "arrow decimal", "polars Decimal", "Int64", "polars Enum"])
def test_a_pipeline_that_picks_columns_by_type_misses_none(kind):
    from sklearn.impute import SimpleImputer

    prepare = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include=float)),
        (OneHotEncoder(), make_column_selector(dtype_include=["str", "category"])),
    )
    pipeline = make_pipeline(prepare, LogisticRegression())
    found, expected = (tg.validate(pipeline, table(each), Y, technique="kfold(3)") for each in COLUMNS[kind])
    assert found["roc_auc"].value == pytest.approx(expected["roc_auc"].value)
    assert found["roc_auc"].value > 0.85


@pytest.mark.parametrize(
    "y",
    [
        pd.DataFrame({"y": Y}),
        pl.DataFrame({"y": Y}),
        pl.Series(Y),
        pa.array(Y),
        Y[:, None],
        Y.tolist(),
        pd.Series(Y, dtype="Int8"),
        pd.Categorical(Y),
    ],
    ids=lambda y: type(y).__name__,
)
def test_any_kind_of_target(y):
    found, expected = (
        tg.select(PLAIN, each, candidates=["logistic"], technique="kfold(3)") for each in (y, Y)
    )
    np.testing.assert_array_equal(found.predict(PLAIN), expected.predict(PLAIN))
    found, expected = (
        tg.validate(LogisticRegression(), PLAIN, each, technique="kfold(3)") for each in (y, Y)
    )
    assert found["recall"].value == expected["recall"].value


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([[level] for level in LEVEL]),
        pd.Series([{"a": level} for level in LEVEL]),
        pd.Series(LEVEL * 1j),
        pl.Series([[level] for level in LEVEL.tolist()]),
        pl.Series([{"a": level} for level in LEVEL.tolist()]),
    ],
    ids=["lists", "dicts", "complex", "polars List", "polars Struct"],
)
def test_a_column_with_no_plain_equivalent_is_named(column):
    with pytest.raises(tg.InputError, match="'signal' holds"):
        tg.select(table(column), Y, candidates=["logistic"])
    with pytest.raises(tg.InputError, match="'signal' holds"):
        tg.validate(LogisticRegression(), table(column), Y, technique="kfold(3)")
