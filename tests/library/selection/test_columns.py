"""Dates, many-valued categories and texts as features."""

import numpy as np
import pandas as pd
import pytest

import truegauge as tg
from support.selection import codes, visits
from truegauge.config.project import Settings
from truegauge.data.build import build_dataset
from truegauge.data.table import Table
from truegauge.models.learners.encoder import Encoder
from truegauge.selection.explain import explain
from truegauge.selection.select import run_selection

BOOSTED = {"candidates": ["boosted_trees"], "technique": "kfold(3)"}


def from_file(frame, served=None, data=None, **selection):
    settings = Settings.parse(
        data={"target": "y", **(data or {})},
        selection={"candidates": ["boosted_trees"], **selection},
        validation={"folds": 3, "n_jobs": 1},
    )
    return run_selection(build_dataset(frame.astype("str"), settings.data), settings, served=served)


def test_hour_and_weekday_are_learned_from_a_date():
    selection = from_file(visits(1500))
    new = visits(500, seed=1)
    said = selection.model.score(Table.of(new.astype("str"), selection.model.schema)).predicted
    assert np.std(said - new.y) < 0.25 * new.y.std()
    assert codes(selection) == {"shuffled_dates"}
    assert next(iter(explain(selection).importance)) == "at"


def test_the_time_column_is_a_feature_too():
    selection = from_file(visits(1500), data={"time": "at"})
    assert selection.model.schema.used == ("at",)
    assert selection.estimate.value < 0.3 * selection.dataset.y.std()
    assert not selection.findings


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("candidate", ["boosted_trees", "kernel_ridge", "extra_trees"])
def test_a_trend_stays_level_in_the_future(candidate, timed):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=1100), "x": rng.normal(size=1100)})
    y = np.linspace(0, 10, 1100) + rng.normal(size=1100)
    y[-3:] = 25  # the last days were odd ones
    selection = tg.select(X, y, candidates=[candidate], technique="holdout", times=X.day if timed else None)
    for start in ("2023-02-01", "2060-01-01"):
        future = pd.DataFrame({"day": pd.date_range(start, periods=365), "x": 0.0})
        assert 6.5 < selection.predict(future).mean() < 12


def test_a_category_with_hundreds_of_values():
    rng = np.random.default_rng(0)
    shop, effects = rng.integers(300, size=3000), rng.normal(size=300)
    X, y = pd.DataFrame({"shop": [f"s{each}" for each in shop]}), effects[shop] + rng.normal(0, 0.5, 3000)
    selection = tg.select(X, y, candidates=["ridge", "boosted_trees"], technique="kfold(3)")
    assert selection.estimate.value < 0.65 < 0.95 < selection.candidates[1].metrics["rmse"].value
    assert abs(selection.predict(pd.DataFrame({"shop": ["new", None]}))).max() < 1


def test_the_words_of_a_text_count_although_no_text_comes_twice():
    rng = np.random.default_rng(0)
    angry = rng.random(900) < 0.5
    note = [f"call {n} was {'awful' if each else 'lovely'} today" for n, each in enumerate(angry)]
    frame = pd.DataFrame({"note": note, "y": (rng.random(900) < np.where(angry, 0.8, 0.2)) * 1})
    selection = from_file(frame)
    assert 0.74 < selection.estimate.value < 0.85
    assert not selection.findings


def test_no_row_is_encoded_by_its_own_target_or_by_a_copy_of_it():
    rng = np.random.default_rng(0)
    units = np.arange(600).repeat(3)
    X, y = pd.DataFrame({"name": [f"customer {each}" for each in units]}), rng.integers(2, size=600)[units]
    seen = Encoder(random_state=0).fit_transform(X, y, units)
    assert max(abs(np.corrcoef(column, y)[0, 1]) for column in seen.T) < 0.15
    careless = Encoder(random_state=0).fit_transform(X, y)
    assert max(abs(np.corrcoef(column, y)[0, 1]) for column in careless.T) > 0.8


def test_a_champion_without_them_keeps_its_columns_until_asked():
    frame = visits(400)
    kept = from_file(frame, served=["x"])
    assert kept.model.schema.features == ["x"]
    assert "dates_and_texts = true" in next(f.next_step for f in kept.findings if f.code == "new_columns")
    assert from_file(frame, served=["x"], dates_and_texts=True).model.schema.features == ["x", "at"]
    assert from_file(frame, served=["x", "at"]).model.schema.features == ["x", "at"]
    declined = from_file(frame, dates_and_texts=False)
    assert declined.model.schema.features == ["x"]
    assert "new_columns" not in codes(declined)


def planted(kind):
    rng = np.random.default_rng(0)
    y, amount = rng.integers(2, size=400), rng.integers(1, 300, 400)
    start = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=400), "D"))
    days = pd.to_timedelta(amount, "D")
    words = np.array(["renewed", "cancelled", "paused"])
    three = rng.integers(3, size=400)
    return {
        "blank date": ({"end": start.where(y == 1)}, y),
        "late date": ({"end": start + pd.to_timedelta(1000 * y, "D")}, y),
        "order of dates": ({"start": start, "end": start + days * (2 * y - 1)}, y),
        "days between": ({"start": start, "end": start + days}, amount + 0.5),
        "word": ({"end": [f"ticket {n} was {word}" for n, word in enumerate(words[y])]}, y),
        "word of three": ({"end": [f"ticket {n} was {word}" for n, word in enumerate(words[three])]}, three),
        "number": ({"end": [f"ticket {n} paid {each}.5" for n, each in enumerate(amount)]}, amount + 0.5),
    }[kind]


@pytest.mark.parametrize(
    "kind", ["blank date", "late date", "order of dates", "days between", "word", "word of three", "number"]
)
def test_a_date_or_text_that_gives_the_target_away_blocks(kind):
    columns, y = planted(kind)
    frame = pd.DataFrame(columns).assign(x=np.random.default_rng(1).normal(size=400))
    for selection in (from_file(frame.assign(y=y)), tg.select(frame, y, **BOOSTED)):
        assert "'end' gives away" in selection.blocked
        assert "'x'" not in selection.blocked


def test_dates_and_texts_that_are_mostly_blank_or_odd_do_no_harm():
    frame = visits(200)
    X = frame[["x"]].assign(
        once=frame["at"].where(frame.index == 7),
        zoned=frame["at"].dt.tz_localize("Asia/Tokyo"),
        text=[["", "é", "日本語 " * 200 + str(n), None][n % 4] for n in range(200)],
        nothing=np.nan,
    )
    selection = tg.select(X, frame.y, technique="kfold(3)")
    assert not any(candidate.failed for candidate in selection.candidates)
    assert np.isfinite(selection.predict(X.assign(zoned=pd.NaT, text=None).head(3))).all()


def test_blanks_and_unseen_values_that_training_never_had_count_as_typical():
    X = pd.DataFrame({"x": np.arange(101.0), "sex": pd.Series(["m"] * 70 + ["f"] * 31, dtype="str")})
    encoder = Encoder(classes=False).fit(X, X.x.to_numpy())
    odd = pd.DataFrame({"x": [50, np.nan, np.nan], "sex": pd.Series(["m", None, "?"], dtype="str")})
    assert encoder.transform(odd).tolist() == [[50, 1]] * 3


@pytest.mark.parametrize("technique", ["kfold(3)", "bootstrap_oos(3)"])
def test_the_spelling_of_an_id_teaches_nothing(technique):
    X = pd.DataFrame(
        {"x": np.random.default_rng(0).normal(size=600), "who": [f"C-{n:05}" for n in range(600)]}
    )
    assert tg.select(X, np.arange(600) // 300, **BOOSTED | {"technique": technique}).estimate.value < 0.6


def test_dates_as_strings_are_named_and_another_spelling_is_refused():
    frame = visits(300)
    X = frame[["at", "x"]].assign(at=frame["at"].astype("str"))
    selection = tg.select(X, frame.y, **BOOSTED)
    assert "dates_as_text" in codes(selection)
    with pytest.raises(tg.InputError, match="'at' holds"):
        selection.predict(X.assign(at=frame["at"].dt.strftime("%m/%d/%Y %H:%M")))


def test_a_date_column_that_cannot_be_read_is_left_out_with_its_bad_cell():
    frame = visits(300).astype("str")
    frame.loc[250, "at"] = "2018-13-45"
    assert any("2018-13-45" in finding.message for finding in from_file(frame).findings)


@pytest.mark.parametrize("wording", ["sold for ${:,} net", "unit 4, paid {} on day 3"])
def test_a_target_written_into_a_text_is_a_leak(wording):
    y = np.random.default_rng(0).integers(1000, 9000, 300)
    frame = pd.DataFrame({"x": np.arange(300) % 7, "note": map(wording.format, y), "y": y})
    assert "leak" in codes(from_file(frame))


def test_boosting_in_threads_prints_nothing(capfd):
    frame = visits(150)
    tg.select(frame[["x"]], frame.x > 0, n_jobs=2, **BOOSTED)
    assert capfd.readouterr() == ("", "")
