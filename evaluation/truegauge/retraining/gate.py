"""Champion against challenger, on rows that neither learned from."""

import numpy as np

from truegauge.config.project import Settings
from truegauge.config.validation import ValidationSettings
from truegauge.data.dataset import Dataset
from truegauge.metrics.predictions import Predictions, joined
from truegauge.metrics.registry import Metric
from truegauge.retraining.state import Gate, Tracked
from truegauge.retraining.timeline import Timeline
from truegauge.selection.model import Model, fit
from truegauge.selection.recipe import Recipe
from truegauge.validation.comparison import paired_terms
from truegauge.validation.plan import make_plan

_FOLDS = 5


def can_score(champion: Model, serving: Tracked, timeline: Timeline, window: int) -> bool:
    """Whether the fitted champion can be tested on a window: it reads the rows, and has not seen them."""
    old, new = champion.schema, timeline.dataset.schema
    reads = set(old.numeric) <= set(new.numeric) and set(old.categorical) <= set(new.categorical)
    return reads and (old.target, old.classes) == (new.target, new.classes) and window > serving.card.through


def paired(metric: Metric, old: Predictions, new: Predictions, against: int, basis: str) -> Gate:
    champion, challenger, terms = paired_terms(metric, old, new)
    error = float(np.linalg.norm(terms))
    return Gate(against=against, champion=champion, challenger=challenger, standard_error=error, basis=basis)


def clearly_better(metric: Metric, new: Predictions, old: Predictions, tolerance: float) -> bool:
    new_value, old_value, terms = paired_terms(metric, new, old)
    error, to_beat = np.nan_to_num(np.linalg.norm(terms)), metric.distance(old_value)
    return bool(metric.distance(new_value) + 2 * error < to_beat - tolerance * abs(to_beat))


def on_resamples(
    metric: Metric, old: Recipe, new: Recipe, dataset: Dataset, against: int, settings: Settings
) -> Gate:
    """Where the champion has seen every row, its recipe stands in for it."""
    technique = "kfold" if dataset.times is None else "rolling"
    plan = make_plan(
        dataset.y,
        dataset.schema.task,
        ValidationSettings(technique=technique, folds=_FOLDS, gap=settings.validation.gap),
        seed=settings.selection.seed,
        groups=dataset.groups,
        times=dataset.times,
    )

    def out_of_sample(recipe: Recipe) -> Predictions:
        folds = plan.resamples
        return joined([fit(recipe, dataset.take(f.train)).predict(dataset.take(f.test)) for f in folds])

    before = out_of_sample(old)
    return paired(metric, before, before if new == old else out_of_sample(new), against, "shared resamples")
