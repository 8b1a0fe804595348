"""Tables that the default model could misread: local hours, unspaced text, weights, customers, trends."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score, roc_auc_score

import truegauge as tg
from support.selection import classes, codes, numbers, rush_hours
from truegauge.config.data import DataSettings
from truegauge.config.project import Settings
from truegauge.data.build import build_dataset
from truegauge.data.schema import Schema
from truegauge.data.table import Table
from truegauge.metrics.predictions import Predictions
from truegauge.models.band import Band
from truegauge.selection.select import run_selection

BOOSTED = ["boosted_trees"]


def from_file(frame, candidates=BOOSTED, **data):
    settings = Settings.parse(
        data={"target": "y", **data},
        selection={"candidates": candidates} if candidates else {},
        validation={"folds": 3, "n_jobs": 1},
    )
    return run_selection(build_dataset(frame.astype("str"), settings.data), settings)


def scored(selection, frame):
    return selection.model.score(Table.of(frame.astype("str"), selection.model.schema))


def in_utc(frame):
    return frame.assign(at=frame["at"].dt.tz_convert("UTC"))


def without_offset(frame):
    return frame.assign(at=frame["at"].dt.tz_convert(None))


@pytest.mark.parametrize(
    ("written", "data", "found"),
    [
        (pd.DataFrame.copy, {"time": "at"}, set()),
        (pd.DataFrame.copy, {}, {"shuffled_dates"}),
        (in_utc, {"time": "at", "timezone": "Europe/Paris"}, set()),
        (without_offset, {"time": "at", "timezone": "Europe/Paris"}, {"times_without_offset"}),
    ],
)
def test_rush_hours_stay_put_when_the_clocks_change(written, data, found):
    winter, summer = written(rush_hours("2024-01-01")), written(rush_hours("2024-04-01"))
    selection = from_file(winter, **data)
    assert np.std(scored(selection, summer).predicted - summer.y) < 7
    assert codes(selection) == found
    typed = selection.dataset  # replay reads typed rows again
    again = selection.model.score(Table(typed.every_column))
    np.testing.assert_array_equal(again.predicted, selection.model.predict(typed).predicted)


@pytest.mark.parametrize(
    "written",
    [
        lambda at: at,
        lambda at: at.astype("str"),
        lambda at: pd.Series([datetime.fromisoformat(str(each)) for each in at], dtype=object),
    ],
)
def test_local_hours_in_python(written):
    winter, summer = rush_hours("2024-01-01"), rush_hours("2024-03-20")
    selection = tg.select(
        written(winter["at"]).to_frame("at"), winter.y, candidates=BOOSTED, technique="holdout"
    )
    assert np.std(selection.predict(written(summer["at"]).to_frame("at")) - summer.y) < 7


def test_a_zone_moves_no_bare_date_and_a_stored_schema_stays_in_utc():
    frame = pd.DataFrame({"day": ["2024-03-04", "2024-03-05"], "at": "2024-03-04T08:00-03:30", "y": [1.5, 2]})
    rows = build_dataset(frame, DataSettings(target="y", timezone="America/New_York")).using(["day", "at"])
    assert (rows.X.day[0].day, rows.X["at"][0].hour) == (4, 6)

    own = build_dataset(frame, DataSettings(target="y")).using(["at"])
    assert str(own.X["at"][0]) == "2024-03-04 08:00:00"
    stored = Schema(**own.schema.model_dump(exclude={"spare": {"__all__": {"clock"}}}))
    assert str(Table(frame).features(stored).X["at"][0]) == "2024-03-04 11:30:00"
    assert "clock" not in stored.model_dump_json() and "timezone" not in stored.model_dump_json()


@pytest.mark.parametrize(
    "served", ["2024-03-04T06:00Z", "2024-03-04 06:00:00+00:00", pd.Timestamp("2024-03-04T06Z")]
)
def test_a_model_of_local_hours_gets_no_hour_of_utc(served):
    def hour(*learned):
        rows = build_dataset(pd.DataFrame({"at": learned, "y": [1.5, 2]}), DataSettings(target="y"))
        return Table(pd.DataFrame({"at": [served]})).features(rows.using(["at"]).schema).X["at"][0].hour

    assert hour("2024-01-01T08:00+02:00", "2024-01-02T09:00+02:00") == 8
    assert hour("2024-01-01T08:00Z", "2024-07-01T09:00+01:00") == 6
    with pytest.raises(tg.InputError, match="set `timezone`"):
        hour("2024-01-01T08:00+01:00", "2024-07-01T09:00+02:00")


@pytest.mark.parametrize(("zone", "hour"), [("Z", 7), ("+00:00", 8)])
def test_a_model_of_utc_gets_no_local_hour_but_one_of_londons_winter_does(zone, hour):
    times = [f"2024-01-01T08:00{zone}", None, f"2024-01-02T09:00{zone}"]
    learned = pd.DataFrame({"at": times, "y": [1.5, 2, 3.5]})
    schema = build_dataset(learned, DataSettings(target="y")).using(["at"]).schema
    assert Table(pd.DataFrame({"at": ["2024-07-04T08:00+01:00"]})).features(schema).X["at"][0].hour == hour


def test_an_unknown_zone_is_refused():
    with pytest.raises(tg.InputError, match=r"Unknown time zone 'Europe/Berln'.*Europe/Berlin"):
        DataSettings.parse(timezone="Europe/Berln")


@pytest.mark.parametrize(
    "words",
    ["返金 配送 商品 確認 注文 連絡 住所 変更 です ます", "คืนเงิน จัดส่ง สินค้า ยืนยัน สั่งซื้อ ติดต่อ ที่อยู่ เปลี่ยน ครับ ค่ะ"],
)
def test_text_without_spaces_is_text(words):
    rng, words = np.random.default_rng(0), words.split()
    notes = pd.Series(["".join(rng.choice(words, 9)) for _ in range(1000)]).drop_duplicates()
    frame = pd.DataFrame({"note": notes, "x": rng.normal(size=len(notes)), "y": notes.str.contains(words[0])})
    frame["order"] = [f"{rng.choice(['東京', '大阪'])}-{number}" for number in range(len(frame))]
    selection = from_file(frame[:700])
    assert selection.model.schema.used == ("note",)
    assert roc_auc_score(frame.y[700:], scored(selection, frame[700:]).probabilities[:, 1]) > 0.95


def test_intervals_hold_their_share_of_the_weight():
    def draw(rows, seed):
        rng = np.random.default_rng(seed)
        heavy, x = rng.random(rows) < 0.1, rng.normal(size=rows)
        return x[:, None], x + rng.normal(size=rows) * np.where(heavy, 6, 1), np.where(heavy, 20.0, 1.0)

    (X, y, weights), (new, truth, new_weights) = draw(6000, 0), draw(50_000, 1)
    selection = tg.select(X, y, weights=weights, candidates=["ridge"], technique="kfold", interval=0.9)
    band = selection.predict_interval(new)
    assert np.average((band.low <= truth) & (truth <= band.high), weights=new_weights) == pytest.approx(
        0.9, abs=0.03
    )
    with pytest.raises(tg.InputError, match="weights are so uneven"):
        tg.select(X, y, weights=np.r_[[1e6] * 5, weights[5:]], candidates=["ridge"], interval=0.9)


@pytest.mark.parametrize("weights", [None, np.full(200, 0.3)])
def test_even_weights_give_weibulls_quantiles(weights):
    errors = np.random.default_rng(0).normal(size=200)
    band = Band.learn(Predictions(errors, np.zeros(200), None, weights), 0.9)
    assert [-band.below[0], band.above[0]] == pytest.approx(
        np.quantile(errors, [0.05, 0.95], method="weibull")
    )


def customers(name, effect, seed=0):
    rng = np.random.default_rng(seed)
    customer, x = np.arange(350).repeat(6), rng.normal(size=2100)
    y = rng.logistic(size=2100) < 0.5 * x + effect * rng.normal(size=350)[customer]
    return pd.DataFrame({"customer": [name.format(each + 1000 * seed) for each in customer], "x": x, "y": y})


@pytest.mark.parametrize("name", ["c{}", "{}"])
def test_repeated_customers_get_both_scores(name):
    selection = from_file(customers(name, 3), ["extra_trees"])
    [finding] = [each for each in selection.findings if each.code == "ungrouped"]
    known, new = (float(word) for word in finding.message.split() if word.startswith("0."))
    fresh = customers(name, 3, seed=1)
    assert known == pytest.approx(selection.estimate.value, abs=1e-3) and known > new + 0.05
    assert new == pytest.approx(
        roc_auc_score(fresh.y, scored(selection, fresh).probabilities[:, 1]), abs=0.07
    )


def test_no_finding_where_customers_are_grouped_or_alike_or_a_number_acts_smoothly():
    assert "ungrouped" not in codes(from_file(customers("c{}", 3), group="customer"))
    assert "ungrouped" not in codes(from_file(customers("c{}", 0)))
    ages = customers("{}", 0).assign(y=lambda rows: rows.customer.astype(int) / 50 + rows.x**2)
    assert "ungrouped" not in codes(from_file(ages))


def growing(slope=0.1):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"day": pd.date_range("2021-01-01", periods=800), "x": rng.normal(size=800)})
    weekend = 4 * (frame.day.dt.day_of_week >= 5)
    return frame.assign(y=100 + slope * np.arange(800) + weekend + frame.x + rng.normal(size=800))


@pytest.mark.parametrize(("slope", "dated"), [(0.1, True), (-0.1, False)])
def test_a_straight_trend_is_followed(slope, dated):
    frame = growing(slope) if dated else growing(slope).assign(day=range(800))
    selection = from_file(frame[:600], (), time="day")
    assert selection.winner.name == "trend" and "trend" not in codes(selection)
    assert r2_score(frame.y[600:], scored(selection, frame[600:]).predicted) > 0.85


def test_a_winner_that_lags_is_named():
    frame = growing()
    [finding] = [each for each in from_file(frame, time="day").findings if each.code == "trend"]
    assert "'y' rises with time" in finding.message and "too low" in finding.message
    level = from_file(growing(0), (), time="day")
    assert "trend" not in codes(level) | {each.name for each in level.candidates}


def test_trend_in_python():
    frame = growing()
    X, only = frame[["day", "x"]], {"candidates": ["trend"]}
    assert tg.select(X, frame.y, times=frame.day, **only).estimate.value < 1.5
    with pytest.raises(tg.InputError, match="needs a time column"):
        tg.select(X[["x"]], frame.y, times=frame.day, **only)
    with pytest.raises(tg.InputError, match="does not suit a binary task"):
        tg.select(X, frame.y > 140, times=frame.day, **only)


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_a_gap_as_a_duration(zone):
    X, y = numbers()
    times = pd.Series(pd.Timestamp("2024-01-01", tz=zone) + pd.to_timedelta(np.arange(300) ** 2 // 600, "D"))
    for train, test in tg.validate(Ridge(), X, y, times=times, gap="7d").plan.resamples:
        assert train.tolist() == np.flatnonzero(times < times[test[0]] - pd.Timedelta("7D")).tolist()
    for options, message in [
        ({"times": times, "gap": "52w"}, "gap of 364d leaves none"),
        ({"times": range(300), "gap": "7d"}, "needs times that are dates"),
        ({"gap": "7d"}, "needs times that are dates"),
        ({"gap": "a week"}, "not a length of time"),
        ({"gap": -1}, "is no gap"),
    ]:
        with pytest.raises(tg.InputError, match=message):
            tg.validate(Ridge(), X, y, **options)


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"times": np.arange(60), "technique": "kfold(3)"}, "shuffled_dates"),
        ({"calibration": "isotonic", "technique": "kfold(3)"}, "thin_calibration"),
        ({"technique": "leave_one_out"}, "leave_one_out_auc"),
        ({"search": "smart", "trials": 50, "technique": "kfold(3)"}, "steered_search"),
    ],
)
def test_settings_that_mislead_are_named(options, code):
    X, y = classes(60)
    assert code in codes(tg.select(X, y, candidates=["logistic"], **options))
    assert code not in codes(tg.select(X, y, candidates=["logistic"], technique="kfold(3)"))
