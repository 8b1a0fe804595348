import numpy as np
import pandas as pd
import pytest

from faults import SETS
from faults_runs import Run, settings_for
from faults_scene import CORRECT, HISTORY, HIT, LIVE, TARGET, TIME, Moment, Scene

FAULTS = SETS["known"] + SETS["blind"]


def made_up(classes):
    rng, count = np.random.default_rng(0), 120 * (HISTORY + LIVE)
    X = pd.DataFrame(rng.normal(size=(count, 6))).add_prefix("x")
    y = X.x0 + X.x1 + rng.normal(size=count)
    times = pd.date_range("2020-01-01", periods=count, freq="h")
    rows = X.assign(**{TIME: times, TARGET: (y > 0).astype(float) if classes else y})
    return Scene("postgres" if classes else "beijing", rows, np.arange(count) % 4 == 0, classes, list(X))


@pytest.mark.parametrize("classes", [0, 2])
def test_every_fault_changes_rows_and_marks_all_that_it_changes(classes):
    scene = made_up(classes)
    block, _ = scene.block(0)
    clean = block.assign(**{HIT: True, CORRECT: block[TARGET]})
    for kind in (kind for kind in FAULTS if scene.task in kind.tasks):
        for strength in kind.strengths:
            planted = kind.plant(clean, strength, Moment(scene, np.random.default_rng(0), 0))
            rest = planted[~planted[HIT]][block.columns]
            assert not planted[block.columns].equals(block), kind.name
            assert rest.equals(block.loc[rest.index]), kind.name


def test_a_fork_goes_on_as_its_original_does_and_leaves_it_alone():
    scene = made_up(0)
    run = Run.begin(scene, settings_for(scene, refresh=2)).until(1)
    fork = run.fork().until(4)
    assert run.project.log.count() == scene.window
    assert fork.project.cycle.clock() > run.project.cycle.clock()
    assert "retrain" in [action["kind"] for action in fork.actions]
    assert run.until(4).errors == fork.errors
