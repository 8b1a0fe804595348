"""Each candidate at its defaults, and then the blend, weighted by its members' out-of-sample predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from truegauge.arrays import Array, Floats, Progress, pick
from truegauge.comparison.difference import by_row
from truegauge.data.dataset import Dataset
from truegauge.metrics.metric import Metric
from truegauge.metrics.predictions import Predictions
from truegauge.models.learners.boosting import Loss, row_losses
from truegauge.models.recipe import Recipe
from truegauge.selection.candidates import BLEND, BOOSTED, TREND, is_learner
from truegauge.selection.folds import as_held_out, cross_fitted, outputs_of, parts_of
from truegauge.selection.trials import Contest
from truegauge.validation.outcome import Validation, from_held_out, join
from truegauge.validation.plan import Plan
from truegauge.validation.techniques import OutOfSample, only_tests

_FIRST_STAGE = 2
_FEWEST_ROWS_TO_DROP = 500  # tested in the first stage

_STEPS = 20
_MOST_ROWS = 30_000
_LEAST_GAIN = 0.002


def enter_defaults(contest: Contest, recipes: list[Recipe], progress: Progress) -> None:
    heats = _Heats(contest, any(is_learner(each, BLEND) for each in recipes), progress)
    # Boosting sets the pace for the slower learners, which may then be dropped.
    for recipe in sorted(recipes, key=lambda each: (is_learner(each, BLEND), _may_drop(each))):
        settled, validation = heats.blend(recipe) if is_learner(recipe, BLEND) else heats.run(recipe)
        if len(validation.plan.resamples) < len(contest.plan.resamples):
            assert heats.pacer is not None
            contest.enter_dropped(settled, validation, heats.pacer)
        else:
            contest.enter_validated(settled, validation)


def _may_drop(recipe: Recipe) -> bool:
    return is_learner(recipe) and recipe.candidate != BOOSTED


@dataclass
class _Heats:
    contest: Contest
    blended: bool
    progress: Progress
    pacer: Validation | None = None
    _done: dict[str, tuple[Recipe, Validation]] = field(default_factory=dict)

    def run(self, recipe: Recipe) -> tuple[Recipe, Validation]:
        """A member of the blend that is also a candidate is validated once."""
        if recipe.estimator is not None:
            return self._run(recipe)
        key = repr(recipe)
        if key not in self._done:
            self._done[key] = self._run(recipe)
        return self._done[key]

    def blend(self, recipe: Recipe) -> tuple[Recipe, Validation]:
        contest = self.contest
        if "weights" in recipe.params or not only_tests(contest.plan):
            return self.run(recipe)
        ran = [self.run(each) for each in sorted(recipe.members, key=_may_drop)]
        complete = len(contest.plan.resamples)
        usable = [(each, found) for each, found in ran if found.fits == complete and not found.failed]
        if not usable or len(usable[0][1].out_of_sample) < complete:
            return self.run(recipe)
        loss = loss_for(contest.metric, contest.dataset)
        weights, held_out = blend_weights(
            [found.out_of_sample for _, found in usable], contest.dataset, contest.plan, loss
        )
        kept = [(each, weight) for (each, _), weight in zip(usable, weights, strict=True) if weight]
        kept.sort(key=lambda pair: -pair[1])
        settled = {
            "members": tuple(each for each, _ in kept),
            "columns": max((each.columns for each, _ in kept), key=len),
            "params": {"weights": {each.candidate: weight for each, weight in kept}},
        }
        validation = from_held_out(contest.plan, contest.dataset.y, held_out, contest.metrics)
        if len(kept) == 1:  # it is that member, and must not beat it by luck
            validation = next(found for each, found in usable if each is kept[0][0])
        return recipe.model_copy(update=settled), validation

    def _run(self, recipe: Recipe) -> tuple[Recipe, Validation]:
        contest, count = self.contest, len(self.contest.plan.resamples)

        def progress(_: str, done: int, total: int) -> None:
            self.progress(f"Validating {recipe.candidate}", done, total)

        if not (_may_drop(recipe) and self._races()):
            recipe, validation = contest.settle(recipe, progress)
            if is_learner(recipe, BOOSTED) and not validation.failed:
                self.pacer = validation
            return recipe, validation
        start = contest.run(recipe, 0, _FIRST_STAGE, progress)
        if not start.failed and self._hopeless(start, self.blended and recipe.candidate != TREND):
            return recipe, start
        return recipe, join([start, contest.run(recipe, _FIRST_STAGE, count, progress)], contest.plan)

    def _races(self) -> bool:
        contest, selection = self.contest, self.contest.settings.selection
        return (
            self.pacer is not None
            and contest.can_race
            and selection.choose == "best"
            and selection.threshold is None
            and len(self.pacer.out_of_sample) > _FIRST_STAGE
            and self.pacer.out_of_sample.sizes[:_FIRST_STAGE].sum() >= _FEWEST_ROWS_TO_DROP
        )

    def _hopeless(self, start: Validation, in_blend: bool) -> bool:
        """Clearly worse than boosting on the same rows, and of no use to the blend."""
        assert self.pacer is not None
        contest, early = self.contest, start.out_of_sample
        ours, theirs = early.predictions, self.pacer.out_of_sample.predictions.take(slice(len(early.rows)))
        loss = loss_for(contest.metric, contest.dataset)
        if in_blend and adds_to(theirs, ours, loss):
            return False
        metric = contest.metric
        by_resample = metric.shortfall(
            start.scores[metric.name], self.pacer.scores[metric.name][:_FIRST_STAGE]
        )
        rows, first = np.unique(early.rows, return_index=True)
        found = by_row(
            metric, theirs.take(first), ours.take(first), pick(contest.plan.resamples.groups, rows)
        )
        return found.shortfall > found.reach() and bool((by_resample > 0).all())


def loss_for(metric: Metric, data: Dataset) -> Loss:
    """A smooth stand-in for the metric, since a ranking or a count is too noisy to steer by."""
    if data.schema.classes:
        return "log_loss"
    return metric.trains_on


def blend_weights(
    members: Sequence[OutOfSample], data: Dataset, plan: Plan, loss: Loss
) -> tuple[list[float], OutOfSample]:
    """The weights from all rows; and each row's prediction by weights that were chosen without it."""
    first = members[0]
    outputs, truth = np.array([outputs_of(each.predictions) for each in members]), first.predictions

    def choose(among: Array) -> Floats:
        rows = np.flatnonzero(among)
        rows = rows[:: 1 + len(rows) // _MOST_ROWS]
        return _weights(outputs[:, rows], truth.take(rows), loss)

    parts = parts_of(plan, first.rows, first.sizes)
    blended = cross_fitted(parts, choose, lambda weights, mask: np.tensordot(weights, outputs[:, mask], 1))
    return choose(parts >= 0).tolist(), as_held_out(blended, data, first.rows, first.sizes)


def adds_to(leader: Predictions, other: Predictions, loss: Loss) -> bool:
    """Whether some of the other would improve on the leader alone."""
    shares = np.array([0, 0.1, 0.2, 0.4])[:, None, None]
    alone, *mixed = _totals((1 - shares) * outputs_of(leader) + shares * outputs_of(other), leader, loss)
    return bool(min(mixed) < (1 - _LEAST_GAIN) * alone)


def _weights(outputs: Floats, rows: Predictions, loss: Loss) -> Floats:
    """Ensemble selection (Caruana et al., 2004): a twentieth at a time goes to whoever helps most."""
    truth = rows.truth
    if loss == "log_loss":  # only the true class's chance counts
        outputs, truth = outputs[:, np.arange(len(rows)), rows.truth, None], np.zeros(len(rows), np.intp)
    rows = Predictions(truth, truth, None, rows.weights)
    picks, total = np.zeros(len(outputs)), np.zeros_like(outputs[0])
    for step in range(1, _STEPS + 1):
        best = _totals((total + outputs) / step, rows, loss).argmin()
        picks[best] += 1
        total += outputs[best]
    return picks / _STEPS


def _totals(outputs: Floats, rows: Predictions, loss: Loss) -> Floats:
    losses = row_losses(outputs, rows.truth, loss)
    return np.asarray(losses.sum(axis=-1) if rows.weights is None else losses @ rows.weights)
