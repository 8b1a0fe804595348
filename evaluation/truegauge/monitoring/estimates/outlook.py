"""The open windows, and each estimate as it was first made, until its window's labels can judge it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from truegauge.data.schema import Schema
from truegauge.metrics.predictions import Predictions
from truegauge.monitoring.records import ExpectedScore, OpenWindow, Predicted, Record
from truegauge.wording import listed

LABELLED = "Its labels are in, and it waits for more rows or for earlier windows."
_MOST_CLASSES = 5
_COVERED = 0.8  # of a closed window's rows must have been estimated, for that to count as its estimate


class FirstEstimate(Record):
    start: int
    stop: int
    estimate: ExpectedScore

    def shared(self, start: int, stop: int) -> int:
        return max(min(stop, self.stop) - max(start, self.start), 0)


class Outlook(Record):
    """Stored as JSON for ever: add fields only with defaults."""

    windows: tuple[OpenWindow, ...] = ()
    first: tuple[FirstEstimate, ...] = ()
    # What it was worked out from.
    basis: str = ""
    seen: str = ""

    def updated(self, windows: Sequence[OpenWindow], open_from: int) -> "Outlook":
        oldest = windows[0].start if windows else open_from
        first = [each for each in self.first if each.stop > oldest]
        for window in windows:
            if (
                window.complete
                and window.estimate
                and (not first or first[-1].stop <= (window.start + window.stop) / 2)
            ):
                first.append(FirstEstimate(start=window.start, stop=window.stop, estimate=window.estimate))
        return self.but(windows=tuple(windows), first=tuple(first))

    def first_estimate(self, start: int, stop: int) -> ExpectedScore | None:
        """Of the rows of a window that has now closed. It may have grown since they were estimated."""
        overlaps = [(each.estimate, each.shared(start, stop)) for each in self.first]
        parts = [(estimate, rows) for estimate, rows in overlaps if rows]
        parts = [(estimate, rows) for estimate, rows in parts if estimate.metric == parts[-1][0].metric]
        if sum(rows for _, rows in parts) < _COVERED * (stop - start):
            return None
        return blended(*zip(*parts, strict=True))

    def after(self, closed: int) -> "Outlook":
        """Less the windows that have closed since, should a run have ended in between."""
        return self.but(windows=tuple(each for each in self.windows if each.number > closed))

    @property
    def newest(self) -> OpenWindow | None:
        """The latest that lacks labels. One that has just begun gives way to the one before."""
        waiting = [each for each in self.windows if each.withheld != LABELLED][-2:]
        latest = [each for each in waiting if each.estimate or each.complete] or waiting
        return latest[-1] if latest else None

    def to_dict(self) -> dict[str, Any]:
        window = self.newest
        if window is None or window.estimate is None:
            return {"estimate": None, "estimate_withheld": window and window.withheld}
        about = {"window": window.number, "served_by": window.served_by}
        return {"estimate": window.estimate.to_dict() | about, "estimate_withheld": None}


def blended(parts: Sequence[ExpectedScore], rows: Sequence[int]) -> ExpectedScore:
    """For a window that is made of parts which were estimated apart."""
    shares = np.array(rows) / sum(rows)
    names = ("value", "low", "high", "level", "modelled")
    means = {name: float(shares @ [getattr(part, name) for part in parts]) for name in names}
    return parts[-1].but(**means, variance=float(shares**2 @ [part.variance for part in parts]))


def predicted(predictions: Predictions, schema: Schema) -> Predicted:
    if not predictions.n_classes:
        return Predicted(mean=float(predictions.predicted.mean()))
    shares = np.bincount(predictions.predicted, minlength=predictions.n_classes) / len(predictions)
    commonest = np.argsort(-shares, kind="stable")[:_MOST_CLASSES]
    chances = predictions.probabilities if schema.task == "binary" else None
    return Predicted(
        mean=None if chances is None else float(chances[:, 1].mean()),
        classes={schema.class_names[at]: float(shares[at]) for at in commonest.tolist()},
    )


def withheld_for(broken: Sequence[str]) -> str:
    which = f"Column {listed(broken)} is" if len(broken) == 1 else f"Columns {listed(broken)} are"
    return f"{which} broken, so earlier labels are no guide to these rows."
