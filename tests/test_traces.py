"""Seeded streams through `monitor` give the actions in traces.json: each a window, a kind and a version.

The traces were recorded with format 0003's release. Edit one only where the policy is meant to change.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from support.projects import arrivals

pytestmark = [pytest.mark.slow, pytest.mark.direct]

TRACES = Path(__file__).with_name("traces.json")
WINDOW = 200


def windows(count, *, change=None):
    """One delivery for each window. The rule changes after window `change`."""
    rows = arrivals(count * WINDOW, change=None if change is None else change * WINDOW)
    return [rows[start : start + WINDOW] for start in range(0, len(rows), WINDOW)]


def feed_each(project, deliveries):
    for rows in deliveries:
        project.feed(rows)


def drop(project):
    feed_each(project, windows(12, change=2))


def drop_in_one_file(project):
    project.feed(pd.concat(windows(12, change=2)))


def drop_that_reverts(project):
    deliveries = windows(5, change=0) + windows(13)[5:]
    feed_each(project, deliveries)


def refresh(project):
    project.configure(retrain={"refresh": 3})
    feed_each(project, windows(10))


def late_labels(project):
    """Each window's labels come with the rows of two windows later."""
    project.configure(production={"labels": "labels/*.csv"})
    deliveries = windows(12, change=2)
    for number, rows in enumerate(deliveries):
        if number >= 2:
            project.write(f"labels/{number:04}.csv", deliveries[number - 2][["id", "y"]])
        project.feed(rows.drop(columns="y"))


def column_breaks_and_mends(project):
    project.configure(retrain={"refresh": 4})
    deliveries = windows(11)
    deliveries[2:7] = [rows.assign(a=np.nan) for rows in deliveries[2:7]]
    feed_each(project, deliveries)


def manual(project):
    project.configure(promotion={"mode": "manual"})
    deliveries = windows(11, change=2)
    feed_each(project, deliveries[:8])
    project.run("promote", project.run("status")["challenger"])
    feed_each(project, deliveries[8:])


def shadow_trial(project):
    project.configure(promotion={"mode": "shadow"})
    feed_each(project, windows(14, change=2))


STORIES = (
    drop,
    drop_in_one_file,
    drop_that_reverts,
    refresh,
    late_labels,
    column_breaks_and_mends,
    manual,
    shadow_trial,
)


def trace(project):
    """When a drop ends is left to the tests of alarms."""
    project.run("export", "actions", "--output", "actions.csv")
    actions = pd.read_csv(project.folder / "actions.csv", dtype={"version": "Int64"})
    on_its_end = (actions.kind == "resolved") | actions.reason.str.contains("has not recovered")
    kept = actions.loc[~on_its_end, ["window", "kind", "version"]]
    return json.loads(kept.to_json(orient="values"))


@pytest.mark.parametrize("story", STORIES)
def test_the_same_actions_come_at_the_same_windows(trained, story):
    story(trained)
    assert trace(trained) == json.loads(TRACES.read_text())[story.__name__]
