"""Rows with the predictions of a model that knows the true rule."""

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from truegauge.metrics.predictions import Predictions
from truegauge.monitoring.samples import Sample


def sample(rows, seed, *, task="binary", hard=0.2, spoiled=None):
    """A share `hard` of the rows is from the north, where outcomes are far less certain.

    `spoiled` marks the rows whose outcome no longer has anything to do with the prediction.
    """
    rng = np.random.default_rng(seed)
    columns = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["a", "b"])
    north = rng.random(rows) < hard
    columns["region"] = np.where(north, "north", rng.choice(["south", "east", "west"], rows))
    a = columns.a.to_numpy()
    if task == "regression":
        predicted, chances, classes = 20 + 3 * a, None, 0
        truth = predicted + rng.normal(size=rows) * np.where(north, 3, 1)
    else:
        signal = a * np.where(north, 0.5, 4)
        binary = np.column_stack([expit(-signal), expit(signal)])
        chances = binary if task == "binary" else softmax(np.outer(signal, [-1, 0, 1]), axis=1)
        predicted, classes = chances.argmax(axis=1), chances.shape[1]
        truth = (rng.random((rows, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    if spoiled is not None:
        truth = np.where(spoiled(columns), rng.permutation(truth), truth)
    return Sample(columns, Predictions(truth, predicted, chances, n_classes=classes))
