import numpy as np
import pandas as pd
import pytest
from scipy import stats

import truegauge as tg

pytestmark = pytest.mark.filterwarnings("error")
AGE = np.arange(14)


def visits(lift, base=0.2, staggered=7):
    random = np.random.default_rng(0)
    user, age = np.divmod(np.arange(4000 * 14), 14)
    chance = np.broadcast_to(base, 14)[age] + np.broadcast_to(lift, 14)[age] * (user % 2)
    day = pd.Timestamp("2024-03-01") + pd.to_timedelta(user // 2 % staggered + age, "D")
    arm = np.where(user % 2, "new", "old")
    return pd.DataFrame(
        {"user": user, "arm": arm, "day": day, "age": age, "y": random.random(len(user)) < chance}
    )


def run(log, **options):
    design = {"arm": "arm", "control": "old", "metrics": "y", "unit": "user", "time": "day"}
    return tg.ab_test(log, **design | options)


def kinds(test):
    return [warning.kind for warning in test.warnings]


@pytest.mark.parametrize("staggered", [1, 7])
@pytest.mark.parametrize("metric", ["y", "sum(y)"])
def test_a_novelty_effect_is_said_to_fade(metric, staggered):
    test = run(visits(np.where(AGE < 3, 0.1, -0.01), staggered=staggered), metrics=metric)
    assert (test.outcome, kinds(test)) == ("won", ["fades"])
    assert "in a unit's first 3 days" in test.summary
    assert test.decision.endswith("but the effect fades.")
    assert list(test.by_exposure.start) == list(AGE)
    assert list(test.by_exposure.effect) == pytest.approx(np.where(AGE < 3, 0.1, -0.01), abs=0.045)


@pytest.mark.parametrize("metric", ["y", "sum(y)", "max(y)"])
@pytest.mark.parametrize(("lift", "base"), [(0.05, 0.2), (0.2 * 0.7**AGE, 0.4 * 0.7**AGE), (0.01 * AGE, 0.2)])
def test_a_steady_proportional_or_growing_effect_does_not_fade(lift, base, metric):
    assert kinds(run(visits(lift, base), metrics=metric)) == []


def test_an_effect_on_single_rows_can_fade_by_date():
    log = visits(np.where(AGE < 5, 0.1, 0), staggered=1)
    assert "before 2024-03-06" in run(log, unit=None).warnings[0].sentence


def test_each_point_rests_on_its_own_rows_only():
    log = visits(0.05)
    test = run(log)
    so_far, on_date, at_age = test.timeline.iloc[4], test.by_date.iloc[9], test.by_exposure.iloc[2]
    parts = log.day <= so_far.time, log.day == on_date.start, log.age == 2
    for point, rows in zip((so_far, on_date, at_age), parts, strict=True):
        [alone] = run(log[rows], time=None).results
        assert (point.effect, point.low) == pytest.approx((alone.effect, alone.low))


@pytest.mark.parametrize(("step", "periods"), [("10s", 12), ("5min", 10), ("1h", 30), ("1D", 26)])
def test_periods_suit_the_span(step, periods):
    log = visits(0)[:720].assign(day=pd.date_range("2024-03-01", periods=720, freq=step))
    assert len(run(log, unit=None).by_date) == periods


def test_adsmart_changes_its_split(real_data):
    log = pd.read_csv(real_data / "experiments/adsmart.csv")
    test = tg.ab_test(log, arm="experiment", control="control", metrics="yes", time="date")
    assert stats.chi2_contingency(pd.crosstab(log.experiment, log.date)).statistic == pytest.approx(
        761.46, abs=0.005
    )
    assert (test.srm.failed, kinds(test)) == (False, ["split_changes"])
    assert "χ² = 761.46 on 7 degrees of freedom" in test.summary
    assert "control 1,545, exposed 470" in test.summary
