"""Public files as they were published, read with nothing but data flags."""

import pandas as pd
import pytest

from truegauge.config.data import DataSettings
from truegauge.data.build import build_dataset
from truegauge_tasks.sources.read import read_table

pytestmark = pytest.mark.filterwarnings("error")
slow = pytest.mark.slow


def load(folder, name, **keys):
    settings = DataSettings.parse(**keys)
    return build_dataset(read_table(name, settings, folder=folder, expect=settings.named_columns), settings)


def case(name, target, expected, marks=(), **keys):
    return pytest.param(name, keys | {"target": target}, expected, id=name, marks=marks)


# Rows, numeric features, categorical features, and the positive label or the number of classes.
@pytest.mark.parametrize(
    ("name", "keys", "expected"),
    [
        case("tables/telco_churn.csv", "churn", (7043, 4, 15, "Yes")),
        case("tables/winequality-red.csv", "quality", (1599, 11, 0, 6)),
        case("tables/credit-g.arff", "class", (1000, 7, 13, "bad")),
        case("tables/titanic.csv", "Survived", (891, 5, 2, "1")),
        case("tables/adult.csv.gz", "15", (32561, 6, 8, ">50K"), slow, header=False),
        case("tables/penguins.csv", "species", (344, 4, 1, 3), group="island", time="year"),
        case(
            "tables/energy_efficiency.xlsx", "Carga de calor", (768, 8, 0, 0), ignore="Carga de resfriamento"
        ),
        case("streams/elec2.csv.gz", "class", (45312, 8, 0, "UP"), slow, time="row"),
        case("streams/bank_marketing_full.csv.gz", "y", (41188, 10, 10, "yes"), slow),
        case("streams/jit_bugzilla.csv", "bug", (4620, 14, 0, "1"), time="commitdate"),
        case("streams/jit_postgres.csv", "bug", (20431, 14, 0, "1"), slow, time="commitdate"),
        case("streams/outdoor_objects.csv", "target", (4000, 21, 0, 40), task="multiclass"),
        case("streams/bike_hour.csv", "cnt", (17379, 14, 0, 0), time=["dteday", "hr"]),
        case("streams/beijing_pm25.csv", "pm2.5", (41757, 9, 1, 0), time=["year", "month", "day", "hour"]),
        case("experiments/cookie_cats.csv", "retention_7", (90189, 2, 1, "True"), slow),
        case("experiments/hillstrom.csv.gz", "spend", (64000, 7, 4, 0), slow),
        case("experiments/asos.csv", "mean_t", (24153, 8, 1, 0), slow),
        case("experiments/adsmart.csv", "yes", (8077, 3, 3, "1"), time=["date", "hour"]),
        case("experiments/upworthy_counts.csv", "clicks", (22666, 2, 0, 0), group="test_id"),
    ],
)
def test_rows_features_and_classes(real_data, name, keys, expected):
    dataset = load(real_data, name, **keys)
    schema = dataset.schema
    classes = schema.positive or len(schema.classes)
    assert (len(dataset), len(schema.numeric), len(schema.categorical), classes) == expected


def test_titanic_leaves_out_its_id_and_names(real_data):
    findings = {f.code: f.message for f in load(real_data, "tables/titanic.csv", target="Survived").findings}
    assert "'PassengerId'" in findings["id_like_column"]
    assert "'Name'" in findings["free_text_column"]


@slow
def test_the_defect_systems_match_their_published_sizes(real_data):
    for system in pd.read_csv(real_data / "defects/index.csv", keep_default_na=False).itertuples():
        keys = {"target": system.target, "positive": system.positive_rule}
        dataset = load(
            real_data / "defects",
            system.file,
            ignore=system.ignore.split("|") if system.ignore else (),
            **keys,
        )
        assert (len(dataset), len(dataset.schema.numeric)) == (system.rows, system.features), system.name
        assert dataset.y.mean() == pytest.approx(system.defect_rate, abs=1e-4)
        assert dataset.findings == ()
