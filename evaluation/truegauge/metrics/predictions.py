"""Truth, prediction and weight per row. Resamples and production windows both produce it."""

from dataclasses import dataclass

from truegauge.arrays import Array, Floats


@dataclass(frozen=True)
class Predictions:
    """Classes are positions in the class list; with two classes, 1 is the positive one.

    Metrics on hard labels read `predicted` alone, never `probabilities`, so that a tuned
    decision threshold is honoured.
    """

    truth: Array
    predicted: Array
    probabilities: Floats | None = None  # rows by classes
    weights: Floats | None = None
    n_classes: int = 0  # 0 for regression

    def __len__(self) -> int:
        return len(self.truth)

    def take(self, rows: Array | slice) -> "Predictions":
        return Predictions(
            self.truth[rows],
            self.predicted[rows],
            None if self.probabilities is None else self.probabilities[rows],
            None if self.weights is None else self.weights[rows],
            self.n_classes,
        )
