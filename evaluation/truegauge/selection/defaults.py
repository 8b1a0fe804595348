"""Each candidate at its defaults. Our own learners share their work, and the blend comes last."""

from dataclasses import dataclass, field

import numpy as np

from truegauge.arrays import Progress
from truegauge.comparison.api import compare_predictions
from truegauge.models.recipe import Recipe
from truegauge.selection import blending
from truegauge.selection.candidates import BLEND, BOOSTED, is_learner
from truegauge.selection.trials import Contest
from truegauge.validation.outcome import Validation, from_held_out, join
from truegauge.validation.techniques import only_tests

_FIRST_STAGE = 2
_FEWEST_ROWS_TO_DROP = 500  # tested in the first stage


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
        loss = blending.loss_for(contest.metric, contest.dataset)
        weights, held_out = blending.blend(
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
        if not start.failed and self._hopeless(start):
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

    def _hopeless(self, start: Validation) -> bool:
        """Clearly worse than boosting on the same rows, and of no use to the blend."""
        assert self.pacer is not None
        contest, early = self.contest, start.out_of_sample
        ours, theirs = early.predictions, self.pacer.out_of_sample.predictions.take(slice(len(early.rows)))
        if self.blended and blending.adds_to(
            theirs, ours, blending.loss_for(contest.metric, contest.dataset)
        ):
            return False
        name = contest.metric.name
        by_resample = contest.metric.distance(start.scores[name]) - contest.metric.distance(
            self.pacer.scores[name][:_FIRST_STAGE]
        )
        rows, first = np.unique(early.rows, return_index=True)
        groups = contest.plan.resamples.groups
        compared = compare_predictions(
            ours.take(first), theirs.take(first), contest.metric, None if groups is None else groups[rows]
        )
        return compared.verdict == "worse" and bool((by_resample > 0).all())
