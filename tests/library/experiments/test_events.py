import numpy as np
import pandas as pd
import pytest

import truegauge as tg
from truegauge.config.experiments import ExperimentSettings
from truegauge.experiments.live import update_experiment

pytestmark = pytest.mark.filterwarnings("error")
START = pd.Timestamp("2024-03-01")
DESIGN = {"arm": "arm", "control": "old", "unit": "user", "time": "at", "metrics": "revenue"}


def after(days):
    return START + pd.to_timedelta(days, "D").round("s")


@pytest.fixture
def tables():
    random = np.random.default_rng(0)
    user = random.integers(1500, size=2500)
    exposures = pd.DataFrame({"user": user, "arm": np.where(user % 2, "new", "old"), "before": user % 7})
    exposures["at"] = after(random.uniform(0, 20, 2500))
    events = pd.DataFrame(
        {"user": random.integers(1600, size=4000), "at": after(random.uniform(0, 21, 4000))}
    )
    return exposures, events.assign(revenue=random.exponential(10, 4000))


def joined_by_pandas(exposures, events, days):
    users = exposures.sort_values("at").drop_duplicates("user").set_index("user")
    users = users[users["at"] + pd.Timedelta(days=days) <= events["at"].max()]
    waited = events["at"] - events.user.map(users["at"])
    counted = events[waited.between(pd.Timedelta(0), pd.Timedelta(days=days), "left")].groupby("user").revenue
    return users.assign(revenue=counted.sum(), orders=counted.size(), bought=counted.size() > 0).fillna(0)


@pytest.mark.parametrize("options", [{}, {"segments": "before"}, {"cap": 0.9}])
def test_two_tables_give_what_their_join_gives(tables, options):
    exposures, events = tables
    metrics = ["revenue", "events", "max(events)", "revenue/events", "p90(sum(revenue))"]
    found = tg.ab_test(exposures, **DESIGN | {"metrics": metrics}, events=events, within="7d", **options)
    metrics = ["revenue", "orders", "bought", "revenue/orders", "p90(revenue)"]
    users = joined_by_pandas(exposures, events, 7).astype({"bought": float})
    expected = tg.ab_test(users, arm="arm", control="old", metrics=metrics, **options)
    assert found.units == expected.units
    for ours, theirs in zip(
        found.results + found.segments, expected.results + expected.segments, strict=True
    ):
        assert (ours.control_value, ours.low) == pytest.approx(
            (theirs.control_value, theirs.low), nan_ok=True
        )
    assert f"when the data ends: {exposures.user.nunique() - len(users):,}." in " ".join(found.notes)


def test_the_edges_of_the_window():
    exposures = pd.DataFrame(
        {"user": [1, 1, 2, 3], "arm": ["old", "old", "new", "old"], "at": after([3, 1, 1, 2.5])}
    )
    events = pd.DataFrame(
        {"user": 1, "at": after([0.99, 1, 7.99, 8, 9]), "revenue": [1, 10, 100, 1000, 10_000]}
    )
    test = tg.ab_test(exposures, **DESIGN, events=events, within="7d")
    assert (test.units, test.results[0].control_value, test.results[0].arm_value) == (
        {"old": 1, "new": 1},
        110,
        0,
    )
    assert tg.ab_test(exposures, **DESIGN, events=events).results[0].control_value == 11_110 / 2


def test_the_tables_may_type_ids_and_times_differently(tables):
    exposures, events = tables
    written = events.assign(user=" " + events.user.astype(str), when=events["at"].astype(str)).drop(
        columns="at"
    )
    found = tg.ab_test(exposures.astype({"user": float}), **DESIGN, events=written, event_time="when")
    assert found.results == tg.ab_test(exposures, **DESIGN, events=events).results


def test_no_events_yet_is_zero(tables):
    exposures, events = tables
    [effect] = tg.ab_test(exposures, **DESIGN, events=events[:0].astype(str), within="1d").results
    assert (effect.control_value, effect.arm_value, effect.verdict) == (0, 0, "inconclusive")


def test_events_without_a_time_of_day_get_a_warning(tables):
    exposures, events = tables
    test = tg.ab_test(exposures, **DESIGN, events=events.assign(at=events["at"].dt.floor("D")))
    assert [warning.kind for warning in test.warnings] == ["event_dates"]


def test_a_live_experiment_waits_until_some_units_time_is_up(tables):
    keys = DESIGN | {"source": "a.csv", "split": {"old": 1, "new": 1}}
    settings = ExperimentSettings.parse(**keys, events="postgresql://me:secret@db/shop", within="7d")
    exposures, events = (table[table["at"] < after([5])[0]] for table in tables)
    state, result = update_experiment(None, exposures, settings, events=events)
    assert (state.look, result) == (0, None)
    state, _ = update_experiment(state, tables[0], settings, events=tables[1])
    assert (state.look, state.units) == (1, len(joined_by_pandas(*tables, 7)))
    assert "secret" not in state.model_dump_json() + repr(settings)
    with pytest.raises(tg.InputError, match="within = '7d', and now has '3d'"):
        update_experiment(state, tables[0], settings.updated(within="3d"), events=tables[1])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda events: events, {"time": None}, "`time`"),
        (lambda events: events, {"within": "30d"}, "No unit has been followed for 30 days"),
        (lambda events: events, {"within": "soon"}, "not a length of time"),
        (lambda events: None, {"within": "7d"}, "Name one with `events`"),
        (lambda events: "events.csv", {}, "Pass a pandas DataFrame"),
        (lambda events: events.rename(columns={"at": "ts"}), {}, "--event-time"),
        (lambda events: events.assign(at=1), {}, "one holds dates"),
        (lambda events: events.assign(user="u" + events.user.astype(str)), {}, "ids such as 'u"),
    ],
)
def test_bad_events(tables, change, options, message):
    with pytest.raises(tg.InputError, match=message):
        tg.ab_test(tables[0], **DESIGN | options, events=change(tables[1]))


def warnings_of(exposures, events):
    test = tg.ab_test(exposures, events=events, within="7d", **DESIGN)
    return " ".join(warning.sentence for warning in test.warnings if warning.kind == "data_end")


def test_a_mistyped_year_that_ends_every_window_gets_a_warning(tables):
    exposures, events = tables
    assert not warnings_of(exposures, events)
    mistyped = pd.concat([events, events.head(1).assign(at=pd.Timestamp("2042-03-01"))])
    assert "to 2042-03-01" in warnings_of(exposures, mistyped)


def test_events_that_stop_early_get_a_warning(tables):
    exposures, events = tables
    early = events[events["at"] < after(16)]
    assert "The events stop at 2024-03-16" in warnings_of(exposures, early)
    assert not warnings_of(exposures, early.head(20))


def test_a_plan_mentions_the_wait_for_the_last_units(tables):
    exposures, events = tables
    past = tg.baseline(exposures, events=events, within="7d", metric="revenue", unit="user", time="at")
    assert past.notes[-1].endswith("must then be followed for 7 days.")
