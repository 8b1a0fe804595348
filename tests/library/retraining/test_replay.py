import tomllib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import truegauge as tg
from support.streams import stream
from truegauge.config.project import Settings
from truegauge.data.build import from_arrays
from truegauge.lifecycle.replay.simulation import cut, policies, simulate
from truegauge.lifecycle.retraining.fits import Fits
from truegauge.metrics.registry import get_metric

WINDOW, START = 150, 8


def replay(frame, **options):
    linear = "ridge" if frame.y.dtype == float else "logistic"
    options = {"window": WINDOW, "start": START, "candidates": [linear]} | options
    return tg.replay(frame.drop(columns="y"), frame.y, **options)


def windows(count, change=None, **options):
    return stream((START + count) * WINDOW, change=change and (START + change) * WINDOW, **options)


@pytest.fixture(scope="module")
def changed():
    return replay(windows(16, change=5))


def test_an_abrupt_change_is_repaired_by_one_retrain(changed):
    never, on_drop = changed.policies["never"], changed.policies["on_drop"]
    assert (changed.windows, never.retrains, on_drop.retrains) == (16, 0, 1)
    assert changed.policies["always"].retrains == 16
    assert never.values[-5:].max() < 0.7 and on_drop.values[-5:].min() > 0.8
    [window] = on_drop.windows_with("alarm")
    assert [action.kind for action in on_drop.actions[window]] == ["alarm", "retrain", "promote"]
    [recovered] = on_drop.windows_with("resolved")
    assert window + 2 <= recovered <= window + 4
    assert changed.recommended == "on_drop"


def test_each_window_has_an_estimate_that_follows_its_champion_and_an_alarm_has_its_cause(changed):
    policies = changed.to_dict()["policies"]
    assert all(len(each["estimates"]) == len(each["values"]) for each in policies.values())
    for name in ("never", "on_drop"):
        first, *_, last = zip(policies[name]["estimates"], policies[name]["values"], strict=True)
        assert all(abs(estimate["value"] - real) < 0.12 for estimate, real in (first, last))
    [alarm] = [action for action in policies["on_drop"]["actions"] if action["kind"] == "alarm"]
    assert "a changed relationship" in alarm["reason"]


def with_scores(result, count=16, **gains):
    """The replay, had each policy gained so much over `never` in each window, give or take."""

    def outcome(name):
        gain, swing = gains.get(name, (0, 0))
        values = 0.7 + gain + swing * np.repeat([1, -1, 1, -1], 4)
        return replace(result.policies[name], values=values[:count], _sizes=np.ones(count, int))

    return replace(result, policies={name: outcome(name) for name in result.policies})


@pytest.mark.parametrize(
    ("gains", "recommended", "conclusive"),
    [
        ({}, "on_drop", True),
        ({"always": (0.08, 0.1)}, "on_drop", True),
        ({"always": (0.08, 0.01)}, "always", True),
        ({"always": (0.08, 0.01), "refresh": (0.07, 0.01)}, "refresh", True),
        ({"refresh": (0.08, 0.1)}, "refresh", False),
        ({"refresh": (0.02, 0.1)}, "on_drop", False),
        ({"on_drop": (-0.08, 0.1), "refresh": (-0.08, 0.1)}, "on_drop", True),
        ({"on_drop": (-0.08, 0.01), "refresh": (-0.08, 0.01)}, "never", True),
    ],
)
def test_a_safeguard_is_switched_off_only_on_clear_evidence(changed, gains, recommended, conclusive):
    result = with_scores(changed, **gains)
    assert (result.recommended, result.conclusive) == (recommended, conclusive)
    assert ("does not settle" in result.summary) != conclusive
    assert ("gate = false" in result.settings) == (recommended == "always")


def test_too_few_windows_change_nothing(changed):
    result = with_scores(changed, 6, always=(0.2, 0))
    assert result.summary.startswith("Too few windows") and not result.conclusive
    assert Settings.parse(**tomllib.loads(result.settings)).retrain == Settings().retrain


def test_the_settings_to_paste_are_the_recommended_policy(changed):
    pasted = Settings.parse(**tomllib.loads(changed.settings))
    assert pasted.retrain == policies(Settings())[changed.recommended].retrain


def test_a_result_reads_as_text_a_frame_and_a_chart(changed):
    assert "on_drop" in changed.summary and "share_of_gain" in repr(changed)
    assert changed.to_frame().loc["always", "share_of_gain"] == 1
    assert changed.plot().axes[0].get_xlabel() == "Retrains"


@pytest.mark.slow
def test_a_stable_stream_is_not_told_to_refresh():
    result = replay(windows(12, task="regression"))
    assert result.recommended == "on_drop"
    assert result.policies["on_drop"].retrains == 0 and result.policies["refresh"].retrains == 3
    assert np.isnan(result.to_frame().share_of_gain).all()


def test_scores_equal_those_of_a_loop_over_scikit_learn():
    frame = windows(4, change=1, task="regression")
    result = replay(pd.concat([frame, frame[:7]]), metric="mae")  # seven rows fill no window
    X, y = frame.drop(columns="y"), frame.y

    def error(train, window):
        test = slice((START + window) * WINDOW, (START + window + 1) * WINDOW)
        model = make_pipeline(StandardScaler(), Ridge()).fit(X[train], y[train])
        return np.abs(model.predict(X[test]) - y[test]).mean()

    never = [error(slice(START * WINDOW), window) for window in range(4)]
    assert result.policies["never"].values == pytest.approx(never)
    assert result.policies["never"].value == pytest.approx(np.mean(never))
    for window, value in enumerate(result.policies["always"].values):
        stop = (START + window) * WINDOW
        either = [error(slice(first, stop), window) for first in (0, stop - 8 * WINDOW)]
        assert np.isclose(value, either).any()


@pytest.mark.parametrize("delay", [pytest.param(0, marks=pytest.mark.slow), 2])
def test_no_policy_sees_a_label_before_its_time(delay):
    """Other labels from window 7 on change no earlier decision, and no model until they have come."""
    frame = windows(10, change=2, task="regression")
    rows = np.arange(len(frame)) // WINDOW - START + 1
    other = frame.assign(y=np.where(rows == 7, frame.y + 30, frame.y))
    first, second = (replay(each, label_delay=delay, refresh=2) for each in (frame, other))
    for name, ours in first.policies.items():
        theirs = second.policies[name]
        for window in range(7):
            assert ours.actions.get(window) == theirs.actions.get(window)
        # Windows 8 to 7 + delay keep their labels, so equal scores there mean equal models.
        same = [window - 1 for window in range(1, 8 + delay) if window != 7]
        assert ours.values[same].tolist() == theirs.values[same].tolist()
        # Late labels come in the run that estimates the window which came with them.
        unaware = 6 + max(delay, 1)
        assert ours.estimates[:unaware] == theirs.estimates[:unaware]
        assert ours.estimates[unaware] != theirs.estimates[unaware]
    assert first.policies["always"].values[7 + delay] != second.policies["always"].values[7 + delay]


@pytest.mark.slow
def test_windows_by_period_and_several_classes():
    frame = stream(9 * 144, task="multiclass")
    times = pd.Series(pd.date_range("2024-01-01", periods=len(frame), freq="10min"))
    shuffled = np.random.default_rng(0).permutation(len(frame))
    result = replay(frame.iloc[shuffled], times=times[shuffled], window="day", start=5)
    assert (result.metric, result.history_rows, result.windows) == ("log_loss", 5 * 144, 3)


def test_rows_sorted_by_the_target_are_refused():
    with pytest.raises(tg.InputError, match="not in time order"):
        replay(windows(8).sort_values("y"), start=2)


def test_too_many_windows_are_refused():
    with pytest.raises(tg.InputError, match="larger window"):
        replay(stream(25_000, task="regression"), window=20)


def test_windows_that_grew_are_reported_and_an_estimator_can_compete():
    frame = stream(700, task="regression").assign(y=lambda rows: rows.y > 3)
    result = replay(frame, window=100, start=3, candidates=[GaussianNB()])
    assert result.findings[0].code == "windows_grew"
    assert "GaussianNB" in result.policies["always"].actions[1][-1].reason


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 0}, "neither a number of rows"),
        ({"window": "week"}, "need dates"),
        ({"window": 5000}, "smaller window"),
        ({"start": 0}, "at least 1"),
        ({"start": 11}, "leave 1 window"),
        ({"label_delay": -1}, "0 or more"),
        ({"label_delay": 4}, "none of the 4 windows"),
        ({"refresh": 0}, "refresh"),
        ({"metric": "roc_auc"}, "does not apply"),
        ({"candidates": ["rigde"]}, "Did you mean 'ridge'"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(tg.InputError, match=message):
        replay(windows(4, task="regression"), **options)


def test_a_challenger_gets_only_the_dates_that_its_champion_uses():
    random, rows, change = np.random.default_rng(0), 22 * WINDOW, 12 * WINDOW
    at = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(24 * 60, size=rows), "h"))
    x, by_day = random.normal(size=rows), at.dt.hour.between(8, 18) & (np.arange(rows) >= change)
    X, y = pd.DataFrame({"at": at, "x": x}), 3 * x + 10 * by_day + random.normal(0, 0.3, rows)

    def last_errors(dates_and_texts):
        settings = Settings.parse(
            selection={"candidates": ["ridge", "boosted_trees"], "dates_and_texts": dates_and_texts},
            validation={"n_jobs": 1},
            production={"window": WINDOW},
        )
        timeline = cut(from_arrays(X, y), settings, START)
        outcomes, _ = simulate(timeline, get_metric("rmse"), {"on_drop": settings}, 0, Fits())
        assert outcomes["on_drop"].retrains
        return outcomes["on_drop"].values[-2:]

    # Ridge wins first, without the date. After the change, only the hour explains errors of 5.
    assert last_errors(None).min() > 4
    assert last_errors(True).max() < 4
