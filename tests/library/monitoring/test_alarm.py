import numpy as np
import pytest
from scipy.signal import lfilter

import truegauge as tg
from truegauge.config.production import AlarmSettings, BusinessMetric
from truegauge.metrics.registry import get_metric
from truegauge.monitoring.alarms.drop import business_drop, floor_breach

ERROR = 0.021


def years(count, *, error=ERROR, sd=0.0, ar=0.0, windows=365):
    rng = np.random.default_rng(0)
    days = lfilter([np.sqrt(1 - ar**2)], [1, -ar], rng.normal(size=(count, windows + 100)))[:, 100:]
    return 0.8 + sd * days + rng.normal(0, error, (count, windows))


def judge(values, variances=ERROR**2, **options):
    return tg.detect_drop(values, variances, **{"metric": "roc_auc"} | options)


def step(at, size, windows=365):
    return size * (np.arange(windows) >= at)


@pytest.mark.parametrize(
    ("error", "sd", "ar", "limit"),
    [(ERROR, 0, 0, 0.05), (ERROR, 0.02, 0.5, 0.05), (ERROR, 0.02, 0.8, 0.10), (0.1, 0, 0, 0.05)],
)
def test_healthy_years_seldom_alarm(error, sd, ar, limit):
    fired = [judge(year, error**2).alarms.any() for year in years(400, error=error, sd=sd, ar=ar)]
    assert np.mean(fired) <= limit


def test_windows_that_often_hold_no_error_seldom_alarm():
    accuracy = np.random.default_rng(0).binomial(100, 0.99, (300, 365)) / 100
    fired = [judge(year, year * (1 - year) / 100, metric="accuracy").alarms.any() for year in accuracy]
    assert np.mean(fired) <= 0.05


@pytest.mark.parametrize("at", [30, 300])
def test_a_drop_is_caught_dated_and_stays_up(at):
    drops = [judge(year - step(at, 0.05)) for year in years(200)]
    assert np.mean([drop.alarm for drop in drops]) > 0.97
    assert np.median([drop.alarms[at:].argmax() + 1 for drop in drops]) <= 6
    assert np.median([abs(drop.since - at) for drop in drops if drop.alarm]) <= 1
    assert np.median([drop.before - drop.after for drop in drops]) == pytest.approx(0.05, abs=0.003)


def test_a_gradual_decline_does_not_hide_in_the_wander_it_causes():
    decline = np.arange(120).clip(10) - 10
    for errors in years(30, sd=0.04, ar=0.5, windows=120) - 0.6 + 0.004 * decline:
        # The error has doubled by window 60.
        assert judge(errors, metric="brier").alarms[:60].any()


def test_a_drop_within_the_tolerance_is_ignored_however_certain():
    values = years(1, error=0.0005)[0] - step(30, 0.007)
    assert not judge(values, 0.0005**2).alarms.any()
    assert judge(values, 0.0005**2, tolerance=0.01).alarm


def test_a_smaller_alpha_waits_longer():
    values = years(40, windows=80) - step(30, 0.04, 80)
    standing = [sum(judge(year, alpha=alpha).alarms.sum() for year in values) for alpha in (0.2, 0.05, 0.001)]
    assert standing[0] > standing[1] > standing[2]


@pytest.mark.parametrize(
    ("metric", "before", "better", "worse"),
    [
        ("roc_auc", 0.8, 0.9, 0.7),
        ("mae", 0.8, 0.7, 0.9),
        ("calibration_slope", 0.8, 1.1, 0.6),
        ("calibration_slope", 1.0, 1.0, 1.3),
    ],
)
def test_worse_means_further_from_the_ideal(metric, before, better, worse):
    assert not judge([before] * 20 + [better] * 10, 1e-4, metric=metric).alarms.any()
    assert judge([before] * 20 + [worse] * 10, 1e-4, metric=metric).alarm


def test_the_alarm_clears_on_recovery_and_can_fire_again():
    values = years(1, windows=150)[0] - step(30, 0.1, 150) + step(60, 0.1, 150) - step(120, 0.06, 150)
    drop = judge(values)
    assert drop.alarms[34:60].all()
    assert not drop.alarms[68:120].any()
    assert drop.alarm
    assert abs(drop.since - 120) <= 2
    assert drop.before == pytest.approx(0.8, abs=0.01)


@pytest.mark.parametrize(("level", "stands"), [(0.795, False), (0.785, True)])
def test_the_alarm_clears_once_the_metric_is_back_within_the_tolerance(level, stands):
    drop = judge([0.8] * 20 + [0.6] * 5 + [level] * 20, 1e-4)
    assert (drop.alarms[24], drop.alarm) == (True, stands)


def test_later_windows_never_change_an_earlier_verdict():
    swings = 0.12 * (np.arange(90) // 15 % 3 == 2)
    for values in years(4, sd=0.02, ar=0.5, windows=90) - swings:
        whole = judge(values).alarms
        assert whole.any()
        assert [judge(values[: end + 1]).alarm for end in range(90)] == whole.tolist()


def test_one_terrible_window_neither_fires_nor_deafens():
    values = years(50, windows=130) - step(100, 0.05, 130)
    values[:, 50] = 0.3
    alarms = np.array([judge(year).alarms for year in values])
    assert alarms[:, :100].any(axis=1).mean() < 0.05
    assert alarms[:, 108].mean() > 0.9


@pytest.mark.parametrize(
    ("level", "wobble"), [(1.0, [0.99]), (1.0, [0.99, 1, 1]), (0.8, [0.79, 0.795, 0.79])]
)
def test_a_reference_with_zero_variance_does_not_fire_on_the_first_wobble(level, wobble):
    assert not judge([level] * 10 + wobble, 0, metric="accuracy").alarms.any()


def test_rounding_is_no_drop():
    assert not judge([0.1 + 0.2] * 50 + [0.3] * 50, 0, tolerance=0).alarms.any()


def test_limits_follow_each_windows_own_size():
    values, reference = [0.8] * 30 + [0.74] * 5, [0.01**2] * 30
    assert judge(values, reference + [0.01**2] * 5).alarm
    assert not judge(values, reference + [0.08**2] * 5).alarm


def test_undefined_windows_are_skipped_and_keep_their_place():
    drop = judge([np.nan, *[0.8] * 15, None, *[0.6] * 4, np.inf])
    assert (drop.alarm, drop.since) == (True, 17)
    assert drop.reason == "roc_auc fell from 0.8 to 0.6 over the last 5 windows."
    assert drop.to_frame()["alarm"].tolist()[-2:] == [True, True]


@pytest.mark.parametrize("values", [[], [0.8] * 5 + [0.2] * 4 + [np.nan]])
def test_too_few_windows_are_a_warm_up(values):
    drop = judge(values)
    assert (drop.alarm, drop.warming_up) == (False, True)


@pytest.mark.parametrize(
    ("values", "variances", "options", "message"),
    [
        ([0.8] * 12, [0.1] * 11, {}, "one variance per window"),
        ([[0.8] * 12], 0.1, {}, "one value per window"),
        (["high"], 0.1, {}, "must be numbers"),
        ([0.8], -1, {}, "squared standard error"),
        ([0.8], 0.1, {"metric": "roc_acu"}, "Did you mean 'roc_auc'"),
        ([0.8], 0.1, {"alpha": 5}, "alpha"),
        ([0.8], 0.1, {"reference": 1}, "reference"),
    ],
)
def test_bad_input_is_refused(values, variances, options, message):
    with pytest.raises(tg.InputError, match=message):
        judge(values, variances, **options)


@pytest.mark.parametrize(("better", "sign"), [("higher", -1), ("lower", 1)])
def test_a_business_column_alarms_on_a_share_of_its_level(better, sign):
    def alarm(change):
        column = BusinessMetric(column="revenue", better=better)
        return business_drop([200.0] * 20 + [200.0 + change] * 6, 0.25, column, AlarmSettings()).alarm

    assert (alarm(sign * 15), alarm(sign * 8), alarm(-sign * 50)) == (True, False, False)


def test_a_business_column_that_swings_around_zero_seldom_alarms():
    profits = years(200, error=0.001, sd=0.02, ar=0.5) - 0.8
    column = BusinessMetric(column="profit")
    assert (
        np.mean([business_drop(year, 1e-6, column, AlarmSettings()).alarms.any() for year in profits]) <= 0.05
    )


def test_the_floor_follows_the_metrics_direction():
    auc, mae = get_metric("roc_auc"), get_metric("mae")
    assert floor_breach(0.55, auc, 0.6)
    assert floor_breach(12, mae, 10)
    assert not any([floor_breach(0.6, auc, 0.6), floor_breach(8, mae, 10), floor_breach(np.nan, auc, 0.6)])


def test_a_drop_from_the_first_live_window_is_caught_in_the_end():
    assert all(judge(year - step(10, 0.05)).alarm for year in years(50))
