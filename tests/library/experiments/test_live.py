import numpy as np
import pandas as pd
import pytest
from scipy import stats

from truegauge import InputError
from truegauge.config.experiments import ExperimentSettings
from truegauge.experiments.live import ExperimentState, update_experiment


def settings(**changes):
    base = {"source": "log.csv", "arm": "arm", "control": "old", "metrics": ["y"]}
    return ExperimentSettings.parse(**base | {"split": {"old": 1, "new": 1}} | changes)


def log(units, effect=0.0):
    new = np.arange(units) % 2
    noise = np.random.default_rng(0).normal(size=units)
    return pd.DataFrame({"arm": np.where(new, "new", "old"), "y": 10 + noise + effect * new})


def follow(frame, design, sizes):
    """The state after each look, stored and loaded in between."""
    state, states = None, []
    for size in sizes:
        state, _ = update_experiment(state, frame[:size], design)
        states.append(state := ExperimentState.model_validate_json(state.model_dump_json()))
    return states


def test_spent_alpha_survives_restarts_and_gives_the_published_boundaries():
    states = follow(log(5000), settings(planned_units=5000), range(1000, 5001, 1000))
    # Lan and DeMets' O'Brien-Fleming boundaries for five equal looks.
    assert [z for _, z in states[-1].boundaries] == pytest.approx(
        [4.877, 3.357, 2.680, 2.290, 2.031], abs=2e-3
    )
    assert states[1].alpha_spent == pytest.approx(4 * stats.norm.sf(stats.norm.isf(0.0125) / 0.4**0.5))
    assert states[-1].alpha_spent == pytest.approx(0.05)
    assert [state.outcome for state in states] == ["running"] * 4 + ["inconclusive"]
    assert "1,000 more units" in states[3].summary


@pytest.mark.parametrize("plan", [None, 5000])
def test_no_new_units_means_no_new_look(plan):
    design, frame = settings(planned_units=plan), log(1000)
    state, result = update_experiment(None, frame, design)
    assert state.look == 1
    assert state.figures["y/new/effect"] == result.results[0].effect
    for same in (frame, frame[:500], frame[:0]):
        assert update_experiment(state, same, design) == (state, None)


def test_a_concluded_test_stays_concluded():
    state = follow(log(4000, 0.3), settings(), [100, 4000])[-1]
    assert (state.outcome, state.look) == ("won", 2)
    assert update_experiment(state, log(50_000, -0.3), settings(alpha=0.01)) == (state, None)


def test_the_design_cannot_change_after_a_look():
    [state] = follow(log(1000), settings(planned_units=5000), [1000])
    with pytest.raises(InputError, match="planned_units = 5000, and now has 9000"):
        update_experiment(state, log(2000), settings(planned_units=9000))
    assert update_experiment(state, log(2000), settings(planned_units=5000, source="moved.csv"))[0].look == 2


def test_the_first_few_units_do_not_end_it_but_a_missing_arm_does():
    states = follow(log(400).assign(arm="old"), settings(), [1, 3, 400])
    assert [state.outcome for state in states] == ["running", "running", "invalid"]


def test_an_open_ended_test_ends_once_the_minimum_effect_is_ruled_out():
    states = follow(log(20_000), settings(minimum_effect="1%"), [500, 20_000])
    assert [state.outcome for state in states] == ["running", "inconclusive"]
    assert "no more units are needed" in states[-1].summary


def test_one_bad_arm_does_not_end_the_others():
    frame = pd.concat([log(2000), log(2000, -1)[1::2].assign(arm="bad")])
    state, result = update_experiment(None, frame, settings(split={"old": 1, "new": 1, "bad": 1}))
    assert {effect.arm: effect.verdict for effect in result.results} == {
        "bad": "worse",
        "new": "inconclusive",
    }
    assert not state.concluded


def test_an_experiment_from_before_a_setting_existed_goes_on_but_cannot_gain_it():
    [state] = follow(log(1000), settings(covariate=None), [1000])
    design = {key: value for key, value in state.design.items() if key not in ("margin", "count", "within")}
    older = state.model_copy(update={"design": design})
    described = log(2000).assign(os="a", day=1)
    assert update_experiment(older, described, settings(segments="os", time="day"))[0].look == 2
    with pytest.raises(InputError, match="margin = None, and now has '2%'"):
        update_experiment(older, log(2000), settings(margin="2%"))
