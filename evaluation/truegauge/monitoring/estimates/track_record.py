"""Estimates beside the scores that came."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import fmean

from truegauge.monitoring.records import ExpectedScore, Reading, Window
from truegauge.wording import number

_MOST_WINDOWS = 100


@dataclass(frozen=True)
class Checked:
    estimate: ExpectedScore
    real: float
    window: int = 0


@dataclass(frozen=True)
class TrackRecord:
    windows: int
    error: float  # the mean of its size
    inside: int  # windows whose score was in the band

    @property
    def sentence(self) -> str:
        return (
            f"Where labels have come since, the estimate was off by {number(self.error)} on average, and "
            f"its band held the score in {self.inside:,} of {self.windows:,} windows."
        )


def checked(windows: Sequence[Window], metric: str, excluded: Collection[int] = ()) -> list[Checked]:
    """Of the latest closed windows that had an estimate."""
    found = []
    for window in windows[-_MOST_WINDOWS:]:
        estimate = window.estimate
        real = window.metrics.get(metric, Reading()).value
        if estimate and estimate.metric == metric and real is not None and window.number not in excluded:
            found.append(Checked(estimate, real, window.number))
    return found


def track_record(past: Sequence[Checked]) -> TrackRecord | None:
    if not past:
        return None
    error = fmean(abs(each.real - each.estimate.value) for each in past)
    inside = sum(each.estimate.low <= each.real <= each.estimate.high for each in past)
    return TrackRecord(len(past), error, inside)
