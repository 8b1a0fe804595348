"""Finds the bands of predictions in which rows get fewer labels than in others."""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from truegauge.arrays import Array, Floats, Ints
from truegauge.monitoring.coverage.record import Coverage

# docs/benchmarks/labels.md says how often these find something in vain.
_SURE = 12  # the log of a likelihood ratio
_MATERIAL = 0.75  # a band's share of labels, beside its neighbour's
_FEWEST_ROWS = 5  # of a band
_DEPTH = 2  # so there are up to four bands
_NO_CHANCE = 0.01  # of the rows: fewer that have none are not worth a word
_NEVER_QUITE = 0.005  # no label is taken for impossible, or for certain
_MOVED = 0.5  # of the rows that lack labels


@dataclass(frozen=True)
class Labelling:
    """Rows in the order of their arrival."""

    scores: Floats
    known: Array
    chances: Floats

    def take(self, rows: Array | slice) -> "Labelling":
        return Labelling(self.scores[rows], self.known[rows], self.chances[rows])

    @property
    def due(self) -> Floats:
        """The chances, were there no rows that are left out on purpose."""
        return np.where(self.chances > 0, self.chances, 1.0)


def find_coverage(rows: Labelling) -> Coverage | None:
    """None where the labelled rows stand for all."""
    possible = rows.chances > 0
    no_chance = 1 - float(possible.mean()) if len(possible) else 0.0
    if _edges(rows.take(possible)):
        misfit = (rows.due < 1).any()
        return _bands(rows).but(ground="misfit" if misfit else "unknown", no_chance=no_chance)
    if no_chance < _NO_CHANCE:
        return None
    stated = Labelling(rows.scores, possible, np.ones(len(possible)))
    return _bands(stated).but(ground="stated", no_chance=no_chance)


def has_changed(old: Coverage | None, new: Coverage | None, rows: Labelling) -> bool:
    """Whether these rows, in which `new` was found, are clearly labelled otherwise than `old` says."""
    if old is None or (new is not None and new.ground != old.ground):
        return new is not None
    if not old.edges:
        return new is None or bool(new.edges)
    before, now = old.shares_at(rows.scores), (new or Coverage()).shares_at(rows.scores)
    moved = np.abs(now - before).mean() > _MOVED * (1 - min(before.mean(), now.mean()))
    return bool(moved and _fit(now, rows) - _fit(before, rows) > _SURE / 2)


def _fit(shares: Floats, rows: Labelling) -> float:
    due = np.maximum(shares, _NEVER_QUITE) * rows.due
    chances = np.clip(due * rows.known.sum() / due.sum(), _NEVER_QUITE, 1 - _NEVER_QUITE)
    return float(np.log(np.where(rows.known, chances, 1 - chances)).sum())


def _bands(rows: Labelling) -> Coverage:
    edges = _edges(rows)
    band = np.searchsorted(edges, rows.scores)
    shares = np.bincount(band, rows.known) / np.bincount(band, rows.due)
    return Coverage(
        edges=tuple(edges),
        shares=tuple(shares / shares.max() if shares.any() else shares),
        sizes=tuple(np.bincount(band) / len(band)),
    )


def _edges(rows: Labelling) -> list[float]:
    """Labels that are late, or lost for a while, follow the time. The predictions may do that too."""
    if (rows.known == rows.due).all() or not rows.known.any():
        return []
    edges, gain = _split(rows.take(np.argsort(rows.scores, kind="stable")), _DEPTH)
    if not edges:
        return []
    by_time = Labelling(np.arange(len(rows.known), dtype=float), rows.known, rows.chances)
    return edges if gain > _split(by_time, 2 * _DEPTH)[1] else []


def _split(rows: Labelling, depth: int) -> tuple[list[float], float]:
    """The edges between rows that are sorted by their scores, and how much likelier they make the labels."""
    count = len(rows.scores)
    places = np.flatnonzero(np.diff(rows.scores)) + 1
    places = places[(places >= _FEWEST_ROWS) & (places <= count - _FEWEST_ROWS)]
    if not depth or not len(places) or not rows.known.any():
        return [], 0.0
    labels, due = np.cumsum(rows.known), np.cumsum(rows.due)
    usual = min(labels[-1] / due[-1], 1)
    labels_below = labels[places - 1]
    due_below = due[places - 1]
    labels_above, due_above = labels[-1] - labels_below, due[-1] - due_below
    gains = _surprise(labels_below, usual * due_below, places)
    gains += _surprise(labels_above, usual * due_above, count - places)
    best = int(gains.argmax())
    if gains[best] < _SURE:
        return [], 0.0
    at = places[best]
    (low, low_gain), (high, high_gain) = (_split(rows.take(part), depth - 1) for part in np.s_[:at, at:])
    fewer, more = sorted([labels_below[best] / due_below[best], labels_above[best] / due_above[best]])
    if fewer > _MATERIAL * more and not (low or high):
        return [], 0.0
    return [*low, float(rows.scores[at - 1]), *high], gains[best] + low_gain + high_gain


def _surprise(labels: Ints, expected: Floats, rows: Ints) -> Floats:
    """The log of the binomial likelihood ratio."""
    lacking = rows - labels
    return np.asarray(
        xlogy(labels, labels / expected) + xlogy(lacking, lacking / np.maximum(rows - expected, _NEVER_QUITE))
    )
