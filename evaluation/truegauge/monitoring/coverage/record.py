"""How labels are spread over the predictions, and what that means for the figures. It is stored as JSON."""

import math
from typing import Literal

import numpy as np

from truegauge.arrays import Array, Floats
from truegauge.monitoring.records import Record
from truegauge.wording import number, percent

# stated:  rows have a label chance of 0, and the others get their labels.
# unknown: nobody has said why labels are missing.
# default: the rows were given `label_default`, and are taken to have no label.
# misfit:  chances are given, but the labels do not follow them.

_NONE = 0.02  # a band with less of the usual share has next to no labels
_UNEXPLAINED = 0.05  # of the rows
_LABELS_WANTED, _WINDOWS = 50, 10
_MOST_LET_THROUGH = 0.5


class Coverage(Record):
    """Bands of predictions, from low to high. Each but the last includes its edge."""

    ground: Literal["stated", "unknown", "default", "misfit"] = "unknown"
    edges: tuple[float, ...] = ()
    shares: tuple[float, ...] = (1.0,)  # of the labels that the best covered band gets
    sizes: tuple[float, ...] = (1.0,)  # of all rows
    no_chance: float = 0.0  # the share of rows whose chance is 0
    window_rows: int = 0
    version: int = 0  # whose predictions these are

    def shares_at(self, scores: Array) -> Floats:
        return np.array(self.shares)[np.searchsorted(self.edges, scores)]

    def draw(self, scores: Array) -> Array:
        """Which of these rows might have got a label."""
        return np.random.default_rng(0).random(len(scores)) < self.shares_at(scores)

    def unlabelled_at(self, scores: Array) -> Array:
        return self.shares_at(scores) < _NONE

    @property
    def missing(self) -> float:
        """The share of rows that the figures leave out, as far as the prediction tells."""
        return 1 - float(np.dot(self.shares, self.sizes))

    @property
    def follows_prediction(self) -> bool:
        """Whether the prediction tells, all but a few, which rows have no chance."""
        return self.no_chance - self.missing <= _UNEXPLAINED

    @property
    def narrows(self) -> bool:
        """Whether figures may differ from those of all rows by more than a trifle."""
        return bool(self.edges) or not self.follows_prediction

    @property
    def sentence(self) -> str:
        """Which rows the figures cover."""
        band = int(np.argmin(self.shares))
        rows = f"the {percent(self.sizes[band], 0)} of rows with {self._range(band)}"
        if self.ground == "stated":
            mostly = (
                f" Most of those have {self._range(band)}." if self.edges and self.follows_prediction else ""
            )
            return (
                f"The figures cover the {percent(1 - self.no_chance, 0)} of rows whose label chance is above "
                f"0. They say nothing of the others, whose labels do not count.{mostly}"
            )
        if self.ground == "default":
            return (
                f"Getting a label seems to depend on the prediction: {rows} end up with `label_default`, "
                "unlike those next to them, as if they had been declined. They count as unlabelled, so the "
                "figures and the baseline cover only the other rows."
            )
        if self.ground == "misfit":
            return (
                "Getting a label depends on the prediction in another way than the label chances say, so the "
                "figures do not stand for all rows."
            )
        few = (
            "next to none"
            if self.shares[band] < _NONE
            else f"{percent(self.shares[band], 0)} as many as others"
        )
        return (
            f"Getting a label depends on the prediction: {rows} get {few}. The figures and the baseline "
            "cover only rows like the labelled ones."
        )

    @property
    def next_step(self) -> str:
        if self.ground == "misfit":
            return (
                "Give every row the chance of its kind, also where it was not let through. Deliver the "
                "labels of all that were, of every class, and run `truegauge monitor`."
            )
        rows = _WINDOWS * self.window_rows * self.sizes[int(np.argmin(self.shares))]
        share = min(math.ceil(100 * _LABELS_WANTED / rows) / 100, _MOST_LET_THROUGH)
        return (
            f"Let a random {percent(share, 0)} of those rows through, which gives about {share * rows:.0f} "
            f"labels there in {_WINDOWS} windows. Write each row's chance in a column, name that as "
            "`label_chance` in [production], and run `truegauge monitor`."
        )

    def _range(self, band: int) -> str:
        above = [f"above {number(self.edges[band - 1])}"] if band else []
        up_to = [f"up to {number(self.edges[band])}"] if band < len(self.edges) else []
        return f"a prediction {' and '.join([*above, *up_to])}"
