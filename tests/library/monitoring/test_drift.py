import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from support.selection import ENGLISH, SPANISH, tickets
from truegauge.metrics.predictions import Predictions
from truegauge.monitoring.columns.drift import (
    Profile,
    drift,
    drift_blocks,
    drift_warning,
    make_profile,
    stability,
)


def sample(rows, seed, columns=4):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    return X.assign(plan=rng.choice(["free", "paid", "team"], rows))


def output(X):
    return Predictions(np.zeros(len(X)), X["x0"].to_numpy())


def compare(training, live):
    stored = make_profile(training, output(training)).model_dump_json()
    return drift(Profile.model_validate_json(stored), live, output(live))


def test_effects_are_total_variation_distances_ranked_by_size():
    live = sample(20_000, 1)
    found = compare(sample(20_000, 0), live.assign(x0=live.x0 + 0.6, x2=live.x2 + 1, plan="free"))
    assert [effect.column for effect in found.features[:3]] == ["plan", "x2", "x0"]
    expected = [2 / 3, 2 * norm.cdf(0.5) - 1, 2 * norm.cdf(0.3) - 1]
    assert [effect.size for effect in found.features[:3]] == pytest.approx(expected, abs=0.025)
    assert found.prediction.size == found.features[2].size
    assert all(name in drift_warning(found, 0.2) for name in ("plan", "x2", "x0", "the predictions"))


def test_a_tiny_shift_in_many_features_of_many_rows_is_no_warning():
    live = sample(100_000, 1, columns=20)
    live[live.columns[:-1]] += 0.06
    found = compare(sample(100_000, 0, columns=20), live)
    assert found.features[0].sure
    assert drift_warning(found, 0.2) is None


def test_small_windows_of_many_features_do_not_warn_by_chance():
    training, live = sample(1000, 0, columns=100), sample(20 * 300, 1, columns=100)
    found = drift_blocks(make_profile(training, output(training)), live, output(live), np.arange(300) * 20)
    assert any(each.features[0].size >= 0.2 for each in found)
    assert not any(drift_warning(each, 0.2) for each in found)


def test_the_share_of_rows_with_an_unseen_category_is_reported():
    live = sample(200, 1)
    live.loc[:49, "plan"] = "enterprise"
    live.loc[50:59, "plan"] = np.nan
    assert compare(sample(1000, 0), live).unseen_share == 0.25


@pytest.mark.parametrize(("before", "after"), [(1.0, 0.0), (0.0, 1.0), (0.0, np.nan), (np.nan, 2.0)])
def test_a_constant_or_blank_column_that_changes_is_seen(before, after):
    top = compare(sample(500, 0).assign(x1=before), sample(500, 1).assign(x1=after)).features[0]
    assert (top.column, top.size) == ("x1", 1)


def test_predicted_classes_drift_too():
    def predicted(*classes):
        return Predictions(np.zeros(600), np.resize(classes, 600), n_classes=3)

    profile = make_profile(pd.DataFrame(), predicted(0, 1, 2))
    found = drift(profile, pd.DataFrame(), predicted(2))
    assert found.prediction.size == pytest.approx(2 / 3, abs=0.04)
    assert drift(profile, pd.DataFrame(), predicted(2, 0, 1)).prediction.size == 0


def test_a_class_that_was_never_predicted_before_is_no_unseen_category():
    profile = make_profile(pd.DataFrame(), Predictions(np.zeros(50), np.zeros(50), n_classes=3))
    assert (
        drift(profile, pd.DataFrame(), Predictions(np.zeros(50), np.ones(50), n_classes=3)).unseen_share == 0
    )


@pytest.mark.parametrize("repeats", [1, 3])  # texts that often repeat are read as categories
@pytest.mark.parametrize(
    ("language", "length", "moved"), [(ENGLISH, 8, False), (SPANISH, 8, True), (ENGLISH, 16, True)]
)
def test_a_text_drifts_in_language_or_length_but_not_by_its_numbers(language, length, moved, repeats):
    training, live = pd.concat([tickets(1000)] * repeats), tickets(500, language, length, seed=1)
    said, texts = Predictions(np.zeros(500), np.zeros(500)), training[["text"]]
    profile = make_profile(training[["x"]], said, texts) if repeats == 1 else make_profile(texts, said)
    found = drift(Profile.model_validate_json(profile.model_dump_json()), live, said)
    assert ("in text" in (drift_warning(found, 0.1) or "")) == moved
    assert found.unseen_share == 0


def test_a_text_that_is_all_blank_has_a_profile():
    blank, said = pd.DataFrame({"text": [None] * 300}, dtype="str"), Predictions(np.zeros(300), np.zeros(300))
    assert drift(make_profile(blank[[]], said, blank), blank, said).features == ()
    assert drift(make_profile(blank[[]], said, tickets(300)[["text"]]), blank, said).features[0].sure


def test_psi_is_the_textbook_figure_and_stands_beside_the_effect():
    before, after = (
        pd.DataFrame({"plan": np.repeat(["a", "b"], sizes)}) for sizes in ([500, 500], [800, 200])
    )
    predictions = Predictions(np.zeros(1000), np.zeros(1000))
    profile = make_profile(before, predictions)
    plan, predicted = stability(profile, after, predictions)
    assert plan.psi == pytest.approx(0.3 * np.log(0.8 / 0.5) - 0.3 * np.log(0.2 / 0.5))
    assert plan.moved == pytest.approx(drift(profile, after, predictions).features[0].size, abs=1e-4)
    assert predicted == ("", 0, 0)
