"""Small versions of the benchmark's simulations. Limits are three Monte Carlo standard errors."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import truegauge as tg
from truegauge.experiments.inference.contrast import UnitSample, contrast
from truegauge.experiments.inference.rules import Fixed
from truegauge.experiments.inference.sample_ratio import check_sample_ratio

pytestmark = pytest.mark.slow
study = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "experiments.py"))


def error(rate, runs):
    return 3 * (rate * (1 - rate) / runs) ** 0.5


@pytest.mark.parametrize(
    "scenario",
    [
        "conversion, 10%",
        "rare event, 0.2%",
        "skewed revenue",
        "skewed revenue, 90/10 split",
        "clustered rows",
    ],
)
def test_false_winners_at_100_looks(scenario):
    rates = study["false_winners"](scenario, 300, units=5000)
    peeking = rates.pop("fixed test at every look")
    assert rates.max() <= 0.05 + error(0.05, 300)
    assert peeking > 0.15 or "rare" in scenario or "90/10" in scenario


def test_a_small_arm_of_skewed_revenue_fools_welchs_test_but_not_ours():
    random, found = np.random.default_rng(0), []
    for _ in range(1000):
        old, new = study["revenue"](random, 4500), study["revenue"](random, 500)
        welch = stats.ttest_ind(old.top, new.top, equal_var=False).pvalue < 0.05
        found.append((welch, study["verdict"](contrast(old, new), Fixed(0.05)) != "inconclusive"))
    plain, ours = np.mean(found, axis=0)
    assert ours <= 0.05 + error(0.05, 1000) < plain


def test_random_halves_of_a_real_control_arm(real_data):
    log = pd.read_csv(real_data / "experiments/adsmart.csv").query("experiment == 'control'")
    units, random = (
        UnitSample(log.yes.to_numpy(float), (log.yes + log.no).to_numpy(float)),
        np.random.default_rng(1),
    )
    found = 0
    for _ in range(20_000):
        new = random.random(len(log)) < 0.5
        halves = contrast(units.take(np.flatnonzero(new)), units.take(np.flatnonzero(~new)))
        found += study["verdict"](halves, Fixed(0.05)) != "inconclusive"
    assert found / 20_000 == pytest.approx(0.05, abs=error(0.05, 20_000))


def test_a_planned_test_has_its_power_and_stops_early():
    # Counts stand in for units, so that there are enough runs to need no allowance for chance.
    fixed, plan = (
        tg.power(baseline=0.1, effect=0.02, sequential=each).units_per_arm for each in (False, True)
    )
    units, random = np.arange(101) * plan // 100, np.random.default_rng(0)
    old, new = (
        random.binomial(np.diff(units), rate, (30_000, 100)).cumsum(axis=1) / units[1:]
        for rate in (0.1, 0.12)
    )
    errors = np.sqrt((old * (1 - old) + new * (1 - new)) / (units[1:] - 1))
    critical = [
        rule.critical(2 * n - 2, 0) for rule, n in zip(study["planned_looks"](100), units[1:], strict=True)
    ]
    won = new - old > critical * errors
    assert plan <= 1.1 * fixed
    assert won.any(axis=1).mean() >= 0.8
    assert np.where(won.any(axis=1), units[1:][won.argmax(axis=1)], plan).mean() <= 0.8 * fixed


def test_trials_of_equal_models():
    assert (study["shadow_decisions"](400, carry=0.3).outcome != "deadline").mean() <= 0.05 + error(0.05, 400)
    assert (study["split_decisions"](60, window=200).outcome != "deadline").mean() <= 0.05 + error(0.05, 60)


def test_a_shadow_trial_holds_its_level_when_leads_come_in_spells():
    assert (study["shadow_decisions"](1500, carry=0.6).outcome != "deadline").mean() <= 0.05
    assert (study["shadow_decisions"](100, gain=1.5).outcome == "won").mean() >= 0.8


def test_several_arms_and_metrics_share_the_five_percent():
    random, found = np.random.default_rng(0), 0
    for _ in range(300):
        log = pd.DataFrame(random.exponential(size=(400, 3)), columns=list("xyz")).assign(
            arm=list("abcd") * 100
        )
        results = tg.ab_test(log, arm="arm", control="a", metrics=list("xyz")).results
        found += any(effect.verdict != "inconclusive" for effect in results)
    assert found / 300 <= 0.05 + error(0.05, 300)


def test_the_repeated_sample_ratio_check_seldom_fails_a_fair_split():
    counts = np.random.default_rng(0).binomial(100, 0.3, size=(300, 50)).cumsum(axis=1)
    failed = [
        any(
            check_sample_ratio({"a": a, "b": 100 * look - a}, {"a": 0.3, "b": 0.7}, repeated=True).failed
            for look, a in enumerate(run, 1)
        )
        for run in counts
    ]
    assert np.mean(failed) <= 0.001 + error(0.001, 300)
