import pytest

import truegauge as tg

pytestmark = pytest.mark.filterwarnings("error")


def test_cohens_medium_effect_needs_64_per_arm():
    assert tg.power(baseline=0, sd=2, effect=1).units_per_arm == 64


@pytest.mark.parametrize(
    "design",
    [
        {"baseline": 0.1},
        {"baseline": 0.9, "control_share": 0.9},
        {"baseline": 40, "sd": 0.5, "arms": 4},
        {"baseline": 0.1, "sequential": True, "power": 0.9},
    ],
)
def test_size_effect_and_power_agree_with_each_other(design):
    plan = tg.power(**design, effect=0.01)
    assert tg.power(**design, units=plan.units).effect == pytest.approx(0.01, rel=1e-3)
    assert plan.power_at(plan.units) == pytest.approx(plan.power, abs=1e-3)


def test_more_arms_share_alpha():
    three, strict = (tg.power(baseline=0.1, effect=0.02, **each) for each in ({"arms": 3}, {"alpha": 0.025}))
    assert three.units == 3 * strict.units_per_arm


def test_duration():
    assert tg.power(baseline=0.1, effect=0.02, daily_units=1000).days == 8
    fortnight = tg.power(baseline=0.1, daily_units=1000, days=14)
    assert (fortnight.units, fortnight.days) == (14_000, 14)


def test_extreme_sizes():
    assert tg.power(baseline=1, sd=1, effect=1000).units == 4
    assert tg.power(baseline=1, sd=1, effect=1, units=10**9, sequential=True).power == pytest.approx(1)
    assert tg.power(baseline=1, sd=1, effect=1e-4).units == pytest.approx(4 * 2.8016**2 * 1e8, rel=1e-3)


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ({"baseline": 10, "effect": 1}, "or a mean with its sd"),
        ({"baseline": 0.1}, "Give an effect"),
        ({"baseline": 0.1, "effect": 5}, "outside 0 to 1"),
        ({"baseline": 0.1, "effect": 0}, "other than 0"),
        ({"baseline": 0.1, "effect": 1e-9}, "Give a larger one"),
        ({"baseline": 0.99, "units": 20}, "cannot detect"),
        ({"baseline": 0.1, "days": 7}, "daily units"),
        ({"baseline": 0.1, "effect": 0.1, "power": 80}, "power is 80"),
    ],
)
def test_bad_input(design, message):
    with pytest.raises(tg.InputError, match=message):
        tg.power(**design)
