"""The whole loop on simulated customers, through the same flows as any project."""

from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

from truegauge.arrays import Progress
from truegauge.data.table import Table
from truegauge.experiments.analysis import ABTest
from truegauge.experiments.api import ab_test
from truegauge.experiments.assignment import assign_arms
from truegauge_flows.demo_data import PROJECT_FILE, Subscribers
from truegauge_flows.evaluate import Evaluation, evaluate_flow
from truegauge_flows.local.prefect_server import run_flow
from truegauge_flows.monitor import Monitoring, monitor_flow
from truegauge_tasks.project import FILE_NAME, load_project
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.versions import stored

_WEEK = 500


class Demo:
    def __init__(self, folder: Path) -> None:
        for name in ("incoming", "labels"):
            (folder / name).mkdir(parents=True)
        (folder / FILE_NAME).write_text(PROJECT_FILE)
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
