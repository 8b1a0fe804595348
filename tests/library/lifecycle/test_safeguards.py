"""A project file tightens a safeguard at once, and loosens it only when a person accepts that."""

from dataclasses import replace
from operator import attrgetter

import pytest

from support.memory import WINDOW, Watched, settings_with
from support.streams import stream
from truegauge.lifecycle import responses
from truegauge.lifecycle.policy.evidence import Offered


def run_with(project, key, value):
    """The value in force afterwards."""
    section, name = key.split(".")
    project.cycle = replace(project.cycle, settings=settings_with(**{section: {name: value}}))
    project.review()
    return attrgetter(key)(project.cycle.settings_in_force())


@pytest.mark.parametrize(
    ("key", "strict", "loose"),
    [
        ("promotion.mode", "manual", "automatic"),
        ("promotion.mode", "manual", "shadow"),
        ("promotion.mode", "shadow", "manual"),
        ("promotion.follow_alias", False, True),
        ("retrain.gate", True, False),
        ("retrain.rollback", True, False),
        ("alarm.tolerance", 0.01, 0.05),
    ],
)
def test_a_looser_value_waits_for_a_person(key, strict, loose):
    project = Watched()
    assert [run_with(project, key, value) for value in (strict, loose, strict, loose)] == [strict] * 4
    assert project.kinds(1) == ["safeguard"]  # alerted once, however often the files take turns
    assert key in project.verdict.sentence and "`truegauge accept --settings`" in project.verdict.next_step

    responses.accept_settings(project.cycle)
    assert run_with(project, key, loose) == loose
    assert project.kinds(2) == ["settings"] and not project.verdict.texts("safeguard")


def test_a_trials_winner_waits_for_the_approval_that_the_running_file_asks_for():
    project = Watched(promotion={"mode": "shadow"})
    rows = stream(14 * WINDOW, change=0, seed=1)
    assert "trial" in project.windows(rows[: 4 * WINDOW])
    project.cycle = replace(project.cycle, settings=settings_with(promotion={"mode": "manual"}))
    project.stop_retraining()
    assert "promote" not in project.windows(rows[4 * WINDOW :])
    assert (project.state.serving, project.state.challenger.stage) == (1, "approval")
    assert any("It won its trial" in action.reason for _, action in project.journal.actions)


def test_a_model_of_another_target_does_not_skip_the_approval():
    project = Watched(promotion={"mode": "manual"})
    offer = project.versions.record(1).offer.but(new_question="`target` in [data] was 'y' and is now 'z'")
    project.cycle.tell(Offered(version=2, offer=offer))
    assert (project.kinds(1), project.state.serving) == (["reject"], 1)
