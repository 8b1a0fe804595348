import numpy as np
import pandas as pd
import pytest

from truegauge.data.columns import find_column, unique_names
from truegauge.data.labels import read_labels
from truegauge.data.numbers import as_numbers, as_repr
from truegauge.data.schema import Schema
from truegauge.data.text import as_text
from truegauge.data.times import as_times
from truegauge.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")
NAN = np.nan


def column(*values, dtype="str"):
    return pd.Series(values, name="c", dtype=dtype)


def times(*values):
    return np.array(values, dtype="datetime64[us]")


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1", " 2.5 ", "-3e2", "+.5"], [1, 2.5, -300, 0.5]),
        (["1", " ", "?", "NA", "n/a", "#DIV/0!", None], [1, *[NAN] * 6]),
        (["12,5", "1,234"], [12.5, 1.234]),
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["1,234.5", "2,000"], [1234.5, 2000]),
        (["1,234,567", "2,000"], [1234567, 2000]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["1\u00a0234,5", "1'000"], [1234.5, 1000]),
        (["２２", "−4"], [22, -4]),
        (["$1,200.50", "-$3", "4 €"], [1200.5, -3, 4]),
        (["12.5%", "7%"], [12.5, 7]),
        (["True", "no", "YES", "0", ""], [1, 0, 1, 0, NAN]),
    ],
)
def test_numbers_as_people_write_them(cells, numbers):
    np.testing.assert_array_equal(as_numbers(column(*cells)), numbers)


def test_a_comma_that_reads_both_ways_needs_the_setting():
    with pytest.raises(InputError, match=r"'1,234' in row 2.*`decimal`"):
        as_numbers(column("7", "1,234"))
    assert as_numbers(column("1,234"), ",") == [1.234]
    assert as_numbers(column("1,234"), ".") == [1234]
    assert as_numbers(column("1.234"), ",") == [1234]


@pytest.mark.parametrize("cells", [["3", "about 4"], ["3", "n"], ["0.1", "12%"], ["1.5", "2,5", "3.5"]])
def test_a_cell_that_is_no_number_is_named(cells):
    with pytest.raises(InputError, match=f"'c' has '{cells[1]}' in row 2"):
        as_numbers(column(*cells))


@pytest.mark.parametrize("series", [column("-999.0", "1"), column(-999, 1, dtype="int64")])
def test_a_code_for_missing_matches_as_a_number(series):
    np.testing.assert_array_equal(as_numbers(series, missing=["-999"]), [NAN, 1])


@pytest.mark.parametrize(
    ("series", "text"),
    [
        (column(" 007", "7.0", "NA", "None", " "), ["007", "7", "NA", "None", ""]),
        (column(7.0, 1e15, 2.5, NAN, dtype=float), ["7", "1000000000000000", "2.5", ""]),
        (column(7.0, 0.1, dtype="float32"), ["7", "0.1"]),
        (column(2**60 + 1, None, dtype="Int64"), [str(2**60 + 1), ""]),
        (column(True, None, dtype="boolean"), ["True", ""]),
        (column(1, "a", None, dtype=object), ["1", "a", ""]),
        (column(b"a", b"\xff", None, dtype=object), ["a", "\\xff", ""]),
        (column(1, 2, None, dtype="category"), ["1", "2", ""]),
    ],
)
def test_text_is_the_same_from_any_type(series, text):
    assert as_text(series).fillna("").tolist() == text


@pytest.mark.parametrize(
    "cells",
    [
        ["2018-09-01", "2018-09-13 17:05"],
        ["2018/9/1", "2018/9/13 17:05"],
        ["01-09-2018", "13-09-2018 17:05"],
        ["9/1/2018", "9/13/2018 5:05 PM"],
        ["01.09.18", "13.09.18 17:05:00"],
        ["1 Sep 2018", "13 Sep 2018 17:05"],
        ["01-SEP-18", "13-SEP-18 17:05"],
        ["September 1, 2018", "September 13, 2018 17:05"],
        ["2018-09-01 00:00:00 UTC", "2018-09-13T17:05:00Z"],
    ],
)
def test_one_format_reads_the_whole_column(cells):
    np.testing.assert_array_equal(
        as_times(column(*cells, "")), times("2018-09-01", "2018-09-13T17:05", "NaT")
    )


@pytest.mark.parametrize("cells", [["01-09-2018", "02-09-2018"], ["24-01-13", "24-01-14"]])
def test_dates_that_read_two_ways_name_the_setting(cells):
    with pytest.raises(InputError, match=f"{cells[0]}.*`date_format`"):
        as_times(column(*cells))


def test_the_setting_settles_day_and_month():
    assert as_times(column("01-09-2018"), "%d-%m-%Y") == times("2018-09-01")
    assert as_times(column("01-09-2018"), "%m-%d-%Y") == times("2018-01-09")


@pytest.mark.parametrize(
    "cells", [["13/01/2018", "01/13/2018"], ["2018-01-01", "2018-02-30"], ["2018-01-01", "now"]]
)
def test_a_date_that_does_not_fit_is_named(cells):
    with pytest.raises(InputError, match=f"'{cells[1]}' in row 2"):
        as_times(column(*cells))


def test_zones_become_utc_and_no_zone_is_utc():
    read = as_times(column("2024-03-01T12:00+02:00", "2024-03-01 12:00", "2024-03-01T12:00-0500"))
    np.testing.assert_array_equal(read, times("2024-03-01T10", "2024-03-01T12", "2024-03-01T17"))
    zoned = pd.Series(pd.to_datetime(["2024-07-01 12:00"]).tz_localize("Europe/Oslo"))
    assert as_times(zoned) == times("2024-07-01T10")


@pytest.mark.parametrize(
    ("value", "date_format"),
    [("1704067200", "unix"), ("1704067200000", "unix_ms"), ("45292", "excel"), ("20240101", "%Y%m%d")],
)
def test_numbers_are_dates_only_by_the_setting(value, date_format):
    assert as_times(column(value)) == [float(value)]
    np.testing.assert_array_equal(as_times(column(value, ""), date_format), times("2024-01-01", "NaT"))


def test_a_format_that_is_none_is_refused():
    with pytest.raises(InputError, match="is no format"):
        as_times(column("01/02/2024"), "%Q")


def test_columns_are_found_however_they_are_cased_or_spaced():
    frame = pd.DataFrame(columns=["Customer ID", "age", "AGE"])
    assert find_column(frame, " customer_id") == "Customer ID"
    assert find_column(frame, "AGE") == "AGE"
    with pytest.raises(InputError, match="could mean 'age' or 'AGE'"):
        find_column(frame, "Age")
    with pytest.raises(InputError, match="Did you mean 'Customer ID'"):
        find_column(frame, "custmer id")


def test_repeated_and_blank_names_follow_pandas():
    assert unique_names(["", "a", "a ", "a.1", "a"]) == ["Unnamed: 0", "a", "a.2", "a.1", "a.3"]


def test_labels_that_are_numbers_are_stored_as_python_writes_them():
    random = np.random.default_rng(0)
    sized = random.normal(size=60_000) * 10.0 ** random.integers(-25, 25, 60_000)
    edges = [0.0, -0.0, 1e-4, 9.9e-5, 1e9, 999_999_999.0, 1e15, 1e16, 5e-324, 1.7e308, 2.0**53]
    numbers = np.r_[sized, sized.round(), sized.round(2), np.float32(sized), edges]
    texts = np.array(as_repr(numbers), object)
    assert texts.tolist() == [repr(number) for number in numbers.tolist()]
    read = read_labels(np.append(texts, None), Schema(task="regression", target="y"))
    np.testing.assert_array_equal(read, np.append(numbers, np.nan))
