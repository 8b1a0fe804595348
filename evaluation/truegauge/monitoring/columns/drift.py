"""How far production rows and predictions have moved from those of training.

Each column is sorted into a few bins. Its effect is the share of rows that would have to change
bins for production to look like training (the total variation distance), less what chance alone
gives. That is one scale, from 0 to 1, for numbers and categories alike.
"""

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Floats, Ints
from truegauge.metrics.predictions import Predictions
from truegauge.monitoring.records import Drift, Effect, Record

_QUANTILES = np.linspace(0.1, 0.9, 9)
_MOST_CATEGORIES = 20  # the rest share a bin
_MOST_KNOWN = 10_000  # a column with more categories is an identifier, whose values are all new
_MOST_EFFECTS = 10
_CHANCE = 0.001  # that any column of a healthy window counts as moved beyond doubt


class Bins(Record):
    edges: tuple[float, ...] = ()
    categories: tuple[str, ...] | None = None  # commonest first; None for numbers
    shares: tuple[float, ...] = ()  # of the training rows in each bin; the last holds missing values


class Profile(Record):
    """What the training rows and their out-of-sample predictions looked like."""

    rows: int
    features: dict[str, Bins]
    predicted_rows: int
    prediction: Bins


def make_profile(X: pd.DataFrame, predictions: Predictions) -> Profile:
    return Profile(
        rows=len(X),
        features={name: _learn(X[name]) for name in X},
        predicted_rows=len(predictions),
        prediction=_learn(_output(predictions)),
    )


def drift(profile: Profile, X: pd.DataFrame, predictions: Predictions) -> Drift:
    """The drift of some rows, which need no labels."""
    return drift_blocks(profile, X, predictions, np.array([0]))[0] if len(predictions) else Drift()


def drift_blocks(profile: Profile, X: pd.DataFrame, predictions: Predictions, starts: Ints) -> list[Drift]:
    """The drift of each block of consecutive rows."""
    sizes = np.diff(starts, append=len(predictions))
    block = np.repeat(np.arange(len(starts)), sizes)
    columns = [(name, bins, X[name], profile.rows) for name, bins in profile.features.items() if name in X]
    columns.append(("", profile.prediction, _output(predictions), profile.predicted_rows))

    effects = np.empty((len(columns), len(starts)))
    sure = np.empty(effects.shape, dtype=bool)
    unseen = np.zeros(len(predictions), dtype=bool)
    for row, (name, bins, values, trained_on) in enumerate(columns):
        codes, new = _sort_into(bins, values)
        if name:
            unseen |= new
        width = len(bins.shares)
        counts = np.bincount(block * width + codes, minlength=len(starts) * width).reshape(-1, width)
        noise = 1 / sizes + 1 / max(trained_on, 1)
        effects[row] = _effect(counts / sizes[:, None], np.array(bins.shares), noise)
        # McDiarmid's bound, with the chance divided among the columns.
        sure[row] = effects[row] > np.sqrt(noise * np.log(len(columns) / _CHANCE) / 2)

    def effect(row: int, at: int) -> Effect:
        return Effect(column=columns[row][0], size=round(effects[row, at], 4), sure=bool(sure[row, at]))

    ranked = np.argsort(-effects[:-1], axis=0, kind="stable")[:_MOST_EFFECTS].T.tolist()
    unseen_share = np.add.reduceat(unseen, starts, dtype=float) / sizes
    return [
        Drift(
            features=tuple(effect(row, at) for row in rows if effects[row, at] > 0),
            prediction=effect(-1, at),
            unseen_share=unseen_share[at],
        )
        for at, rows in enumerate(ranked)
    ]


def drift_warning(found: Drift, threshold: float) -> str | None:
    """A sentence on the effects that are both large and beyond chance, or None."""
    moved = [
        f"{effect.column or 'the predictions'} ({effect.size:.0%} of rows)"
        for effect in (*found.features, found.prediction)
        if effect is not None and effect.sure and effect.size >= threshold
    ]
    if not moved:
        return None
    return f"Production has moved away from the training rows in {', '.join(moved)}."


def _output(predictions: Predictions) -> pd.Series:
    if predictions.n_classes == 2 and predictions.probabilities is not None:
        return pd.Series(predictions.probabilities[:, 1])
    if predictions.n_classes:
        return pd.Series(pd.Categorical(predictions.predicted.astype(int)).rename_categories(str))
    return pd.Series(predictions.predicted)


def _learn(values: pd.Series) -> Bins:
    if pd.api.types.is_numeric_dtype(values):
        numbers = values.to_numpy(dtype=float)
        finite = numbers[np.isfinite(numbers)]
        cuts = np.quantile(finite, _QUANTILES, method="lower") if len(finite) else finite
        # A value that many rows share gets a bin of its own, so that moves to either side show.
        common, repeats = np.unique(cuts, return_counts=True)
        bins = Bins(edges=tuple(np.union1d(cuts, np.nextafter(common[repeats > 1], -np.inf))))
    else:
        known = values.value_counts().index
        bins = Bins(categories=tuple(known[:_MOST_KNOWN].astype(str)))
    counts = np.bincount(_sort_into(bins, values)[0], minlength=_missing_bin(bins) + 1)
    return bins.model_copy(update={"shares": tuple((counts / max(len(values), 1)).tolist())})


def _missing_bin(bins: Bins) -> int:
    return 1 + (len(bins.edges) if bins.categories is None else min(len(bins.categories), _MOST_CATEGORIES))


def _sort_into(bins: Bins, values: pd.Series) -> tuple[Ints, Array]:
    """Each row's bin, and whether it holds a category that training never saw."""
    missing = _missing_bin(bins)
    if bins.categories is None:
        numbers = values.to_numpy(dtype=float)
        codes = np.zeros(len(numbers), dtype=np.int8)
        for edge in bins.edges:  # several times quicker than a binary search among so few
            codes += numbers > edge
        codes[np.isnan(numbers)] = missing
        return codes.astype(np.intp), np.zeros(len(codes), dtype=bool)
    rows, present = pd.factorize(values)  # missing values get -1, the entry appended below
    rank = pd.Index(bins.categories, dtype=str).get_indexer(present.astype(str))
    lookup = np.where(rank < 0, missing - 1, rank.clip(max=missing - 1))
    new = (rank < 0) & (len(bins.categories) < _MOST_KNOWN)
    return np.append(lookup, missing)[rows], np.append(new, False)[rows]


def _effect(seen: Floats, expected: Floats, noise: Floats) -> Floats:
    by_chance = np.sqrt(noise * 2 / np.pi) * np.sqrt(expected * (1 - expected)).sum() / 2
    effect: Floats = (np.abs(seen - expected).sum(axis=1) / 2 - by_chance).clip(0)
    return effect
