"""Production files are small and lopsided, so they are read by what training learned."""

import io

import numpy as np
import pandas as pd
import pytest

from truegauge.config.data import DataSettings
from truegauge.data.build import build_dataset
from truegauge.data.dataset import Dataset, concat
from truegauge.data.labels import read_target
from truegauge.data.schema import Schema
from truegauge.data.served import served_schema
from truegauge.data.table import conform, label_ids_and_times, row_ids_and_times
from truegauge.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")
ROW = {
    "id": "007",
    "seen": "01/09/2018",
    "count": "3",
    "price": "1,234",
    "plan": "Basic",
    "paid": "Yes",
    "y": "no",
}


@pytest.fixture(scope="module")
def training():
    other = dict(zip(ROW, ["8", "13/09/2018", "4", "2,5", "Pro", "No", "yes"], strict=True))
    return build_dataset(pd.DataFrame([ROW, other]), DataSettings(target="y", id="id", time="seen"))


@pytest.fixture
def schema(training):
    return Schema.model_validate_json(training.schema.model_dump_json())


def one_row(**changes):
    return pd.DataFrame([{name: value for name, value in (ROW | changes).items() if value is not None}])


def test_one_ambiguous_row_is_read_as_in_training(schema):
    rows = conform(one_row().rename(columns=str.upper).iloc[:, ::-1].assign(new="x"), schema)
    assert rows.X.iloc[0].to_dict() == {"count": 3, "price": 1.234, "plan": "Basic", "paid": "Yes"}
    assert (rows.ids[0], rows.times[0], rows.y[0]) == ("007", np.datetime64("2018-09-01"), 0)


@pytest.mark.parametrize("blank", ["", np.nan])
def test_blank_columns_keep_their_types(training, schema, blank):
    rows = conform(one_row(count=blank, plan=blank, y=blank), schema)
    assert rows.X.dtypes.equals(training.X.dtypes)
    assert rows.X[["count", "plan"]].isna().all(axis=None)
    assert np.isnan(rows.y[0])


def test_no_rows_give_an_empty_dataset(training, schema):
    rows = conform(one_row().iloc[:0], schema)
    assert len(rows) == 0
    assert rows.X.dtypes.equals(training.X.dtypes)


def test_categories_are_respelled_and_unseen_ones_kept(schema):
    frame = pd.concat([one_row(plan=" BASIC", paid=True), one_row(plan="Gold", paid=False)])
    assert conform(frame, schema).X[["plan", "paid"]].to_numpy().tolist() == [
        ["Basic", "Yes"],
        ["Gold", "No"],
    ]


def test_another_programs_spelling_is_read_where_it_is_beyond_doubt(schema):
    rows = conform(one_row(seen="2018-01-09", count="2.5", price="1.234", y="TRUE"), schema)
    assert (rows.X["price"][0], rows.times[0], rows.y[0]) == (1.234, np.datetime64("2018-01-09"), 1)


def test_todays_settings_overrule_what_was_learned(schema):
    rows = conform(one_row(), schema.reading(DataSettings(decimal=".", date_format="%m/%d/%Y")))
    assert (rows.X["price"][0], rows.times[0]) == (1234, np.datetime64("2018-01-09"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"count": None, "cnt": "3"}, "'count' is missing.*Not used: 'cnt'"),
        ({"count": "three"}, "'count' has 'three' in row 1"),
        ({"count": "yes"}, "'count' has 'yes'"),
        ({"plan": "2"}, "in training it held words"),
        ({"y": "ye"}, "'ye' in row 1, which is none of the classes 'no', 'yes'"),
        ({"seen": "09/13/2018"}, 'format "%d/%m/%Y"'),
        ({"seen": "01/09/20"}, 'format "%d/%m/%Y"'),
        ({"seen": ""}, "needs its time"),
        ({"id": " "}, "needs its id"),
        ({"id": None}, "'id' is missing"),
    ],
)
def test_broken_rows_are_refused(schema, changes, message):
    with pytest.raises(InputError, match=message):
        row_ids_and_times(one_row(**changes), schema)
        conform(one_row(**changes), schema)


def test_scoring_needs_only_the_features(schema):
    rows = conform(one_row(id=None, seen=None, y=None), schema)
    assert (rows.ids, rows.times, np.isnan(rows.y[0])) == (None, None, True)


def test_labels_that_come_apart(schema):
    labels = pd.DataFrame({"ID": [8.0, 9.0], "y": ["Yes", "NA"]})
    (ids, times), y = label_ids_and_times(labels, schema), read_target(labels.y, schema)
    assert (ids.tolist(), times) == (["8", "9"], None)
    np.testing.assert_array_equal(y, [1, np.nan])


def test_a_rule_applies_to_production_too():
    history = pd.DataFrame({"x": [0.5, 1.5], "bugs": [0, 2]})
    schema = build_dataset(history, DataSettings(target="bugs", positive=">0")).schema
    rows = conform(pd.DataFrame({"x": 1, "bugs": ["7", "0", ""]}), schema)
    np.testing.assert_array_equal(rows.y, [1, 0, np.nan])


def test_rows_survive_storage(training, schema):
    rows = concat([training, conform(one_row(plan="", y=""), schema, carry=["count"])])
    stored = pd.read_parquet(io.BytesIO(rows.to_frame().to_parquet()))
    again = Dataset.from_frame(stored, schema)
    pd.testing.assert_frame_equal(again.X, rows.X)
    np.testing.assert_array_equal(again.y, [0, 1, np.nan])
    assert again.digest() == rows.digest() != rows.take(slice(2)).digest()


def test_a_code_is_known_by_its_value_unless_that_is_ambiguous():
    history = pd.DataFrame({"zip": ["01067", "1.50", "07", "7"], "y": [0, 1, 0, 1]})
    schema = build_dataset(history, DataSettings(target="y", categorical=("zip",))).schema
    for cells in (["1067", "1.5", "8"], [1067, 1.5, 8]):
        assert conform(pd.DataFrame({"zip": cells}), schema).X.zip.tolist() == ["01067", "1.50", "8"]
    assert conform(pd.DataFrame({"zip": ["07", "7"]}), schema).X.zip.tolist() == ["07", "7"]
    with pytest.raises(InputError, match="'zip' has '7' in row 1, which as a number stands for several"):
        conform(pd.DataFrame({"zip": [7]}), schema)


@pytest.mark.parametrize(
    ("truth", "predicted", "settings", "task", "classes"),
    [
        (["yes", "no"], [0.2, 0.9], {}, "binary", ("no", "yes")),
        (["No", ""], [0.2, 0.9], {}, "binary", ("No", "yes")),
        (["yes", "no"], [1, 1], {}, "binary", ("no", "yes")),
        (None, [0.2, 0.9], {}, "binary", ("0", "1")),
        (None, [0, 0], {}, "binary", ("0", "1")),
        (["stay", "stay"], [0.2, 0.9], {"positive": "leave"}, "binary", ("stay", "leave")),
        ([0, 0], [0.2, 0.9], {"positive": ">0"}, "binary", ("0", "1")),
        (["a", "b"], ["a", "c"], {}, "multiclass", ("a", "b", "c")),
        (None, [12.5, 3.0], {}, "regression", ()),
        ([3, 3], [12.5, 3.0], {}, "regression", ()),
    ],
)
def test_a_model_served_elsewhere_needs_no_features(truth, predicted, settings, task, classes):
    frame = pd.DataFrame(
        {"id": [1, 2], "at": "2024-01-01", "score": predicted} | ({"y": truth} if truth else {})
    )
    schema = served_schema(
        frame, DataSettings(target="y", id="id", time="at", **settings), prediction="score"
    )
    assert (schema.task, schema.classes, schema.features) == (task, classes, [])
    rows = conform(frame, schema, carry=["score"])
    assert Dataset.from_frame(rows.to_frame(), schema).X.shape == (2, 0)


def test_a_served_model_waits_for_the_name_of_its_other_class():
    frame, settings = pd.DataFrame({"y": ["stay"], "score": [0.2]}), DataSettings(target="y")
    with pytest.raises(InputError, match="Only one class"):
        served_schema(frame, settings, prediction="score")
    labels = pd.DataFrame({"y": ["leave", "stay"]})
    assert served_schema(frame, settings, prediction="score", labels=[labels]).classes == ("stay", "leave")
