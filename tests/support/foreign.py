"""Models as a team would log them to MLflow, each with its own answers to check ours against."""

import os
import warnings

import numpy as np
import pandas as pd

from support.servers import require

COLUMNS = ["monthly fee", "plan", "postcode", "visits"]


def clients(rows, seed=0):
    """Text with padding, codes with a leading zero, and a rare positive class that sorts first."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "visits": rng.poisson(3, rows),
            "postcode": rng.choice(["01067", "10115", "80331"], rows),
            "id": [f"{seed}-{row}" for row in range(rows)],
            "plan": rng.choice([" basic", " plus", " pro"], rows),
            "monthly fee": rng.normal(50, 10, rows).round(2),
        }
    )
    risk = (
        (frame["monthly fee"] - 55) / 5 + 2 * (frame["plan"] == " plus") - 2 * (frame["postcode"] == "01067")
    )
    return frame.assign(y=np.where(risk + rng.logistic(size=rows) > 1, "gone", "stayed"))


def categories(rows):
    known = {name: sorted(set(clients(100)[name])) for name in ("plan", "postcode")}
    return rows[COLUMNS].assign(
        **{k: rows[k].astype("category").cat.set_categories(v) for k, v in known.items()}
    )


def save(flavor, model, path, **options):
    import mlflow

    with warnings.catch_warnings(action="ignore"):
        if flavor == "pyfunc":
            mlflow.pyfunc.save_model(str(path), python_model=model, **{"pip_requirements": []} | options)
        else:
            getattr(mlflow, flavor).save_model(model, str(path), **{"pip_requirements": []} | options)
    return path


def pipeline(rows, estimator=None):
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    encoder = OneHotEncoder(handle_unknown="ignore"), ["plan", "postcode"]
    prepare = make_column_transformer(encoder, remainder=StandardScaler())
    return make_pipeline(prepare, estimator or LogisticRegression()).fit(rows[COLUMNS], rows["y"])


PICKLED = {"serialization_format": "cloudpickle"}


# Each saves a model, and returns a function that gives its probabilities of "gone".
def sklearn(rows, path):
    model = pipeline(rows)
    save("sklearn", model, path, **PICKLED)
    return lambda new: model.predict_proba(new[COLUMNS])[:, 0]


def lightgbm(rows, path):
    from lightgbm import LGBMClassifier
    from mlflow.models import infer_signature

    model = LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1).fit(categories(rows), rows["y"])
    save(
        "lightgbm", model, path, signature=infer_signature(rows[COLUMNS].astype({"visits": float})), **PICKLED
    )
    return lambda new: model.predict_proba(categories(new))[:, 0]


def lightgbm_booster(rows, path):
    import lightgbm

    data = lightgbm.Dataset(categories(rows), rows["y"] == "gone")
    model = lightgbm.train({"objective": "binary", "verbose": -1, "num_threads": 1}, data, 20)
    save("lightgbm", model, path)
    return lambda new: model.predict(categories(new))


def lightgbm_wrapped(rows, path):
    from lightgbm import LGBMClassifier
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.pipeline import make_pipeline

    inner = make_pipeline(LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1))
    model = CalibratedClassifierCV(inner, cv=2).fit(categories(rows), rows["y"])
    save("sklearn", model, path, **PICKLED)
    return lambda new: model.predict_proba(categories(new))[:, 0]


def xgboost(rows, path):
    from xgboost import XGBClassifier

    model = XGBClassifier(n_estimators=10, enable_categorical=True, n_jobs=1)
    save("xgboost", model.fit(categories(rows), rows["y"] == "gone"), path)
    return lambda new: model.predict_proba(categories(new))[:, 1]


def xgboost_booster(rows, path):
    import xgboost

    def matrix(part):
        return xgboost.DMatrix(categories(part), part["y"] == "gone", enable_categorical=True)

    model = xgboost.train({"objective": "binary:logistic", "nthread": 1}, matrix(rows), 10)
    save("xgboost", model, path)
    return lambda new: model.predict(matrix(new))


def catboost(rows, path):
    from catboost import CatBoostClassifier

    options = {"cat_features": ["plan", "postcode"], "thread_count": 1, "allow_writing_files": False}
    model = CatBoostClassifier(20, verbose=False, **options).fit(rows[COLUMNS], rows["y"])
    save("catboost", model, path)
    return lambda new: model.predict_proba(new[COLUMNS])[:, 0]


def pyfunc(rows, path):
    from mlflow.models import infer_signature
    from mlflow.pyfunc import PythonModel

    model = pipeline(rows)

    class Custom(PythonModel):
        def predict(self, context, model_input, params=None):
            return model.predict_proba(model_input)[:, 0]

    save("pyfunc", Custom(), path, signature=infer_signature(rows[COLUMNS]))
    return lambda new: model.predict_proba(new[COLUMNS])[:, 0]


KINDS = (sklearn, lightgbm, lightgbm_booster, lightgbm_wrapped, xgboost, xgboost_booster, catboost, pyfunc)


def old_python():
    """The interpreter of an environment with .ci/old-environment.txt, and without truegauge."""
    return require("The environment of TRUEGAUGE_OLD_PYTHON", os.environ.get("TRUEGAUGE_OLD_PYTHON"))
