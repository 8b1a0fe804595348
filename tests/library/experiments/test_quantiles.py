import numpy as np
import pandas as pd
import pytest
from scipy import stats

import truegauge as tg

pytestmark = pytest.mark.filterwarnings("error")


def run(y, metrics="median(y)", user=None, **options):
    user = np.arange(len(y)) if user is None else user
    log = pd.DataFrame({"user": user, "arm": user % 2, "y": y})
    return tg.ab_test(log, arm="arm", control=0, unit="user", metrics=metrics, **options)


def test_cookie_cats(real_data):
    log = pd.read_csv(real_data / "experiments/cookie_cats.csv")
    metrics = ["median(sum_gamerounds)", "p90(sum_gamerounds)"]
    median, p90 = tg.ab_test(log, arm="version", control="gate_30", metrics=metrics).results
    assert (median.control_value, median.arm_value, p90.control_value, p90.arm_value) == (17, 16, 135, 134)
    assert (p90.low, p90.high) == pytest.approx((-6, 3), abs=1)


def test_the_interval_is_as_wide_as_theory_says():
    y = np.random.default_rng(0).normal(10, 1, 400_000)
    [effect] = run(y, "p90(y)").results
    error = (2 * 0.9 * 0.1 / 200_000) ** 0.5 / stats.norm.pdf(stats.norm.ppf(0.9))
    assert effect.control_value == pytest.approx(np.quantile(y[::2], 0.9))
    assert effect.high - effect.low == pytest.approx(2 * 1.96 * error, rel=0.12)
    assert effect.relative_high == pytest.approx(effect.high / effect.control_value, rel=0.01)


def test_the_interval_ends_where_the_p_value_is_alpha():
    y = np.random.default_rng(0).lognormal(size=2000)
    [effect] = run(y).results
    for end in (effect.low, effect.high):
        assert run(y - end * (np.arange(2000) % 2)).results[0].p_value == pytest.approx(0.05, rel=1e-6)


def test_repeating_a_users_row_adds_no_certainty():
    y = np.random.default_rng(0).lognormal(size=4000)
    [once], [often] = run(y).results, run(np.tile(y, 9), user=np.tile(np.arange(4000), 9)).results
    assert often.high - often.low == pytest.approx(once.high - once.low, rel=0.1)


@pytest.mark.parametrize("clustered", [False, True])
def test_the_interval_covers(clustered):
    random, covered = np.random.default_rng(0), []
    user = np.repeat(np.arange(2000), 4 if clustered else 1)
    for _ in range(400):
        y = random.normal(size=2000)[user] + random.normal(size=len(user)) / 2 + 0.3 * (user % 2)
        [effect] = run(y, user=user).results
        covered.append(effect.low <= 0.3 <= effect.high)
    assert 0.92 <= np.mean(covered) <= 0.985


def test_a_median_between_two_tied_values_makes_no_false_winner():
    random = np.random.default_rng(0)
    effects = [run(random.integers(1, 5, 2000)).results[0] for _ in range(200)]
    assert np.mean([effect.effect != 0 for effect in effects]) > 0.3
    assert np.mean([effect.verdict != "inconclusive" for effect in effects]) <= 0.05


@pytest.mark.parametrize("options", [{}, {"sequential": True}, {"planned_units": 4000}])
def test_a_slow_tail_breaks_a_guardrail_that_the_median_keeps(options):
    random, new = np.random.default_rng(0), np.arange(4000) % 2
    y = random.gamma(9, 20, 4000) + 2000 * new * (random.random(4000) < 0.1)
    guardrails = {"median(y)": "15%", "p95(y)": "15%"}
    test = run(y, "user", guardrails=guardrails, lower_is_better=list(guardrails), **options)
    assert [effect.guardrail for effect in test.results[1:]] == ["held", "broken"]


@pytest.mark.parametrize("options", [{}, {"sequential": True, "minimum_effect": 1}, {"margin": 1}])
@pytest.mark.parametrize("y", [np.zeros(400), np.full(400, np.nan), np.arange(8.0), np.arange(400) // 398])
def test_degenerate_values_give_no_difference(y, options):
    for effect in run(y, ["median(y)", "p99.9(y)"], time="user", **options).results:
        assert effect.verdict in ("inconclusive", "non_inferior")
        assert effect.reason or effect.low <= effect.effect <= effect.high


@pytest.mark.parametrize(
    ("metric", "message"), [("p100(y)", "between 0 and 100"), ("p90(y/user)", "of a column")]
)
def test_bad_quantiles(metric, message):
    with pytest.raises(tg.InputError, match=message):
        run(np.ones(10), metric)
