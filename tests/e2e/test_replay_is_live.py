"""The same real stream, through live runs of `monitor` and through `replay`."""

import pandas as pd
import pytest

from truegauge.lifecycle.replay.simulation import policies, run_replay
from truegauge_tasks.project import load_project
from truegauge_tasks.sources.read import load_dataset

pytestmark = [pytest.mark.slow, pytest.mark.direct]

WINDOW, START, WINDOWS, DELAY = 300, 6, 16, 2
_REPLAYED = {}


def bookings(folder):
    """Every third booking of the second year. A column breaks for two windows, and later the labels turn."""
    rows = pd.read_csv(folder / "streams/hotel_cancellations.csv.gz")[10_000::3][: (START + WINDOWS) * WINDOW]
    rows = rows[["lead_time", "adr", "deposit_type", "total_of_special_requests", "is_canceled"]]
    rows = rows.reset_index(drop=True).rename(columns={"is_canceled": "y"})
    window = rows.index // WINDOW - START + 1
    rows.loc[window.isin([3, 4]), "lead_time"] *= 100
    rows.loc[window >= 9, "y"] = 1 - rows.y
    return rows.assign(id=[f"b{number}" for number in rows.index])


@pytest.mark.parametrize("policy", ["never", "always", "on_drop", "refresh"])
def test_they_take_the_same_actions_at_the_same_windows(project, real_data, policy):
    rows = bookings(real_data)
    project.configure(
        data={"time": "row"},
        production={"window": WINDOW, "labels": "labels/*.csv"},
        alarm={"hold": 2},
        validation={"technique": "rolling(3)"},
    )
    project.write("history.csv", rows)
    loaded = load_project(project.folder)
    if not _REPLAYED:
        _REPLAYED.update(
            run_replay(load_dataset(loaded), loaded.settings, start=START, label_delay=DELAY).policies
        )
    replayed = [
        (at, each.kind, each.version) for at, taken in _REPLAYED[policy].actions.items() for each in taken
    ]

    retrain = policies(loaded.settings)[policy].retrain.model_dump()
    actions = project.train(rows[: START * WINDOW], retrain=retrain)["actions"]
    parts = [rows[at : at + WINDOW] for at in range(START * WINDOW, len(rows), WINDOW)]
    for number, part in enumerate(parts):
        if number >= DELAY:
            project.write(f"labels/{number}.csv", parts[number - DELAY][["id", "y"]])
        actions += project.feed(part.drop(columns="y"))["actions"]
    live = [(each["window"], each["kind"], each["version"]) for each in actions]
    assert live == replayed
    assert {"broken", "mended", "alarm", "new_normal"} <= {kind for _, kind, _ in live}
    assert (policy == "never") != any(kind == "promote" and version > 1 for _, kind, version in live)
