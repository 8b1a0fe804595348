"""Faults that were written without sight of the defences, which in turn were not fitted to them."""

import numpy as np
import pandas as pd

from faults_scene import CORRECT, TARGET, TIME, Kind, put, with_added


def labels_in_another_unit(rows, strength, moment):
    """One supplier, or all, reports in other units."""
    share, factor = strength
    return put(rows, moment.some(rows, share), TARGET, rows[TARGET] * factor)


def labels_capped(rows, quantile, moment):
    """A field that is too narrow saturates."""
    return rows.assign(**{TARGET: rows[TARGET].clip(upper=moment.scene.history[TARGET].quantile(quantile))})


def labels_as_running_totals(rows, span, moment):
    """A counter that should be reset for each row is reset every few."""
    return rows.assign(**{TARGET: rows[TARGET].groupby(np.arange(len(rows)) // span).cumsum()})


def labels_sorted_apart(rows, share, moment):
    """A spreadsheet's column is sorted without the others."""
    hit = np.arange(len(rows)) < share * len(rows)
    labels = rows[TARGET].to_numpy(copy=True)
    labels[hit] = np.sort(labels[hit])
    return put(rows, hit, TARGET, labels)


def labels_from_a_rule(rows, share, moment):
    """A fallback fills in labels from a rule of thumb on one column."""
    scene = moment.scene
    order = rows[scene.telling[len(scene.telling) // 2]].rank(pct=True, method="first", na_option="top")
    guess = np.quantile(scene.history[TARGET], order, method="nearest")
    return put(rows, moment.some(rows, share), TARGET, guess)


def columns_swapped(rows, pairs, moment):
    """An export changes the order of its columns, and the header stays."""
    names = moment.scene.telling
    for first, second in zip(names[:pairs], names[::-1], strict=False):
        rows = rows.assign(**{first: rows[second], second: rows[first]})
    return rows


def features_of_other_rows(rows, share, moment):
    """A join on the wrong key brings the most telling features from other rows."""
    names = moment.scene.telling[: max(round(share * len(moment.scene.telling)), 1)]
    others = moment.rng.permutation(len(rows))
    return rows.assign(**{name: rows[name].to_numpy()[others] for name in names})


def lookups_time_out(rows, strength, moment):
    """A feature store answers some requests with its default."""
    share, default = strength
    hit = moment.some(rows, share)
    for name in moment.scene.telling[:3]:
        rows = put(rows, hit, name, default)
    return rows


def clock_runs_ahead(rows, days, moment):
    return rows.assign(**{TIME: rows[TIME] + pd.Timedelta(days=days)})


def archive_sent_as_new(rows, windows, moment):
    """A backfill stamps old rows with the time of loading."""
    old = moment.scene.history[: windows * len(rows)]
    return with_added(rows, old.assign(**{TIME: rows[TIME].max(), CORRECT: old[TARGET]}))


def join_fans_out(rows, copies, moment):
    """Rows with a notable outcome match several rows of another table."""
    scene, y = moment.scene, rows[TARGET]
    notable = y != scene.commonest if scene.classes else y > y.quantile(0.75)
    repeated = rows.loc[rows.index[notable][: len(rows) // 2].repeat(copies)]
    return with_added(rows, repeated).sort_index(kind="stable")


def load_test(rows, windows, moment):
    """Made-up requests, near a few templates and with arbitrary outcomes, reach production's table."""
    scene, count = moment.scene, windows * len(rows)
    made = rows.iloc[moment.rng.choice(moment.rng.choice(len(rows), 12), count)]
    for name in scene.telling[:4]:
        made = made.assign(**{name: moment.rng.uniform(*scene.history[name].quantile([0, 1]), count)})
    labels = moment.rng.choice(scene.history[TARGET].unique(), count)
    made = made.assign(**{TIME: rows[TIME].max(), TARGET: labels, CORRECT: labels})
    return with_added(rows, made)


FAULTS = [
    Kind(labels_in_another_unit, "labels", ((1, 100), (0.1, 10), (1, 0.4536)), tasks=("numbers",)),
    Kind(labels_capped, "labels", (0.3, 0.6), tasks=("numbers",)),
    Kind(labels_as_running_totals, "labels", (3, 24), tasks=("numbers",)),
    Kind(labels_sorted_apart, "labels", (1, 0.5)),
    Kind(labels_from_a_rule, "labels", (1, 0.6)),
    Kind(columns_swapped, "cells", (1, 3)),
    Kind(features_of_other_rows, "cells", (0.3, 1)),
    Kind(lookups_time_out, "cells", ((0.5, 0), (0.1, -999), (0.02, 65535))),
    Kind(clock_runs_ahead, "times", (30, 3650), lengths=(1, 2, 3)),
    Kind(archive_sent_as_new, "times", (2, 4), lengths=(1,)),
    Kind(join_fans_out, "repeats", (2, 5), lengths=(1, 2, 3)),
    Kind(load_test, "repeats", (1, 3), lengths=(1, 2)),
]
