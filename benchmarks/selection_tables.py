"""The default selection on every table, and its winner against scikit-learn's default gradient boosting."""

import argparse
import time
from pathlib import Path

from sklearn import ensemble

from selection_data import catalogue, load
from truegauge.config.project import Settings
from truegauge.config.validation import ValidationSettings
from truegauge.models.recipe import Recipe
from truegauge.selection.candidates import build_estimator
from truegauge.selection.outcome import Selection
from truegauge.selection.select import run_selection
from truegauge.validation.comparison import compare_validations
from truegauge.validation.engine import run
from truegauge.validation.outcome import Validation
from truegauge.validation.plan import make_plan

PEERS = ("HistGradientBoosting", "GradientBoosting")


def rematch(selection: Selection) -> list[Validation]:
    """The winner and the peers on fresh folds, so that the winner has no luck to carry over."""
    data, schema = selection.dataset, selection.dataset.schema
    technique = ValidationSettings(technique="kfold(10)" if len(data) <= 5000 else "kfold(5)")
    plan = make_plan(data.y, schema.task, technique, seed=1)
    kind = "Classifier" if schema.classes else "Regressor"
    peers = [Recipe(candidate=name, estimator=getattr(ensemble, name + kind)()) for name in PEERS]
    estimators = [build_estimator(recipe, schema) for recipe in (selection.model.recipe, *peers)]
    return [
        run(each, data.X, data.y, plan, [selection.metric], n_classes=len(schema.classes))
        for each in estimators
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data sets")
    parser.add_argument("--tables", help="comma-separated names; by default all")
    parser.add_argument("--repeats", type=int, help="bootstrap rounds, for a quicker run than the defaults")
    arguments = parser.parse_args()
    print(f"| Table | Rows | CPU s | Winner | Metric | Ours | {' | '.join(PEERS)} | Findings |")
    print("| --- " * 9 + "|")
    for name in arguments.tables.split(",") if arguments.tables else catalogue(arguments.data):
        dataset, start = load(arguments.data, name), time.process_time()
        selection = run_selection(
            dataset, Settings.parse(validation={"n_jobs": 1, "repeats": arguments.repeats})
        )
        seconds, metric = time.process_time() - start, selection.metric
        ours, *peers = rematch(selection)
        words = {"better": " (we are better)", "worse": " (**we are worse**)", "inconclusive": ""}
        theirs = " | ".join(
            f"{peer[metric.name].value:.3f}{words[compare_validations(ours, peer, metric).verdict]}"
            for peer in peers
        )
        found = ", ".join(dict.fromkeys(finding.code for finding in selection.findings))
        print(
            f"| {name} | {len(dataset):,} | {seconds:.0f} | {selection.winner.name} | {metric.label} "
            f"| {ours[metric.name].value:.3f} | {theirs} | {found} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
