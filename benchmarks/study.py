"""The study of docs/study.md, and its tables: python benchmarks/study.py [--data FOLDER]

FOLDER holds defects/index.csv. The run resumes after an interruption; --finished prints the tables for
the repetitions that are there already, and runs nothing.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from data_folder import DATA
from study_ranks import draw_ranks, rank_intervals, resampled
from truegauge.auditing.design import TWELVE, AuditDesign, AuditSettings
from truegauge.auditing.repetitions import Finished
from truegauge.auditing.tally import log_ratios, overall, relative, tally
from truegauge.config.selection import SelectionSettings
from truegauge.config.validation import ValidationSettings
from truegauge_tasks.commands.audit import design_study, run_resumably
from truegauge_tasks.commands.checkpoints import Checkpoint

# The first system of each of the six sources.
FOREST_SYSTEMS = ["JM1", "camel-1.2", "eclipse-2.0", "eclipse34_debug", "jdt", "prop-1"]
OUT_OF_SAMPLE = "bootstrap_oos(100)"
HOLDOUTS = ["holdout(0.5)", "holdout(0.7)"]
QUANTITIES = ("bias", "variance")
ROUNDS = 2_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--repetitions", type=int, default=100)
    parser.add_argument("--forest-repetitions", type=int, default=10)
    parser.add_argument("--checkpoints", type=Path, default=Path(".truegauge/audit"))
    parser.add_argument("--n-jobs", type=int, default=-1)
    parser.add_argument("--finished", action="store_true")
    parser.add_argument("--picture", type=Path, help="where to save the picture of the ranks")
    options = parser.parse_args()

    folder = options.data / "defects"
    batched = design_study(
        folder,
        AuditSettings(repetitions=options.repetitions),
        SelectionSettings(candidates=("naive_bayes", "logistic")),
    )
    # Forests are fitted one by one, and the four bootstraps share their fits. The others do not.
    techniques = tuple(name for name in TWELVE if not name.startswith(("repeated", "leave_one_out")))
    forest = design_study(
        folder,
        AuditSettings(epv=(3,), techniques=techniques, repetitions=options.forest_repetitions),
        SelectionSettings(candidates=("random_forest",), params={"random_forest": {"n_estimators": 25}}),
        only=FOREST_SYSTEMS,
    )
    finished = {**run(batched, options), **run(forest, options)}
    results = pd.concat([tally(case, each) for case, each in finished.items()], ignore_index=True)
    by_case = [resampled(each) for each in finished.values()]
    draws = {quantity: np.concatenate([each[quantity] for each in by_case]) for quantity in QUANTITIES}

    by_forest = results["candidate"] == "random_forest"
    shared = results["dataset"].isin(FOREST_SYSTEMS) & results["technique"].isin(techniques)
    parts = {
        "Naive Bayes and logistic regression, EPV 3": results[~by_forest & (results["epv"] == 3)],
        "Naive Bayes and logistic regression, EPV 10": results[~by_forest & (results["epv"] == 10)],
        "Random forest, EPV 3": results[by_forest],
        "All three classifiers, EPV 3": results[shared & (results["epv"] == 3)],
    }
    ranks = {
        title: {each: rank_intervals(part, each, draws[each][part.index]) for each in QUANTITIES}
        for title, part in parts.items()
    }
    for title, part in parts.items():
        show_ranking(title, part, ranks[title])
    if options.picture:
        draw_ranks(ranks).savefig(options.picture, dpi=110)
    show_by_metric(results[~by_forest])
    show_coverage(results[~by_forest])
    show_signed(results[shared & (results["epv"] == 3) & (results["metric"] == "roc_auc")])


def run(design: AuditDesign, options: argparse.Namespace) -> Finished:
    if options.finished:
        count = min(len(Checkpoint.of(case, options.checkpoints).load()) for case in design.cases)
        if count < 2:
            sys.exit(f"Too few repetitions in {options.checkpoints}. Run without --finished first.")
        design = AuditDesign(tuple(replace(case, repetitions=count) for case in design.cases))
    return run_resumably(
        design.cases,
        options.checkpoints,
        ValidationSettings(n_jobs=options.n_jobs),
        tell=lambda text: print(text, file=sys.stderr),
    )


def excess(results: pd.DataFrame, quantity: str) -> pd.Series:
    """How much more than the best technique, with a 95% interval from resampling the systems."""
    logs = log_ratios(results, quantity).groupby([results["dataset"], results["technique"]]).mean().unstack()
    multiples = relative(results, quantity)
    gaps = logs.sub(logs[multiples.idxmin()], axis=0)[multiples.index].to_numpy()
    drawn = np.random.default_rng(0).integers(len(gaps), size=(ROUNDS, len(gaps)))
    ends = np.exp(np.quantile(np.nanmean(gaps[drawn], axis=1), [0.025, 0.975], axis=0))
    texts = [
        "least" if value == 1 else f"{value - 1:+,.0%} ({100 * (low - 1):,.0f} to {100 * (high - 1):,.0f})"
        for value, low, high in zip(multiples, *ends, strict=True)
    ]
    return pd.Series(texts, multiples.index)


def show_ranking(title: str, results: pd.DataFrame, ranks: dict[str, pd.DataFrame]) -> None:
    """A group is a Scott-Knott ESD rank, and the balance is the mean of those within the systems."""
    groups, columns = overall(results), {}
    for quantity in QUANTITIES:
        name = quantity.capitalize()
        columns[f"{name} rank"] = ranks[quantity].apply("{0[rank]} ({0[low]} to {0[high]})".format, axis=1)
        columns[f"{name} group"] = groups[f"{quantity}_rank"].astype(str)
        columns[name] = excess(results, quantity)
    balance = results.groupby("technique")[["bias_rank", "variance_rank"]].mean().mean(axis=1)
    columns["Balance"] = balance.map("{:.2f}".format)
    columns["Undefined"] = groups["undefined_share"].map("{:.1%}".format)
    table = pd.DataFrame(columns).loc[ranks["bias"].sort_values("rank").index]
    counts = " and ".join(map(str, results["repetitions"].unique()))
    show(
        f"{title} ({results['dataset'].nunique()} systems, {counts} repetitions)",
        ["Technique", *table.columns],
        [[f"`{name}`", *row] for name, row in table.iterrows()],
    )


def show_by_metric(results: pd.DataFrame) -> None:
    rows = []
    for (epv, metric), part in results.groupby(["epv", "metric"]):
        bias, variance = relative(part, "bias"), relative(part, "variance")
        spans = [
            f"{each[HOLDOUTS].min() - 1:+,.0%} to {each[HOLDOUTS].max() - 1:+,.0%}"
            for each in (bias, variance)
        ]
        least = [f"`{each.idxmin()}`" for each in (bias, variance)]
        rows.append([f"{epv:g}", metric, least[0], excess(part, "bias")[OUT_OF_SAMPLE], least[1], *spans])
    header = [
        "EPV", "Metric", "Least biased", "Bias of `bootstrap_oos`", "Steadiest",
        "Bias of the two holdouts", "Their variance",
    ]  # fmt: skip
    show("By metric (naive Bayes and logistic regression)", header, rows)


def show_coverage(results: pd.DataFrame) -> None:
    shares = results.groupby(["technique", "epv"], sort=False)["coverage"].mean().unstack(sort=False).dropna()
    rows = [[f"`{name}`", *row.map("{:.0%}".format)] for name, row in shares.iterrows()]
    header = ["Technique", *(f"EPV {epv:g}" for epv in shares.columns)]
    show("Coverage of the 95% intervals (naive Bayes and logistic regression)", header, rows)


def show_signed(results: pd.DataFrame) -> None:
    groups = results.groupby(["technique", "candidate"], sort=False)["signed_bias"]
    cells = (groups.mean().map("{:+.3f}".format) + groups.sem().map(" ± {:.3f}".format)).unstack(sort=False)
    rows = [[f"`{name}`", *row] for name, row in cells.iterrows()]
    show("Estimated minus true AUC (the forest's systems, EPV 3)", ["Technique", *cells.columns], rows)


def show(title: str, header: list[str], rows: list[list[str]]) -> None:
    print(f"### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print()


if __name__ == "__main__":
    main()
