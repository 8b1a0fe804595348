"""Planted breaks that are named, and untouched windows that are called broken, on real streams.

python benchmarks/breaks.py [--data FOLDER] [--streams NAMES] [--evidently PYTHON] [--replays] [--misses]
"""

import argparse
import json
import pickle
import subprocess
import time
from copy import deepcopy
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd

from streams import HELD_OUT, STREAMS, TUNED_ON, add_options, load, table
from truegauge.data.identity import changed_cells
from truegauge.lifecycle.replay.simulation import cut, simulate
from truegauge.lifecycle.retraining import challenge
from truegauge.lifecycle.retraining.fits import Fits
from truegauge.lifecycle.steps import columns as column_step
from truegauge.metrics.registry import get_metric
from truegauge.monitoring.columns.inspection import Broke, Inspector

WINDOW, HOLD, PLANTED, FOR_EVIDENTLY = 500, 6, 30, 2
KINDS = (
    "blank",
    "half blank",
    "new codes",
    "x100",
    "x12",
    "/100",
    "-999",
    "stuck",
    "all usual value",
    "swapped",
)
EVIDENTLY = """
import json, os, pickle, sys, warnings
os.environ["DO_NOT_TRACK"] = "1"
warnings.simplefilter("ignore")
from evidently import Report
from evidently.presets import DataDriftPreset
import pandas as pd
(reference, *windows), found = map(pd.DataFrame, pickle.load(sys.stdin.buffer)), []
for window in windows:
    try:
        report = Report([DataDriftPreset()], include_tests=True)
        tests = report.run(window.astype(reference.dtypes), reference).dict()["tests"]
    except Exception:
        found.append(None)
        continue
    failed = [test["metric_config"]["params"] for test in tests if str(test["status"]).endswith("FAIL")]
    found.append([params.get("column", "") for params in failed])
print(json.dumps(found))
"""


def longest_run(column):
    return column.ne(column.shift()).cumsum().value_counts().max()


def planted(rows, kind, sparse, random):
    """The rows with a fault, and its columns. None if it would change under 5% of the cells."""
    numeric = [name for name in rows if rows[name].dtype.kind == "f"]
    worded = [name for name in rows if name not in numeric]
    choices = {
        "new codes": worded,
        "stuck": [name for name in rows if name not in sparse and rows[name].nunique() > 2],
        # Where that value has lasted 200 rows before, 500 rows of it cannot be told from sound ones.
        "all usual value": [name for name in sparse if sparse[name][1] < 200],
    }.get(kind, list(rows) if kind in ("blank", "half blank", "swapped") else numeric)
    if not choices:
        return None
    name = random.choice(choices)
    column, half = rows[name], random.random(len(rows)) < 0.5
    if kind == "swapped":
        alike = [other for other in (numeric if name in numeric else worded) if other != name]
        changes = {name: rows[other := random.choice(alike)], other: column} if alike else {name: column}
    else:
        change = {
            "blank": lambda: column.mask(np.ones(len(rows), bool)),
            "half blank": lambda: column.mask(half),
            "new codes": lambda: "v2_" + column,
            "x100": lambda: column * 100,
            "x12": lambda: column * 12,
            "/100": lambda: column / 100,
            "-999": lambda: column.mask(half, -999.0),
            "stuck": lambda: pd.Series(column.dropna().iloc[0], column.index, column.dtype),
            "all usual value": lambda: pd.Series(sparse[name][0], column.index, column.dtype),
        }[kind]
        changes = {name: change()}
    changed = (changes[name] != column) & ~(changes[name].isna() & column.isna())
    return (rows.assign(**changes), set(changes)) if changed.mean() >= 0.05 else None


def follow(inspector, X, stop):
    first = inspector.needs_rows_from
    return inspector.inspect(X.iloc[first:stop], first)


def measure(name, data):
    """Rows arrive a window at a time. A fault begins at any row, and has 500 rows to be named in."""
    everything = load(name, data)[0].dataset.X
    past = min(len(everything) // 3, 14 * WINDOW)
    history, X = everything[:past], everything[past:].reset_index(drop=True)
    inspector, random = Inspector(), np.random.default_rng(0)
    inspector.learn(history)
    states, untouched, began = [], [], {}
    for window, stop in enumerate(range(WINDOW, len(X) + 1, WINDOW)):
        states.append(deepcopy(inspector))
        broke = [event for event in follow(inspector, X, stop) if isinstance(event, Broke)]
        began |= {event.column: window for event in broke}
        standing = {column for column, state in inspector.columns.items() if state.broken}
        called = sorted(standing | {event.column for event in broke})
        what = [f"{event.column} {event.kind}" for event in broke]
        untouched.append(
            {"stream": name, "called": bool(called), "what": what, "rows": X[stop - WINDOW : stop]}
        )
        inspector.accept(column for column in standing if window - began[column] >= HOLD)

    faults = []
    shares = {column: history[column].value_counts(normalize=True) for column in history}
    sparse = {
        column: (each.index[0], longest_run(history[column]))
        for column, each in shares.items()
        if each.iloc[0] >= 0.8
    }
    for kind in KINDS:
        for _ in range(PLANTED):
            start = int(random.integers(len(states) * WINDOW - WINDOW))
            fault = planted(X[start : start + WINDOW], kind, sparse, random)
            inspector = deepcopy(states[start // WINDOW])
            if fault is None or any(inspector.columns[column].broken for column in fault[1]):
                continue
            broken = pd.concat([X[:start], fault[0]])
            events = follow(inspector, broken, (start // WINDOW + 1) * WINDOW) + follow(
                inspector, broken, len(broken)
            )
            named = [event for event in events if isinstance(event, Broke) and event.column in fault[1]]
            off = abs(named[0].start - start) if named else np.nan
            faults.append(
                {
                    "stream": name,
                    "kind": kind,
                    "columns": fault[1],
                    "named": bool(named),
                    "off": off,
                    "rows": fault[0],
                }
            )
    return history, pd.DataFrame(untouched), pd.DataFrame(faults)


def by_evidently(python, history, untouched, faults):
    """Its default drift report against the history, on a sample of the same windows."""
    some = (
        untouched.iloc[:: max(len(untouched) // (5 * FOR_EVIDENTLY), 1)],
        faults.groupby("kind").head(FOR_EVIDENTLY),
    )
    job = pickle.dumps([rows.to_dict("list") for rows in (history, *some[0].rows, *some[1].rows)])
    found = json.loads(
        subprocess.run([python, "-c", EVIDENTLY], input=job, capture_output=True, check=True).stdout
    )
    quiet, planted = found[: len(some[0])], found[len(some[0]) :]
    # A report that raises an error has noticed something, so that counts for it.
    named = [
        failed is None or bool(columns & set(failed))
        for columns, failed in zip(some[1]["columns"], planted, strict=True)
    ]
    return (
        some[0].assign(
            any_column=[failed != [] for failed in quiet], dataset=["" in (failed or ()) for failed in quiet]
        ),
        some[1].assign(theirs=named),
    )


def promotions(name, data):
    """Replays with `refresh = 2` and a break of 1 to `hold` windows. Did any champion learn from it?"""
    history, settings = load(name, data, "linear")
    size, random = STREAMS[name].window, np.random.default_rng(0)
    rows = history.dataset.take(slice(26 * size))
    settings = settings.updated(retrain={"refresh": 2}, validation={"technique": "holdout", "n_jobs": 1})
    for kind in ("blank", "x100", "new codes", "stuck", "swapped"):
        start = int(random.integers(10 * size, 14 * size))
        broken = range(start, start + int(random.integers(1, HOLD + 1)) * size)
        fault = planted(rows.X[broken.start : broken.stop], kind, {}, random)
        if fault is None:
            continue
        X = pd.concat([rows.X[: broken.start], fault[0], rows.X[broken.stop :]])
        changed = np.flatnonzero(changed_cells(rows.X, X).any(axis=1))
        learned, told = [], []

        def describe(*arguments, real=column_step.describe, told=told, **options):
            told.append(real(*arguments, **options))
            return told[-1]

        def retrain(*arguments, real=challenge.retrain, changed=changed, learned=learned):
            challenger = real(*arguments)
            learned.append(np.isin(challenger.training.rows.source_rows, changed).sum())
            return challenger

        with patch.object(challenge, "retrain", retrain), patch.object(column_step, "describe", describe):
            timeline, metric = cut(replace(rows, X=X), settings, 8), get_metric(STREAMS[name].metric)
            outcome = simulate(timeline, metric, {"refresh": settings}, 0, Fits())[0]["refresh"]
        actions = [action for taken in outcome.actions.values() for action in taken]
        named = [each.matters for each in told if each.column in fault[1]]
        promoted = [
            learned[action.version - 2]
            for action in actions
            if action.kind == "promote" and action.version > 1
        ]
        verdict = "not named" if not named else "matters" if any(named) else "harmless"
        yield {
            "stream": name,
            "kind": kind,
            "verdict": verdict,
            "promotions": len(promoted),
            "most": max(promoted, default=0),
            "of": len(changed),
        }


def share(marks):
    return f"{marks.mean():.1%} of {len(marks):,}" if len(marks) else "none"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    parser.add_argument("--evidently", metavar="PYTHON", help="an interpreter that has Evidently")
    parser.add_argument("--replays", action="store_true", help="also replay streams with a break in them")
    parser.add_argument("--misses", action="store_true", help="list what was missed or falsely named")
    options = parser.parse_args()
    results = [measure(name, options.data) for name in options.streams.split(",")]
    untouched, faults = (pd.concat([result[part] for result in results]) for part in (1, 2))
    halves = {"Tuned on": TUNED_ON, "Held out": HELD_OUT, "All": TUNED_ON + HELD_OUT}

    def by_half(found, column):
        return [share(found[found.stream.isin(streams)][column]) for streams in halves.values()]

    rows = [[kind, *by_half(faults[faults.kind == kind], "named")] for kind in KINDS]
    rows += [["All kinds", *by_half(faults, "named")], ["Untouched windows", *by_half(untouched, "called")]]
    table("Called broken within 500 rows", ["", *halves], rows)
    print(f"\nThe first broken row is dated within {faults.off.quantile(0.9):.0f} rows in 90% of these.")
    if options.misses:
        print(
            faults[~faults.named]
            .assign(columns=lambda f: f["columns"].map(sorted).str.join("+"))
            .groupby(["kind", "stream"])["columns"]
            .agg(" ".join)
            .to_string(max_rows=None)
        )
        for stream, found in untouched.groupby("stream"):
            print(stream, share(found.called), found.what.sum())
    if options.replays:
        found = pd.DataFrame(
            each for name in options.streams.split(",") for each in promotions(name, options.data)
        )
        rows = [
            [verdict, len(runs), runs.promotions.sum(), (runs.most > 0).sum(), runs.most.max()]
            for verdict, runs in found.groupby("verdict")
        ]
        table(
            "Replays with a break",
            [
                "The break",
                "Replays",
                "Promotions",
                "Replays in which one learned broken rows",
                "Most such rows",
            ],
            rows,
        )
        if options.misses:
            print(found[(found.most > 0) & (found.verdict != "harmless")].to_string())
    if options.evidently:
        both = [by_evidently(options.evidently, *result) for result in results]
        quiet, planted = (pd.concat(parts) for parts in zip(*both, strict=True))
        rows = [
            [kind, share(found.named), share(found.theirs)]
            for kind, found in planted.groupby("kind", sort=False)
        ]
        rows.append(["All kinds", share(planted.named), share(planted.theirs)])
        rows.append(["Untouched: any column", share(quiet.called), share(quiet.any_column)])
        rows.append(["Untouched: the whole table", share(quiet.called), share(quiet.dataset)])
        table("Beside Evidently, on a sample", ["", "truegauge", "Evidently"], rows)
    print(f"\nCPU time: {time.process_time():.0f} s")


if __name__ == "__main__":
    pd.set_option("display.max_colwidth", None)
    main()
