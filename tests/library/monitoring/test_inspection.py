"""Broken columns are told from drift and from the calendar."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import truegauge as tg
from support.streams import stream
from truegauge.monitoring.columns.blocks import signs_of
from truegauge.monitoring.columns.inspection import Broke, Inspector, Mended
from truegauge.monitoring.columns.label_signs import _stable_order
from truegauge.monitoring.columns.signs import Past, distance

HISTORY, START, STOP, END = 3000, 1130, 2410, 3500
MONTHS = np.array("Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split())  # noqa: SIM905


def shop(seed=0, rows=HISTORY + END):
    random, step = np.random.default_rng(seed), np.arange(rows) // 700
    return pd.DataFrame(
        {
            "price": random.lognormal(3, 0.5, rows) * np.linspace(1, 1.5, rows),
            "age": random.integers(18, 70, rows).astype(float),
            "tenure": random.integers(0, 60, rows).astype(float),
            "claims": random.poisson(0.1, rows).astype(float),
            "plan": pd.array(random.choice(["basic", "gold", "team"], rows), dtype="str"),
            "month": (step + 6) % 12 + 1.0,
            "month_name": pd.array(MONTHS[(step + 6) % 12], dtype="str"),
            "year": 2025.0 + (step + 6) // 12,
        }
    )


def events(rows, run=500):
    inspector, live, found = Inspector(), rows[HISTORY:].reset_index(drop=True), []
    inspector.learn(rows[:HISTORY])
    for stop in [*range(run, len(live), run), len(live)]:
        first = inspector.needs_rows_from
        found += inspector.inspect(live[first:stop], first)
    return found


def with_fault(change, start=START, stop=STOP, rows=None):
    rows = shop() if rows is None else rows
    stretch = slice(HISTORY + start, HISTORY + stop)
    rows[stretch] = change(rows[stretch])
    return rows


FAULTS = {
    "blank": (["price"], lambda rows: rows.assign(price=np.nan)),
    "scale": (["tenure"], lambda rows: rows.assign(tenure=rows.tenure / 12)),
    "new_codes": (["plan"], lambda rows: rows.assign(plan="plan_" + rows.plan)),
    "out_of_range": (["age"], lambda rows: rows.assign(age=-rows.age - 30)),
    "stuck": (["claims"], lambda rows: rows.assign(claims=0.0)),
    "swapped": (["age", "tenure"], lambda rows: rows.assign(age=rows.tenure, tenure=rows.age)),
}


@pytest.mark.parametrize("run", [90, 500, END])
@pytest.mark.parametrize("kind", FAULTS)
def test_a_break_is_named_and_dated_once_however_the_rows_arrive(kind, run):
    columns, change = FAULTS[kind]
    found = events(with_fault(change), run)
    assert [(type(event), event.column) for event in found] == [
        (what, name) for what in (Broke, Mended) for name in columns
    ]
    broke, mended = found[0], found[-1]
    assert (broke.kind, broke.stop - START <= 500) == (kind, True)
    assert (broke.start, mended.stop) == pytest.approx((START, STOP), abs=40)


def test_drift_a_new_month_and_a_new_year_are_no_breaks():
    assert [event for seed in range(15) for event in events(shop(seed), run=170)] == []


def test_columns_that_share_a_distribution_are_not_called_swapped():
    for seed in range(8):
        rows = pd.DataFrame(np.random.default_rng(seed).normal(size=(HISTORY + 10_000, 20))).add_prefix("x")
        assert events(rows, run=10_000) == []


def test_a_column_that_keeps_breaking_is_not_called_mended_each_time():
    rows = shop()
    for start in range(0, END - 500, 1000):
        with_fault(FAULTS["blank"][1], start, start + 500, rows)
    assert [type(event) for event in events(rows)] == [Broke, Mended, Broke]


def test_without_training_rows_the_first_production_rows_are_the_past():
    live, inspector = with_fault(FAULTS["blank"][1], 2000, END)[HISTORY:], Inspector()
    inspector.learn(live[:0])
    assert [event[:3] for event in inspector.inspect(live, 0)] == [("price", "blank", 2000)]


def test_signs_agree_with_pandas_and_scipy():
    values = np.random.default_rng(0).poisson(2, 500).astype(float)
    values[::10] = np.nan
    first, second = signs_of(values, [0, 250], 250)
    block = pd.Series(values[250:])
    assert second.blank == pytest.approx(block.isna().mean())
    assert (second.value, second.commonest) == (block.mode()[0], block.value_counts().max() / 250)
    assert np.exp(second.size) == pytest.approx(block[block > 0].median())
    shifted = [value + 1 for value in second.quantiles]
    assert distance(first.quantiles, shifted) == pytest.approx(
        stats.ks_2samp(first.quantiles, shifted).statistic
    )


def test_replay_holds_for_a_break_as_the_live_loop_does():
    rows = stream(5000)
    rows.loc[2400:3199, "a"] = np.nan
    result = tg.replay(
        rows.drop(columns="y"), rows.y, window=200, start=10, refresh=2, candidates=["logistic"]
    )
    refresh = result.policies["refresh"]
    assert (refresh.windows_with("broken"), refresh.windows_with("mended")) == ([2], [6])
    # The mend shows in the rows of window 7, so it and the refresh that waited are dated to window 6.
    kinds = [action.kind for window in range(2, 8) for action in refresh.actions.get(window, ())]
    assert kinds[kinds.index("broken") :] == ["broken", "alarm", "mended", "resolved", "retrain", "promote"]
    assert 7 in refresh.windows_with("promote")
    assert result.policies["always"].retrains == 15 - 4  # it waits out the broken windows too


@pytest.mark.parametrize("seed", range(4))
def test_passing_over_usual_blocks_changes_no_event_and_no_past(seed, monkeypatch):
    rows = shop(seed, HISTORY + 40_000)
    rows.loc[15_000:16_000, ["age", "tenure"]] = rows.loc[15_000:16_000, ["tenure", "age"]].to_numpy()
    rows.loc[22_000:22_700, "claims"] = np.nan
    rows.loc[27_100:28_000, "plan"] = "new"
    rows.loc[36_000:, "age"] *= 12

    def inspected():
        inspector, live, found = Inspector(), rows[HISTORY:].reset_index(drop=True), []
        inspector.learn(rows[:HISTORY])
        for stop in range(8_000, 40_001, 8_000):
            first = inspector.needs_rows_from
            found += inspector.inspect(live[first:stop], first)
        return found, repr(inspector)

    passed_over, learn_usual = [], Past.learn_usual
    monkeypatch.setattr(
        Past, "learn_usual", lambda past, blocks: (passed_over.append(len(blocks)), learn_usual(past, blocks))
    )
    quick = inspected()
    assert sum(passed_over) > 200
    assert {"blank", "new_codes", "scale"} <= {event.kind for event in quick[0] if isinstance(event, Broke)}
    monkeypatch.setattr(Past, "are_usual", lambda past, long, *_: np.zeros(len(long), bool))
    assert quick == inspected()


def test_tied_and_blank_values_keep_their_order():
    lines = np.random.default_rng(0).normal(size=(4, 2000)).round(1)
    lines[1, ::3], lines[2], lines[3, ::2] = np.nan, np.nan, -0.0
    np.testing.assert_array_equal(_stable_order(lines), np.argsort(lines, kind="stable"))


def test_a_column_that_goes_blank_is_not_taken_for_the_partner_of_one_that_sticks():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"rare": 1.0 * (random.random(4000) < 0.05), "busy": random.normal(size=4000)})
    rows.loc[3500:, "rare"], rows.loc[3500:, "busy"] = np.nan, 0.0
    assert {event.column: event.kind for event in events(rows)} == {"rare": "blank", "busy": "stuck"}
