import numpy as np
import pandas as pd
import pytest

import truegauge as tg
from truegauge.config.experiments import ExperimentSettings
from truegauge.experiments.live import update_experiment

pytestmark = pytest.mark.filterwarnings("error")
DESIGN = {"arm": "arm", "control": "old", "metrics": ["bought", "rare", "spend", "flag"]}
SUMMED = {"count": "n", "variance": {"spend": "spend_var", "flag": "flag_var"}}


@pytest.fixture
def rows():
    random, units = np.random.default_rng(0), 3000
    log = pd.DataFrame({"arm": random.choice(["old", "new"], units), "day": random.integers(6, size=units)})
    log["os"] = random.choice(["a", "b"], units)
    log["bought"] = log["flag"] = 1 * (random.random(units) < 0.2)
    log["rare"] = 1 * (random.random(units) < 0.002)
    log["spend"] = random.normal(1e6, 3, units)
    log.loc[0, "day"] = 6  # a group of one, which has no variance
    return log


def summed(rows):
    columns = {"n": ("os", "size"), "bought": ("bought", "sum"), "rare": ("rare", "sum")}
    for name in ("spend", "flag"):
        columns |= {name: (name, "mean"), f"{name}_var": (name, "var")}
    return rows.groupby(["arm", "day", "os"]).agg(**columns).reset_index()


def figures(effects):
    return np.array([(each.control_value, each.low, each.high, each.adjusted_p_value) for each in effects])


@pytest.mark.parametrize("options", [{}, {"sequential": True}, {"planned_units": 4000}, {"margin": "20%"}])
def test_summaries_give_what_their_rows_give(rows, options):
    rows["spend"] -= 999_990
    full = tg.ab_test(rows, **DESIGN, **options, segments="os", time="day")
    short = tg.ab_test(summed(rows), **DESIGN, **SUMMED, **options, segments="os", time="day")
    assert (short.units, short.srm, short.summary) == (full.units, full.srm, full.summary)
    assert [each.method for each in short.results] == [each.method for each in full.results]
    np.testing.assert_allclose(figures(short.results), figures(full.results), rtol=1e-9)
    np.testing.assert_allclose(figures(short.segments), figures(full.segments), rtol=1e-9)
    pd.testing.assert_frame_equal(short.by_date, full.by_date, rtol=1e-9)


def test_a_large_mean_does_not_swamp_a_small_variance(rows):
    full = tg.ab_test(rows, **DESIGN).results[2]
    short = tg.ab_test(summed(rows), **DESIGN, **SUMMED).results[2]
    assert short.high - short.low == pytest.approx(full.high - full.low, rel=1e-9)


def test_a_live_experiment_takes_summaries(rows):
    design = DESIGN | {"source": "log.csv", "split": {"old": 1, "new": 1}, "planned_units": 5000}
    full = short = None
    for day in (2, 6):
        seen = rows[rows.day <= day].assign(spend=lambda log: log.spend - 999_990)
        full, _ = update_experiment(full, seen, ExperimentSettings.parse(**design))
        short, _ = update_experiment(short, summed(seen), ExperimentSettings.parse(**design, **SUMMED))
    assert (short.look, short.units, short.boundaries) == (2, 3000, full.boundaries)
    assert short.figures == pytest.approx(full.figures, rel=1e-9)


def test_billions_of_units_take_two_rows():
    log = pd.DataFrame({"arm": ["old", "new"], "n": [4e10, 4e10], "y": [4e9, 4.0002e9]})
    [effect] = tg.ab_test(log, arm="arm", control="old", metrics="y", count="n", sequential=True).results
    assert effect.low < effect.effect == pytest.approx(5e-6)
    [effect] = tg.ab_test(log, arm="arm", control="old", metrics="y", count="n").results
    assert effect.high - effect.effect == pytest.approx(1.96 * (2 * 0.09 / 4e10) ** 0.5, rel=1e-3)


def test_subtotals_get_a_warning(rows):
    parts = summed(rows)
    rolled_up = pd.concat([parts, parts.groupby("arm")[["n", "bought"]].sum().reset_index()])
    test = tg.ab_test(rolled_up, arm="arm", control="old", metrics="bought", count="n")
    assert [warning.kind for warning in test.warnings] == ["counted_twice"]


def test_adsmart_summed_by_date(real_data):
    log = pd.read_csv(real_data / "experiments/adsmart.csv")
    log = log.groupby(["date", "experiment"]).agg(yes=("yes", "sum"), n=("yes", "size")).reset_index()
    design = {"arm": "experiment", "control": "control", "metrics": "yes/n"}
    assert "--count" in tg.ab_test(log, **design).summary
    counted = tg.ab_test(log, **design, count="n")
    assert (round(counted.results[0].p_value, 3), counted.notes) == (0.035, ())


def test_asos(real_data):
    log = pd.read_csv(real_data / "experiments/asos.csv").query(
        "experiment_id == '036afc' and metric_id == 2"
    )
    log = pd.wide_to_long(
        log, ["count", "mean", "variance"], "time_since_start", "arm", "_", "[ct]"
    ).reset_index()
    design = {"arm": "arm", "control": "c", "metrics": "mean", "count": "count", "variance": "variance"}
    [effect] = tg.ab_test(log[log.time_since_start == 76.5], **design).results
    assert (effect.effect, effect.p_value) == pytest.approx((-0.00652494, 0.168043), rel=1e-5)
    assert "running totals" in tg.ab_test(log, **design, time="time_since_start").summary


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"y": [5, 101]}, {}, "'101' in row 2, where a number of successes from 0 to 100"),
        ({"y": [0.5, 0.4]}, {}, "If it is a mean"),
        ({"n": [100, None]}, {}, "a blank in row 2, where a number of units"),
        ({"n": [100, -3]}, {}, "whole number"),
        ({"v": [1, None]}, {"variance": "v"}, "a blank in row 2, where a variance"),
        ({"v": [1, -1]}, {"variance": "v"}, "where a variance"),
        ({}, {"variance": {"z": "v"}}, "metric in variance"),
        ({}, {"variance": "v", "count": None}, "needs `count`"),
        ({}, {"metrics": "median(y)"}, "rows of single units"),
        ({}, {"metrics": "y/v"}, "rows of single units"),
        ({}, {"covariate": "v"}, "rows of single units"),
    ],
)
def test_bad_summaries(columns, options, message):
    log = pd.DataFrame({"arm": ["old", "new"], "n": 100, "y": 5, "v": 1} | columns)
    with pytest.raises(tg.InputError, match=message):
        tg.ab_test(log, **{"arm": "arm", "control": "old", "metrics": "y", "count": "n"} | options)
