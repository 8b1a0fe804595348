"""What more rows would bring, which features the winner leans on, and where it does badly.

The work is bounded, however large the table.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from truegauge.arrays import Floats, Ints, Progress, silent
from truegauge.config.validation import ValidationSettings
from truegauge.data.dataset import Dataset
from truegauge.metrics.groups import side_by_side
from truegauge.metrics.metric import Metric
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.score import influence, score
from truegauge.models.model import Model
from truegauge.models.recipe import Recipe
from truegauge.selection.building import fit
from truegauge.selection.outcome import Selection
from truegauge.selection.segments import members_of
from truegauge.validation.intervals import Estimate, critical_value, on_test_set, summed_error
from truegauge.validation.plan import plan_for

MOST_FEATURES = 60
_MOST_TRAINED, _MOST_TESTED = 20_000, 5_000
_SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)
_FEWEST_TRAINED = 20
_ROWS_FOR_ONE_SPLIT, _MOST_SPLITS = 5_000, 5
_SHUFFLED_ROWS, _SHUFFLED_CELLS, _MOST_SHUFFLES = 150_000, 30_000_000, 5


@dataclass(frozen=True)
class CurvePoint:
    """A point of the learning curve: mean scores of models fitted on this many rows."""

    rows: int
    training: float
    held_out: float


@dataclass(frozen=True)
class Explanation:
    learning_curve: list[CurvePoint]
    # By feature, largest first: how much further from its ideal the metric gets once that is shuffled.
    importance: dict[str, Estimate]


@dataclass(frozen=True)
class SegmentScore:
    value: str
    positions: Ints  # among the out-of-sample predictions
    estimate: Estimate

    @property
    def rows(self) -> int:
        return len(self.positions)


def explain(selection: Selection, progress: Progress = silent) -> Explanation:
    """Refits the winner's recipe on parts of the table, and tests it on rows that it has not seen."""
    dataset, metric, recipe = selection.dataset, selection.metric, selection.model.recipe
    rng = np.random.default_rng(recipe.seed)
    splits = _splits(dataset, metric, recipe.seed, rng)
    most = min(len(train) for train, _ in splits)
    sizes = [round(share * most) for share in _SHARES if share == 1 or share * most >= _FEWEST_TRAINED]
    curve = []
    for done, size in enumerate(sizes):
        progress("Explaining", done, len(sizes) + 1)
        fits = [(_try_fit(recipe, dataset, train[:size]), train[:size], test) for train, test in splits]
        scores = [
            [score(metric, model.predict(dataset.take(rows[:_MOST_TESTED]))).value for rows in (train, test)]
            for model, train, test in fits
            if model
        ]
        curve.append(CurvePoint(size, *pd.DataFrame(scores, columns=range(2), dtype=float).mean()))
    progress("Explaining", len(sizes), len(sizes) + 1)
    models = [(model, test) for model, _, test in fits if model]
    return Explanation(curve, permutation_importance(models, dataset, metric, rng) if models else {})


def _splits(dataset: Dataset, metric: Metric, seed: int, rng: np.random.Generator) -> list[tuple[Ints, Ints]]:
    """Training and test rows, in an order in which any number of the first make a fair sample."""
    effort = len(dataset) * max(len(dataset.schema.classes) // 2, 1)
    count = min(max(_ROWS_FOR_ONE_SPLIT // effort, 1), _MOST_SPLITS)
    technique = f"repeated_holdout(0.75x{count})" if dataset.times is None else "holdout(0.75)"
    plan = plan_for(dataset, ValidationSettings(technique=technique), seed)

    def mixed(rows: Ints) -> Ints:
        rows = rng.permutation(rows)
        if metric.by_group:
            return side_by_side(rows, dataset.groups)
        if not dataset.schema.classes:
            return rows
        by_class = pd.Series(rows).groupby(dataset.y[rows])
        return rows[np.argsort((by_class.cumcount() / by_class.transform("size")).to_numpy(), kind="stable")]

    return [
        ((mixed(train) if dataset.times is None else train[::-1])[:_MOST_TRAINED], mixed(test)[:_MOST_TESTED])
        for train, test in plan.resamples
    ]


def _try_fit(recipe: Recipe, dataset: Dataset, rows: Ints) -> Model | None:
    try:
        model = fit(recipe, dataset.take(np.sort(rows)))
        model.predict(dataset.take(rows[:1]))
    except Exception:  # any estimator may refuse so few rows, in any way; the curve then has a gap
        return None
    return model


def permutation_importance(
    models: Sequence[tuple[Model, Ints]], dataset: Dataset, metric: Metric, rng: np.random.Generator
) -> dict[str, Estimate]:
    """Each model comes with rows that it has not seen. The interval covers the luck of those rows."""
    features = _likeliest_features(*models[0], dataset)
    budget = min(_SHUFFLED_ROWS, _SHUFFLED_CELLS // dataset.X.shape[1]) // (len(features) * len(models))
    tests = [test[: max(budget, 100)] for _, test in models]
    tested = np.unique(np.concatenate(tests))
    harm, terms = np.zeros(len(features)), np.zeros((len(features), len(tested)))
    scored = 0
    for (model, _), test in zip(models, tests, strict=True):
        rows = dataset.take(test)
        intact, intact_terms = _scored(metric, model.predict(rows))
        if math.isnan(intact):
            continue
        scored += 1
        shuffles = min(max(budget // len(test), 1), _MOST_SHUFFLES)
        copies = rows.take(np.tile(np.arange(len(test)), shuffles))
        order = np.concatenate([rng.permutation(len(test)) for _ in range(shuffles)])
        for index, feature in enumerate(features):
            X = copies.X.copy(deep=False)
            X[feature] = rows.X[feature].array[order]
            predictions = model.predict(replace(copies, X=X))
            for part in np.split(np.arange(len(order)), shuffles):
                value, value_terms = _scored(metric, predictions.take(part))
                harm[index] += metric.shortfall(value, intact) / shuffles
                terms[index, np.searchsorted(tested, test)] += (value_terms - intact_terms) / shuffles
    groups = None if dataset.groups is None else pd.factorize(dataset.groups[tested])[0]
    found = {}
    for index in np.argsort(-harm, kind="stable") if scored else ():
        error, degrees = summed_error(terms[index] / scored, groups)
        value, reach = float(harm[index] / scored), critical_value(degrees) * error
        found[features[index]] = Estimate(value, value - reach, value + reach, error)
    return found


def _scored(metric: Metric, predictions: Predictions) -> tuple[float, Floats]:
    if metric.custom:  # an interval would take hundreds of calls of the user's function, for every shuffle
        return score(metric, predictions).value, np.full(len(predictions), np.nan)
    return influence(metric, predictions)


def _likeliest_features(model: Model, test: Ints, dataset: Dataset) -> list[str]:
    """All features; of a wide table, those that move most with the predictions."""
    if len(dataset.schema.features) <= MOST_FEATURES:
        return dataset.schema.features
    rows = dataset.take(test[:1000])
    predictions = model.predict(rows)
    commonest = np.bincount(dataset.y).argmax() if dataset.schema.classes else 0
    chances = predictions.probabilities
    output = pd.Series(predictions.predicted if chances is None else chances[:, commonest], dtype=float)
    means = {name: output.groupby(rows.X[name]).transform("mean") for name in dataset.schema.categorical}
    columns = pd.concat([rows.X[list(dataset.schema.numeric)], pd.DataFrame(means, rows.X.index)], axis=1)
    with np.errstate(all="ignore"):
        moves = columns.fillna(columns.mean()).corrwith(output).abs().fillna(0)
    # No correlation shows what a date or a text does, so those are always tried.
    return [*dataset.schema.used, *moves.nlargest(MOST_FEATURES).index][:MOST_FEATURES]


def segments(selection: Selection, column: str) -> list[SegmentScore]:
    """The winner's out-of-sample score in each of a column's segments."""
    dataset, rows = selection.dataset, selection.out_of_sample_rows

    def segment(name: str, positions: Ints) -> SegmentScore:
        groups = None if dataset.groups is None else pd.factorize(dataset.groups[rows[positions]])[0]
        predictions = selection.out_of_sample.take(positions)
        estimate = on_test_set(selection.metric, predictions, groups, selection.model.recipe.seed)
        return SegmentScore(name, positions, estimate)

    return [segment(*each) for each in members_of(dataset, rows, column)]
