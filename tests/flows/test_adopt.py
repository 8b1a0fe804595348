import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC

from support import foreign
from support.foreign import COLUMNS, PICKLED, clients, pipeline, save
from support.projects import arrivals, customers, kinds

pytestmark = [pytest.mark.direct, pytest.mark.slow]


@pytest.fixture
def bare(project):
    """A project with no history."""
    project.configure(data={"source": None})
    project.write("reference.csv", clients(1000, seed=1))
    return project


def predicted(project, rows):
    project.write("ask.csv", rows)
    project.run("predict", "ask.csv", "--output", "said.csv")
    return pd.read_csv("said.csv")


def in_mlflow(project, uri, monkeypatch):
    import mlflow

    monkeypatch.setenv("MLFLOW_TRACKING_URI", project.mlflow_uri)
    return mlflow.pyfunc.load_model(
        mlflow.artifacts.download_artifacts(
            uri, tracking_uri=project.mlflow_uri, registry_uri=project.mlflow_uri
        )
    )


def register(project, name, folder):
    client = project.mlflow
    if not client.search_registered_models(f"name = '{name}'"):
        client.create_registered_model(name)
    version = client.create_model_version(name, str(project.folder / folder)).version
    client.set_registered_model_alias(name, "champion", version)


@pytest.mark.parametrize("kind", foreign.KINDS, ids=lambda kind: kind.__name__)
def test_our_predictions_equal_the_models_own(bare, kind, monkeypatch):
    pytest.importorskip(kind.__name__.partition("_")[0].replace("pyfunc", "mlflow"))
    own = kind(clients(1000), bare.folder / "theirs")
    adopted = bare.run("adopt", "theirs", "--reference", "reference.csv")
    assert (adopted["version"], adopted["champion"], adopted["challenger"], bare.alias()) == (1, 1, None, 1)
    new = clients(300, seed=2)
    new = new[new["plan"] != " basic"].reset_index(
        drop=True
    )  # so that codes made from these rows would differ
    new.loc[0, "postcode"] = "99999"
    said = predicted(bare, new)
    np.testing.assert_allclose(said["probability"], own(new), atol=1e-6)
    np.testing.assert_array_equal(said["prediction"] == "gone", own(new) > 0.5)
    served = in_mlflow(bare, "models:/shop@champion", monkeypatch).predict(new)
    np.testing.assert_allclose(served["probability"], own(new), atol=1e-6)
    assert bare.feed(clients(400, seed=3))["windows"] == 2


def test_with_no_rows_at_all_it_is_watched_and_replaced_when_it_decays(project):
    project.configure(data={"source": None}, alarm={"reference": 3})
    history = customers(1000)
    save("sklearn", LogisticRegression().fit(history[["b", "a", "c"]], history["y"]), "theirs", **PICKLED)
    assert "first windows" in " ".join(project.run("adopt", "theirs")["notes"])
    assert project.run("monitor")["scored"] == 0
    rows = arrivals(3000, change=1200)
    done = [project.feed(rows[start : start + 600]) for start in range(0, 3000, 600)]
    assert [each["champion"] for each in done[:2]] == [1, 1]
    assert {"alarm", "retrain", "promote"} <= {kind for each in done for kind in kinds(each)}
    assert project.alias() > 1
    later = arrivals(500, change=0, seed=5)
    assert np.mean(predicted(project, later)["prediction"] == later["y"]) > 0.7
    assert project.run("promote", "1")["champion"] == 1


def test_a_challenger_must_pass_the_gate(bare):
    foreign.sklearn(clients(1000), "good")
    save("sklearn", pipeline(clients(1000), DummyClassifier()), "poor", **PICKLED)
    assert "no champion" in bare.cli("adopt", "good", "--challenger").err
    assert "`positive`" in bare.cli("adopt", "poor").err
    bare.configure(data={"positive": "gone"})
    bare.run("adopt", "poor")
    better = bare.run("adopt", "good", "--challenger", "--reference", "reference.csv")
    assert (better["champion"], kinds(better)) == (2, ["promote"])
    assert "1,000 rows of the reference" in better["actions"][0]["reason"]
    assert bare.run("adopt", "good", "--reference", "reference.csv")["actions"] == []
    bare.feed(clients(400, seed=3))
    assert kinds(bare.run("adopt", "poor", "--challenger", "--reference", "reference.csv")) == ["reject"]

    # This one was saved after those rows came, and has learned them by heart.
    from sklearn.tree import DecisionTreeClassifier

    save("sklearn", pipeline(clients(400, seed=3), DecisionTreeClassifier(random_state=0)), "late", **PICKLED)
    waiting = bare.run("adopt", "late", "--challenger")
    assert (waiting["champion"], waiting["challenger"], kinds(waiting)) == (2, 4, ["wait"])
    assert "reject" in kinds(bare.feed(clients(400, seed=4)))
    assert bare.alias() == 2


@pytest.mark.parametrize("history", [clients(1000, seed=1), clients(1000, seed=7)], ids=["same", "other"])
def test_evaluate_meets_an_adopted_champion_on_its_reference(bare, history):
    foreign.sklearn(clients(1000), "good")
    bare.run("adopt", "good", "--reference", "reference.csv")
    worse = bare.train(history, data={"source": "history.csv", "ignore": ["monthly fee"]})
    assert (worse["champion"], kinds(worse)) == (1, ["reject"])
    assert "of the reference" in worse["actions"][0]["reason"]


def test_a_model_without_probabilities_says_so(bare):
    model = pipeline(clients(1000), LinearSVC())
    save("sklearn", model, "theirs", **PICKLED)
    assert "gives no probabilities" in bare.cli("adopt", "theirs", "--reference", "reference.csv").out
    new = clients(200, seed=2)
    said = predicted(bare, new)
    assert "probability" not in said
    np.testing.assert_array_equal(said["prediction"], model.predict(new[COLUMNS]))
    bare.feed(new)
    assert "accuracy" in bare.cli("status").out


def test_hints_for_models_that_do_not_tell(project):
    from mlflow.pyfunc import PythonModel

    rows = customers(500, task="regression")
    project.configure(data={"source": None})
    project.write("reference.csv", rows)
    model = LinearRegression().fit(rows[["c", "a"]].to_numpy(), rows["y"])
    save("sklearn", model, "array", **PICKLED)
    assert "--features" in project.cli("adopt", "array").err
    project.run("adopt", "array", "--features", "c,a", "--reference", "reference.csv")
    np.testing.assert_allclose(
        predicted(project, rows)["prediction"], model.predict(rows[["c", "a"]].to_numpy())
    )

    class Custom(PythonModel):
        def predict(self, context, model_input, params=None):
            return pd.DataFrame({"risk": 1 / (1 + np.exp(-model_input["a"])), "why": "a"})

    save("pyfunc", Custom(), "custom")
    project.write("test.csv", test := customers(500).assign(flat=0.5))
    flags = "gate", "test.csv", "--champion", "column:flat", "--challenger", "custom", "--features", "a"
    assert "--probability-column" in project.cli(*flags).err
    from sklearn.metrics import roc_auc_score

    expected = roc_auc_score(test["y"], test["a"])
    assert project.run(*flags, "--probability-column", "risk")["challenger"] == pytest.approx(expected)


def test_numbered_classes_need_their_names(project):
    rows, names = customers(600, task="multiclass"), np.array(["low", "mid", "high"])
    project.configure(data={"source": None})
    project.write("reference.csv", rows.assign(y=names[rows["y"]]))
    model = LogisticRegression().fit(rows[["a", "b"]], rows["y"])
    save("sklearn", model, "theirs", **PICKLED)
    assert "--classes" in project.cli("adopt", "theirs", "--reference", "reference.csv").err
    project.run("adopt", "theirs", "--reference", "reference.csv", "--classes", "low,mid,high")
    said = predicted(project, rows)
    np.testing.assert_array_equal(said["prediction"], names[model.predict(rows[["a", "b"]])])
    np.testing.assert_allclose(said["probability_high"], model.predict_proba(rows[["a", "b"]])[:, 2])


def test_nothing_changes_when_a_check_fails(bare):
    model = pipeline(clients(500))
    save(
        "sklearn",
        model,
        "needy",
        pip_requirements=["no-such-package==1.0", "scikit-learn==0.24.2"],
        **PICKLED,
    )
    bare.write("narrow.csv", clients(300).drop(columns="visits"))
    bare.write("empty.csv", clients(300)[:0])
    for arguments, message in [
        (["needy", "--ignore-requirements", "--reference", "empty.csv"], "empty.csv has no rows"),
        (["needy"], "no-such-package==1.0 (not installed), scikit-learn==0.24.2 (this is"),
        (["needy", "--ignore-requirements", "--reference", "narrow.csv"], "'visits' is missing"),
        (["incoming"], "no MLflow model"),
        (["models:/nobody@champion"], "has no models:/nobody@champion"),
    ]:
        refused = bare.cli("adopt", *arguments)
        assert (refused.status, message in refused.err) == (2, True), refused.err
    assert not bare.mlflow.search_registered_models()


def test_faults_in_the_reference_are_named_where_the_model_tells_no_types(bare):
    from lightgbm import LGBMClassifier

    rows = clients(500).assign(visits=lambda rows: rows.visits.astype(object))
    model = LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1)
    save("lightgbm", model.fit(rows[["visits", "monthly fee"]].astype(float), rows["y"]), "theirs", **PICKLED)
    bare.write("reference.csv", rows.assign(visits=rows.visits.mask(rows.index == 1, "about 3")))
    refused = bare.cli("adopt", "theirs", "--reference", "reference.csv")
    assert (refused.status, "'visits' has 'about 3' in row 2" in refused.err) == (2, True), refused.err

    bare.write("reference.csv", rows.assign(visits=None))
    for typed in ([], ["visits"]):
        bare.configure(data={"numeric": typed})
        notes = bare.run("adopt", "theirs", "--reference", "reference.csv")["notes"]
        assert [note for note in notes if note.endswith("blank throughout: 'visits'.")]


MODULE = """
from mlflow.pyfunc import PythonModel

class Rule(PythonModel):
    def predict(self, context, model_input, params=None):
        return 1 / (1 + 2.0 ** ({} * model_input["a"]))
"""


@pytest.mark.parametrize("with_code", [True, False])
def test_an_edited_module_never_changes_its_answers_in_silence(project, with_code, monkeypatch):
    project.configure(data={"source": None})
    project.write("reference.csv", rows := customers(300))
    module = project.folder / "team_rule.py"
    module.write_text(MODULE.format(-2))
    monkeypatch.syspath_prepend(project.folder)
    save("pyfunc", __import__("team_rule").Rule(), "theirs", code_paths=[str(module)] if with_code else None)
    project.run("adopt", "theirs", "--features", "a", "--reference", "reference.csv")
    before = predicted(project, rows)
    module.write_text(MODULE.format(10.5))
    del sys.modules["team_rule"]
    if with_code:
        pd.testing.assert_frame_equal(predicted(project, rows), before)
    else:
        assert (
            "answers on stored rows have changed"
            in project.cli("predict", "ask.csv", "--output", "said.csv").err
        )
    sys.modules.pop("team_rule", None)


def test_the_teams_alias_is_followed_only_where_a_setting_allows(bare):
    foreign.sklearn(clients(300), "first")
    own = foreign.sklearn(clients(1000), "second")
    register(bare, "shop", "first")
    assert bare.run("adopt", "models:/shop@champion", "--reference", "reference.csv")["version"] == 1
    [version] = bare.mlflow.search_model_versions("name = 'shop'")
    assert not version.tags
    register(bare, "shop", "second")
    ignored = bare.feed(clients(200, seed=3))
    assert (ignored["champion"], bare.alias()) == (1, 2)
    assert "truegauge adopt models:/shop/2" in ignored["problems"][0]
    bare.configure(promotion={"follow_alias": True})
    assert bare.run("monitor")["champion"] == 1
    bare.run("accept", "--settings")
    followed = bare.run("monitor")
    assert (followed["champion"], followed["problems"]) == (2, [])
    np.testing.assert_allclose(predicted(bare, clients(50))["probability"], own(clients(50)))
    assert (bare.run("rollback")["champion"], bare.alias()) == (1, 1)


TRAINING = """
from sklearn.linear_model import LogisticRegression

class Model:
    def __init__(self, X, y):
        self.inner = LogisticRegression().fit(self.features(X), y)
        self.classes_ = self.inner.classes_

    def features(self, X):
        return X[["a", "b"]].assign(words=X["note"].str.len(), year=X["joined"].dt.year - 2020)

    def predict(self, X):
        return self.inner.predict(self.features(X))

    def predict_proba(self, X):
        return self.inner.predict_proba(self.features(X))

def train(X, y):
    return Model(X, y)
"""


def test_a_training_function_is_retrained_and_its_failure_leaves_the_champion(project, monkeypatch):
    def noted(rows):
        days = pd.Timestamp("2020-01-13") + pd.to_timedelta(np.arange(len(rows)), "D")
        return rows.assign(note="call of " + rows["id"], joined=days.strftime("%d.%m.%Y"))

    (project.folder / "training.py").write_text(TRAINING)
    settings = {"selection": {"candidates": ["training:train"]}, "retrain": {"refresh": 2}}
    assert (
        project.train(noted(customers(600)), validation={"technique": "kfold(3)"}, **settings)["champion"]
        == 1
    )
    rows = noted(arrivals(1200))
    served = in_mlflow(project, "models:/shop@champion", monkeypatch).predict(rows)
    np.testing.assert_allclose(served["probability"], predicted(project, rows)["probability"])
    assert project.feed(rows[:600])["champion"] == 2

    (project.folder / "training.py").write_text(TRAINING.replace("Model(X, y)", "Model(X['oops'], y)"))
    failed = project.cli("evaluate")
    assert failed.status == 2
    assert "training.py, line 19 (return Model(X['oops'], y)): KeyError" in failed.err
    assert project.alias() == 2


def test_classes_that_it_numbers_are_never_guessed_wrongly(bare):
    from sklearn.preprocessing import LabelEncoder

    rows = clients(1000)
    model = pipeline(rows.assign(y=LabelEncoder().fit_transform(rows["y"])))  # its 1 is "stayed"
    save("sklearn", model, "theirs", **PICKLED)
    assert "--classes gone,stayed" in bare.cli("adopt", "theirs", "--reference", "reference.csv").err
    bare.run("adopt", "theirs", "--reference", "reference.csv", "--classes", "gone,stayed")
    np.testing.assert_allclose(predicted(bare, rows)["probability"], model.predict_proba(rows[COLUMNS])[:, 0])

    assert bare.run("adopt", "theirs", "--classes", "gone,stayed")["actions"] == []


def test_classes_from_zero_are_not_taken_for_grades_from_two(project):
    rows = customers(600, task="multiclass")
    project.configure(data={"source": None})
    project.write("reference.csv", rows.assign(y=rows["y"] + 2))
    save("sklearn", LogisticRegression().fit(rows[["a", "b"]], rows["y"]), "theirs", **PICKLED)
    assert "--classes" in project.cli("adopt", "theirs", "--reference", "reference.csv").err


def test_a_challenger_is_not_judged_on_rows_that_waited_to_be_read(bare):
    from sklearn.tree import DecisionTreeClassifier

    foreign.sklearn(clients(1000), "good")
    bare.run("adopt", "good", "--reference", "reference.csv")
    bare.write("incoming/early.csv", early := clients(1200, seed=3))
    save("sklearn", pipeline(early, DecisionTreeClassifier(random_state=0)), "by_heart", **PICKLED)
    assert kinds(bare.run("adopt", "by_heart", "--challenger")) == ["wait"]
    caught_up = bare.run("monitor")
    assert (caught_up["windows"], kinds(caught_up)) == (6, [])
    assert kinds(bare.feed(clients(400, seed=4))) == ["reject"]


def test_it_is_given_flags_and_times_as_it_learned_them(project):
    from mlflow.models import infer_signature
    from mlflow.pyfunc import PythonModel

    catboost = pytest.importorskip("catboost")
    rows = customers(400).assign(
        flag=lambda rows: rows["a"] > 0,
        at=pd.date_range("2024-03-30", periods=400, freq="h", tz="Europe/Paris"),
    )
    project.configure(data={"source": None})
    project.write("reference.csv", rows)
    options = {"cat_features": ["flag"], "verbose": False, "thread_count": 1, "allow_writing_files": False}
    model = catboost.CatBoostClassifier(20, **options).fit(rows[["flag", "b"]], rows["y"])
    save("catboost", model, "flags")
    project.run("adopt", "flags", "--reference", "reference.csv")
    np.testing.assert_allclose(
        predicted(project, rows)["probability"], model.predict_proba(rows[["flag", "b"]])[:, 1]
    )

    class ByHour(PythonModel):
        def predict(self, context, model_input, params=None):
            return (model_input["at"].dt.hour.to_numpy() + 0.5) / 24

    save("pyfunc", ByHour(), "hours", signature=infer_signature(rows["at"].dt.tz_localize(None).to_frame()))
    project.run("adopt", "hours", "--reference", "reference.csv")
    np.testing.assert_allclose(predicted(project, rows)["probability"], (rows["at"].dt.hour + 0.5) / 24)
