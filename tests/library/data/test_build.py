import numpy as np
import pandas as pd
import pytest

from truegauge.config.data import DataSettings
from truegauge.data.build import build_dataset, from_arrays
from truegauge.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")
ROWS = 60


def table(**columns):
    """Sixty rows of text, each column repeating the values given."""
    columns = {"x": np.random.default_rng(0).normal(size=ROWS).round(2), "y": ["no", "no", "yes"]} | columns
    return pd.DataFrame({name: np.resize(list(values), ROWS) for name, values in columns.items()}).astype(
        "str"
    )


def build(frame, **settings):
    return build_dataset(frame, DataSettings.parse(**{"target": "y"} | settings))


def codes(dataset):
    return [finding.code for finding in dataset.findings]


def test_a_healthy_table_has_no_findings():
    dataset = build(table(region=["NA", "EU", "None"], member=["TRUE", "FALSE"], constant=[1]))
    assert dataset.findings == ()
    assert dataset.schema.numeric == ("x", "member", "constant")
    assert dataset.X["region"].tolist()[:3] == ["NA", "EU", "None"]
    assert dataset.X["member"].tolist()[:2] == [1, 0]
    assert dataset.y.dtype == np.intp


@pytest.mark.parametrize(
    ("values", "settings", "task", "classes", "first"),
    [
        (["yes", "yes", "no"], {}, "binary", ("no", "yes"), [1, 1, 0]),
        (["Yes", " yes", "Yes", "NO", "0", "NO"], {"positive": "true"}, "binary", ("NO", "Yes"), [1, 1, 1]),
        (["+", "+", "+", "-"], {}, "binary", ("-", "+"), [1, 1, 1]),
        (["good", "bad", "good"], {}, "binary", ("good", "bad"), [0, 1, 0]),
        (["good", "bad", "good"], {"positive": "==GOOD"}, "binary", ("bad", "good"), [1, 0, 1]),
        (["<=50K", ">50K"], {"positive": ">50K"}, "binary", ("<=50K", ">50K"), [0, 1, 0]),
        (["1.0", "0", "1"], {}, "binary", ("0", "1"), [1, 0, 1]),
        (["1,0", "0,0", "1"], {}, "binary", ("0", "1"), [1, 0, 1]),
        ([0, 3, 1], {"positive": ">0"}, "binary", ("0", "1"), [0, 1, 1]),
        (["a", "b", "c"], {"positive": "b"}, "binary", ("not b", "b"), [0, 1, 0]),
        ([10, 9, 2], {}, "multiclass", ("2", "9", "10"), [2, 1, 0]),
        (["01", "02", "03"], {}, "multiclass", ("01", "02", "03"), [0, 1, 2]),
        (["f", "n", "t"], {}, "multiclass", ("f", "n", "t"), [0, 1, 2]),
        (["None", "mild", "severe"], {}, "multiclass", ("mild", "None", "severe"), [1, 0, 2]),
        ([10, 9, 2], {"task": "regression"}, "regression", (), [10, 9, 2]),
        ([0.5, 1.5, 2], {}, "regression", (), [0.5, 1.5, 2]),
        (range(11), {}, "regression", (), [0, 1, 2]),
    ],
)
def test_the_task_and_classes(values, settings, task, classes, first):
    dataset = build(table(y=values), **settings)
    assert (dataset.schema.task, dataset.schema.classes) == (task, classes)
    assert dataset.y[:3].tolist() == first


@pytest.mark.parametrize(
    ("values", "settings", "message"),
    [
        (["yes", "YES"], {}, "only one value"),
        ([2.5], {"task": "regression"}, "only one value, '2.5'"),
        ([""], {}, "no values"),
        ([0, 1, 2], {"positive": ">5"}, "No row of 'y' is >5"),
        ([0, 1, 2, "few"], {"positive": ">0"}, "'few' in row 4"),
        ([*range(30), "lots"], {}, "'lots' in row 31"),
        (["good", "bad"], {"positive": "bd"}, "Did you mean 'bad'"),
        (["a", "b", "c"], {"task": "binary"}, "`positive`"),
        ([0, 1], {"positive": "1", "task": "regression"}, "makes two classes"),
        ([f"text {row}" for row in range(ROWS)], {}, "too many"),
        ([0, 1], {"id": "y"}, "both the target and the id"),
        ([0, 1], {"ignore": ["x"]}, "No column is left"),
        ([0, 1], {"target": "yy"}, "Did you mean 'y'"),
    ],
)
def test_a_target_that_cannot_be_learned(values, settings, message):
    with pytest.raises(InputError, match=message):
        build(table(y=values), **settings)


def test_rows_without_a_target_or_time_are_counted():
    dataset = build(table(y=["no", "yes", "NA", "", "no", "yes"], t=["", *range(59)]), time="t")
    assert len(dataset) == 39
    assert codes(dataset) == ["missing_target", "missing_time"]
    assert "Dropped 20 of 60" in dataset.findings[0].message
    assert "Dropped 1 of 60" in dataset.findings[1].message


def test_na_among_classes_is_reported_either_way():
    rare = build(table(y=["good", "bad"] * 29 + ["NA"]))
    assert (rare.schema.task, codes(rare)) == ("binary", ["missing_target"])
    common = build(table(y=["EU", "NA", "APAC"]))
    assert (len(common.schema.classes), codes(common)) == (3, ["doubtful_class"])
    assert build(table(y=["EU", "NA", "APAC"]), missing="NA").schema.classes == ("APAC", "EU")


def test_a_class_with_two_rows_is_kept():
    assert np.bincount(build(table(y=["a", "b"] * 29 + ["c", "c"])).y).tolist() == [29, 29, 2]


@pytest.mark.parametrize(
    ("name", "values", "code"),
    [
        ("c", ["", "NA"], "empty_column"),
        ("c", np.random.default_rng(0).permutation(ROWS), "id_like_column"),
        ("userid", range(0, 600, 10), "id_like_column"),
        ("c", [f"A-{row}" for row in range(ROWS)], "id_like_column"),
        ("Unnamed: 0", [1, 2], "id_like_column"),
        ("c", [f"a remark, number {row}" for row in range(ROWS)], "free_text_column"),
        ("c", ["2024-01-01", "2024-01-02"], "date_column"),
        ("c", ["01/02/2024"], "date_column"),
    ],
)
def test_columns_that_are_left_out_are_named(name, values, code):
    dataset = build(table(**{name: values}))
    assert (dataset.schema.features, codes(dataset)) == (["x"], [code])
    assert repr(name) in dataset.findings[0].message


def test_whole_amounts_that_all_differ_are_no_ids():
    amounts = np.random.default_rng(0).choice(10**6, ROWS, replace=False)
    assert build(table(paid=amounts, price_index=amounts, store_id=[1, 2, 3])).findings == ()


def test_settings_overrule_what_a_column_looks_like():
    dataset = build(table(n=range(ROWS), zip=["01234", "99999"]), numeric="N", categorical="zip")
    assert (dataset.schema.numeric, dataset.findings) == (("x", "n"), ())
    assert dataset.X["zip"][0] == "01234"


@pytest.mark.parametrize(
    ("values", "code", "read"),
    [
        (["1", "2", "3+"], "mixed_column", ["1", "2", "3+"]),
        (["Red", "red ", "Red", "blue"], "merged_spellings", ["Red", "Red", "Red"]),
        (["1.5", "inf", "2"], "infinite_values", [1.5, "gap", 2]),
    ],
)
def test_nothing_is_retyped_silently(values, code, read):
    dataset = build(table(c=values))
    assert codes(dataset) == [code]
    assert dataset.X["c"].astype(object).fillna("gap").tolist()[:3] == read


def test_one_word_among_many_numbers_stops_with_the_ways_out():
    frame = table(c=[*np.arange(59) / 4, "unknown"])
    with pytest.raises(InputError, match=r"'unknown' in row 60.*`missing`.*`categorical`"):
        build(frame)
    assert build(frame, missing="Unknown").X["c"].isna().sum() == 1


def test_the_decimal_mark_of_one_column_settles_another():
    assert build(table(x=["1,5", "2"], c=["1.200", "950"])).X["c"][0] == 1200
    assert build(table(x=["1.5", "2"], c=["1,200", "950"])).X["c"][0] == 1200
    assert build(table(x=["1.5", "2"], c=["1,200", "950"]), decimal=",").X["c"][0] == 1.2
    assert codes(build(table(x=["1.200", "950"]))) == ["ambiguous_numbers"]


@pytest.mark.parametrize(
    ("parts", "features"),
    [
        ({"day": ["2024-02-01", "2024-01-31"], "hour": [0, 23]}, ["x", "hour"]),
        ({"day": ["01/02/2024", "31/01/2024"], "clock": ["0:00", "23:00:00"]}, ["x"]),
        ({"year": [2024], "month": [2, 1], "day": [1, 31], "hour": [0, 23]}, ["x", "month", "day", "hour"]),
    ],
)
def test_several_columns_make_a_time(parts, features):
    dataset = build(table(**parts), time=list(parts))
    assert dataset.schema.features == features
    assert dataset.times[[0, -1]].astype("datetime64[h]").astype(str).tolist() == [
        "2024-01-31T23",
        "2024-02-01T00",
    ]


def test_rows_are_sorted_by_time_and_ties_keep_their_order():
    dataset = build(table(key=range(ROWS), day=[2, 1], hour=[3, 20]), time=["day", "hour"], id="key")
    assert dataset.ids[[0, 1, 30]].tolist() == ["1", "3", "0"]
    assert build(table(), time="row").times.tolist() == list(range(ROWS))


def test_a_totals_row_is_dropped_but_a_category_called_total_is_not():
    frame = table(c=["a", "b"], x=[1, 2, 4], y=[0.5, 1.5, 2.5])
    frame.loc[ROWS] = ["140", "90", "Total"]
    assert (len(build(frame)), codes(build(frame))) == (ROWS, ["totals_row"])
    frame.loc[ROWS] = ["2", "1.5", "Total"]
    assert len(build(frame)) == ROWS + 1


@pytest.mark.parametrize("others", [["partial", "total"], ["partial", "none"]])
def test_a_last_row_that_says_total_is_kept_where_a_flag_adds_up_by_chance(others):
    frame = table(damage=others, cost=[3.5, 2, 9], y=[0, 1]).assign(flag=["1"] + ["0"] * (ROWS - 1))
    frame.loc[ROWS] = {"damage": "total", "cost": "4", "y": "1", "flag": "1"}
    assert len(build(frame)) == ROWS + 1


def test_roles_are_no_features_but_segments_are():
    frame = table(key=[1, 2], shop=["a", "b"], w=[1, 2], region=["N", "S"], sales=[5])
    settings = DataSettings(target="y", id="key", group="shop", weight="w", segments=("REGION",))
    dataset = build_dataset(frame, settings)
    assert dataset.schema.features == ["x", "sales", "region"]
    assert dataset.extra.iloc[0].to_dict() == {"region": "N"}
    assert (dataset.groups[1], dataset.weights[1], dataset.findings) == ("b", 2, ())
    assert codes(build(frame, id="key")) == ["repeated_ids"]


@pytest.mark.parametrize("weights", [[1, -1], [1, ""], [0]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(InputError, match="weight"):
        build(table(w=weights), weight="w")


def test_limits_are_stated():
    with pytest.raises(InputError, match="limit is 10,000"):
        build(pd.DataFrame(np.zeros((2, 10_001))))
    with pytest.raises(InputError, match="limit is 1,000 classes"):
        build(pd.DataFrame({"x": 0.5, "y": np.arange(1001)}), task="multiclass")
    with pytest.raises(InputError, match="more than 20,000,000 rows"):
        build(pd.DataFrame(index=range(20_000_001)))


def test_python_callers_keep_their_columns_and_types():
    X = pd.DataFrame({"n": range(ROWS), "code": pd.Categorical([1, 2] * 30), 7: [True, False] * 30})
    X.index += 100
    dataset = from_arrays(X, np.arange(ROWS) % 2 == 0, times=-np.arange(ROWS))
    assert (dataset.schema.numeric, dataset.schema.categorical) == (("n", "7"), ("code",))
    assert (dataset.X["n"][0], dataset.y[0], dataset.schema.classes) == (59, 0, ("False", "True"))
    assert from_arrays(np.eye(4), [0.5, 1, 2, 3]).schema.features == ["x0", "x1", "x2", "x3"]
    with pytest.raises(InputError, match="X has 60 rows"):
        from_arrays(X, [0, 1])


@pytest.mark.parametrize("negative", ["({})", "{}-"])
def test_the_negatives_of_a_ledger_do_not_turn_a_column_into_text(negative):
    amounts = [negative.format(number + 0.5) if number % 3 else str(number) for number in range(60)]
    with pytest.raises(InputError, match=r"'amount'.*row 2.*minus sign"):
        build_dataset(pd.DataFrame({"amount": amounts, "y": [0, 1] * 30}), DataSettings(target="y"))
