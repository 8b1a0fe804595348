"""The whole loop on simulated customers, through the same flows as any project."""

from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from truegauge.arrays import Progress
from truegauge.data.table import Table
from truegauge.experiments.analysis import ABTest
from truegauge.experiments.api import ab_test
from truegauge.experiments.assignment import assign_arms
from truegauge_flows.evaluate import Evaluation, evaluate_flow
from truegauge_flows.local.prefect_server import run_flow
from truegauge_flows.monitor import Monitoring, monitor_flow
from truegauge_tasks.project import FILE_NAME, load_project
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.versions import stored

_WEEK = 500
_PROJECT_FILE = """\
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


class Demo:
    def __init__(self, folder: Path) -> None:
        for name in ("incoming", "labels"):
            (folder / name).mkdir(parents=True)
        (folder / FILE_NAME).write_text(_PROJECT_FILE)
        self.project = load_project(folder)
        self._subscribers, self._weeks = Subscribers(), count(1)

    def evaluate(self, progress: Progress) -> Evaluation:
        self._subscribers(5000).to_csv(self.project.folder / "history.csv", index=False)
        return run_flow(evaluate_flow, Workspace(self.project, progress))

    def run_for(self, weeks: int, progress: Progress, *, rival: bool) -> Monitoring:
        for _ in range(weeks):
            name, rows = f"week-{next(self._weeks):02}.csv", self._subscribers(_WEEK, rival=rival)
            rows.drop(columns="churned").to_csv(self.project.folder / "incoming" / name, index=False)
            rows[["customer", "churned"]].to_csv(self.project.folder / "labels" / name, index=False)
        return run_flow(monitor_flow, Workspace(self.project, progress))

    def compare(self, old: int, new: int) -> ABTest:
        """Each new customer is scored by one of the two models. Which is right more often?"""
        rows, work = self._subscribers(4000, rival=True), Workspace(self.project)
        arms = assign_arms(rows["customer"], salt="demo", split={"old": 0.5, "new": 0.5})
        by_old, by_new = (
            stored.predictor(work, version).score(Table(rows)).predicted for version in (old, new)
        )
        right = np.where(arms == "new", by_new, by_old) == (rows["churned"] == "yes")
        log = pd.DataFrame({"customer": rows["customer"], "model": arms, "predicted_right": right})
        log.to_csv(self.project.folder / "ab-log.csv", index=False)
        return ab_test(log, arm="model", control="old", metrics="predicted_right", unit="customer")
