"""Training functions and the user's own pipelines."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import recall_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import truegauge as tg
from truegauge.config.project import Settings
from truegauge.data.build import build_dataset
from truegauge.selection.candidates import make_recipe
from truegauge.selection.select import run_selection

ROWS = 600
RNG = np.random.default_rng(1)
X = pd.DataFrame({"a": RNG.normal(size=ROWS), "kind": RNG.choice(["p", "q", "r"], ROWS)})
EVENT = 2 * X["a"] + 2 * (X["kind"] == "q") + RNG.logistic(size=ROWS) > 3
WORDS = np.where(EVENT, "fraud", "ok")
FILE = X.assign(
    key=np.arange(ROWS),
    note=[
        f"{'angry' if event else 'calm'} call {n}" for n, event in enumerate(EVENT ^ (RNG.random(ROWS) < 0.1))
    ],
    joined=pd.date_range("2020-01-13", periods=ROWS).strftime("%d/%m/%Y"),
    day=pd.date_range("2024-01-01", periods=ROWS).strftime("%Y-%m-%d"),
    shop=RNG.integers(0, 40, ROWS),
    secret=1,
    y=WORDS,
)[["note", "kind", "key", "joined", "a", "day", "shop", "secret", "y"]]


def select_from_file(candidates, **data):
    data = {"target": "y", "id": "key", "time": "day", "ignore": ["secret", "shop"]} | data
    settings = Settings.parse(data=data, validation={"technique": "rolling(3)", "n_jobs": 1})
    recipes = [make_recipe(name, settings.selection, each) for name, each in candidates.items()]
    return run_selection(build_dataset(FILE, settings.data), settings, recipes=recipes)


def test_a_function_gets_every_column_that_has_no_role_and_the_roles_that_it_names(capsys):
    calls = []

    def train(X, y, groups, times, weights=None):
        print("chatter")
        calls.append((X, y, groups, times, weights))
        return LogisticRegression().fit(X[["a"]], y)

    selection = select_from_file({"train": train}, group="shop", ignore=["secret"])
    seen, y, groups, times, weights = calls[-1]
    assert seen.dtypes.astype(str).to_dict() == {
        "note": "str",
        "kind": "str",
        "joined": "datetime64[us]",
        "a": "float64",
    }
    assert list(seen) == ["note", "kind", "joined", "a"]
    assert seen["joined"][0] == pd.Timestamp("2020-01-13")
    assert (y.tolist(), groups.tolist(), weights) == (list(WORDS), FILE["shop"].astype(str).tolist(), None)
    assert times.tolist() == pd.to_datetime(FILE["day"]).tolist()
    assert all(len(call[0]) == len(call[2]) == len(call[3]) for call in calls)
    assert selection.estimate.value > 0.8
    assert not {"date_column", "free_text_column"} & {finding.code for finding in selection.findings}
    assert capsys.readouterr().out == ""


def test_a_pipeline_gets_the_spare_columns_that_it_names_and_others_get_none():
    weekday = FunctionTransformer(lambda X: X["day"].dt.weekday.to_frame())
    prepare = make_column_transformer((TfidfVectorizer(), "note"), (weekday, ["day"]))
    reader = select_from_file({"reader": make_pipeline(prepare, LogisticRegression())})
    assert reader.model.schema.used == ("note", "day")
    assert reader.estimate.value > 0.8
    plain = make_pipeline(
        make_column_transformer(("drop", ["kind"]), remainder="passthrough"), LogisticRegression()
    )
    assert select_from_file({"plain": plain}).model.schema.features == ["a", "kind"]


def with_xgboost(X, y):
    from xgboost import XGBClassifier

    X, y, cut = X.astype({"kind": "category"}), y == "fraud", len(X) * 4 // 5
    model = XGBClassifier(early_stopping_rounds=5, max_depth=2, enable_categorical=True, n_jobs=1)
    return model.fit(X[:cut], y[:cut], eval_set=[(X[cut:], y[cut:])])


def with_xgboost_booster(X, y):
    return with_xgboost(X, y).get_booster()


def with_lightgbm_booster(X, y):
    import lightgbm

    rows = lightgbm.Dataset(X.astype({"kind": "category"})[["kind", "a"]], y == "fraud")
    return lightgbm.train({"objective": "binary", "num_threads": 1, "num_leaves": 4}, rows, 30)


def with_catboost(X, y):
    from catboost import CatBoostClassifier

    return CatBoostClassifier(20, cat_features=["kind"], thread_count=1, allow_writing_files=False).fit(X, y)


@pytest.mark.parametrize("train", [with_xgboost, with_xgboost_booster, with_lightgbm_booster, with_catboost])
def test_boosters_keep_their_categories_and_classes(train):
    pytest.importorskip(train.__name__.split("_")[1])
    selection = tg.select(X, WORDS, candidates=[train], technique="kfold(3)")
    assert selection.estimate.value > 0.87
    only_q = X[X["kind"] == "q"]
    pd.testing.assert_frame_equal(
        selection.predict_proba(only_q), selection.predict_proba(X).loc[only_q.index]
    )
    assert np.mean(selection.predict(X) == WORDS) > 0.85
    assert tg.validate(train, X, WORDS, positive="fraud", technique="kfold(3)")["roc_auc"].value > 0.87


def test_a_target_transform_and_a_replay():
    def train(X, y):
        return TransformedTargetRegressor(LinearRegression(), func=np.log, inverse_func=np.exp).fit(
            X[["a"]], y
        )

    assert tg.validate(train, X, np.exp(X["a"]), technique="kfold(3)")["rmse"].value < 1e-9
    replayed = tg.replay(
        X, np.exp(X["a"] + RNG.normal(0, 0.01, ROWS)), window=100, start=2, candidates=[train]
    )
    assert np.max(replayed.policies["always"].values) < 0.05


def broken(X, y):
    return LogisticRegression().fit(X[["b"]], y)


def test_a_failure_shows_the_users_line_and_lets_no_stand_in_serve():
    line = r"test_own_code.py, line \d+ \(return LogisticRegression\(\).fit\(X\[\[\"b\"\]\], y\)\): KeyError"
    with pytest.raises(tg.InputError, match=line):
        tg.validate(broken, X, EVENT, technique="kfold(3)")
    with pytest.raises(tg.InputError, match=line):
        tg.select(X, EVENT, candidates=[broken], technique="kfold(3)")
    assert "KeyError" in tg.select(X, EVENT, candidates=[broken, "logistic"], technique="kfold(3)").blocked


@pytest.mark.parametrize(
    ("train", "message"),
    [
        (lambda X, y: None, "returned nothing"),
        (lambda X, y, groups: None, "requires `groups`"),
        (lambda X, y: LogisticRegression().fit(X[["a"]], y.str.upper().str[:1]), "but the labels are"),
        (lambda X, y: LogisticRegression().fit(pd.get_dummies(X), y), "cannot predict from the columns"),
    ],
)
def test_a_function_that_does_not_fit_the_contract(train, message):
    with pytest.raises(tg.InputError, match=message):
        tg.select(X, WORDS, candidates={"train": train}, technique="kfold(3)")


@pytest.mark.parametrize(
    ("labels", "key", "doubtful"), [((1, 2), 1, True), (("fraud", "ok"), "fraud", False)]
)
def test_class_weights_are_keyed_by_labels(labels, key, doubtful):
    y, model = np.where(EVENT, *labels), LogisticRegression(class_weight={key: 10})
    selection = tg.select(X[["a"]], y, candidates=[model], positive=key, technique="kfold(3)")
    expected = recall_score(y, model.fit(X[["a"]], y).predict(X[["a"]]), pos_label=key)
    assert recall_score(y, selection.predict(X), pos_label=key) == pytest.approx(expected, abs=0.02)
    other = tg.select(
        X[["a"]], y, candidates=[LogisticRegression(class_weight={key: 10})], technique="kfold(3)"
    )
    np.testing.assert_array_equal(other.predict(X), selection.predict(X))
    assert ("class_keys" in [finding.code for finding in other.findings]) == doubtful


def test_smote_resamples_the_training_rows_only():
    pytest.importorskip("imblearn")
    from imblearn.over_sampling import SMOTE
    from imblearn.pipeline import make_pipeline

    pipeline = make_pipeline(SMOTE(), LogisticRegression())
    plain, validated = (
        tg.validate(each, X[["a"]], EVENT, technique="kfold(3)") for each in (pipeline[-1], pipeline)
    )
    assert len(validated.out_of_sample.rows) == ROWS
    assert validated["recall"].value > plain["recall"].value + 0.15
    selection = tg.select(X[["a"]], EVENT, candidates=[pipeline], technique="kfold(3)", metric="recall")
    assert selection.estimate.value == pytest.approx(validated["recall"].value, abs=0.05)
