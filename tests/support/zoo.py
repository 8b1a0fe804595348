"""Models as teams save them, each with the answers that it gives at home.

To add one, write a function and list it in ZOO, at the end of this file:

    def my_model(rows, save):
        model = SomeClassifier().fit(rows[["fee", "visits"]], rows["churned"])
        save("sklearn", model)  # an MLflow flavor or "pyfunc", and any options of its `save_model`
        return lambda new: model.predict_proba(new[["fee", "visits"]])[:, 1]

    Entry(my_model)

`rows` and `new` are frames of `customers`. The returned function gives the model's answers at home: the
probability of "yes" for `churned`, the probabilities of 0, 1 and 2 for `tier`, or a number for `spend`.
`Entry` says how to choose the target or change the table.

This file runs as a script, once under today's libraries and once under those of .ci/old-environment.txt. So
it imports nothing of truegauge, and must work in both. tests/tasks/test_zoo.py adopts each model on a CSV and
on a Parquet file of other rows, and scores a third set of rows from both kinds of file. To try only some
models, name them: TRUEGAUGE_ZOO=my_model,other_model pytest tests/tasks/test_zoo.py
"""

import logging
import os
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Entry:
    train: Callable
    target: str = "churned"
    edit: Callable = lambda rows: rows  # changes the team's table, in training and in its files alike
    features: tuple = ()  # for --features, where the model does not name its columns
    unsure_of: tuple = ()  # columns for which it may be refused, unless --expect is given

    @property
    def name(self):
        return self.train.__name__


def customers(count, seed):
    random = np.random.default_rng(seed)

    def among(*values):
        return pd.Series(random.choice(np.array(values, object), count), dtype=object)

    rows = pd.DataFrame(
        {
            "fee": random.normal(50, 10, count).round(2),
            "visits": random.poisson(3, count),
            "income": np.where(random.random(count) < 0.1, np.nan, random.normal(30, 5, count).round(1)),
            "plan": among("basic", "plus", "pro"),
            "postcode": among("01067", "04109", "10115", "80331"),
            "store": random.choice([10, 20, 30], count),
            "region": among("north", "south", None),
            "country": among("DE", "NA", "FR"),  # NA is Namibia
            "member": random.random(count) < 0.5,
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 900, count), "D"),
        }
    )
    signs = [
        rows.plan == "plus",
        rows.postcode < "1",
        rows.store == 20,
        rows.region.isna(),
        rows.country == "NA",
    ]
    risk = (rows.fee - 50) / 10 + sum(signs) + rows.member + (rows.joined.dt.month > 6) - 3
    risk += random.logistic(size=count) / 2
    tier = np.digitize(risk, [-1, 1])
    return rows.assign(churned=np.where(risk > 0, "yes", "no"), tier=tier, spend=(100 + 10 * risk).round(2))


NUMBERS = ["fee", "visits", "income"]
WORDS = ["plan", "postcode", "region", "country"]
MIXED = [*NUMBERS, *WORDS, "store", "member"]
LIGHTGBM = {"n_estimators": 8, "min_child_samples": 5, "verbose": -1, "n_jobs": 1}
CATBOOST = {"iterations": 15, "verbose": False, "thread_count": 1, "allow_writing_files": False}


def signature(X):
    from mlflow.models import infer_signature

    return infer_signature(X)


def as_categories(rows, names):
    """A function that marks these columns with the categories of the training rows."""
    kinds = {name: rows[name].astype("category").dtype for name in names}
    return lambda new: new[[*NUMBERS, *names]].astype(kinds)


def encoding(names, estimator, encoder=None):
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    encoder = encoder or OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_pipeline(make_column_transformer((encoder, names), (SimpleImputer(), NUMBERS)), estimator)


def logistic():
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(solver="liblinear")


def classifier(save, flavor, model, prepare, rows, **options):
    save(flavor, model.fit(prepare(rows), rows.churned), **options)
    return lambda new: model.predict_proba(prepare(new))[:, 1]


def pyfunc(save, answer, holding=None, **options):
    from mlflow.pyfunc import PythonModel

    class Custom(PythonModel):
        def __init__(self):
            self.model = holding

        def predict(self, context, model_input, params=None):
            return answer(model_input)

    save("pyfunc", Custom(), **options)
    return answer


def encoder_that_learned_none(rows, save):
    model = encoding([*WORDS, "store", "member"], logistic())
    return classifier(save, "sklearn", model, lambda new: new[MIXED], rows)


def pipeline_with_signature(rows, save):
    model = encoding([*WORDS, "store"], logistic())
    return classifier(save, "sklearn", model, lambda new: new[MIXED], rows, signature=signature(rows[MIXED]))


def imputer_before_encoder(rows, save):
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OrdinalEncoder

    model = encoding(WORDS, logistic(), make_pipeline(SimpleImputer(strategy="constant"), OrdinalEncoder()))
    return classifier(save, "sklearn", model, lambda new: new[MIXED], rows)


def prefix_of_postcode(rows, save):
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer

    prefix = FunctionTransformer(lambda X: X.assign(postcode=X.postcode.str[:2]))
    names = [*NUMBERS, "postcode"]
    model = make_pipeline(prefix, encoding(["postcode"], Ridge())).fit(rows[names], rows.spend)
    save("sklearn", model)
    return lambda new: model.predict(new[names])


def own_transformer_of_dates(rows, save):
    from sklearn.base import BaseEstimator, TransformerMixin
    from sklearn.pipeline import make_pipeline

    class Months(TransformerMixin, BaseEstimator):
        def fit(self, X, y=None):
            return self

        def transform(self, X):
            return np.column_stack([X["joined"].dt.month, X["fee"], X["member"]])

    names = ["joined", "fee", "member"]
    return classifier(save, "sklearn", make_pipeline(Months(), logistic()), lambda new: new[names], rows)


def gradient_boosting(rows, save):
    from sklearn.ensemble import GradientBoostingClassifier

    model = encoding(WORDS, GradientBoostingClassifier(n_estimators=8))
    return classifier(save, "sklearn", model, lambda new: new[MIXED], rows)


def histogram_boosting_with_categories(rows, save):
    from sklearn.ensemble import HistGradientBoostingClassifier

    model = HistGradientBoostingClassifier(max_iter=8, categorical_features="from_dtype")
    return classifier(save, "sklearn", model, as_categories(rows, [*WORDS, "store"]), rows)


def forest_on_an_array(rows, save):
    from sklearn.ensemble import RandomForestClassifier

    model = RandomForestClassifier(5, random_state=0).fit(rows[["visits", "fee"]].to_numpy(), rows.tier)
    save("sklearn", model)
    return lambda new: model.predict_proba(new[["visits", "fee"]].to_numpy())


def voting_of_pipelines(rows, save):
    from sklearn.ensemble import VotingClassifier

    members = [("a", encoding(["postcode", "region"], logistic())), ("b", encoding(["country"], logistic()))]
    return classifier(save, "sklearn", VotingClassifier(members, voting="soft"), lambda new: new[MIXED], rows)


def lightgbm_with_categories(rows, save):
    from lightgbm import LGBMClassifier

    prepare = as_categories(rows, [*WORDS, "store", "member"])
    return classifier(save, "lightgbm", LGBMClassifier(**LIGHTGBM), prepare, rows)


def lightgbm_with_ordered_categories(rows, save):
    from lightgbm import LGBMClassifier

    ordered = {"plan": ["pro", "basic", "plus"], "store": [30, 10, 20]}
    kinds = {name: pd.CategoricalDtype(values, ordered=True) for name, values in ordered.items()}
    prepare = as_categories(rows, ["store", "postcode", "plan"])
    return classifier(
        save, "lightgbm", LGBMClassifier(**LIGHTGBM), lambda new: prepare(new).astype(kinds), rows
    )


def lightgbm_in_voting(rows, save):
    from lightgbm import LGBMClassifier
    from sklearn.ensemble import VotingClassifier

    members = [(f"leaves{leaves}", LGBMClassifier(num_leaves=leaves, **LIGHTGBM)) for leaves in (4, 12)]
    model = VotingClassifier(members, voting="soft")
    return classifier(save, "sklearn", model, as_categories(rows, [*WORDS, "store"]), rows)


def lightgbm_with_transformed_target(rows, save):
    from lightgbm import LGBMRegressor
    from sklearn.compose import TransformedTargetRegressor

    prepare = as_categories(rows, [*WORDS, "store"])
    model = TransformedTargetRegressor(LGBMRegressor(**LIGHTGBM), func=np.log, inverse_func=np.exp)
    save("sklearn", model.fit(prepare(rows), rows.spend))
    return lambda new: model.predict(prepare(new))


def lightgbm_behind_a_scaler(rows, save):
    from lightgbm import LGBMClassifier
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    scale = make_column_transformer((StandardScaler(), NUMBERS), remainder="passthrough")
    model = make_pipeline(scale.set_output(transform="pandas"), LGBMClassifier(**LIGHTGBM))
    return classifier(save, "sklearn", model, as_categories(rows, ["plan", "region"]), rows)


def cross_entropy_of_labels(rows, save):
    from lightgbm import LGBMRegressor

    model = LGBMRegressor(objective="cross_entropy", **LIGHTGBM).fit(rows[NUMBERS], rows.churned == "yes")
    save("lightgbm", model)
    return lambda new: model.predict(new[NUMBERS])


def cross_entropy_of_shares(rows, save):
    import lightgbm

    data = lightgbm.Dataset(rows[NUMBERS], rows.spend)
    model = lightgbm.train({"objective": "cross_entropy", "verbose": -1, "num_threads": 1}, data, 8)
    save("lightgbm", model)
    return lambda new: model.predict(new[NUMBERS])


def xgboost_with_int32_categories(rows, save):
    from xgboost import XGBClassifier

    prepare = as_categories(rows.astype({"store": "int32"}), ["plan", "store"])
    model = XGBClassifier(n_estimators=5, enable_categorical=True, n_jobs=1)
    save("xgboost", model.fit(prepare(rows), rows.churned == "yes"), model_format="json")
    return lambda new: model.predict_proba(prepare(new))[:, 1]


def xgboost_softmax(rows, save):
    import xgboost
    from scipy.special import softmax

    options = {"objective": "multi:softmax", "num_class": 3, "nthread": 1}
    model = xgboost.train(options, xgboost.DMatrix(rows[NUMBERS], rows.tier), 4)
    save("xgboost", model, model_format="json")
    return lambda new: softmax(
        model.predict(xgboost.DMatrix(new[NUMBERS]), output_margin=True).astype(float), 1
    )


def xgboost_regressor(rows, save):
    from xgboost import XGBRegressor

    names = [*NUMBERS, "member"]
    model = XGBRegressor(n_estimators=5, n_jobs=1).fit(rows[names], rows.spend)
    save("xgboost", model, model_format="json", signature=signature(rows[names]))
    return lambda new: model.predict(new[names])


def catboost_with_codes(rows, save):
    from catboost import CatBoostClassifier

    names = ["plan", "postcode", "country", "store", "member"]
    model = CatBoostClassifier(cat_features=names, **CATBOOST)
    return classifier(save, "catboost", model, lambda new: new[[*NUMBERS, *names]], rows)


def catboost_that_learned_str_of_floats(rows, save):
    from catboost import CatBoostClassifier

    def prepare(new):
        return new[NUMBERS].assign(store=new.store.map(float).map(str), region=[*map(str, new.region)])

    model = CatBoostClassifier(cat_features=["store", "region"], **CATBOOST)
    return classifier(save, "catboost", model, prepare, rows)


def generic_catboost(rows, save):
    from catboost import CatBoost

    model = CatBoost({"loss_function": "Logloss", **CATBOOST}).fit(rows[NUMBERS], rows.churned)
    save("catboost", model)
    return lambda new: model.predict(new[NUMBERS], prediction_type="Probability")[:, 1]


def generic_catboost_of_numbers(rows, save):
    from catboost import CatBoost

    model = CatBoost({"loss_function": "RMSE", **CATBOOST}).fit(rows[NUMBERS], rows.spend)
    save("catboost", model)
    return lambda new: model.predict(new[NUMBERS])


def statsmodels_formula(rows, save):
    from statsmodels.formula.api import ols

    model = ols("spend ~ np.log(fee) + C(postcode) + country + member + C(store)", rows).fit()
    save("statsmodels", model)
    return model.predict


def statsmodels_logit(rows, save):
    from statsmodels.api import Logit

    model = Logit((rows.churned == "yes").astype(int), rows[["fee", "visits"]]).fit(disp=False)
    save("statsmodels", model)
    return lambda new: model.predict(new[["fee", "visits"]])


def rule_on_leading_zero(rows, save):
    return pyfunc(save, lambda X: X["fee"] + 20 * X["postcode"].str.startswith("0"))


def rule_with_signature(rows, save):
    def answer(X):
        return X.fee + X.joined.dt.month + 5 * X.member + X.region.isna() + X.postcode.map(len) + X.store // 7

    names = ["fee", "joined", "member", "region", "postcode", "store"]
    return pyfunc(save, answer, signature=signature(rows[names].astype({"joined": "datetime64[ns]"})))


def rule_that_parses_its_dates(rows, save):
    return pyfunc(
        save, lambda X: X.fee + pd.to_datetime(X.joined).dt.dayofweek + X.visits.astype(str).map(len)
    )


def rule_on_padded_words(rows, save):
    return pyfunc(save, lambda X: X.fee + X.plan.map(lambda plan: {" basic": 0, " plus": 9, " pro": 4}[plan]))


def rule_that_takes_any_postcode(rows, save):
    return pyfunc(save, lambda X: X.fee + X.postcode.astype(str).str[0].astype(int))


def wrapped_encoder_that_learned_none(rows, save):
    names = [*NUMBERS, *WORDS]
    model = encoding(WORDS, logistic()).fit(rows[names], rows.churned)
    return pyfunc(
        save, lambda X: model.predict_proba(X[names])[:, 1], model, signature=signature(rows[names])
    )


def rule_that_tells_none_from_nan(rows, save):
    def answer(X):
        return X.fee + [5 * (region is None) for region in X.region]

    return pyfunc(save, answer, signature=signature(rows[["fee", "region"]]))


# The next sixteen were written without sight of the adapters, or of the models above.


def tenure_from_timestamps(rows, save):
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer, StandardScaler

    def prepare(frame):
        days = (pd.Timestamp("2023-01-01") - frame.joined).dt.days
        return pd.DataFrame({"days": days, "month": frame.joined.dt.month, "guest": ~frame.member})

    columns = ["joined", "member"]
    model = make_pipeline(FunctionTransformer(prepare), StandardScaler(), LogisticRegression())
    save("sklearn", model.fit(rows[columns], rows.churned))
    return lambda new: model.predict_proba(new[columns])[:, 1]


def columns_chosen_by_dtype(rows, save):
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import TargetEncoder

    prepare = make_column_transformer(
        (SimpleImputer(add_indicator=True), make_column_selector(dtype_include="number")),
        (TargetEncoder(), make_column_selector(dtype_exclude="number")),
    )
    model = make_pipeline(prepare, Ridge()).fit(rows[MIXED], rows.spend)
    save("sklearn", model)
    return lambda new: model.predict(new[MIXED])


def with_notes(rows):
    return rows.assign(note=("Moved to " + rows.region + ', asks about "' + rows.plan + '"\n').fillna(""))


def words_of_notes(rows, save):
    from sklearn.compose import make_column_transformer
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    prepare = make_column_transformer((TfidfVectorizer(), "note"), remainder="passthrough")
    model = make_pipeline(prepare, LogisticRegression()).fit(rows[["note", "fee"]], rows.churned)
    save("sklearn", model)
    return lambda new: model.predict_proba(new[["note", "fee"]])[:, 1]


def dummies_in_a_pyfunc(rows, save):
    from mlflow.pyfunc import PythonModel
    from sklearn.linear_model import Ridge

    def dummies(frame):
        return pd.get_dummies(
            frame[["fee", "store", "country", "member"]], columns=["store", "country", "member"]
        )

    ridge = Ridge().fit(dummies(rows), rows.spend)

    class Model(PythonModel):
        def predict(self, context, model_input):
            return ridge.predict(dummies(model_input).reindex(columns=ridge.feature_names_in_, fill_value=0))

    save("pyfunc", Model())
    return lambda new: Model().predict(None, new)


def lookups_with_signature(rows, save):
    from mlflow.models import infer_signature
    from mlflow.pyfunc import PythonModel

    columns = ["postcode", "country", "region", "joined", "member"]
    means = rows.groupby(["postcode", "country"]).spend.mean().rename("mean")

    class Model(PythonModel):
        def predict(self, context, model_input):
            usual = model_input.join(means, on=["postcode", "country"])["mean"].fillna(100)
            extra = model_input.region.isna() + model_input.joined.dt.dayofweek * model_input.member
            return pd.DataFrame({"prediction": usual + extra})

    save("pyfunc", Model(), signature=infer_signature(rows[columns]))
    return lambda new: Model().predict(None, new).prediction


def calibrated_search(rows, save):
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.compose import make_column_transformer
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder
    from sklearn.svm import LinearSVC

    columns = [*WORDS, "store", "member"]
    encode = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), slice(0, 6)))
    search = GridSearchCV(make_pipeline(encode, LinearSVC()), {"linearsvc__C": [0.1, 1]}, cv=2)
    model = CalibratedClassifierCV(search, cv=2).fit(rows[columns], rows.tier)
    save("sklearn", model)
    return lambda new: model.predict_proba(new[columns])


def everything_cast_to_text(rows, save):
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

    columns = [*WORDS, "store", "member"]
    as_text = FunctionTransformer(lambda frame: frame.astype(str))
    model = make_pipeline(as_text, OneHotEncoder(handle_unknown="ignore"), LogisticRegression())
    save("sklearn", model.fit(rows[columns], rows.churned))
    return lambda new: model.predict_proba(new[columns])[:, 1]


def booster_of_codes(rows, save):
    import lightgbm

    def prepare(frame):
        return frame[MIXED].astype(dict.fromkeys([*WORDS, "store"], "category"))

    options = {"objective": "binary", "verbose": -1, "num_threads": 1}
    booster = lightgbm.train(options, lightgbm.Dataset(prepare(rows), rows.churned == "yes"), 8)
    save("lightgbm", booster)
    return lambda new: booster.predict(prepare(new))


def catboost_with_filled_blanks(rows, save):
    from catboost import CatBoostRegressor

    model = CatBoostRegressor(cat_features=[*WORDS, "store", "member"], **CATBOOST)
    save("catboost", model.fit(rows[MIXED], rows.spend))
    return lambda new: model.predict(new[MIXED])


def dictionaries_of_rows(rows, save):
    from sklearn.feature_extraction import DictVectorizer
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer

    columns = ["fee", "postcode", "country", "member"]
    records = FunctionTransformer(lambda frame: frame.to_dict("records"))
    model = make_pipeline(records, DictVectorizer(sparse=False), Ridge()).fit(rows[columns], rows.spend)
    save("sklearn", model)
    return lambda new: model.predict(new[columns])


def target_encoded_stores(rows, save):
    from sklearn.ensemble import ExtraTreesRegressor
    from sklearn.preprocessing import TargetEncoder

    codes = ["store", "postcode", "plan"]
    columns = [*codes, *NUMBERS]
    model = encoding(codes, ExtraTreesRegressor(8, random_state=0), TargetEncoder(random_state=0))
    save("sklearn", model.fit(rows[columns], rows.spend), input_example=rows[columns].head())
    return lambda new: model.predict(new[columns])


def stack_on_ordinal_codes(rows, save):
    from sklearn.ensemble import StackingClassifier
    from sklearn.preprocessing import OrdinalEncoder
    from sklearn.tree import DecisionTreeClassifier

    words = ["country", "plan", "member"]
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    members = [("tree", DecisionTreeClassifier(max_depth=4, random_state=0)), ("linear", logistic())]
    model = encoding(words, StackingClassifier(members, cv=2), encoder)
    return classifier(save, "sklearn", model, lambda new: new[[*words, *NUMBERS]], rows)


def hashed_crosses(rows, save):
    from sklearn.feature_extraction import FeatureHasher
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer

    def tokens(frame):
        return [[f"{row.plan}@{row.store}", f"member={row.member}"] for row in frame.itertuples()]

    model = make_pipeline(FunctionTransformer(tokens), FeatureHasher(64, input_type="string"), logistic())
    columns = ["plan", "store", "member"]
    options = {"signature": signature(rows[columns])}
    return classifier(save, "sklearn", model, lambda new: new[columns], rows, **options)


def scorecard_of_bins(rows, save):
    def bins(frame):
        income = pd.cut(frame.income, [-np.inf, 25, 30, 35, np.inf], labels=False).fillna(-1)
        return {"income": income, "quarter": frame.joined.dt.quarter, "region": frame.region.fillna("other")}

    lift = rows.spend - rows.spend.mean()
    points = {name: lift.groupby(values).mean().to_dict() for name, values in bins(rows).items()}

    def answer(new):
        return 100 + sum(values.map(points[name]).fillna(0) for name, values in bins(new).items()).to_numpy()

    return pyfunc(save, answer, signature=signature(rows[["income", "joined", "region"]]))


def xgboost_on_downcast_numbers(rows, save):
    from xgboost import XGBClassifier

    kinds = {"fee": "float32", "income": "float32", "visits": "int16", "member": "bool"}

    def prepare(new):
        return new[list(kinds)].astype(kinds)

    model = XGBClassifier(n_estimators=8, max_depth=3, n_jobs=1).fit(prepare(rows), rows.churned == "yes")
    save("xgboost", model, signature=signature(prepare(rows)))
    return lambda new: model.predict_proba(prepare(new))[:, 1]


def one_model_per_plan(rows, save):
    from sklearn.linear_model import Ridge

    numbers = ["fee", "visits", "member"]
    models = {plan: Ridge().fit(part[numbers], part.spend) for plan, part in rows.groupby("plan")}

    def answer(new):
        spend = pd.Series(np.nan, index=new.index)
        for plan, part in new.groupby("plan"):
            spend.loc[part.index] = models[plan].predict(part[numbers])
        return spend.to_frame("prediction")

    pyfunc(save, answer, input_example=rows[["plan", *numbers]].head())
    return lambda new: answer(new).prediction


ZOO = [
    Entry(encoder_that_learned_none),
    Entry(pipeline_with_signature),
    Entry(imputer_before_encoder, edit=lambda rows: rows.assign(region=rows.region.fillna(np.nan))),
    Entry(prefix_of_postcode, "spend"),
    Entry(own_transformer_of_dates, features=("joined", "fee", "member")),
    Entry(gradient_boosting),
    Entry(histogram_boosting_with_categories),
    Entry(forest_on_an_array, "tier", features=("visits", "fee")),
    Entry(voting_of_pipelines),
    Entry(lightgbm_with_categories),
    Entry(lightgbm_with_ordered_categories),
    Entry(lightgbm_in_voting),
    Entry(lightgbm_with_transformed_target, "spend"),
    Entry(lightgbm_behind_a_scaler),
    Entry(cross_entropy_of_labels),
    Entry(cross_entropy_of_shares, "spend", edit=lambda rows: rows.assign(spend=rows.spend / 200)),
    Entry(xgboost_with_int32_categories, unsure_of=("plan",)),
    Entry(xgboost_softmax, "tier"),
    Entry(xgboost_regressor, "spend"),
    Entry(catboost_with_codes),
    Entry(catboost_that_learned_str_of_floats),
    Entry(generic_catboost),
    Entry(generic_catboost_of_numbers, "spend"),
    Entry(statsmodels_formula, "spend"),
    Entry(statsmodels_logit),
    Entry(rule_on_leading_zero, "spend", features=("fee", "postcode")),
    Entry(rule_with_signature, "spend"),
    Entry(rule_that_parses_its_dates, "spend", features=("fee", "joined", "visits")),
    Entry(rule_on_padded_words, "spend", lambda rows: rows.assign(plan=" " + rows.plan), ("fee", "plan")),
    Entry(rule_that_takes_any_postcode, "spend", features=("fee", "postcode"), unsure_of=("postcode",)),
    Entry(wrapped_encoder_that_learned_none),
    Entry(rule_that_tells_none_from_nan, "spend", unsure_of=("region",)),
    Entry(tenure_from_timestamps),
    Entry(columns_chosen_by_dtype, "spend"),
    Entry(words_of_notes, edit=with_notes),
    Entry(
        dummies_in_a_pyfunc, "spend", features=("fee", "store", "country", "member"), unsure_of=("country",)
    ),
    Entry(lookups_with_signature, "spend", unsure_of=("country",)),
    Entry(calibrated_search, "tier"),
    Entry(everything_cast_to_text, unsure_of=("postcode", "region")),
    Entry(booster_of_codes),
    Entry(catboost_with_filled_blanks, "spend", lambda rows: rows.assign(region=rows.region.fillna(""))),
    Entry(dictionaries_of_rows, "spend", unsure_of=("postcode",)),
    Entry(target_encoded_stores, "spend"),
    Entry(stack_on_ordinal_codes),
    Entry(hashed_crosses),
    Entry(scorecard_of_bins, "spend"),
    Entry(xgboost_on_downcast_numbers),
    Entry(one_model_per_plan, "spend"),
]
if chosen := os.environ.get("TRUEGAUGE_ZOO"):
    ZOO = [entry for entry in ZOO if entry.name in chosen.split(",")]


def build(entry, folder):
    """Saves the model. Its answers go into the column `home`, or `home0`, `home1` and so on, of each file."""
    import mlflow

    def save(flavor, model, **options):
        options |= {"path": str(folder / "model"), "pip_requirements": []}
        if flavor == "sklearn" or (flavor == "lightgbm" and int(mlflow.__version__[0]) > 2):
            options.setdefault("serialization_format", "cloudpickle")
        if flavor == "pyfunc":
            mlflow.pyfunc.save_model(python_model=model, **options)
        else:
            getattr(mlflow, flavor).save_model(model, **options)

    folder.mkdir()
    answer = entry.train(entry.edit(customers(400, seed=0)), save)
    for seed, name in enumerate(["reference", "new"], 1):
        rows = entry.edit(customers(150, seed))
        home = np.asarray(answer(rows), float)
        rows = rows.assign(home=home) if home.ndim == 1 else rows.join(pd.DataFrame(home).add_prefix("home"))
        rows.to_csv(folder / f"{name}.csv", index=False)
        rows.to_parquet(folder / f"{name}.parquet")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    for each in ZOO:
        build(each, Path(sys.argv[1]) / each.name)
