"""What an analysis has to say besides its verdicts."""

from dataclasses import dataclass
from typing import Literal

Doubt = Literal[
    "mixed_units", "covariate", "blanks", "outlier", "summed_rows", "running_totals", "event_dates",
    "split_changes", "fades", "segment_split", "segment_harm",
]  # fmt: skip


@dataclass(frozen=True)
class Remark:
    sentence: str
    kind: Doubt | None = None  # set if it casts doubt on the result, and then it is part of the summary
