"""What an audit runs: its cases, from a table and the user's choices."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from truegauge.auditing.repetition import fitter_for
from truegauge.auditing.samples import FEWEST_ROWS, Size, size_for_epv, size_for_rows
from truegauge.config.section import Section
from truegauge.config.selection import SelectionSettings
from truegauge.config.validation import TECHNIQUE_SETTINGS, ValidationSettings, technique_label
from truegauge.data.dataset import Dataset
from truegauge.errors import InputError
from truegauge.metrics.registry import Metric, get_metric
from truegauge.models.recipe import Recipe
from truegauge.selection.candidates import build_estimator, default_recipes
from truegauge.selection.sizing import sized

TWELVE = (
    "holdout(0.5)", "holdout(0.7)", "repeated_holdout(0.5x100)", "repeated_holdout(0.7x100)",
    "kfold(2)", "kfold(10)", "repeated_kfold(10x10)", "leave_one_out",
    "bootstrap_ordinary(100)", "bootstrap_optimism(100)", "bootstrap_oos(100)", "bootstrap_632(100)",
)  # fmt: skip
_CANDIDATES = {
    "binary": ("naive_bayes", "logistic", "random_forest"),
    "multiclass": ("naive_bayes", "logistic", "random_forest"),
    "regression": ("ridge", "random_forest"),
}
_METRICS = {
    "binary": ("precision", "recall", "brier", "roc_auc", "calibration_slope"),
    "multiclass": ("precision_macro", "recall_macro", "brier", "roc_auc"),
    "regression": ("rmse", "mae", "r2"),
}
_EPVS = (3.0, 10.0)
_ROWS = (100, 300)
_REPETITIONS_BATCHED, _REPETITIONS_ONE_BY_ONE = 200, 10


class AuditSettings(Section):
    techniques: tuple[str, ...] | None = Field(None, min_length=1)
    metrics: tuple[str | Callable[..., float], ...] | None = Field(None, min_length=1)
    epv: tuple[Annotated[float, Field(gt=0, le=1e6)], ...] = ()
    rows: tuple[int, ...] = ()
    repetitions: int | None = Field(None, ge=2, le=100_000)


@dataclass(frozen=True, eq=False)
class Case:
    """One candidate on one table's samples of one size."""

    table: str
    dataset: Dataset
    size: Size
    recipe: Recipe
    estimator: Any
    batched: bool
    techniques: tuple[str, ...]
    metrics: tuple[Metric, ...]
    repetitions: int

    def key(self) -> str:
        """Equal for cases whose repetitions give the same numbers, however many are asked for."""
        names = [metric.name for metric in self.metrics]
        parts = self.dataset.digest(), self.size.rows, self.recipe.model_dump_json(), self.techniques, names
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


@dataclass(frozen=True)
class Design:
    cases: tuple[Case, ...]
    notes: tuple[str, ...] = ()  # what the reader of the results should know


def make_design(
    dataset: Dataset,
    settings: AuditSettings,
    selection: SelectionSettings,
    *,
    table: str = "",
    recipes: Sequence[Recipe] = (),
) -> Design:
    """Raises InputError for whatever cannot be run. `recipes` replace the candidates of `selection`."""
    schema = dataset.schema
    named = selection.updated(candidates=selection.candidates or _CANDIDATES[schema.task])
    timed = ("rolling",) if dataset.times is not None else ()
    techniques = tuple(dict.fromkeys(map(_label, settings.techniques or TWELVE + timed)))
    metrics = tuple(
        get_metric(each, schema.task) for each in dict.fromkeys(settings.metrics or _METRICS[schema.task])
    )
    sizes, notes = _sizes(dataset, settings)
    if timed:
        notes.append(
            "Samples are short stretches of time, which hide slow drift. On the whole history, a technique "
            "that shuffles rows may flatter a model more than it does here; rolling does not."
        )
    notes += [finding.message for finding in dataset.findings]
    spread = dataset.take(slice(None, None, len(dataset) // sizes[0].rows))
    cases = []
    for recipe in recipes or default_recipes(named, schema):
        recipe = sized(recipe, dataset)
        rows = dataset.using(recipe.columns)
        estimator = build_estimator(recipe, rows.schema)
        batched = fitter_for(estimator, spread.using(recipe.columns)).batch_fit is not None
        repetitions = settings.repetitions or (_REPETITIONS_BATCHED if batched else _REPETITIONS_ONE_BY_ONE)
        cases += [
            Case(table, rows, size, recipe, estimator, batched, techniques, metrics, repetitions)
            for size in sizes
        ]
    return Design(tuple(cases), tuple(notes))


def _label(technique: str) -> str:
    """The full label, so that `kfold` and `kfold(10)` are one technique."""
    settings = ValidationSettings.parse(technique=technique).resolved()
    defaults = TECHNIQUE_SETTINGS[settings.technique]
    return technique_label(
        settings.technique, {key: getattr(settings, key) or default for key, default in defaults.items()}
    )


def _sizes(dataset: Dataset, settings: AuditSettings) -> tuple[list[Size], list[str]]:
    sizes = [size_for_epv(dataset, epv) for epv in dict.fromkeys(settings.epv)]
    sizes += [size_for_rows(dataset, rows) for rows in dict.fromkeys(settings.rows)]
    notes = []
    if not sizes and dataset.schema.task == "binary":
        for epv in _EPVS:
            try:
                sizes.append(size_for_epv(dataset, epv))
            except InputError as error:
                notes.append(str(error))
        if not sizes:
            raise InputError(notes[0])
    elif not sizes:
        fitting = {max(min(rows, len(dataset) // 2), FEWEST_ROWS) for rows in _ROWS}
        sizes = [size_for_rows(dataset, rows) for rows in sorted(fitting)]
    notes += [
        f"At {size} fewer rows stay unseen than are sampled, so the truth is itself noisy: "
        "every bias looks larger, and every coverage lower, than it is."
        for size in sizes
        if len(dataset) < 2 * size.rows
    ]
    return sizes, notes
