import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import truegauge as tg

pytestmark = pytest.mark.filterwarnings("error")


def simulated(units=4000, effect=0.0):
    random, new = np.random.default_rng(0), np.arange(units) % 2
    before = random.normal(size=units)
    y = 10 + 0.9 * before + 0.19**0.5 * random.normal(size=units) + effect * new
    return pd.DataFrame({"arm": np.where(new, "new", "old"), "user": range(units), "before": before, "y": y})


def run(log, **options):
    return tg.ab_test(log, **{"arm": "arm", "control": "old", "metrics": "y"} | options)


def width(test):
    return test.results[0].high - test.results[0].low


def test_verdicts_follow_the_direction():
    log = simulated(effect=0.3)
    assert (run(log).outcome, run(log, lower_is_better="y").outcome) == ("won", "lost")
    assert run(log).summary.startswith("new is better than old on y")


def test_the_verdict_follows_the_corrected_p_value():
    # Both arms hold the same values, so the shift is the effect: about 2.1 standard errors.
    values, new = np.tile([-1.0, -1.0, 1.0, 1.0], 100), np.arange(400) % 2
    log = pd.DataFrame({"arm": np.where(new, "new", "old"), "y": values + 0.21 * new, "other": values})
    assert run(log, metrics=["y", "other"], correction="none").results[0].verdict == "better"
    assert run(log, metrics=["y", "other"]).results[0].verdict == "inconclusive"


def test_a_small_arm_that_has_met_no_big_spender_is_no_loser():
    random = np.random.default_rng(0)
    old, new = random.random(3000) + 100 * (np.arange(3000) < 30), random.random(100)
    log = pd.DataFrame({"arm": ["old"] * 3000 + ["new"] * 100, "y": np.r_[old, new]})
    assert stats.ttest_ind(old, new, equal_var=False).pvalue < 0.001
    assert run(log, split={"old": 30 / 31, "new": 1 / 31}).results[0].verdict == "inconclusive"


def test_the_repeated_sample_ratio_check_is_one_over_a_bayes_factor():
    log = simulated(1000).assign(arm=["new"] * 550 + ["old"] * 450)
    likelihood = np.mean([stats.betabinom.pmf(550, 1000, prior, prior) for prior in (500, 5)])
    expected = stats.binom.pmf(550, 1000, 0.5) / likelihood
    assert run(log, sequential=True).srm.p_value == pytest.approx(expected)


def test_a_covariate_narrows_the_interval_as_theory_says():
    log = simulated()
    assert width(run(log, covariate="before")) / width(run(log)) == pytest.approx(0.19**0.5, rel=0.05)
    for useless in (0.1, np.nan):
        assert width(run(log.assign(before=useless), covariate="before")) == pytest.approx(width(run(log)))


def test_a_covariate_that_the_experiment_affects_is_pointed_out():
    log = simulated(effect=0.3)
    assert "differs between the arms" in run(log.assign(after=log.y + log.before), covariate="after").notes[0]
    assert not run(log, covariate="before").notes


@pytest.mark.parametrize("cap", [None, 0.9])
def test_a_heavy_buyer_does_not_change_the_value_of_an_order(cap):
    orders = np.tile([50] + [1] * 19 + [0] * 80, 2)
    log = pd.DataFrame({"arm": ["old"] * 100 + ["new"] * 100, "orders": orders, "revenue": 20.1 * orders})
    [effect] = run(log, metrics="revenue/orders", cap=cap).results
    assert (effect.control_value, effect.arm_value) == pytest.approx((20.1, 20.1))
    assert (effect.verdict, effect.reason) == ("inconclusive", "the metric does not vary within the arms")


def test_capping_ignores_zeros_and_uses_one_limit():
    log = simulated(20_000).assign(y=0.0)
    log.loc[:100, "y"] = [*range(1, 101), 1e6]
    [effect] = run(log, cap=0.99).results
    assert effect.control_value == pytest.approx(log.y[::2].clip(upper=100).mean())


def test_users_in_two_arms_are_excluded_and_counted():
    log = simulated(1000)
    test = run(pd.concat([log, log[:30].assign(arm="new", y=1e6)]), unit="user", metrics="max(y)")
    assert (test.excluded_units, test.units) == (15, {"old": 485, "new": 500})
    assert test.results[0].control_value == pytest.approx(log.y[30::2].mean())
    assert "can bias" in test.notes[0]


def test_ways_to_combine_a_users_rows():
    rows = {"user": ["a", "a", "a", "b", "c", "", "d"], "y": [1, 2, 6, 7, None, 99, 0]}
    log = pd.DataFrame(rows | {"arm": ["old", " OLD", *["old"] * 4, "new"]})
    test = run(log, unit="user", metrics=["y", "sum(y)", "mean(y)", "max(y)"])
    assert [effect.control_value for effect in test.results] == pytest.approx([16 / 4, 16 / 3, 5, 6.5])
    assert test.units == {"old": 3, "new": 1}


def test_a_column_may_look_like_a_formula():
    log = simulated().rename(columns={"y": "km/h"})
    assert run(log, metrics="km/h").results[0].control_value == pytest.approx(log["km/h"][::2].mean())


@pytest.mark.parametrize("sequential", [False, True])
def test_a_wrong_sample_ratio_voids_the_verdicts(sequential):
    log = simulated(effect=1).drop(range(1, 1500, 2))
    test = run(log, sequential=sequential)
    assert (test.srm.failed, test.results[0].verdict) == (True, "invalid")
    assert run(log, sequential=sequential, split={"old": 8, "new": 5}).outcome == "won"
    assert run(simulated(), sequential=sequential, split={"old": 1, "new": 1, "lost": 1}).outcome == "invalid"


def test_the_sample_ratio_counts_users_not_rows():
    log = simulated()
    assert not run(pd.concat([log, log[1::2]]), unit="user").srm.failed


@pytest.mark.parametrize(
    ("margin", "state", "outcome"),
    [("5%", "held", "won"), (0.2, "undecided", "inconclusive"), ("1%", "broken", "guardrail")],
)
def test_guardrails(margin, state, outcome):
    log = simulated(effect=0.2)
    test = run(log.assign(delay=log.y), guardrails={"delay": margin}, lower_is_better="delay")
    assert (test.results[1].guardrail, test.outcome) == (state, outcome)
    assert test.results[0].adjusted_p_value == test.results[0].p_value


@pytest.mark.parametrize("options", [{}, {"sequential": True}, {"sequential": True, "unit": "user"}])
def test_a_guardrail_with_no_events_holds_once_there_are_enough_units(options):
    for units, state in ((200, "undecided"), (4000, "held")):
        log = simulated(units).assign(crashed=0)
        log = pd.concat([log, log]) if "unit" in options else log
        test = run(log, guardrails={"crashed": 0.005}, lower_is_better="crashed", **options)
        assert test.results[1].guardrail == state


def test_inconclusive_says_what_is_ruled_out_and_what_is_needed():
    [effect] = (test := run(simulated(), minimum_effect=0.03)).results
    assert f"A gain above {effect.high:.3g} and a loss above {-effect.low:.3g} are ruled out" in test.summary
    assert 4000 + effect.more_units == pytest.approx(tg.power(baseline=10, sd=1, effect=0.03).units, rel=0.08)
    assert run(simulated(), minimum_effect="5%").results[0].more_units == 0


def test_the_timeline_ends_at_the_result():
    log = simulated().assign(day=pd.date_range("2024-01-01", periods=40).repeat(100))
    test = run(log.sample(frac=1, random_state=0), time="day", sequential=True)
    middle = test.timeline.iloc[10]
    assert middle.low == pytest.approx(run(log[log.day <= middle.time], sequential=True).results[0].low)
    assert test.timeline.high.iloc[-1] == test.results[0].high


@pytest.mark.parametrize(
    "options", [{}, {"sequential": True}, {"planned_units": 100}, {"covariate": "user", "cap": 0.9}]
)
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ([0], [1]),
        ([0, 0], [1, 1]),
        ([1.5, 1.6], [90, 91]),
        ([0] * 40, [0] * 40),
        ([1] * 40, [1] * 40),
        ([0.1] * 41, [0.1] * 47),
        ([0.3] * 40, [0.1 + 0.2] * 40),
        ([np.nan] * 40, range(40)),
        ([0] * 40, [0] * 39 + [1e80]),
        ([0] * 40, [0] * 39 + [1e-200]),
    ],
)
def test_degenerate_samples_give_no_winner(old, new, options):
    log = pd.DataFrame(
        {"arm": ["old"] * len(old) + ["new"] * len(new), "y": [*old, *new], "zero": 0, "two": 2}
    )
    log["user"] = np.random.default_rng(0).permutation(len(log))
    test = run(log, metrics=["y", "y/two", "y/zero"], time="user", **options)
    for effect in test.results:
        assert effect.verdict == "inconclusive"
        assert effect.reason or effect.low <= effect.effect <= effect.high
    assert not re.search(r"\b(nan|inf)\b", " ".join(each["sentence"] for each in test.to_dict()["results"]))


def test_all_against_none_is_found_by_a_sequential_test():
    log = simulated(200)
    assert run(log.assign(y=log.arm == "new"), sequential=True).outcome == "won"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": "befor"}, "Did you mean 'before'"),
        ({"metrics": "arm"}, "a number is expected"),
        ({"metrics": "y/"}, "Cannot read the metric"),
        ({"metrics": "y/y+user"}, "Cannot read the metric"),
        ({"metrics": "y/before"}, "must be 0 or more"),
        ({"metrics": []}, "metrics"),
        ({"control": "olde"}, "Did you mean 'old'"),
        ({"arm": "user"}, "at most 50 arms"),
        ({"split": {"old": 1, "nwe": 1}}, "has the arm 'new'"),
        ({"split": {"old": 1, "new": -1}}, "greater than 0"),
        ({"covariate": "y"}, "before the experiment"),
        ({"lower_is_better": "before"}, "lower_is_better"),
        ({"guardrails": {"before": "lots"}}, "not a size"),
        ({"guardrails": {"y": 1}}, "both a metric and a guardrail"),
        ({"minimum_effect": "0%"}, "minimum_effect is 0"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(tg.InputError, match=message):
        run(simulated(100), **options)


def test_the_result_reads_as_text_frame_and_json():
    test = run(simulated(effect=0.3))
    assert test.to_frame().loc[("y", "new"), "effect"] == test.results[0].effect
    assert test.summary in repr(test)
    assert json.loads(json.dumps(test.to_dict()))["results"][0]["verdict"] == "better"
