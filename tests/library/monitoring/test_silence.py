from datetime import UTC, datetime, timedelta

import pytest

from truegauge.config.production import AlarmSettings
from truegauge.monitoring.alarms.silence import silences

NOW = datetime(2024, 3, 10, tzinfo=UTC)
LIMITS = AlarmSettings.parse(no_rows_for="36h", no_labels_for="2d")


def check(row, label, unlabelled, settings=LIMITS):
    """Each argument is a number of days ago."""
    row, label, unlabelled = (
        None if days is None else NOW - timedelta(days) for days in (row, label, unlabelled)
    )
    return silences(settings, now=NOW, last_row=row, last_label=label, oldest_unlabelled=unlabelled)


@pytest.mark.parametrize(
    ("row", "label", "unlabelled", "expected"),
    [
        (1, 1, 9, []),
        (5, 5, None, ["no_rows"]),
        (0, 3, 9, ["no_labels"]),
        (0, None, 3, ["no_labels"]),
        (0, 9, 1, []),  # rows have only just resumed
    ],
)
def test_each_feed_has_its_own_silence(row, label, unlabelled, expected):
    assert list(check(row, label, unlabelled)) == expected


def test_the_sentence_says_since_when_and_the_limit():
    assert "since 2024-03-08 00:00 UTC, longer than the 36h" in check(2, 0, None)["no_rows"]


def test_silence_is_off_unless_set():
    assert check(99, 99, 99, AlarmSettings()) == {}
