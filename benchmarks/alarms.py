"""False alarms, delays and real declines for truegauge, NannyML and ADWIN, and the speed of monitoring.

python benchmarks/alarms.py [--data FOLDER] [--nannyml PYTHON] [--only PART]
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from river.drift import ADWIN
from scipy.signal import lfilter
from scipy.special import expit, ndtri
from sklearn import metrics as sk

import truegauge as tg
from alarm_episodes import REFERENCE, STREAMS, load_episodes
from data_folder import DATA
from truegauge.data.dataset import Dataset
from truegauge.data.schema import Schema
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.registry import get_metric
from truegauge.metrics.score import score_blocks
from truegauge.monitoring.columns.drift import make_profile
from truegauge.monitoring.windows.history import measure_windows

YEAR = 365
# NannyML pins old libraries, so it runs in an interpreter of its own.
NANNYML = """
import json, sys, numpy
from nannyml.thresholds import StandardDeviationThreshold
rule = StandardDeviationThreshold()  # the default of its PerformanceCalculator
print(json.dumps([rule.thresholds(numpy.array(values)) for values in json.load(sys.stdin)]))
"""


# Each detector takes series as (values, variances, metric name), and gives each one's alarming windows.
def ours(batch):
    return [np.flatnonzero(tg.detect_drop(x, v, metric=metric).alarms) for x, v, metric in batch]


def nannyml(python, batch):
    """Only its alerts on the worse side count."""
    references = json.dumps([x[:REFERENCE].tolist() for x, _, _ in batch])
    quiet = os.environ | {"NML_DISABLE_USAGE_LOGGING": "1"}
    limits = subprocess.check_output(
        [python, "-W", "ignore", "-c", NANNYML], input=references, text=True, env=quiet
    )
    found = []
    for (x, _, metric), (low, high) in zip(batch, json.loads(limits), strict=True):
        better = get_metric(metric).better
        outside = ((x < low) & (better != "lower")) | ((x > high) & (better != "higher"))
        found.append(REFERENCE + np.flatnonzero(outside[REFERENCE:]))
    return found


def adwin(batch):
    """In standard errors, since its bound assumes a unit scale, and checking at every window."""
    return [
        _adwin(get_metric(metric).distance(x)[:, None] / np.sqrt(v[:REFERENCE].mean()), clock=1)
        for x, v, metric in batch
    ]


def _adwin(losses, **options):
    """The windows in which it detects a change for the worse, from a row of losses per window."""
    detector, found = ADWIN(**options), []
    for window, row in enumerate(losses.tolist()):
        for loss in row:
            earlier = detector.estimation
            detector.update(loss)
            if detector.drift_detected and detector.estimation > earlier and window >= REFERENCE:
                found.append(window)
    return np.array(found, dtype=int)


def day_effects(rng, sd, ar):
    return sd * lfilter([np.sqrt(1 - ar**2)], [1, -ar], rng.normal(size=YEAR + 100))[100:]


def gaussian(rng, level=0.8, error=0.021, sd=0.0, ar=0.0, drop=0.0, at=YEAR):
    values = level + rng.normal(0, error, YEAR) + day_effects(rng, sd, ar) - drop * (np.arange(YEAR) >= at)
    return values, np.full(YEAR, error**2), "roc_auc"


def accuracy(rng, rows, sd=0.0, ar=0.0):
    values = rng.binomial(rows, np.minimum(0.99 + day_effects(rng, sd, ar), 1)) / rows
    return values, values * (1 - values) / rows, "accuracy"


def from_rows(rng, metric, rows, auc=0.8):
    """Values and variances as the product estimates them, from a calibrated model or heavy-tailed errors."""
    if metric == "rmse":
        predictions = Predictions(rng.standard_t(3, YEAR * rows), np.zeros(YEAR * rows))
    else:
        truth, gap = (rng.random(YEAR * rows) < 0.3).astype(int), np.sqrt(2) * ndtri(auc)
        chance = expit(gap * rng.normal(gap * truth) - gap**2 / 2 + np.log(0.3 / 0.7))
        predictions = Predictions(truth, chance > 0.5, np.column_stack([1 - chance, chance]), n_classes=2)
    scores = score_blocks([get_metric(metric)], predictions, np.arange(YEAR) * rows)[metric]
    return np.array([s.value for s in scores]), np.array([s.variance for s in scores]), metric


HEALTHY = {
    "AUC 0.80, independent windows": gaussian,
    "with day effects of 0.02, AR 0": partial(gaussian, sd=0.02),
    "with day effects of 0.02, AR 0.5": partial(gaussian, sd=0.02, ar=0.5),
    "with day effects of 0.02, AR 0.8": partial(gaussian, sd=0.02, ar=0.8),
    "with day effects of 0.02, AR 0.95": partial(gaussian, sd=0.02, ar=0.95),
    "with day effects of 0.04, AR 0.5": partial(gaussian, sd=0.04, ar=0.5),
    "Noisy AUC, standard error 0.10": partial(gaussian, error=0.1),
    "with day effects of 0.05, AR 0.5": partial(gaussian, error=0.1, sd=0.05, ar=0.5),
    "Accuracy 0.99 on 100 rows": partial(accuracy, rows=100),
    "Accuracy 0.99 on 500 rows": partial(accuracy, rows=500),
    "with day effects of 0.004, AR 0.5": partial(accuracy, rows=500, sd=0.004, ar=0.5),
    "AUC 0.99, from 200 rows": partial(from_rows, metric="roc_auc", rows=200, auc=0.99),
    "Calibration slope 1, from 200 rows": partial(from_rows, metric="calibration_slope", rows=200),
    "RMSE with heavy tails (t, 3 df), from 200 rows": partial(from_rows, metric="rmse", rows=200),
}
DROPS = {
    "0.80 to 0.75 at window 30": partial(gaussian, drop=0.05, at=30),
    "0.80 to 0.75 at window 300": partial(gaussian, drop=0.05, at=300),
    "0.80 to 0.775 at window 30": partial(gaussian, drop=0.025, at=30),
    "0.80 to 0.60 at window 30": partial(gaussian, drop=0.2, at=30),
    "0.80 to 0.75 at window 30, day effects AR 0.5": partial(gaussian, drop=0.05, at=30, sd=0.02, ar=0.5),
    "0.80 to 0.75 at window 300, day effects AR 0.5": partial(gaussian, drop=0.05, at=300, sd=0.02, ar=0.5),
}


def table(header, rows):
    for cells in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(map(str, cells)), "|")
    print(flush=True)


def simulations(detectors, years):
    """Every detector sees the same years. Those in which it alarmed before the drop have no delay."""
    rng = np.random.default_rng(2026)
    cases = {name: [make(rng) for _ in range(years)] for name, make in (HEALTHY | DROPS).items()}
    everything = [series for batch in cases.values() for series in batch]
    firsts = [
        dict(zip(cases, np.reshape([_first(each) for each in detect(everything)], (-1, years)), strict=True))
        for detect in detectors.values()
    ]
    table(
        ["Healthy years with a false alarm", *detectors],
        [[name, *(f"{np.isfinite(first[name]).mean():.1%}" for first in firsts)] for name in HEALTHY],
    )

    def delay(first, at):
        waits = first[first >= at] - at + 1
        median = np.quantile(waits, 0.5, method="higher")
        return f"{median:.0f}" if np.isfinite(median) else f"over {YEAR - at}"

    table(
        ["Median windows to catch a fall in AUC", *detectors],
        [
            [name, *(delay(first[name], make.keywords["at"]) for first in firsts)]
            for name, make in DROPS.items()
        ],
    )


def real(detectors, folder, cache):
    for design in ("reported", "tuning"):
        episodes = load_episodes(folder, cache, design)
        # Every loss has the ideal 0, which is all that the detectors need to know of it.
        batch = [(each.values, each.variances, "mae") for each in episodes]
        found = {name: detect(batch) for name, detect in detectors.items()}
        found["ADWIN on each row's loss"] = [_adwin(each.losses) for each in episodes]
        declined_at = np.array([each.declined_at for each in episodes], dtype=float)
        declined, quiet = ~np.isnan(declined_at), np.array([each.quiet for each in episodes])
        rows = []
        for name, alarms in found.items():
            first = np.array([_first(each) for each in alarms])
            lag, fired = (first - declined_at)[declined], np.isfinite(first)
            counts = [(lag <= 4), ~fired[declined], fired[quiet], fired[~declined & ~quiet]]
            rows.append([name, *(f"{each.sum()} of {len(each)}" for each in counts)])
        columns = ["Declines caught in time", "Missed", "Quiet ones fired", "Those between fired"]
        table([f"The {design} episodes", *columns], rows)
        streams = pd.Series([each.stream for each in episodes])[declined].value_counts()
        print("Declines by stream:", ", ".join(f"{name} {streams.get(name, 0)}" for name in STREAMS), "\n")


def speed(rows=1_000_000, size=500):
    rng = np.random.default_rng(0)
    chance = expit(rng.normal(-1, 1.3, rows))
    truth, predicted = (rng.random(rows) < chance).astype(int), (chance > 0.5).astype(int)
    predictions = Predictions(truth, predicted, np.column_stack([1 - chance, chance]), n_classes=2)
    X = pd.DataFrame(rng.normal(size=(rows, 18))).add_prefix("x")
    X = X.assign(**{name: rng.choice(list("abcde"), rows) for name in ("plan", "region")})
    schema = Schema(task="binary", target="y", classes=("no", "yes"))
    dataset = Dataset(schema, X, truth.astype(float), extra=X[["plan", "x0"]])
    cuts = [slice(start, start + size) for start in range(0, rows, size)]
    peers = {
        "roc_auc": (sk.roc_auc_score, chance),
        "average_precision": (sk.average_precision_score, chance),
        "log_loss": (sk.log_loss, chance),
        "brier": (sk.brier_score_loss, chance),
        "accuracy": (sk.accuracy_score, predicted),
        "f1": (sk.f1_score, predicted),
    }
    measure = partial(
        measure_windows, dataset, predictions, cuts, metrics=[get_metric(name) for name in peers]
    )
    profile = make_profile(X[:20_000], predictions.take(slice(20_000)))
    year = gaussian(rng)

    loop, expected = _timed(
        lambda: [[f(truth[cut], out[cut]) for f, out in peers.values()] for cut in cuts], 1
    )
    six, windows = _timed(measure)
    np.testing.assert_allclose([[each.value for each in w.metrics.values()] for w in windows], expected)
    full, _ = _timed(lambda: measure(profile=profile, segments=["plan"], business=["x0"]))
    alarm, _ = _timed(lambda: [tg.detect_drop(*year[:2], metric="roc_auc") for _ in range(1000)])
    table(
        [f"{rows:,} rows in {len(cuts):,} windows", "Time"],
        [
            ["Six metrics, a loop over scikit-learn", f"{loop:.1f} s"],
            ["Six metrics with their variances, as window records", f"{six:.2f} s ({loop / six:.0f}x)"],
            ["The same with drift of 20 features, 5 segments and a business column", f"{full:.2f} s"],
            ["`detect_drop` on 365 windows", f"{alarm:.2f} ms"],
        ],
    )


def _first(alarms):
    return alarms[0] if len(alarms) else np.inf


def _timed(work, repeats=3):
    """The least CPU time of a few runs, and the result."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
    return min(times), result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--nannyml", help="a Python interpreter that has NannyML")
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir()) / "truegauge-episodes")
    parser.add_argument("--years", type=int, default=1000)
    parser.add_argument("--only", choices=["simulations", "real", "speed"])
    flags = parser.parse_args()
    peer = {"NannyML": partial(nannyml, flags.nannyml)} if flags.nannyml else {}
    rules = {"truegauge": ours, **peer, "ADWIN": adwin}
    if flags.only in (None, "simulations"):
        simulations(rules, flags.years)
    if flags.only in (None, "real") and (flags.only or flags.data.is_dir()):
        real(rules, flags.data / "streams", flags.cache)
    if flags.only in (None, "speed"):
        speed()
