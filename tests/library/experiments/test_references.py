"""Agreement with R, statsmodels and scipy."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn.datasets import load_breast_cancer
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.weightstats import CompareMeans

import truegauge as tg
from truegauge.experiments.inference.rules import OpenEnded, Planned, next_boundary


def compare(new, old, **options):
    log = pd.DataFrame({"arm": ["new"] * len(new) + ["old"] * len(old), "y": np.r_[new, old]})
    split = {"new": len(new), "old": len(old)}
    return tg.ab_test(log, arm="arm", control="old", metrics="y", split=split, **options).results[0]


def figures(effect):
    return effect.p_value, effect.low, effect.high


def events(count, units):
    return np.arange(units) < count


@pytest.mark.parametrize(
    ("new", "old", "expected"),
    [
        ((1120, 10000), (1010, 10050), (0.00822104535566037, 0.00297261211048286, 0.0200323630138952)),
        ((15, 60), (7, 55), (0.0946322426159009, -0.0178519441671618, 0.263306489621707)),
    ],
)
def test_proportions_agree_with_r(new, old, expected):
    assert figures(compare(events(*new), events(*old))) == pytest.approx(expected, rel=1e-9)


def test_welch_agrees_with_r():
    cancer = load_breast_cancer(as_frame=True)
    size = cancer.data["mean fractal dimension"]
    assert figures(compare(size[cancer.target == 0], size[cancer.target == 1])) == pytest.approx(
        (0.766721601131519, -0.00142761325085241, 0.00105301201413129), rel=1e-9
    )
    votes = sm.datasets.anes96.load_pandas().data[::8]
    assert figures(compare(votes.income[votes.vote == 1], votes.income[votes.vote == 0])) == pytest.approx(
        (0.044110947625691, 0.0605626335811141, 4.44896117594269), rel=1e-9
    )


@pytest.mark.parametrize(
    ("design", "wanted", "per_arm", "given", "reached"),
    [
        ({"baseline": 0.1, "effect": 0.02}, 0.8, 3841, 2000, 0.52448127876429),
        ({"baseline": 0.5, "effect": "-10%", "alpha": 0.01}, 0.9, 2966, 1000, 0.367913706563211),
    ],
)
def test_power_agrees_with_r(design, wanted, per_arm, given, reached):
    plan = tg.power(**design, power=wanted)
    assert (plan.units_per_arm, plan.units) == (per_arm, 2 * per_arm)
    assert tg.power(**design, units=2 * given).power == pytest.approx(reached, rel=1e-9)


def test_few_events_get_an_exact_test():
    effect = compare(events(4, 20), events(0, 20))
    assert effect.p_value == pytest.approx(2 * stats.hypergeom.pmf(4, 40, 4, 20))
    assert effect.verdict == "inconclusive"
    # Newcombe (1998), example b: 9/10 against 3/10.
    effect = compare(events(9, 10), events(3, 10))
    assert (effect.low, effect.high) == pytest.approx((0.1705, 0.8090), abs=1e-4)
    assert 0 < effect.relative_low < effect.relative < effect.relative_high


def test_at_the_ends_of_the_relative_interval_the_scaled_control_is_just_significant():
    random = np.random.default_rng(0)
    new, old = random.normal(3, 9, 5000), random.normal(2, 9, 5000)
    effect = compare(new, old)
    for end in (effect.relative_low, effect.relative_high):
        assert stats.ttest_ind(new, old * (1 + end), equal_var=False).pvalue == pytest.approx(0.05, abs=1e-4)
    mirrored = compare(-new, -old)
    assert (mirrored.relative_low, mirrored.relative) == pytest.approx(
        (-effect.relative_high, -effect.relative)
    )


def test_rows_per_user_agree_with_cluster_robust_regression():
    random = np.random.default_rng(0)
    user = random.integers(3000, size=20_000)
    log = pd.DataFrame(
        {"user": user, "arm": user % 2, "y": random.normal(size=3000)[user] + random.random(20_000)}
    )
    test = tg.ab_test(log, arm="arm", control=0, metrics="y", unit="user")
    fit = sm.OLS(log.y, sm.add_constant(log.arm)).fit(cov_type="cluster", cov_kwds={"groups": user})
    assert test.results[0].effect == pytest.approx(fit.params.arm)
    assert (test.results[0].low, test.results[0].high) == pytest.approx(
        tuple(fit.conf_int().loc["arm"]), abs=1e-4
    )
    assert sum(test.units.values()) == len(set(user))


def test_the_open_ended_interval_tends_to_the_mixture_sprts():
    variance, tau, rule = 0.04, 0.7, OpenEnded(0.05)
    total = variance + tau**2
    half_width = np.sqrt(variance * total / tau**2 * (2 * np.log(20) + np.log(total / variance)))
    assert rule.critical(1e9, tau**2 / variance) * variance**0.5 == pytest.approx(half_width)


@pytest.mark.parametrize(
    "rule", [OpenEnded(0.05), Planned(0.05, 0.6, 2.68), Planned.without_history(0.05, 0.3)]
)
@pytest.mark.parametrize("df", [8, 1e6])
def test_an_interval_leaves_out_zero_just_when_the_p_value_is_under_alpha(rule, df):
    assert rule.p_value(rule.critical(df, 9), df, 9) == pytest.approx(0.05)


def test_uneven_looks_that_overrun_the_plan_spend_exactly_alpha():
    fractions, looks = np.array([0.002, 0.5, 0.501, 0.9, 1.7]), []
    for fraction in fractions:
        looks.append((fraction, next_boundary(0.05, looks, fraction)))
    edges = np.array([z for _, z in looks]) * fractions**0.5
    paths = stats.multivariate_normal(cov=np.minimum.outer(fractions, fractions), seed=0)
    assert 1 - paths.cdf(edges, lower_limit=-edges) == pytest.approx(0.05, abs=1e-4)


def welch(new, old):
    means = CompareMeans.from_data(np.asarray(new, float), np.asarray(old, float))
    return means.ttest_ind(usevar="unequal")[1], *means.tconfint_diff(usevar="unequal")


def linear(top, bottom):
    ratio = top.sum() / bottom.sum()
    return ratio + (top - ratio * bottom) / bottom.mean()


def test_cookie_cats(real_data):
    log = pd.read_csv(real_data / "experiments/cookie_cats.csv")
    metrics = ["retention_7", "sum_gamerounds"]
    test = tg.ab_test(log, arm="version", control="gate_30", metrics=metrics, unit="userid")
    retention, rounds = test.results
    assert (round(retention.effect, 4), round(retention.p_value, 4), retention.verdict) == (
        -0.0082,
        0.0016,
        "worse",
    )
    old, new = (arm.sum_gamerounds for _, arm in log.groupby("version"))
    assert figures(rounds) == pytest.approx(welch(new, old))
    assert test.srm.p_value == pytest.approx(stats.chisquare([44_700, 45_489]).pvalue)


@pytest.mark.parametrize(("correction", "method"), [("holm", "holm"), ("fdr", "fdr_bh")])
def test_hillstrom(real_data, correction, method):
    log = pd.read_csv(real_data / "experiments/hillstrom.csv.gz")
    design = {"arm": "segment", "control": "No E-Mail", "correction": correction}
    results = tg.ab_test(log, **design, metrics=["spend/visit", "spend"]).results
    arms = dict(list(log.groupby("segment")))
    old = arms["No E-Mail"]
    for effect in results[:2]:
        new = arms[effect.arm]
        assert figures(effect) == pytest.approx(
            welch(linear(new.spend, new.visit), linear(old.spend, old.visit))
        )
    adjusted = multipletests([effect.p_value for effect in results], method=method)[1]
    assert [effect.adjusted_p_value for effect in results] == pytest.approx(adjusted)

    for effect in tg.ab_test(log, **design, metrics="spend", covariate="history").results:
        new = arms[effect.arm]
        both = pd.concat([new, old])
        slope = stats.linregress(both.history, both.spend).slope
        assert figures(effect) == pytest.approx(
            welch(new.spend - slope * new.history, old.spend - slope * old.history)
        )


def test_adsmart(real_data):
    log = pd.read_csv(real_data / "experiments/adsmart.csv")
    test = tg.ab_test(
        log, arm="experiment", control="control", metrics="yes/(yes+no)", unit="auction_id", time="date"
    )
    old, new = (linear(arm.yes, arm.yes + arm.no) for _, arm in log.groupby("experiment"))
    assert figures(test.results[0]) == pytest.approx(welch(new, old))
    assert list(test.timeline.units) == list(log.groupby("date").size().cumsum())
