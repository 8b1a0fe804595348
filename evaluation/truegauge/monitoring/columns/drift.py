"""How far production rows and predictions have moved from those of training.

Each column is sorted into a few bins. Its effect is the share of rows that would have to change
bins for production to look like training (the total variation distance), less what chance alone
gives. That is one scale, from 0 to 1, for numbers and categories alike. A text is binned by its
length, and by how much of its spelling was common in training.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Floats, Ints
from truegauge.data.text import holds_words
from truegauge.metrics.predictions import Predictions
from truegauge.models.learners.columns import letter_runs
from truegauge.monitoring.records import Drift, Effect, Record

_QUANTILES = np.linspace(0.1, 0.9, 9)
_MOST_CATEGORIES = 20  # the rest share a bin
_MOST_KNOWN = 10_000  # a column with more categories is an identifier, whose values are all new
_MOST_EFFECTS = 10
_CHANCE = 0.001  # that any column of a healthy window counts as moved beyond doubt
_QUARTILES = np.array([0.25, 0.5, 0.75])
_TEXTS_AT_ONCE = 10_000
_COMMON_SHARE, _COMMON_TEXTS = 0.03, 10  # a run of letters is common if so many texts have it
_EMPTY_BIN = 1e-4  # the share that PSI gives one, as its logarithm needs some
_SENTENCE = 20  # characters


class Bins(Record):
    edges: tuple[float, ...] = ()
    categories: tuple[str, ...] | None = None  # commonest first; None for numbers
    shares: tuple[float, ...] = ()  # of the training rows in each bin; the last holds missing values
    wording: "Wording | None" = None  # of a text, which has a bin for each length and familiarity


class Wording(Record):
    common_runs: tuple[int, ...]  # hashed
    lengths: Bins
    familiarity: Bins  # the share of a text's runs that are common


class Profile(Record):
    """What the training rows and their out-of-sample predictions looked like."""

    rows: int
    features: dict[str, Bins]
    predicted_rows: int
    prediction: Bins


def make_profile(X: pd.DataFrame, predictions: Predictions, texts: pd.DataFrame | None = None) -> Profile:
    """`X` holds the numbers and categories."""
    worded = {} if texts is None else {name: _learn_text(texts[name]) for name in texts}
    return Profile(
        rows=len(X),
        features={name: _learn(X[name]) for name in X} | worded,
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
    columns = _compared(profile, X, predictions)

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


class Stability(NamedTuple):
    column: str  # empty for the predictions
    moved: float  # its effect
    psi: float  # the population stability index, which reviewers know


def stability(profile: Profile, X: pd.DataFrame, predictions: Predictions) -> list[Stability]:
    """Of every column that the profile knows from more than one row."""
    found = []
    for name, bins, values, trained_on in _compared(profile, X, predictions):
        if trained_on > 1:
            expected = np.array(bins.shares)
            seen = np.bincount(_sort_into(bins, values)[0], minlength=len(expected)) / len(values)
            moved = _effect(seen[None], expected, np.array([1 / len(values) + 1 / trained_on]))[0]
            seen, expected = seen.clip(_EMPTY_BIN), expected.clip(_EMPTY_BIN)
            found.append(Stability(name, float(moved), float((seen - expected) @ np.log(seen / expected))))
    return found


def _compared(
    profile: Profile, X: pd.DataFrame, predictions: Predictions
) -> list[tuple[str, Bins, pd.Series, int]]:
    """Each column's name, bins and values, and how many rows those bins were learned from."""
    columns = [(name, bins, X[name], profile.rows) for name, bins in profile.features.items() if name in X]
    return [*columns, ("", profile.prediction, _output(predictions), profile.predicted_rows)]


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


def _learn(values: pd.Series, quantiles: Floats = _QUANTILES) -> Bins:
    if pd.api.types.is_numeric_dtype(values):
        numbers = values.to_numpy(dtype=float)
        finite = numbers[np.isfinite(numbers)]
        cuts = np.quantile(finite, quantiles, method="lower") if len(finite) else finite
        # A value that many rows share gets a bin of its own, so that moves to either side show.
        common, repeats = np.unique(cuts, return_counts=True)
        bins = Bins(edges=tuple(np.union1d(cuts, np.nextafter(common[repeats > 1], -np.inf))))
    elif _holds_sentences(values):
        return _learn_text(values)
    else:
        known = values.value_counts().index
        bins = Bins(categories=tuple(known[:_MOST_KNOWN].astype(str)))
    return _with_shares(bins, values)


def _holds_sentences(values: pd.Series) -> bool:
    """Whether a category is really text that often repeats, so that its commonest values say little."""
    commonest = values.value_counts().iloc[:_MOST_CATEGORIES].sum()
    return commonest < values.count() / 2 and values.str.len().mean() > _SENTENCE and holds_words(values)


def _learn_text(values: pd.Series) -> Bins:
    sample = values.dropna().iloc[:: 1 + len(values) // _TEXTS_AT_ONCE]
    texts = np.bincount(letter_runs(_without_digits(sample))[0].indices)
    common = tuple(np.flatnonzero(texts >= max(_COMMON_SHARE * len(sample), _COMMON_TEXTS)).tolist())
    lengths, familiarity = (_learn(each, _QUARTILES) for each in _measure_text(sample, common))
    wording = Wording(common_runs=common, lengths=lengths, familiarity=familiarity)
    return _with_shares(Bins(wording=wording), values)


def _without_digits(values: pd.Series) -> pd.Series:
    """Serial numbers and dates in a text move on, while its wording stays."""
    return values.astype("str").str.replace(r"\d+", "", regex=True)


def _measure_text(values: pd.Series, common: tuple[int, ...]) -> tuple[pd.Series, pd.Series]:
    """Each text's length and familiarity."""
    values, familiarity = _without_digits(values), np.zeros(len(values))
    for start in range(0, len(values), _TEXTS_AT_ONCE):
        part = slice(start, start + _TEXTS_AT_ONCE)
        runs = letter_runs(values.iloc[part])[0]
        familiarity[part] = runs[:, list(common)].sum(axis=1) / np.maximum(runs.sum(axis=1), 1)
    return values.str.len(), pd.Series(familiarity)


def _with_shares(bins: Bins, values: pd.Series) -> Bins:
    counts = np.bincount(_sort_into(bins, values)[0], minlength=_missing_bin(bins) + 1)
    return bins.model_copy(update={"shares": tuple((counts / max(len(values), 1)).tolist())})


def _missing_bin(bins: Bins) -> int:
    if bins.wording:
        return _missing_bin(bins.wording.lengths) * _missing_bin(bins.wording.familiarity)
    return 1 + (len(bins.edges) if bins.categories is None else min(len(bins.categories), _MOST_CATEGORIES))


def _sort_into(bins: Bins, values: pd.Series) -> tuple[Ints, Array]:
    """Each row's bin, and whether it holds a category that training never saw."""
    missing = _missing_bin(bins)
    if wording := bins.wording:
        lengths, familiarity = _measure_text(values, wording.common_runs)
        by_length, unseen = _sort_into(wording.lengths, lengths)
        by_familiarity, _ = _sort_into(wording.familiarity, familiarity)
        pairs = by_length * _missing_bin(wording.familiarity) + by_familiarity
        return np.where(values.isna(), missing, pairs), unseen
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
