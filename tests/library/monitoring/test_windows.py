from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from sklearn.metrics import mean_absolute_error

from truegauge import InputError
from truegauge.config.production import ProductionSettings
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.registry import get_metric
from truegauge.monitoring.windows.cutting import closed_windows, reference_scores

START = np.datetime64("2024-01-01T00:00", "us")  # a Monday
HOUR = np.timedelta64(1, "h")


def labels(rows, every=2):
    return (np.arange(rows) % every == every - 1).astype(float)


def stops(y, times=None, *, arrived=None, now=None, n_classes=2, **settings):
    cuts = closed_windows(
        y, times, arrived, now, ProductionSettings.parse(**{"window": 100} | settings), n_classes
    )
    ends = [cut.stop for cut in cuts]
    assert [cut.start for cut in cuts] == [0, *ends][:-1]
    return ends


def by_period(hours, window="day"):
    return stops(labels(len(hours)), START + np.array(hours) * HOUR, window=window, rare_rows=0)


@pytest.mark.parametrize(("rows", "expected"), [(0, []), (99, []), (201, [100, 200])])
def test_rows_left_over_wait_for_the_next_window(rows, expected):
    assert stops(labels(rows)) == expected


def test_a_window_grows_until_it_holds_enough_rare_rows():
    assert stops(labels(1000, every=20)) == [400, 800]
    assert stops(1 - labels(1000, every=20)) == [400, 800]
    assert stops(labels(250, every=20), rare_rows=0) == [100, 200]


def test_one_rare_class_among_many_does_not_hold_a_window_open():
    assert stops(np.arange(200.0) % 3, n_classes=40) == [100, 200]


def test_a_window_of_only_negatives_closes_in_the_end():
    assert stops(np.zeros(1500)) == [1000]


@pytest.mark.parametrize("window", [100, "day"])
def test_cuts_do_not_depend_on_how_rows_are_delivered(window):
    rng = np.random.default_rng(0)
    y, times = (rng.random(3000) < 0.15).astype(float), START + np.sort(rng.integers(0, 700, 3000)) * HOUR
    ends = [0]
    for delivered in [*range(0, 3000, 37), 3000]:
        rows = slice(ends[-1], delivered)
        ends += [rows.start + stop for stop in stops(y[rows], times[rows], window=window)]
    assert ends[1:] == stops(y, times, window=window)
    assert len(ends) > 10


def test_a_window_waits_for_nearly_all_its_labels():
    y = labels(300)
    y[190:] = np.nan
    assert stops(y) == [100]
    assert stops(y, label_coverage=0.9) == [100, 200]


def test_labels_that_never_come_do_not_hold_windows_for_ever():
    sampled = np.where(np.random.default_rng(0).random(2000) < 0.7, labels(2000), np.nan)
    assert stops(sampled)[-1] >= 1600
    lost = labels(600)
    lost[100:200] = np.nan
    assert stops(lost[:400]) == [100]
    assert stops(lost) == [100, 200, 300, 400, 500, 600]


def test_labels_that_are_slow_but_still_coming_are_awaited():
    age = np.arange(5000)[::-1]
    y = np.where(np.random.default_rng(0).uniform(0, 4000, 5000) < age, labels(5000), np.nan)
    last = stops(y)[-1]
    assert last >= 1000
    assert np.isnan(y[last - 100 : last]).mean() <= 0.05


def test_a_deadline_alone_decides_when_it_is_set():
    y, arrived = labels(600), np.full(600, START)
    y[:50] = np.nan
    began = datetime(2024, 1, 1, tzinfo=UTC)
    assert stops(y, arrived=arrived, now=began + timedelta(hours=35), label_deadline="36h") == []
    assert len(stops(y, arrived=arrived, now=began + timedelta(hours=37), label_deadline="36h")) == 6


def test_periods_skip_gaps_and_the_newest_stays_open():
    assert by_period([0, 5, 23, 24, 30, 200, 201, 300]) == [3, 5, 7]
    assert by_period([0, 167, 168, 335, 336], "week") == [2, 4]
    assert by_period([0, 743, 744], "month") == [2]


def test_late_rows_join_the_open_period():
    assert by_period([0, 1, 24, 25, 26, 2, 3, 4, 27, 48, 49]) == [2, 9]


def test_a_row_dated_far_ahead_does_not_stop_windows():
    assert by_period([0, 1, 99_999, 2, 3, 24, 25, 48]) == [5, 7]


def test_quiet_periods_merge_until_they_hold_enough_rare_rows():
    assert stops(labels(100), START + np.arange(100) * HOUR, window="day") == [48, 96]


def test_periods_follow_arrival_when_rows_have_no_dates():
    arrived = START + np.repeat([0, 24, 48], 50) * HOUR
    assert stops(labels(150), np.arange(150), arrived=arrived, window="day") == [50, 100]


def baseline(predictions, times, metric="mae", **settings):
    return reference_scores(predictions, times, get_metric(metric), ProductionSettings(**settings), 10)


def errors(rows):
    return Predictions(np.random.default_rng(0).normal(size=rows), np.zeros(rows))


def test_the_reference_is_the_latest_out_of_sample_windows():
    predictions = errors(2050)
    expected = [mean_absolute_error(part, 0 * part) for part in predictions.truth[1050:].reshape(10, 100)]
    assert [s.value for s in baseline(predictions, np.arange(2050), window=100)] == pytest.approx(expected)


def test_a_reference_by_period_uses_whole_periods():
    predictions = errors(24 * 15 + 5)
    expected = np.abs(predictions.truth[24 * 5 : 24 * 15]).reshape(10, 24).mean(axis=1)
    scores = baseline(predictions, START + np.arange(len(predictions)) * HOUR, window="day")
    assert [score.value for score in scores] == pytest.approx(expected)


@pytest.mark.parametrize(("rows", "count"), [(0, 0), (30, 0), (220, 4), (800, 10)])
def test_a_short_history_gives_smaller_reference_windows(rows, count):
    assert len(baseline(errors(rows), None, window=500)) == count


def test_a_file_sorted_by_its_target_still_gives_a_reference():
    truth = np.repeat([0, 1], 1000)
    chance = 0.2 * truth + np.random.default_rng(0).uniform(0, 0.8, 2000)
    predictions = Predictions(truth, chance > 0.5, np.column_stack([1 - chance, chance]), n_classes=2)
    assert len(baseline(predictions, None, "roc_auc", window=100)) == 10


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"window": 0}, "number of rows"),
        ({"window": "weekly"}, "hour, day, week, month"),
        ({"window": True}, "number of rows"),
        ({"label_deadline": 3}, '"36h"'),
        ({"label_deadline": "99999999999999d"}, "100 years"),
    ],
)
def test_bad_settings_say_what_to_write(settings, message):
    with pytest.raises(InputError, match=message):
        ProductionSettings.parse(**settings)


def test_a_duration_survives_a_copy_of_the_settings():
    assert ProductionSettings.parse(label_deadline="1.5d").updated(window=5).label_deadline == timedelta(
        hours=36
    )
