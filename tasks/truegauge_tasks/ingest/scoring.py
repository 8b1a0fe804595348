"""Scores raw rows with every version that the policy is watching."""

from collections.abc import Mapping

from truegauge.arrays import Array
from truegauge.config.project import Settings
from truegauge.data.table import Table
from truegauge.errors import InputError
from truegauge.experiments.assignment import assign_arms
from truegauge.lifecycle.policy.state import State
from truegauge.models.outputs import by_name
from truegauge.models.predictor import Predictor, checked_score
from truegauge_tasks.ingest.cluster import Said


def score_with_all(state: State, predictors: Mapping[int, Predictor], table: Table) -> Said:
    """What each loaded version says. An old champion that needs a column which has gone sits out."""
    said = {}
    for version in state.scoring:
        if version not in predictors:
            continue
        predictor = predictors[version]
        try:
            said[version] = by_name(checked_score(predictor, table), predictor.schema)
        except InputError:
            if version == state.scoring[0] or state.previous is None or version != state.previous.version:
                raise
    return said


def arms_of(units: Array, settings: Settings, challenger: int) -> Array:
    return assign_arms(units, salt=settings.trial.salt_for(challenger), split=settings.trial.split)
