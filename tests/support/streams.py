"""Simulated streams whose rule changes at a known row."""

import numpy as np
import pandas as pd


def stream(rows, *, change=None, seed=0, task="binary"):
    """Three features and `y`. From row `change` on, the first feature's effect is reversed."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["a", "b", "c"])
    sign = np.where(np.arange(rows) < (rows if change is None else change), 1, -1)
    signal = 2 * sign * frame.a + frame.b
    if task == "regression":
        return frame.assign(y=signal + rng.normal(size=rows))
    noisy = signal + rng.logistic(size=rows)
    return frame.assign(y=np.digitize(noisy, [0] if task == "binary" else [-1, 1]))
