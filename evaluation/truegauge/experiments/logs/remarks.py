"""What an analysis has to say besides its verdicts."""

from dataclasses import dataclass

# The kinds of warning, each in a few words.
DOUBTS = {
    "mixed_units": "many units are in several arms",
    "covariate": "a covariate differs between the arms",
    "blanks": "blanks may stand for 0",
    "outlier": "one unit dominates",
    "summed_rows": "the rows look like totals",
    "counted_twice": "units may be counted twice",
    "event_dates": "the events have no time of day",
    "data_end": "some events may be missing",
    "split_changes": "the split changes over time",
    "fades": "the effect fades",
    "segment_split": "a segment's split is off",
    "segment_harm": "a segment is harmed",
}


@dataclass(frozen=True)
class Remark:
    sentence: str
    kind: str | None = None  # one of DOUBTS makes it a warning, which is part of the summary
