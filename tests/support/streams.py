"""Simulated streams whose rule changes at a known row."""

import numpy as np
import pandas as pd


def stream(rows, *, change=None, seed=0, task="binary", reversal=False):
    """Three features and `y`. From row `change` on, a's effect passes to c, or is reversed."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["a", "b", "c"])
    before = np.arange(rows) < (rows if change is None else change)
    signal = 2 * frame.a.where(before, -frame.a if reversal else frame.c) + frame.b
    if task == "regression":
        return frame.assign(y=signal + rng.normal(size=rows))
    noisy = signal + rng.logistic(size=rows)
    return frame.assign(y=np.digitize(noisy, [0] if task == "binary" else [-1, 1]))
