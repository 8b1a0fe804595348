"""The metrics of capacity, forecasts and ranking, and rates by group: values, intervals, gate and speed.

    python benchmarks/metrics.py [values] [coverage] [gate] [speed]

`values` and `speed` need `pip install fairlearn pytrec-eval-terrier`.
"""

import sys
import time
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit
from sklearn import metrics as sk

import truegauge as tg
from truegauge.comparison.gating import run_gate
from truegauge.comparison.rates import group_rates
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.registry import get_metric
from truegauge.metrics.score import score
from truegauge.validation.intervals import on_test_set

ROWS, SAMPLES, POPULATION, LIST = 2000, 2000, 2_000_000, 20
CUTS = ["precision_top(5%)", "recall_top(100)", "recall_at_fpr(1%)", "ks", "cost(1:20)"]
FORECASTS = ["wape", "bias", "pinball(0.9)", "relative_mae"]
RANKINGS = ["ndcg(10)", "map(10)", "mrr"]
TREC = {"ndcg(10)": "ndcg_cut_10", "map(10)": "map_cut_10", "mrr": "recip_rank"}


def classified(rng, rows, positives, truth=None):
    """Calibrated scores with an AUC of 0.86, in groups of 20 rows."""
    truth = 1 * (rng.random(rows) < positives) if truth is None else truth
    chances = expit(1.5 * (rng.normal(size=rows) + 1.5 * truth - 0.75) + np.log(positives / (1 - positives)))
    flagged = 1 * (chances > 1 / 21)
    return Predictions(truth, flagged, np.c_[1 - chances, chances], None, 2, np.arange(rows) // LIST)


def partly_labelled(rng, rows):
    """A row's chance of a label grows with its score, and a labelled row weighs 1 over that."""
    chances = 0.2 + 0.8 * rows.probabilities[:, 1]
    return replace(rows, weights=1 / chances).take(rng.random(len(rows)) < chances)


def forecast(rng, rows):
    """Skewed counts, a forecast that is 5% high, and another draw as the naive one."""
    level = rng.lognormal(3, 0.8, rows)
    truth, naive = rng.poisson(level * rng.gamma(8, 1 / 8, (2, rows))) * 1.0
    return Predictions(truth, 1.05 * level, naive=naive)


def people(rng, rows, positives, shifts):
    """Groups of unequal size, each flagged from a threshold of its own."""
    shares = 1 / np.arange(1, len(shifts) + 1)
    member = rng.choice(len(shifts), rows, p=shares / shares.sum())
    truth = 1 * (rng.random(rows) < positives)
    flagged = 1 * (rng.normal(size=rows) + 1.5 * truth + np.array(shifts)[member] > 1)
    members = [(str(each), np.flatnonzero(member == each)) for each in range(len(shifts))]
    return truth, flagged, member, group_rates("group", Predictions(truth, flagged, n_classes=2), members)


def trec(rows, name):
    import pytrec_eval

    relevance, run = {}, {}
    for at, (group, grade, value) in enumerate(
        zip(rows.groups, rows.truth, rows.outputs[:, -1], strict=True)
    ):
        relevance.setdefault(str(group), {})[str(at)] = int(grade)
        run.setdefault(str(group), {})[str(at)] = float(value)
    judged = {group: grades for group, grades in relevance.items() if any(grades.values())}
    found = pytrec_eval.RelevanceEvaluator(judged, {TREC[name]}).evaluate(run)
    return np.mean([each[TREC[name]] for each in found.values()])


def top(rows, count):
    flagged = np.zeros(len(rows), int)
    flagged[np.argsort(-rows.probabilities[:, 1])[:count]] = 1
    return flagged


def recall_at_fpr(rows):
    false, true, _ = sk.roc_curve(rows.truth, rows.probabilities[:, 1], drop_intermediate=False)
    return true[false <= 0.01].max()


def ndcg(rows):
    truth, scores = (each.reshape(-1, LIST) for each in (rows.truth, rows.outputs[:, -1]))
    return sk.ndcg_score(truth[truth.any(axis=1)], scores[truth.any(axis=1)], k=10)


PEERS = {
    "precision_top(5%)": lambda p: sk.precision_score(p.truth, top(p, len(p) // 20)),
    "recall_top(100)": lambda p: sk.recall_score(p.truth, top(p, 100)),
    "recall_at_fpr(1%)": recall_at_fpr,
    "ks": lambda p: stats.ks_2samp(*(p.probabilities[p.truth == k, 1] for k in (0, 1)), method="asymp")[0],
    "cost(1:20)": lambda p: (sk.confusion_matrix(p.truth, p.predicted) * [[0, 1], [20, 0]]).sum() / len(p),
    "wape": lambda p: sk.mean_absolute_error(p.truth, p.predicted) / np.abs(p.truth).mean(),
    "bias": lambda p: (p.predicted - p.truth).sum() / np.abs(p.truth).sum(),
    "pinball(0.9)": lambda p: sk.mean_pinball_loss(p.truth, p.predicted, alpha=0.9),
    "relative_mae": lambda p: (
        sk.mean_absolute_error(p.truth, p.predicted) / sk.mean_absolute_error(p.truth, p.naive)
    ),
    "ndcg(10)": ndcg,
    "map(10)": lambda p: trec(p, "map(10)"),
    "mrr": lambda p: trec(p, "mrr"),
}


def ours(name, rows):
    groups = rows.groups if name in RANKINGS else None
    threshold = 1 / 21 if name.startswith("cost") else None
    outputs = rows.outputs[:, -1]
    return tg.score(rows.truth, outputs, metrics=name, groups=groups, naive=rows.naive, threshold=threshold)[
        name
    ]


def values():
    from fairlearn import metrics as fair

    rng, gaps = np.random.default_rng(0), {}
    for positives in [0.02, 0.3] * 10:
        found = {}
        for name, peer in PEERS.items():
            rows = forecast(rng, ROWS) if name in FORECASTS else classified(rng, ROWS, positives)
            found[name] = ours(name, rows).value - peer(rows)
        grades = rng.poisson(positives * 2, ROWS) * 1.0
        graded = Predictions(grades, grades + rng.normal(size=ROWS), groups=np.arange(ROWS) // LIST)
        found |= {f"{name}, graded": ours(name, graded).value - trec(graded, name) for name in RANKINGS}
        tied = Predictions(grades, graded.predicted.round(), groups=graded.groups)
        found["ndcg(10), tied"] = ours("ndcg(10)", tied).value - ndcg(tied)
        truth, flagged, member, rates = people(rng, ROWS, positives, [0, 0.2, -0.3])
        functions = {name: getattr(fair, name) for name in rates.rates}
        frame = fair.MetricFrame(metrics=functions, y_true=truth, y_pred=flagged, sensitive_features=member)
        for name, by_group in rates.rates.items():
            own = [each.value for each in (*by_group.values(), rates.difference[name], rates.ratio[name])]
            found[name] = np.abs(
                own - np.r_[frame.by_group[name], frame.difference()[name], frame.ratio()[name]]
            ).max()
        gaps = {name: np.maximum(abs(gap), gaps.get(name, 0)) for name, gap in found.items()}
    print("Largest difference from the peer\n", pd.Series(gaps).to_string(float_format="{:.1e}".format))


def coverage():
    rng, table = np.random.default_rng(1), {}
    settings = {
        "2%": (CUTS + RANKINGS, lambda rows: classified(rng, rows, 0.02)),
        "30%": (CUTS + RANKINGS, lambda rows: classified(rng, rows, 0.3)),
        "30%, weighted": (CUTS, lambda rows: partly_labelled(rng, classified(rng, rows, 0.3))),
        "counts": (FORECASTS, lambda rows: forecast(rng, rows)),
    }
    for setting, (names, draw) in settings.items():
        population, held = draw(POPULATION), dict.fromkeys(names, 0)
        # The top 100 of 2,000 rows are the population's top 5%.
        true = {name: score(get_metric(name.replace("(100)", "(5%)")), population).value for name in names}
        for _ in range(SAMPLES):
            rows = draw(ROWS)
            for name in names:
                groups = rows.groups if name in RANKINGS else None
                found = on_test_set(get_metric(name), rows, groups, 0, heavy_tails=not rows.n_classes)
                held[name] += found.low <= true[name] <= found.high
        table[setting] = pd.Series(held) / SAMPLES
    print("Coverage\n", pd.DataFrame(table).to_string(float_format="{:.1%}".format, na_rep=""))

    table = {}
    for groups, shifts in {
        "2 unlike": [0, -0.4],
        "5 unlike": [0, -0.2, 0.2, -0.4, 0],
        "5 alike": [0] * 5,
    }.items():
        for positives in (0.02, 0.3):
            hit, false = (stats.norm.sf(1 - np.array(shifts) - mean) for mean in (1.5, 0))
            true = [positives * hit + (1 - positives) * false, hit, false]
            held = []
            for _ in range(SAMPLES // 2):
                found = people(rng, ROWS, positives, shifts)[-1]
                held.append(
                    {
                        (name, kind): gap.low <= value <= gap.high
                        for name, each in zip(found.rates, true, strict=True)
                        for kind, gap, value in (
                            ("difference", found.difference[name], np.ptp(each)),
                            ("ratio", found.ratio[name], each.min() / each.max()),
                        )
                    }
                )
            table[f"{groups}, {positives:.0%}"] = pd.DataFrame(held).mean()
    print("Coverage of the gaps\n", pd.DataFrame(table).to_string(float_format="{:.1%}".format))


def gate():
    rng, table = np.random.default_rng(2), {}
    for positives in (0.02, 0.3):
        failed = dict.fromkeys(CUTS + RANKINGS, 0)
        for _ in range(SAMPLES // 2):
            old = classified(rng, ROWS, positives)
            new = classified(rng, ROWS, positives, old.truth)
            for name in failed:
                groups = old.groups if name in RANKINGS else None
                failed[name] += not run_gate(get_metric(name), old, new, groups=groups).passed
        table[f"{positives:.0%}"] = pd.Series(failed) / (SAMPLES // 2)
    print("Equal challengers that fail\n", pd.DataFrame(table).to_string(float_format="{:.1%}".format))


def speed(rows=1_000_000, draws=2):
    rng, table = np.random.default_rng(3), {}
    scored, forecasts = classified(rng, rows, 0.3), forecast(rng, rows)
    for name, peer in PEERS.items():
        data = forecasts if name in FORECASTS else scored
        start = time.process_time()
        ours(name, data)
        own, start = time.process_time() - start, time.process_time()
        for _ in range(draws):
            size = LIST if name in RANKINGS else 1
            drawn = data.take(
                (rng.integers(rows // size, size=(rows // size, 1)) * size + np.arange(size)).ravel()
            )
            peer(replace(drawn, groups=data.groups))
        theirs = (time.process_time() - start) * 1000 / draws
        table[name] = {"truegauge": own, "1,000 draws": theirs, "times": theirs / own}
    print(f"CPU seconds; the peer's from {draws} draws\n", pd.DataFrame(table).T.round(2).to_string())


if __name__ == "__main__":
    for part in sys.argv[1:] or ("values", "coverage", "gate", "speed"):
        {"values": values, "coverage": coverage, "gate": gate, "speed": speed}[part]()
