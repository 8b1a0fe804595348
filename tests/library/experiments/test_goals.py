"""Non-inferiority, guardrails, covariates, and what the summary says of them."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.stats.weightstats import ttest_ind

import truegauge as tg

pytestmark = pytest.mark.filterwarnings("error")


def shifted(effect, units=4000):
    """Both arms hold the same values but for the effect, whose interval is about ±0.06."""
    noise, new = np.repeat(np.random.default_rng(0).normal(size=units // 2), 2), np.arange(units) % 2
    return pd.DataFrame({"arm": np.where(new, "new", "old"), "y": 10 + noise + effect * new})


def run(log, **options):
    return tg.ab_test(log, **{"arm": "arm", "control": "old", "metrics": "y"} | options)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("effect", "verdict", "outcome"),
    [
        (0.2, "better", "won"),
        (0, "non_inferior", "won"),
        (-0.1, "non_inferior", "won"),
        (-0.2, "inconclusive", "inconclusive"),
        (-0.3, "worse", "lost"),
    ],
)
def test_a_margin_makes_it_the_goal_to_be_no_worse(effect, verdict, outcome, sign):
    test = run(shifted(sign * effect), margin="2%", lower_is_better="y" if sign < 0 else ())
    assert (test.results[0].verdict, test.outcome) == (verdict, outcome)
    assert ("does show some loss" in test.summary) == (effect in (-0.1, -0.2))


def test_the_test_against_the_margin_agrees_with_statsmodels():
    log = shifted(-0.15)
    expected = ttest_ind(log.y[1::2], log.y[::2], usevar="unequal", value=-0.2)[1]
    assert run(log, margin=0.2).results[0].margin_p_value == pytest.approx(expected)


def test_every_metric_must_stay_within_its_margin():
    log = shifted(0.3).assign(z=shifted(-0.2).y)
    assert run(log, metrics=["y", "z"], margin="2%").outcome == "inconclusive"
    assert run(log, metrics=["y", "z"], margin="5%").outcome == "won"


def test_no_failures_in_a_few_units_do_not_show_non_inferiority():
    log = pd.DataFrame({"arm": ["old", "new"], "y": 0})
    outcomes = [run(log.assign(n=n), count="n", margin=0.01, lower_is_better="y").outcome for n in (50, 5000)]
    assert outcomes == ["inconclusive", "won"]


def test_a_cap_does_not_hide_a_broken_guardrail():
    log = shifted(0.3, 20_000)
    log["latency"] = np.random.default_rng(1).gamma(4, 50, len(log))
    log.loc[1::200, "latency"] = 10_000
    test = run(log, cap=0.99, guardrails={"latency": "10%"}, lower_is_better="latency")
    assert (test.outcome, test.results[1].guardrail) == ("guardrail", "broken")
    assert test.results[1].relative == pytest.approx(log.latency[1::2].mean() / log.latency[::2].mean() - 1)
    assert test.decision == "Keep old: new breaks the guardrail latency, though it is better on y."


def test_cookie_cats_summary_has_the_guardrail_and_the_outlier(real_data):
    log = pd.read_csv(real_data / "experiments/cookie_cats.csv")
    test = run(
        log, arm="version", control="gate_30", metrics="sum_gamerounds", guardrails={"retention_7": "2%"}
    )
    for said in ("fell by 0.82 points", "p = 0.0016", "One unit holds 84% of the variance", "is -0.0433"):
        assert said in test.summary


@pytest.mark.parametrize("metric", ["y", "max(y)", "mean(y)", "median(y)", "y/one"])
def test_blanks_that_may_mean_none_get_a_hint(metric):
    log = shifted(0).assign(y=np.resize([1, 1, np.nan, np.nan], 4000), one=1)
    assert "If a blank means 0" in run(log, metrics=metric).summary


@pytest.fixture
def explained():
    random, log = np.random.default_rng(1), shifted(0.1)
    log["a"], log["b"] = random.normal(size=4000), random.normal(1e6, 1e3, 4000)
    log["plan"] = random.choice(["free", "team", "pro"], 4000)
    return log.assign(y=log.y + log.a + log.b / 1e3 + 3 * (log.plan == "team"))


def test_several_covariates_agree_with_regression(explained):
    fit = smf.ols("y ~ I(1 * (arm == 'new')) + a + b + plan", explained).fit(cov_type="HC2")
    term = "I(1 * (arm == 'new'))"
    [effect] = run(explained.assign(again=explained.a), covariate=["a", "b", "plan", "again"]).results
    assert (effect.low, effect.high) == pytest.approx(tuple(fit.conf_int().loc[term]), abs=5e-4)


def test_a_category_for_every_unit_explains_nothing(explained):
    log = explained.assign(name=[f"user {at}" for at in range(4000)])
    assert run(log, covariate="name").results[0].low == pytest.approx(run(log).results[0].low)


def test_a_category_that_the_arm_changes_is_pointed_out(explained):
    log = explained.assign(plan=explained.plan.where((explained.arm == "old") | (explained.a < 0.5), "pro"))
    assert [warning.kind for warning in run(log, covariate="plan").warnings] == ["covariate"]


def test_a_plan_from_a_past_log(explained):
    log = explained.assign(day=pd.date_range("2024-03-01", periods=8).repeat(500))
    plain = tg.power(baseline=tg.baseline(log, metric="y", time="day"), effect=0.1)
    by_hand = tg.power(baseline=log.y.mean(), sd=log.y.std(), effect=0.1, daily_units=500)
    assert (plain.units, plain.days) == (by_hand.units, by_hand.days)

    past = tg.baseline(log, metric="y", covariate=["a", "b", "plan"])
    share = smf.ols("y ~ a + b + plan", log).fit().rsquared_adj
    assert past.variance_reduction == pytest.approx(share)
    assert tg.power(baseline=past, effect=0.1).units == pytest.approx(plain.units * (1 - share), abs=4)


@pytest.mark.parametrize("metric", ["y", "median(y)", "y/views"])
def test_a_plan_foresees_the_width_of_the_interval(metric):
    random = np.random.default_rng(0)
    user = random.integers(20_000, size=60_000)
    y = 10 + random.normal(size=20_000)[user] + random.normal(size=60_000)
    log = pd.DataFrame({"user": user, "arm": np.where(user % 2, "new", "old"), "y": y, "views": 1 + user % 3})
    past = tg.baseline(log, metric=metric, unit="user")
    [effect] = run(log, metrics=metric, unit="user").results
    assert effect.high - effect.low == pytest.approx(4 * 1.96 * past.sd / past.units**0.5, rel=0.15)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "one"}, "throughout"),
        ({"unit": "arm"}, "Only 2 units"),
        ({"arm": "arm"}, "control"),
        ({"time": "y"}, "days"),
    ],
)
def test_a_log_that_gives_no_baseline(options, message):
    with pytest.raises(tg.InputError, match=message):
        tg.baseline(shifted(0).assign(one=1), **{"metric": "y"} | options)


def test_a_margin_that_no_rate_can_miss_is_refused():
    log = shifted(0).assign(y=lambda log: log.y > log.y.median())
    with pytest.raises(tg.InputError, match="margin of 2 allows any loss"):
        run(log, margin=2)
    assert not run(log, margin=0.2).warnings and not run(shifted(0), margin=2).warnings


def test_a_plan_for_a_tied_quantile_is_called_rough():
    assert "tie" in tg.baseline(shifted(0).round(), metric="median(y)").notes[0]
    assert not tg.baseline(shifted(0), metric="median(y)").notes


def test_a_percentage_of_a_baseline_of_zero():
    with pytest.raises(tg.InputError, match="baseline is 0"):
        tg.power(baseline=0, sd=1, effect="5%")


@pytest.mark.parametrize("words", [("False", "True"), ("no", "yes")])
def test_a_covariate_of_yes_and_no_is_the_same_as_text(explained, words):
    log = explained.assign(user=explained.arm + (explained.index // 6).astype(str), flag=explained.a > 0)
    spelled = log.assign(flag=np.where(log.flag, words[1], words[0]))
    found, expected = (run(each, unit="user", covariate="flag").results[0] for each in (spelled, log))
    assert (found.low, found.high) == pytest.approx((expected.low, expected.high))


def test_a_rate_with_blanks_is_planned_as_a_rate_among_the_units_that_have_one():
    log = pd.DataFrame({"renewed": [1] * 100 + [0] * 900 + [np.nan] * 3000})
    past = tg.baseline(log, metric="renewed")
    plan, without_blanks = tg.power(baseline=past, effect="50%"), tg.power(baseline=0.1, effect="50%")
    assert plan.sd is None and "from 10% to 15%" in plan.summary
    assert "25% of the units have a value" in past.summary
    assert plan.units == pytest.approx(4 * without_blanks.units, abs=8)
    assert plan.power_at(plan.units) == pytest.approx(0.8, abs=0.001)
    assert tg.power(baseline=past, units=plan.units).effect == pytest.approx(0.05, abs=1e-4)
    # A spread that the caller gives is taken to be that of the values.
    assert tg.power(baseline=past, sd=1, effect=0.05).units == pytest.approx(
        4 * tg.power(baseline=0.1, sd=1, effect=0.05).units, abs=8
    )
    with pytest.raises(tg.InputError, match="outside 0 to 1"):
        tg.power(baseline=past, effect=0.95)


@pytest.mark.parametrize("names", [["load"], ["load", "errors"]])
def test_a_guardrail_that_holds_is_stated_once_with_its_margin(names):
    log = shifted(0.3).assign(**dict.fromkeys(names, shifted(0).y))
    test = run(log, guardrails=dict.fromkeys(names, 0.5))
    said = " ".join([*test.findings, *test.other_findings])
    assert said.count("guardrail") == 1
    assert all(f"{name} (margin 0.5)" in test.summary for name in names)
