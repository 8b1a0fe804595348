"""A table's features are typed once, however many models and measurements read them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import StandardScaler

from truegauge.config.data import DataSettings
from truegauge.data import table as tables
from truegauge.data.build import build_dataset
from truegauge.data.table import Table, typed_or_blank

CELLS = pd.DataFrame({"x": ["1.5", "2.5", "-9"], "plan": ["a", "b", "a"], "y": ["no", "yes", "no"]})


@pytest.fixture
def schema():
    return build_dataset(CELLS, DataSettings(target="y", segments=["plan"])).schema


def test_scoring_and_measuring_share_one_typing(schema, monkeypatch):
    fresh = typed_or_blank(Table.of(CELLS, schema), schema, np.zeros(3))
    typings, type_features = [], tables._type_features
    monkeypatch.setattr(tables, "_type_features", lambda *given: typings.append(1) or type_features(*given))
    table = Table.of(CELLS, schema)
    table.features(schema)
    table.features(schema.model_copy(update={"classes": ("yes", "no"), "target": "other"}))
    measured = typed_or_blank(table, schema, np.zeros(3))
    assert len(typings) == 1
    pd.testing.assert_frame_equal(measured.to_frame(), fresh.to_frame())


def test_a_schema_that_reads_otherwise_gets_its_own_features(schema):
    table = Table.of(CELLS, schema)
    assert table.features(schema).X["x"][2] == -9
    assert np.isnan(table.features(schema.model_copy(update={"missing": ("-9",)})).X["x"][2])


def test_a_model_that_works_in_place_changes_nothing_for_the_next(schema):
    table = Table.of(CELLS, schema)
    X = table.features(schema).X
    StandardScaler(copy=False).fit_transform(X[["x"]])
    X.iloc[0, 0] = 0
    assert table.features(schema).X["x"].tolist() == [1.5, 2.5, -9]
