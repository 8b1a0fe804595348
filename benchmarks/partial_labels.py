"""The monitoring loop when only some rows get a label. Labels are hidden on real data, so the truth is known.

python benchmarks/partial_labels.py [declined] [undeclined] [--tables bank,hotel] [--seeds 4]
"""

from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import streams
from data_folder import DATA
from truegauge.comparison.difference import harm
from truegauge.config.project import Settings
from truegauge.data.build import build_dataset
from truegauge.data.dataset import Dataset
from truegauge.data.labels import texts_of
from truegauge.lifecycle.memory.project import MemoryProject
from truegauge.lifecycle.policy.evidence import PromotedByHand
from truegauge.lifecycle.policy.state import State
from truegauge.lifecycle.replay.simulation import as_cells
from truegauge.lifecycle.retraining import challenge
from truegauge.lifecycle.retraining.fits import Fits
from truegauge.lifecycle.retraining.timeline import Timeline
from truegauge.lifecycle.steps.health import label_overdue_rows
from truegauge.metrics.registry import get_metric
from truegauge.metrics.score import score

# Constants were chosen on elec2, bank, postgres and mammography.
TABLES = ["hotel", "jdt", "census", "mammography"]
HISTORY, WINDOW, METRIC = 4000, 500, get_metric("roc_auc")
DECLINED_WINDOWS, YEAR, WINDOWS_PER_RUN = 12, 52, 13
COLUMNS = ["table", "case", "in_order", "warned", "alarm", "promoted", "worse"]

Chances = Callable[[np.ndarray], np.ndarray]  # from the champion's scores


def load(name: str, data: Path) -> Dataset:
    if name == "mammography":
        [file] = data.glob("tables/mammography.*")
        frame = pd.read_csv(file, names=[*"abcdef", "calcified"])
        return build_dataset(frame, Settings.parse(data={"target": "calcified", "positive": "'1'"}).data)
    rows = streams.load(name, data)[0].dataset
    schema = rows.schema.model_copy(update={"id": None, "time": (), "time_kind": None})
    return replace(rows, schema=schema, ids=None, times=None)


class Scene:
    """A first model, and the rows that follow. They keep their order, or are shuffled."""

    def __init__(self, rows: Dataset, seed: int, *, in_order: bool) -> None:
        self.random, self.in_order = np.random.default_rng(seed), in_order
        rows = rows if in_order else rows.take(self.random.permutation(len(rows)))
        self.history = replace(rows.take(slice(HISTORY)), source_rows=np.arange(HISTORY))
        self.later = rows.take(slice(HISTORY, None))
        self.settings = Settings.parse(
            selection={"metric": METRIC.name, "candidates": ["logistic"]},
            validation={"technique": "kfold(5)", "n_jobs": 1},
            retrain={"trials": 1},
        )
        past = Timeline.of(self.history)
        selection = Fits().selection(past, range(HISTORY), self.settings)
        self.first = challenge.from_selection(selection, past, None, State(), self.settings)
        self.scores = self.first.model.predict(self.later).outputs[:, 1]

    def project(self, production: dict[str, object], retrain: dict[str, object]) -> MemoryProject:
        settings = self.settings.updated(
            production={"window": WINDOW, "metrics": [METRIC.name]} | production,
            retrain=self.settings.retrain.updated(**retrain),
        )
        project = MemoryProject(settings, self.history, as_cells(self.history), Fits())
        project.offer(self.first)
        project.cycle.tell(PromotedByHand(version=1, card=self.first.offer.card))
        return project

    def by_default(self) -> dict[str, object]:
        return {"label_default": self.history.schema.classes[0], "label_deadline": "1h"}

    def run(self, project: MemoryProject, rows: Dataset, chances: Chances) -> None:
        """Under `label_default`, only positives are reported."""
        champion = project.versions.predictor(project.cycle.production().champion)
        chance = chances(champion.predict(rows).outputs[:, 1])
        table, start = as_cells(rows), project.log.count()
        project.deliver(replace(table, cells=table.cells.assign(chance=chance)), "rows")
        known = self.random.random(len(rows)) < chance
        if project.cycle.settings.production.label_default:
            known &= rows.y == 1
        project.log.label(start + np.flatnonzero(known), texts_of(rows.y[known], rows.schema))
        project.now += 7200
        label_overdue_rows(project.cycle)
        project.monitor()
        project.retrain()

    def outcome(self, project: MemoryProject, unseen: Dataset | None = None) -> list[bool]:
        """A promoted model is worse if it falls short of the first by more than the gate allows."""
        actions = [action for _, action in project.journal.actions]
        promoted = [each.version for each in actions if each.kind == "promote" and each.version != 1]
        worse = False
        if unseen is not None and promoted:
            models = [project.versions.predictor(version or 1) for version in (1, *promoted)]
            old, *new = (score(METRIC, model.predict(unseen)).value for model in models)
            worse = old - min(new) > harm(METRIC, old, self.settings.alarm.tolerance)
        warned = any(each.kind == "warning" and "on the prediction" in each.reason for each in actions)
        return [self.in_order, warned, any(each.kind == "alarm" for each in actions), bool(promoted), worse]


def declined(scene: Scene) -> Iterator[list[object]]:
    """Scores above a fixed threshold are declined, and a refresh is due every fourth window."""
    live = min(DECLINED_WINDOWS * WINDOW, len(scene.later) - 1000)
    unseen = scene.later.take(slice(live, live + 10_000))
    for share in (0.03, 0.1):
        threshold = np.quantile(scene.scores[:live], 1 - share)
        for case, production in (("no label", {}), ("label_default", scene.by_default())):
            project = scene.project(production, {"refresh": 4})
            for start in range(0, live, WINDOW):
                rows = scene.later.take(slice(start, min(start + WINDOW, live)))
                scene.run(project, rows, lambda scores, top=threshold: 1.0 * (scores <= top))
            yield [f"top {share:.0%} declined, {case}", *scene.outcome(project, unseen)]


def undeclined(scene: Scene) -> Iterator[list[object]]:
    """A year without retraining. Rows that have no order are drawn with replacement, so it is healthy."""
    top = np.quantile(scene.scores, 0.9)
    sparse, given = {"window": 1000}, {"window": 1000, "label_chance": "chance"}
    cases: dict[str, tuple[dict[str, object], Chances]] = {
        "all labelled, with label_default": (scene.by_default(), np.ones_like),
        "a random tenth, no chances": (sparse, lambda scores: np.full(len(scores), 0.1)),
        "a random tenth, with chances": (given, lambda scores: np.full(len(scores), 0.1)),
        "a tenth, chosen by score, with chances": (given, lambda scores: np.where(scores > top, 0.37, 0.07)),
    }
    for case, (production, chances) in cases.items():
        project = scene.project(production, {"on_alarm": False})
        size = int(project.cycle.settings.production.window)
        order = np.arange(min(len(scene.later), YEAR * size))
        if not scene.in_order:
            order = scene.random.integers(len(scene.later), size=YEAR * size)
        for start in range(0, len(order), WINDOWS_PER_RUN * size):
            scene.run(project, scene.later.take(order[start : start + WINDOWS_PER_RUN * size]), chances)
        yield [case, *scene.outcome(project)]


def main() -> None:
    parts = {"declined": declined, "undeclined": undeclined}
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--tables", default=",".join(TABLES))
    parser.add_argument("--seeds", type=int, default=6)
    options = parser.parse_args()
    results = []
    for name in options.tables.split(","):
        rows = load(name, options.data)
        for seed in range(options.seeds):
            scene = Scene(rows, seed, in_order=seed == 0 and name != "mammography")
            found = [[name, *result] for part in options.parts for result in parts[part](scene)]
            print(*found, sep="\n", flush=True)
            results += found
    runs = pd.DataFrame(results, columns=COLUMNS).drop(columns="table").assign(runs=1)
    totals = runs.groupby(["case", "in_order"]).sum().reset_index()
    streams.table("Runs in which each happened", list(totals), totals.to_numpy().tolist())


if __name__ == "__main__":
    main()
