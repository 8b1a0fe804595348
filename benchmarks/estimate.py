"""The estimate before labels come, beside the latest labelled windows and NannyML's CBPE and DLE.

python benchmarks/estimate.py [--data FOLDER] [--streams NAMES] [--nannyml PYTHON] [--cache FOLDER]
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd

from frozen_models import Frozen, frozen
from streams import HELD_OUT, STREAMS, TUNED_ON, add_options, table
from truegauge.lifecycle.policy.state import State
from truegauge.metrics.registry import get_metric
from truegauge.metrics.score import score
from truegauge.monitoring.estimates.estimate import Estimator
from truegauge.monitoring.estimates.track_record import Checked
from truegauge.monitoring.samples import Sample, together

DELAY = 4  # further windows that are scored before a window's labels come, as in `replay --label-delay`
# Beside each stream's own metric. NannyML has no Brier score, so those streams meet it on AUC.
OTHERS = {"binary": ["f1", "roc_auc"], "multiclass": ["f1_macro"], "regression": ["rmse", "r2"]}
PEER_NAMES = {
    "accuracy": "accuracy",
    "roc_auc": "roc_auc",
    "f1": "f1",
    "f1_macro": "f1",
    "mae": "mae",
    "rmse": "rmse",
}
# NannyML pins old libraries, so it runs in an interpreter of its own.
NANNYML = """
import json, sys, nannyml, pandas
job = json.load(sys.stdin)
reference, rows = (pandas.read_csv(job[name]) for name in ("reference", "rows"))
common = dict(y_pred="answer", y_true="truth", metrics=job["metrics"], chunk_number=1)
if job["task"] == "regression":
    peer = nannyml.DLE(feature_column_names=[name for name in rows if name[0] == "x"], **common)
else:
    shares = {int(name[1:]): name for name in rows if name[0] == "p"}
    binary = job["task"] == "binary"
    kind = "classification_" + job["task"]
    peer = nannyml.CBPE(y_pred_proba="p1" if binary else shares, problem_type=kind, **common)
peer.fit(reference)
found = {name: [] for name in job["metrics"]}
for _, window in rows.drop(columns="truth").groupby("window"):
    result = peer.estimate(window.reset_index(drop=True)).filter(period="analysis").to_df()
    for name in found:
        found[name].append(float(result[name]["value"].iloc[-1]))
print(json.dumps(found))
"""


def ours(model: Frozen, metric):
    """For each window: the real score, the mean of the last four labelled ones, the estimate and its band."""
    windows, reference = model.windows(), model.reference()
    real = [score(metric, window.predictions).value for window in windows]
    thinned = [window.thinned() for window in windows]
    offline = score(metric, reference.predictions).value
    states = [
        State(),
        *(state for state, _ in model.decisions(model.card, model.readings(model.predictions))),
    ]
    estimates, rows = [], []
    for at, window in enumerate(windows):
        labelled = max(at - DELAY, 0)
        known = zip(estimates[:labelled], real, strict=False)
        past = [Checked(*pair) for pair in known if not isinstance(pair[0], str) and np.isfinite(pair[1])]
        fallen = states[labelled].fallen(range(1, labelled + 1))
        estimator = Estimator(metric, reference, thinned[:labelled], fallen)
        estimates.append(made := estimator.estimate(thinned[at], len(window), past))
        latest = [offline] * 4 + [value for value in real[:labelled] if np.isfinite(value)]
        band = [np.nan] * 3 if isinstance(made, str) else [made.value, made.low, made.high]
        rows.append([real[at], np.mean(latest[-4:]), *band])
    return pd.DataFrame(rows, columns=["real", "latest", "value", "low", "high"])


def as_frame(sample: Sample) -> pd.DataFrame:
    frame = sample.columns.set_axis([f"x{at}" for at in range(sample.columns.shape[1])], axis=1)
    if sample.predictions.probabilities is not None:
        frame = pd.DataFrame(sample.predictions.probabilities).add_prefix("p")
    return frame.assign(answer=sample.predictions.predicted, truth=sample.predictions.truth)


def peer(python: str, model: Frozen, metrics: list[str]) -> dict[str, list[float]]:
    windows, names = model.windows(), {name: PEER_NAMES[name] for name in metrics if name in PEER_NAMES}
    numbers = np.repeat(np.arange(len(windows)), [len(window) for window in windows])
    with tempfile.TemporaryDirectory() as folder:
        job = {name: f"{folder}/{name}.csv" for name in ("reference", "rows")}
        as_frame(model.reference()).to_csv(job["reference"], index=False)
        as_frame(together(windows)).assign(window=numbers).to_csv(job["rows"], index=False)
        job |= {"task": model.rows.schema.task, "metrics": list(names.values())}
        quiet = os.environ | {"NML_DISABLE_USAGE_LOGGING": "1", "PYTHONPATH": ""}
        done = subprocess.run(
            [python, "-W", "ignore", "-c", NANNYML],
            input=json.dumps(job),
            text=True,
            env=quiet,
            capture_output=True,
        )
    if done.returncode:
        print(f"NannyML failed: {done.stderr.strip().splitlines()[-1]}")
        return {}
    found = json.loads(done.stdout.splitlines()[-1])
    return {name: found[theirs] for name, theirs in names.items()}


def figures(frame: pd.DataFrame) -> dict[str, float]:
    frame = frame[frame.real.notna()]
    error, latest = ((frame[name] - frame.real).abs() for name in ("value", "latest"))
    theirs = (frame.peer - frame.real).abs().dropna()
    return {
        "windows": len(frame),
        "error": error.mean(),
        "width": (frame.high - frame.low).mean(),
        "inside": frame.real.between(frame.low, frame.high).sum(),  # a missing estimate counts as a miss
        "to latest": error.mean() / latest.mean() if latest.any() else np.nan,
        "to peer": error[theirs.index].mean() / theirs.mean() if theirs.any() else np.nan,
    }


def ratio(values: pd.Series) -> str:
    return f"{geometric_mean(values.dropna()):.2f}" if values.notna().any() else "-"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    parser.add_argument("--nannyml", help="a Python interpreter that has NannyML")
    parser.add_argument("--cache", type=Path)
    options = parser.parse_args()
    rows = []
    for name in options.streams.split(","):
        model = frozen(name, options.data, options.cache)
        task = model.rows.schema.task
        metrics = list(dict.fromkeys([STREAMS[name].metric, *OTHERS[task]]))
        theirs = peer(options.nannyml, model, metrics) if options.nannyml else {}
        for at, metric in enumerate(metrics):
            frame = ours(model, get_metric(metric, task)).assign(peer=theirs.get(metric, np.nan))
            group = "own metric" if at == 0 else "F1" if metric == "f1" else "other metrics"
            if frame.real.nunique() > 1:  # bank's model never predicts a positive, so its F1 is always 0
                rows.append({"stream": name, "metric": metric, "group": group} | figures(frame))
    found = pd.DataFrame(rows)

    ratios = ["Error / last four's", "Error / NannyML's"]
    table(
        "Each stream",
        ["Stream", "Metric", "Windows", "Mean error", "Band's width", "In the band", *ratios],
        [
            [
                *(row.stream, row.metric, row.windows, f"{row.error:.3g}", f"{row.width:.3g}"),
                f"{row.inside / row.windows:.0%}",
                *(ratio(pd.Series([row[name]])) for name in ("to latest", "to peer")),
            ]
            for _, row in found.iterrows()
        ],
    )
    halves = {"tuned on": TUNED_ON, "held out": HELD_OUT, "all": list(STREAMS)}
    table(
        "Geometric means",
        ["Streams", "Metrics", *ratios, "Worst against the last four", "In the band", "Width / error"],
        [
            [
                *(half, group, ratio(part["to latest"]), ratio(part["to peer"])),
                f"{part['to latest'].max():.2f}",
                f"{part.inside.sum() / part.windows.sum():.1%}",
                ratio(part.width / part.error),
            ]
            for half, names in halves.items()
            for group, part in found[found.stream.isin(names)].groupby("group", sort=False)
        ],
    )


if __name__ == "__main__":
    main()
