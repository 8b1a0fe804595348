"""`refresh = "auto"` refits often where fresh models lead, and seldom where they do not."""

import numpy as np
import pytest

from support.memory import WINDOW, Watched
from support.streams import stream
from truegauge import InputError
from truegauge.config.project import Settings
from truegauge.lifecycle.policy.pace import next_refresh


def run(drift):
    project = Watched("regression", retrain={"refresh": "auto", "on_alarm": False})
    rows = stream(24 * WINDOW, seed=1, task="regression")
    project.windows(rows.assign(y=rows.y + drift * np.arange(len(rows)) / WINDOW * rows.c))
    return project.state.retrains, next_refresh(project.state, project.cycle.settings.retrain)


def test_a_steady_stream_is_refreshed_every_fourth_window():
    retrains, why = run(drift=0)
    assert retrains == 6
    assert "due when window 26 closes" in why and "every 4 windows" in why


def test_a_moving_stream_is_refreshed_after_every_window():
    retrains, why = run(drift=0.15)
    assert retrains >= 18
    assert "due when window 25 closes: fresh models have cut the loss by" in why


@pytest.mark.parametrize("value", ["often", 0])
def test_any_other_word_is_refused(value):
    with pytest.raises(InputError, match="refresh"):
        Settings.parse(retrain={"refresh": value})
