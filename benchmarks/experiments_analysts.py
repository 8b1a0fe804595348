"""Segments, summaries, quantiles and warnings: their false findings, agreement and speed.

python benchmarks/experiments_analysts.py [--data FOLDER] [--only findings,warnings,...] [--runs N]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.stats.proportion import proportions_ztest

import truegauge as tg
from experiments import MAKE_LOG, main, timed

Rows = Iterator[dict[str, str]]
ARMS = {"arm": "arm", "control": 0}


def read(options: argparse.Namespace, name: str) -> pd.DataFrame:
    return pd.read_csv(options.data / "experiments" / name)


def control_arms(options: argparse.Namespace) -> dict[str, pd.DataFrame]:
    """With a column `part` of 20 segments, from real columns where the log has any, and a `day`."""
    random = np.random.default_rng(0)
    cats = read(options, "cookie_cats.csv").query("version == 'gate_30'")
    mail = read(options, "hillstrom.csv.gz").query("segment == 'No E-Mail'")
    ads = read(options, "adsmart.csv").query("experiment == 'control'")
    return {
        "cookie_cats": cats.assign(part=cats.userid % 20, day=pd.qcut(cats.userid, 14, labels=False)),
        "hillstrom": mail.assign(
            part=2 * mail.recency.clip(upper=10) + mail.newbie, day=random.integers(14, size=len(mail))
        ),
        "adsmart": ads.assign(part=ads.hour.clip(upper=19), day=pd.to_datetime(ads.date)),
    }


def halves(log: pd.DataFrame, runs: int, share: float = 0.5, **design: object) -> Iterator:
    random, split = np.random.default_rng(0), {0: 1 - share, 1: share}
    for _ in range(runs):
        yield tg.ab_test(log.assign(arm=1 * (random.random(len(log)) < share)), **ARMS, split=split, **design)


def shares(found: list[dict[str, bool]]) -> dict[str, str]:
    return pd.DataFrame(found).mean().map("{:.1%}".format).to_dict()


def warned(test, *kinds: str) -> bool:
    return any(warning.kind in kinds for warning in test.warnings)


def findings(options: argparse.Namespace) -> Rows:
    logs = control_arms(options)
    cases = [
        ("cookie_cats", "retention_7", 0.5),
        ("cookie_cats", "sum_gamerounds", 0.5),
        ("cookie_cats", "median(sum_gamerounds)", 0.5),
        ("hillstrom", "p90(history)", 0.5),
        ("hillstrom", "conversion", 0.5),
        ("hillstrom", "spend", 0.5),
        ("hillstrom", "visit", 0.1),
        ("adsmart", "yes/(yes+no)", 0.5),
    ]
    for name, metric, share in cases:
        found = []
        for test in halves(logs[name], options.runs, share, metrics=metric, segments="part", time="day"):
            in_segments = {
                "a segment": any(each.finding for each in test.segments),
                "an interaction": any(each.differs for each in test.interactions),
                "a segment's split": warned(test, "segment_split"),
            }
            over_time = {"fades": warned(test, "fades"), "split changes": warned(test, "split_changes")}
            found.append(in_segments | {"any of the three": any(in_segments.values())} | over_time)
        uneven = "" if share == 0.5 else ", 90/10 split"
        yield {"control arm": f"{name}, {metric}{uneven}"} | shares(found)


def quantiles(options: argparse.Namespace) -> Rows:
    logs = control_arms(options)
    for name, column in (("cookie_cats", "sum_gamerounds"), ("hillstrom", "history")):
        metrics = [f"{function}({column})" for function in ("median", "p90", "p99")]
        tests = halves(logs[name], options.runs, metrics=metrics, correction="none")
        found = [{e.metric.partition("(")[0]: e.verdict != "inconclusive" for e in t.results} for t in tests]
        yield {"control arm": f"{name}, {column}"} | shares(found)


def coverage(options: argparse.Namespace) -> Rows:
    """Log-normal values that the new arm raises by 10%. Clustered users have about 5 rows and a level."""
    random, levels = np.random.default_rng(0), {"median": 0.5, "p90": 0.9, "p99": 0.99}
    for units, clustered in ((2000, False), (20_000, False), (1_000_000, False), (10_000, True)):
        found = []
        for _ in range(options.runs):
            user = np.arange(units)
            noise = random.normal(size=units)
            if clustered:
                user = np.repeat(user, random.geometric(0.2, units))
                noise = (noise[user] + random.normal(size=len(user))) / 2**0.5
            log = pd.DataFrame({"user": user, "arm": user % 2, "y": np.exp(noise) * (1 + user % 2 / 10)})
            metrics = [f"{name}(y)" for name in levels]
            test = tg.ab_test(log, **ARMS, metrics=metrics, unit="user" if clustered else None)
            truths = 0.1 * np.exp(stats.norm.ppf(list(levels.values())))
            covered = [e.low <= truth <= e.high for e, truth in zip(test.results, truths, strict=True)]
            found.append(dict(zip(levels, covered, strict=True)))
        yield {"units": f"{units:,}{', clustered' if clustered else ''}"} | shares(found)


def daily_clicks(random: np.random.Generator, lift: np.ndarray, base: np.ndarray) -> pd.DataFrame:
    """2,000 users with habits of their own, who come in over 7 days and stay for 14."""
    user, age = np.divmod(np.arange(2000 * 14), 14)
    habit = random.uniform(0.5, 1.5, 2000)[user]
    chance = base[age] * habit + lift[age] * (user % 2)
    day = random.integers(7, size=2000)[user] + age
    return pd.DataFrame({"user": user, "arm": user % 2, "day": day, "y": random.random(len(user)) < chance})


def fading(options: argparse.Namespace) -> Rows:
    random, age = np.random.default_rng(0), np.arange(14)
    flat, tailing = np.full(14, 0.2), 0.4 * 0.7**age
    worlds = {
        "+5 points throughout": (np.full(14, 0.05), flat),
        "+30% of a rate that tails off": (0.3 * tailing, tailing),
        "+10 points for three days, then -1": (np.where(age < 3, 0.1, -0.01), flat),
    }
    for name, world in worlds.items():
        found = []
        for _ in range(options.runs // 4):
            log = daily_clicks(random, *world)
            tests = {
                y: tg.ab_test(log, **ARMS, metrics=y, unit="user", time="day")
                for y in ("y", "sum(y)", "max(y)")
            }
            found.append({metric: warned(test, "fades") for metric, test in tests.items()})
        yield {"effect": name} | shares(found)


def gap(ours: tuple[float, ...], theirs: tuple[float, ...]) -> float:
    return float(np.max(np.abs(np.subtract(ours, theirs)) / np.maximum(np.abs(theirs), 1e-300)))


def summaries(options: argparse.Namespace) -> Rows:
    cases = [
        ("cookie_cats.csv", "version", "gate_30", "retention_1", "retention_7", "sum_gamerounds"),
        ("hillstrom.csv.gz", "segment", "No E-Mail", "recency", "conversion", "spend"),
        ("adsmart.csv", "experiment", "control", "date", "yes", "hour"),
    ]
    for file, arm, control, group, rate, amount in cases:
        log = read(options, file)
        columns = {"n": (rate, "size"), rate: (rate, "sum"), amount: (amount, "mean"), "v": (amount, "var")}
        summed = log.groupby([arm, group]).agg(**columns).reset_index()
        row = {"log": file}
        for name, kind in {
            "fixed": {},
            "open-ended": {"sequential": True},
            "planned": {"planned_units": 10**5},
        }.items():
            design = {"arm": arm, "control": control, "metrics": [rate, amount]} | kind
            full = tg.ab_test(log, **design).results
            short = tg.ab_test(summed, **design, count="n", variance={amount: "v"}).results
            figures = [[(e.effect, e.low, e.high, e.p_value) for e in results] for results in (short, full)]
            row[name] = f"{gap(*figures):.0e}"
        yield row


def upworthy_tests(options: argparse.Namespace) -> Iterator[tuple[str, float]]:
    """For each comparison, its method and its p-value's gap to the peer's."""
    random = np.random.default_rng(0)
    for _, arms in read(options, "upworthy_counts.csv").groupby("test_id"):
        # The source sorted the arms by their clicks.
        arms = arms.assign(arm=random.permutation(len(arms))).set_index("arm", drop=False)
        test = tg.ab_test(arms, **ARMS, metrics="clicks", count="impressions")
        yield "tests, sample ratio failed" if test.srm.failed else "tests", np.nan
        for effect in test.results:
            clicks, shown = arms.loc[[int(effect.arm), 0], ["clicks", "impressions"]].to_numpy().T
            if effect.method == "z-test":
                expected = proportions_ztest(clicks, shown)[1]
            else:
                expected = stats.fisher_exact([clicks, shown - clicks]).pvalue
            yield effect.method or effect.reason, gap(effect.p_value, expected)


def asos_tests(options: argparse.Namespace) -> Iterator[tuple[str, float]]:
    """The last snapshot of each variant and metric."""
    from statsmodels.stats.weightstats import _tconfint_generic, _tstat_generic

    snapshots = read(options, "asos.csv").sort_values("time_since_start")
    for _, last in snapshots.groupby(["experiment_id", "variant_id", "metric_id"]).tail(1).iterrows():
        n, mean, variance = (
            last[[f"{name}_c", f"{name}_t"]].to_numpy(float) for name in ("count", "mean", "variance")
        )
        arms = pd.DataFrame({"arm": [0, 1], "n": n, "y": mean, "v": variance})
        try:
            [effect] = tg.ab_test(arms, **ARMS, metrics="y", count="n", variance="v").results
        except tg.InputError as error:
            yield f"refused: {str(error).partition(', where')[0]}", np.nan
            continue
        parts = variance / n
        error, df = parts.sum() ** 0.5, parts.sum() ** 2 / (parts**2 / (n - 1)).sum()
        expected = (
            _tstat_generic(mean[1], mean[0], error, df, "two-sided")[1],
            *_tconfint_generic(mean[1] - mean[0], error, df, 0.05, "two-sided"),
        )
        yield effect.method or effect.reason, gap((effect.p_value, effect.low, effect.high), expected)


def archives(options: argparse.Namespace) -> Rows:
    for archive, tests in (("upworthy", upworthy_tests), ("asos", asos_tests)):
        found = list(tests(options))
        for kind, count in Counter(kind for kind, _ in found).items():
            largest = np.max([size for each, size in found if each == kind])
            shown = "" if np.isnan(largest) else f"{largest:.0e}"
            yield {"archive": archive, "kind": kind, "count": f"{count:,}", "largest relative gap": shown}


def median_speed(options: argparse.Namespace) -> Rows:
    import tea_tasting as tt

    random = np.random.default_rng(0)
    log = pd.DataFrame({"arm": np.arange(1_000_000) % 2, "y": random.lognormal(size=1_000_000)})
    tg.ab_test(log[:1000], **ARMS, metrics="median(y)")  # loads the modules

    start = time.process_time()
    [ours] = tg.ab_test(log, **ARMS, metrics="median(y)").results
    middle = time.process_time()
    theirs = tt.Quantile("y", 0.5, n_resamples=1000, batch=20, rng=0).analyze(log, 0, 1, "arm")
    end = time.process_time()
    for name, seconds, low, high in (
        ("truegauge", middle - start, ours.low, ours.high),
        (
            "tea-tasting, 1,000 resamples",
            end - middle,
            theirs.effect_size_ci_lower,
            theirs.effect_size_ci_upper,
        ),
    ):
        yield {"1M units": name, "CPU s": f"{seconds:.3f}", "interval": f"{low:+.5f} to {high:+.5f}"}


def segment_speed(options: argparse.Namespace) -> Rows:
    with tempfile.TemporaryDirectory() as folder:
        log, python = f"{folder}/log.parquet", [sys.executable, "-c"]
        subprocess.run([*python, MAKE_LOG, log], check=True)
        command = [*python, "from truegauge_flows.cli import main; main()", "ab", log, "--arm", "arm"]
        command += ["--control", "old", "--metric", "converted,revenue,clicks/views"]
        for name, unit in (("per row", []), ("2M users", ["--unit", "user"])):
            row = {"10M rows": name}
            for label, segments in (("without", []), ("with 20 segments", ["--segments", "country"])):
                _, cpu, memory = np.median([timed(command + unit + segments) for _ in range(3)], axis=0)
                row |= {f"CPU s {label}": f"{cpu:.2f}", f"GB {label}": f"{memory:.2f}"}
            yield row


if __name__ == "__main__":
    real = findings, quantiles, summaries, archives
    studies = *real, coverage, fading, median_speed, segment_speed
    main(__doc__, {study.__name__: study for study in studies}, tuple(study.__name__ for study in real))
