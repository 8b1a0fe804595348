import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.oneway import anova_generic

import truegauge as tg
from truegauge.experiments.inference.effects import adjust

pytestmark = pytest.mark.filterwarnings("error")


def simulated(lifts, units=6000, seed=0):
    random, new = np.random.default_rng(seed), np.arange(units) % 2
    part = random.integers(len(lifts), size=units)
    y = 5 + random.normal(size=units) + np.array(lifts)[part] * new
    return pd.DataFrame({"arm": np.where(new, "new", "old"), "part": part, "y": y})


def run(log, **options):
    return tg.ab_test(log, **{"arm": "arm", "control": "old", "metrics": "y", "segments": "part"} | options)


def kinds(test):
    return [warning.kind for warning in test.warnings]


def test_hillstrom_by_womens(real_data):
    log = pd.read_csv(real_data / "experiments/hillstrom.csv.gz").query("segment != 'Mens E-Mail'")
    test = tg.ab_test(log, arm="segment", control="No E-Mail", metrics="visit", segments="womens")
    found = {each.value: (each.effect, each.low, each.high) for each in test.segments}
    assert found["0"] == pytest.approx((0.011078, 0.002408, 0.019749), abs=1e-6)
    assert found["1"] == pytest.approx((0.073115, 0.064074, 0.082155), abs=1e-6)
    [interaction] = test.interactions
    assert interaction.chi_squared**0.5 == pytest.approx(9.7068, abs=1e-4)
    assert interaction.p_value == pytest.approx(2 * stats.norm.sf(9.7068), rel=1e-3)
    assert "differs by womens" in test.summary


@pytest.mark.parametrize("options", [{}, {"sequential": True}, {"metrics": "median(y)"}])
def test_a_segment_is_the_test_of_its_own_rows(options):
    log = simulated([0, 0.1, 0.3])
    for segment in run(log, **options).segments:
        [alone] = run(log[log.part == int(segment.value)], segments=(), **options).results
        assert (segment.low, segment.high, segment.p_value) == (alone.low, alone.high, alone.p_value)


def test_the_interaction_agrees_with_a_robust_regression():
    log = simulated([0, 0.1, 0.15, 0.05])
    fit = smf.ols("y ~ arm * C(part)", log).fit(cov_type="HC2")
    expected = fit.wald_test(np.eye(8)[5:], scalar=True)
    [found] = run(log).interactions
    assert (found.chi_squared, found.df) == (pytest.approx(expected.statistic), 3)

    # The p-value is that of Welch's analysis of variance, with each segment's effect as a group's mean.
    arms = [(own.y[own.arm == "new"], own.y[own.arm == "old"]) for _, own in log.groupby("part")]
    tests = [stats.ttest_ind(new, old, equal_var=False) for new, old in arms]
    effects = np.array([new.mean() - old.mean() for new, old in arms])
    errors, sizes = effects / [each.statistic for each in tests], np.array([each.df + 1 for each in tests])
    assert found.p_value == pytest.approx(anova_generic(effects, errors**2 * sizes, sizes).pvalue)
    assert run(log, sequential=True).interactions[0].p_value > found.p_value


@pytest.mark.parametrize(("ours", "theirs"), [("holm", "holm"), ("fdr", "fdr_bh"), ("bonferroni", "b")])
def test_corrections_agree_with_statsmodels(ours, theirs):
    p_values = [0.04, 0.001, 0.5, 0.04, 0.012, 0.9, 0.013]
    assert adjust(p_values, ours) == pytest.approx(multipletests(p_values, method=theirs)[1])


def test_a_segment_never_makes_a_winner():
    test = run(simulated([0.4, -0.4]))
    assert (test.outcome, [each.finding for each in test.segments]) == ("inconclusive", ["gain", "harm"])
    assert "Confirm that in a new test" in test.notes[-1]
    assert [each.finding for each in run(simulated([0.4, -0.4]), lower_is_better="y").segments] == [
        "harm",
        "gain",
    ]


def test_a_winner_that_harms_a_segment_gets_a_warning():
    test = run(simulated([0.6, 0.6, -0.4]))
    assert (test.outcome, kinds(test)) == ("won", ["segment_harm"])
    assert test.decision == "Look closer before you ship new: it beats old, but a segment is harmed."


def test_a_segment_has_its_own_sample_ratio_check():
    log = simulated([0, 0, 0, 0, 0])
    log.loc[(log.arm == "new") & (log.part == 0) & (log.y < 5), "part"] = 1
    test = run(log)
    assert not test.srm.failed
    assert [each.srm.failed for each in test.segments] == [True, True, False, False, False]
    assert (kinds(test), test.interactions[0].df) == (["segment_split"], 2)
    assert not any(each.finding for each in test.segments)


def test_a_unit_counts_under_its_earliest_value():
    first = simulated([0, 0], 400).assign(user=range(400), day=1)
    log = pd.concat([first.assign(part=7, day=2), first])
    test = run(log, unit="user", time="day")
    assert [each.value for each in test.segments] == ["0", "1"]
    assert "Units with several values of part count under their first: 400." in test.notes


def test_blanks_spellings_and_many_values():
    log = simulated([0], 4000)
    log["os"] = np.resize(["iOS", "iOS", " ios", "iOS", None, "", "Web", "Web"], 4000)
    log["age"] = np.arange(4000) // 2 % 100
    log["town"] = [f"town {at // 2 % 40}" for at in range(4000)]
    found = pd.DataFrame(run(log, segments=["os", "age", "town"]).to_dict()["segments"])
    values = found.groupby("column").value.agg(list)
    assert values["os"] == ["iOS", "Web", "(missing)"]
    assert values["age"] == ["up to 24", "over 24 to 49", "over 49 to 74", "over 74"]
    assert (len(values["town"]), values["town"][-1]) == (31, "(other)")


@pytest.mark.parametrize("column", ["arm", "y"])
def test_the_arm_or_an_outcome_is_no_segment(column):
    with pytest.raises(tg.InputError, match="known before the experiment"):
        run(simulated([0]), segments=column)


def test_twenty_segments_share_the_five_percent():
    tests = (run(simulated([0] * 20, 1200, seed)) for seed in range(300))
    found = [any(each.finding for each in test.segments) or test.interactions[0].differs for test in tests]
    assert np.mean(found) <= 0.05 + 3 * (0.05 * 0.95 / 300) ** 0.5


def test_a_guardrail_that_holds_overall_does_not_hide_a_harmed_segment():
    log = simulated([0] * 9 + [-2])
    log["goal"] = log.y.to_numpy()[::-1] + (log.arm == "new")
    test = run(log, metrics="goal", guardrails={"y": 0.5})
    assert (test.results[1].verdict, test.results[1].guardrail) == ("worse", "held")
    assert "new harms y where part is 9" in test.summary
    assert test.decision.startswith("Look closer")
