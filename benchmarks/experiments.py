"""False winners, power and speed of the A/B tests.

python benchmarks/experiments.py [--data FOLDER] [--only errors,power,real,agreement,trials,speed] [--runs N]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import truegauge as tg
from data_folder import DATA
from truegauge.experiments.inference.contrast import Contrast, UnitSample, contrast
from truegauge.experiments.inference.effects import Question, judge
from truegauge.experiments.inference.rules import Fixed, OpenEnded, Planned, StoppingRule, next_boundary

ALPHA, LOOKS, UNITS = 0.05, 100, 10_000
Random = np.random.Generator


@cache
def planned_looks(looks: int) -> list[Planned]:
    """The rules that a live experiment would use at evenly spaced looks."""
    earlier: list[tuple[float, float]] = []
    for fraction in np.arange(1, looks + 1) / looks:
        earlier.append((fraction, next_boundary(ALPHA, earlier, fraction)))
    return [Planned(ALPHA, *look) for look in earlier]


def verdict(found: Contrast, rule: StoppingRule) -> str:
    # Most looks are nowhere near any boundary, and a verdict costs more than this check.
    if found.p_value is None and not (found.treated - found.control) ** 2 > 3 * found.variance:
        return "inconclusive"
    return judge([Question("y", "new", found)], rule, alpha=ALPHA, correction="holm")[0].verdict


def watch(units: UnitSample, new: np.ndarray, looks: int = LOOKS) -> dict[str, int]:
    """For each kind of test, the look at which it names a winner or a loser, or 0."""
    control, treated = units.take(np.flatnonzero(~new)), units.take(np.flatnonzero(new))
    rules: dict[str, Callable[[int], StoppingRule]] = {
        "planned": lambda look: planned_looks(looks)[look - 1],
        "planned, no history": lambda look: Planned.without_history(ALPHA, look / looks),
        "open-ended": lambda look: OpenEnded(ALPHA),
        "fixed test at every look": lambda look: Fixed(ALPHA),
    }
    once = verdict(contrast(control, treated, fixed_alpha=ALPHA), Fixed(ALPHA))
    stopped = {"fixed, one look": looks * (once != "inconclusive")} | dict.fromkeys(rules, 0)
    arrived = np.cumsum(new)
    for look in range(1, looks + 1):
        size = len(new) * look // looks
        found = contrast(
            control.take(slice(size - arrived[size - 1])), treated.take(slice(arrived[size - 1]))
        )
        for name, rule in rules.items():
            if not stopped[name] and verdict(found, rule(look)) != "inconclusive":
                stopped[name] = look
    return stopped


def chance(rate: float) -> Callable[[Random, int], UnitSample]:
    return lambda random, n: UnitSample((random.random(n) < rate).astype(float))


def revenue(random: Random, n: int) -> UnitSample:
    return UnitSample((random.random(n) < 0.05) * random.lognormal(3, 1.5, n))


def clustered(random: Random, n: int) -> UnitSample:
    """Clicks per view, where users differ widely in both."""
    views = np.ceil(random.lognormal(1, 1.2, n))
    return UnitSample(random.binomial(views.astype(int), random.beta(0.5, 3, n)).astype(float), views)


def with_covariate(random: Random, n: int) -> UnitSample:
    habit = random.gamma(0.7, 3, n)
    return UnitSample(random.poisson(habit).astype(float), covariate=random.poisson(habit).astype(float))


# The draw, and the share of the units in the new arm.
SCENARIOS = {
    "conversion, 10%": (chance(0.1), 0.5),
    "conversion, 10%, 90/10 split": (chance(0.1), 0.1),
    "rare event, 0.2%": (chance(0.002), 0.5),
    "rare event, 0.2%, 90/10 split": (chance(0.002), 0.1),
    "skewed revenue": (revenue, 0.5),
    "skewed revenue, 90/10 split": (revenue, 0.1),
    "clustered rows": (clustered, 0.5),
    "counts with a covariate": (with_covariate, 0.5),
}


def false_winners(scenario: str, runs: int, units: int = UNITS) -> pd.Series:
    (draw, share), random = SCENARIOS[scenario], np.random.default_rng(0)
    return (
        pd.DataFrame(watch(draw(random, units), random.random(units) < share) for _ in range(runs)) > 0
    ).mean()


def errors(options: argparse.Namespace) -> Iterator[dict[str, str]]:
    for scenario in SCENARIOS:
        yield {"data": scenario} | false_winners(scenario, options.runs).map("{:.1%}".format).to_dict()


def power(options: argparse.Namespace) -> Iterator[dict[str, str]]:
    """10% against 12%. Samples are multiples of the fixed test's."""
    fixed, plan = (tg.power(baseline=0.1, effect=0.02, sequential=each).units for each in (False, True))
    random, new, size = np.random.default_rng(0), np.arange(plan) % 2 == 1, plan / fixed
    draws = (
        UnitSample((random.random(plan) < 0.1 + 0.02 * new).astype(float)) for _ in range(3 * options.runs)
    )
    stops = pd.DataFrame(watch(draw, new) for draw in draws)
    for name in ("planned", "planned, no history", "open-ended"):
        yield {
            "test": name,
            "largest sample": f"{size:.3f}",
            "power": f"{(stops[name] > 0).mean():.1%}",
            "mean sample": f"{size * stops[name].replace(0, LOOKS).mean() / LOOKS:.3f}",
        }


def real(options: argparse.Namespace) -> Iterator[dict[str, str]]:
    def read(name: str, arm: str, control: str) -> pd.DataFrame:
        log = pd.read_csv(options.data / "experiments" / name)
        return log[log[arm] == control].select_dtypes(["number", "bool"]).astype(float)

    cats = read("cookie_cats.csv", "version", "gate_30")
    mail = read("hillstrom.csv.gz", "segment", "No E-Mail")
    ads = read("adsmart.csv", "experiment", "control")
    metrics = {
        "cookie_cats, retention_7": (cats.retention_7,),
        "cookie_cats, sum_gamerounds": (cats.sum_gamerounds,),
        "hillstrom, spend with history": (mail.spend, None, mail.history),
        "hillstrom, spend/visit": (mail.spend, mail.visit),
        "adsmart, yes/(yes+no)": (ads.yes, ads.yes + ads.no),
    }
    random = np.random.default_rng(0)
    for name, parts in metrics.items():
        units, n = UnitSample(*(None if part is None else part.to_numpy() for part in parts)), len(parts[0])
        runs = (watch(units.take(random.permutation(n)), random.random(n) < 0.5) for _ in range(options.runs))
        yield {"control arm": name} | (pd.DataFrame(runs) > 0).mean().map("{:.1%}".format).to_dict()


def agreement(options: argparse.Namespace) -> Iterator[dict[str, str]]:
    import tea_tasting as tt

    cases = [
        ("cookie_cats.csv", "version", "gate_30", "sum_gamerounds", None, tt.Mean("sum_gamerounds")),
        ("hillstrom.csv.gz", "segment", "No E-Mail", "spend", "history", tt.Mean("spend", "history")),
        ("hillstrom.csv.gz", "segment", "No E-Mail", "spend/visit", None, tt.RatioOfMeans("spend", "visit")),
        ("adsmart.csv", "experiment", "control", "yes/(yes+no)", None, tt.RatioOfMeans("yes", "answered")),
    ]
    for file, arm, control, metric, covariate, peer in cases:
        log = pd.read_csv(options.data / "experiments" / file)
        log = log.assign(answered=log.yes + log.no) if "yes" in log else log
        for ours in tg.ab_test(log, arm=arm, control=control, metrics=metric, covariate=covariate).results:
            theirs = peer.analyze(log, control, ours.arm, arm)
            expected = theirs.effect_size_ci_lower, theirs.effect_size_ci_upper, theirs.pvalue
            gap = np.abs(np.divide((ours.low, ours.high, ours.p_value), expected) - 1).max()
            yield {"log": file, "metric": metric, "arm": ours.arm, "largest relative gap": f"{gap:.0e}"}


def shadow_decisions(runs: int, carry: float = 0, gain: float = 0) -> pd.DataFrame:
    """20 windows whose differences have unit spread and lag-one correlation `carry`."""
    from scipy.signal import lfilter

    from truegauge.config.experiments import TrialSettings
    from truegauge.experiments.trial import look_at_shadow, plan_trial

    plan, random, ends = plan_trial(TrialSettings(), "shadow", metric="r2"), np.random.default_rng(0), []
    for _ in range(runs):
        noise = lfilter([(1 - carry**2) ** 0.5], [1, -carry], random.normal(size=70))[-20:]
        state = None
        for window in range(1, 21):
            values = {"champion": {"r2": np.zeros(window)}, "challenger": {"r2": noise[:window] + gain}}
            state = look_at_shadow(state, plan, **values)
        ends.append({"outcome": state.outcome, "windows": state.windows})
    return pd.DataFrame(ends)


def split_decisions(runs: int, gain: float = 0, rate: float = 0.2, window: int = 500) -> pd.DataFrame:
    """20 windows on AUC, from users who come back about four times with the same label and a like score."""
    from truegauge.config.experiments import TrialSettings
    from truegauge.experiments.trial import look_at_split, plan_trial
    from truegauge.metrics.predictions import Predictions

    plan, random, ends = plan_trial(TrialSettings(), "split", metric="roc_auc"), np.random.default_rng(0), []
    users = 5 * window
    for _ in range(runs):
        new, truth = random.random(users) < 0.5, (random.random(users) < rate).astype(float)
        user = random.integers(users, size=20 * window)
        score = ((1.2 + gain * new) * truth + random.normal(size=users))[user] + random.normal(
            0, 0.1, len(user)
        )
        chance = 1 / (1 + np.exp(-score))
        served = Predictions(truth[user], (score > 0).astype(int), np.c_[1 - chance, chance], n_classes=2)
        arms, state = pd.Series(["champion", "challenger"]).array.take(new[user].astype(int)), None
        for windows in range(1, 21):
            rows = slice(windows * window)
            state = look_at_split(
                state, plan, windows=windows, units=user[rows], arms=arms[rows], predictions=served.take(rows)
            )
        ends.append({"outcome": state.outcome, "windows": state.windows})
    return pd.DataFrame(ends)


def trials(options: argparse.Namespace) -> Iterator[dict[str, str]]:
    many, few = 2 * options.runs, options.runs // 4
    cases = {
        "shadow, equal models": lambda: shadow_decisions(many),
        "shadow, equal, windows correlated 0.3": lambda: shadow_decisions(many, carry=0.3),
        "shadow, equal, windows correlated 0.6": lambda: shadow_decisions(many, carry=0.6),
        "shadow, equal, windows correlated 0.8": lambda: shadow_decisions(many, carry=0.8),
        "shadow, better by one spread": lambda: shadow_decisions(many, gain=1),
        "shadow, better by two spreads": lambda: shadow_decisions(many, gain=2),
        "split, equal models": lambda: split_decisions(few),
        "split, equal, 1% positives": lambda: split_decisions(few, rate=0.01),
        "split, AUC 0.80 to 0.90": lambda: split_decisions(few, gain=0.62),
    }
    for name, run in cases.items():
        ends = run()
        shares = {outcome: f"{(ends.outcome == outcome).mean():.1%}" for outcome in ("won", "lost")}
        yield (
            {"trial": name, "runs": str(len(ends))} | shares | {"mean windows": f"{ends.windows.mean():.1f}"}
        )


MAKE_LOG = """
import sys, numpy as np, pandas as pd
random, n = np.random.default_rng(0), 10_000_000
user = random.integers(2_000_000, size=n)
views = random.poisson(3, n) + 1
pd.DataFrame({
    "user": user, "arm": pd.Series(["old", "new"]).array.take(user % 2),
    "converted": (random.random(n) < 0.1) * 1,
    "revenue": (random.random(n) < 0.1) * random.lognormal(3, 1, n),
    "views": views, "clicks": random.binomial(views, 0.1),
    "country": pd.Series([f"country {at}" for at in range(20)]).array.take(user // 2 % 20),
}).to_parquet(sys.argv[1])
"""
_PEER = """
import sys, pyarrow.parquet as pq, tea_tasting as tt
names, by_user = ["converted", "revenue", "views", "clicks"], sys.argv[2] == "user"
log = pq.read_table(sys.argv[1], columns=["arm", *names] + ["user"] * by_user)
if by_user:
    log = log.group_by(["user", "arm"]).aggregate([(name, "sum") for name in names] + [("views", "count")])
    log = log.rename_columns({f"{name}_sum": name for name in names})
mean = lambda name: tt.RatioOfMeans(name, "views_count") if by_user else tt.Mean(name)
metrics = {name: mean(name) for name in names[:2]} | {"ctr": tt.RatioOfMeans("clicks", "views")}
print(tt.Experiment(metrics, variant="arm").analyze(log, control="old"))
"""


def timed(command: list[str]) -> tuple[float, float, float]:
    """Seconds, CPU seconds and peak gigabytes of a whole process."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"This failed: {command}")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9


def speed(options: argparse.Namespace) -> Iterator[dict[str, str]]:
    with tempfile.TemporaryDirectory() as folder:
        log, python = f"{folder}/log.parquet", [sys.executable, "-c"]
        subprocess.run([*python, MAKE_LOG, log], check=True)
        ours = [*python, "from truegauge_flows.cli import main; main()", "ab", log, "--arm", "arm"]
        ours += ["--control", "old", "--metric", "converted,revenue,clicks/views"]
        commands = {
            "truegauge, per row": ours,
            "tea-tasting, per row": [*python, _PEER, log, "row"],
            "truegauge, 2M users": [*ours, "--unit", "user"],
            "tea-tasting, 2M users": [*python, _PEER, log, "user"],
        }
        for name, command in commands.items():
            seconds, cpu, memory = np.median([timed(command) for _ in range(3)], axis=0)
            yield {
                "10M rows": name,
                "seconds": f"{seconds:.2f}",
                "CPU s": f"{cpu:.2f}",
                "GB": f"{memory:.2f}",
            }


def main(description: str, parts: dict[str, Callable], needing_data: tuple[str, ...]) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--only", default=",".join(parts))
    parser.add_argument("--runs", type=int, default=1000)
    options = parser.parse_args()
    for name in options.only.split(","):
        if name in needing_data and not options.data.is_dir():
            print(f"\nSkipping {name}, since {options.data} is absent. fetch_data.py fills it.")
            continue
        print(f"\n## {name}\n")
        for position, row in enumerate(parts[name](options)):
            if not position:
                print(f"| {' | '.join(row)} |\n|{' --- |' * len(row)}")
            print(f"| {' | '.join(row.values())} |", flush=True)


if __name__ == "__main__":
    studies = errors, power, real, agreement, trials, speed
    main(__doc__, {study.__name__: study for study in studies}, needing_data=("real", "agreement"))
