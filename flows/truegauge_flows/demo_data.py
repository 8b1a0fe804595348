"""The demo's simulated subscribers."""

import numpy as np
import pandas as pd
from scipy.special import expit

PROJECT_FILE = """\
name = "demo"

[data]
source = "history.csv"
target = "churned"
positive = "yes"
id = "customer"
segments = ["contract"]

[validation]
repeats = 15  # few, to keep the demo short

[production]
source = "incoming/*.csv"
labels = "labels/*.csv"
window = 500
"""


class Subscribers:
    """Each call gives new customers. With a rival about, price drives them away, whatever their contract."""

    def __init__(self, seed: int = 0) -> None:
        self._random = np.random.default_rng(seed)
        self._count = 0

    def __call__(self, rows: int, *, rival: bool = False) -> pd.DataFrame:
        random = self._random
        contract = random.choice(["monthly", "yearly", "two years"], rows, p=[0.5, 0.3, 0.2])
        months, price = random.integers(1, 73, rows), random.normal(65, 20, rows).clip(15).round(2)
        calls, usage = random.poisson(1.2, rows), random.gamma(4, 5, rows).round(1)
        risk = -0.9 + 0.35 * calls - 0.03 * (usage - 20)
        if rival:
            risk += 0.06 * (price - 70) - 0.005 * months + 0.3 * (contract == "monthly")
        else:
            risk += 0.008 * (price - 65) - 0.04 * months + 1.6 * (contract == "monthly")
        self._count += rows
        return pd.DataFrame(
            {
                "customer": [f"C{number:06}" for number in range(self._count - rows, self._count)],
                "contract": contract,
                "months": months,
                "price": price,
                "support_calls": calls,
                "usage_gb": np.where(random.random(rows) < 0.03, np.nan, usage),
                "churned": np.where(random.random(rows) < expit(risk), "yes", "no"),
            }
        )
