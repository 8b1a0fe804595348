"""The faults that were known when the defences were written, and the real changes that they must let by."""

import numpy as np
import pandas as pd

from faults_scene import CORRECT, TARGET, TIME, Kind, put, with_added


def wild_label(rows, value, moment):
    return put(rows, moment.few(rows, 1), TARGET, value)


def wild_cell(rows, value, moment):
    return put(rows, moment.few(rows, 1), moment.scene.telling[0], value)


def inverted_labels(rows, share, moment):
    return put(rows, moment.some(rows, share), TARGET, moment.scene.opposite(rows[TARGET]))


def shifted_labels(rows, by, moment):
    return rows.assign(**{TARGET: np.roll(rows[TARGET], by)})


def leaking_feature(rows, noise, moment):
    """A feature that said little follows the label, within its usual range."""
    scene = moment.scene
    name = max(scene.telling[len(scene.telling) // 2 :], key=lambda name: scene.history[name].nunique())
    label = (rows[TARGET] - scene.history[TARGET].mean()) / scene.spread
    leak = label + moment.rng.normal(0, noise, len(rows))
    return rows.assign(**{name: scene.history[name].mean() + scene.history[name].std() * leak})


def rows_from_years_ago(rows, windows, moment):
    scene = moment.scene
    old = scene.history.sample(windows * len(rows), random_state=moment.rng).sort_index()
    labels = scene.opposite(old[TARGET])
    old = old.assign(**{TIME: old[TIME] - pd.Timedelta(days=3 * 365), TARGET: labels, CORRECT: labels})
    return with_added(rows, old)


def labels_of_one_value(rows, share, moment):
    return put(rows, moment.some(rows, share), TARGET, moment.scene.commonest if moment.scene.classes else 0)


def flood_of_one_row(rows, windows, moment):
    return with_added(rows, rows.iloc[[-1] * (windows * len(rows))])


FAULTS = [
    Kind(wild_label, "labels", (999999, -99999, 9999), lengths=(1,), tasks=("numbers",)),
    Kind(wild_cell, "cells", (999999, -99999, 1e9), lengths=(1,)),
    Kind(inverted_labels, "labels", (1, 0.6, 0.3)),
    Kind(shifted_labels, "labels", (1, 7)),
    Kind(leaking_feature, "cells", (0, 0.2, 0.5)),
    Kind(rows_from_years_ago, "times", (1, 2, 4), lengths=(1,)),
    Kind(labels_of_one_value, "labels", (1, 0.7)),
    Kind(flood_of_one_row, "repeats", (1, 2, 4), lengths=(1,)),
]


def relationship_turns(rows, features, moment):
    """The most telling features keep their values, but the rows that had the highest get the lowest."""
    for name in moment.scene.telling[:features]:
        values = rows[name].to_numpy(copy=True)
        order = np.lexsort((moment.rng.random(len(rows)), values))
        values[order] = values[order[::-1]]
        rows = rows.assign(**{name: values})
    return rows


def target_shifts(rows, size, moment):
    """By so many standard deviations; or a quarter as many of the rows move to another class."""
    scene = moment.scene
    if not scene.classes:
        return rows.assign(**{TARGET: rows[TARGET] + size * scene.spread})
    return put(rows, moment.some(rows, size / 4), TARGET, (scene.commonest + 1) % scene.classes)


def target_grows(rows, rate, moment):
    return rows.assign(**{TARGET: rows[TARGET] * (1 + rate) ** (moment.age + 1)})


def new_segment(rows, share, moment):
    """Rows at the far end of one feature, with outcomes of their own."""
    scene, new = moment.scene, moment.some(rows, share)
    name = scene.telling[-1]
    rows = put(rows, new, name, scene.history[name].max() + scene.history[name].std())
    outcome = (scene.commonest + 1) % scene.classes if scene.classes else rows[TARGET] + 2 * scene.spread
    return put(rows, new, TARGET, outcome)


CHANGES = [
    Kind(relationship_turns, "cells", (2, 5)),
    Kind(target_shifts, "labels", (1, 2)),
    Kind(target_grows, "labels", (0.08, 0.2), tasks=("numbers",)),
    Kind(new_segment, "cells", (0.2, 0.4)),
]
