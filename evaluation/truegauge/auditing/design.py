"""What an audit runs: its cases, the sizes of their samples, and drawing those."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from truegauge.arrays import Array, Ints
from truegauge.config.project import Settings
from truegauge.config.section import SettingsSection
from truegauge.config.selection import SelectionSettings
from truegauge.config.validation import ValidationSettings, technique_label
from truegauge.data.dataset import Dataset
from truegauge.errors import InputError
from truegauge.metrics.metric import Metric
from truegauge.metrics.registry import metric_for
from truegauge.models.recipe import Recipe
from truegauge.selection.building import build_estimator
from truegauge.selection.candidates import default_recipes
from truegauge.selection.sizing import sized
from truegauge.validation.engine import fitter_for
from truegauge.validation.plan import IN_TIME_ORDER

FEWEST_ROWS = 20  # in a sample, and unseen
FEWEST_UNSEEN_EVENTS = 10
_FEWEST_EVENTS = 4
_FEWEST_GROUPS = 4
_MOST_UNSEEN = 50_000  # more would cost time and change the truth little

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


@dataclass(frozen=True)
class Size:
    rows: int
    epv: float | None = None  # rows of the rarer class per feature, when that set the size

    def __str__(self) -> str:
        return f"{self.rows:,} rows" if self.epv is None else f"EPV {self.epv:g}"


def size_for_epv(dataset: Dataset, epv: float) -> Size:
    if dataset.schema.task != "binary":
        raise InputError(
            f"Events per variable need two classes, and this is a {dataset.schema.task} task.",
            "Size the samples with rows (--rows).",
        )
    features, events = len(dataset.schema.features), int(np.bincount(dataset.y).min())
    rows_per_event = len(dataset) / events
    most = min(events - FEWEST_UNSEEN_EVENTS, int(_most_rows(dataset) / rows_per_event))
    fewest = max(_FEWEST_EVENTS, int(np.ceil(FEWEST_ROWS / rows_per_event)))
    wanted = round(epv * features)
    if not fewest <= wanted <= most:
        low, high = np.ceil(100 * fewest / features) / 100, np.floor(100 * most / features) / 100
        possible = f"An EPV (--epv) from {low:g} to {high:g} is possible here."
        if most < fewest:
            possible = f"An audit needs at least {fewest + FEWEST_UNSEEN_EVENTS} rows of that class."
        raise InputError(
            f"EPV {epv:g} with {features:,} features means samples with {wanted:,} rows of the rarer class. "
            f"The table has {events:,}, and some must stay unseen.",
            possible,
        )
    return _with_enough_groups(dataset, Size(round(wanted * rows_per_event), epv))


def size_for_rows(dataset: Dataset, rows: int) -> Size:
    most = _most_rows(dataset)
    if not FEWEST_ROWS <= rows <= most:
        possible = f"Samples of {FEWEST_ROWS} to {most:,} rows (--rows) are possible here."
        if most < FEWEST_ROWS:
            possible = f"An audit needs at least {2 * FEWEST_ROWS} rows."
        raise InputError(
            f"Cannot draw samples of {rows:,} rows from {len(dataset):,} and leave enough unseen.", possible
        )
    return _with_enough_groups(dataset, Size(rows))


def draw(dataset: Dataset, size: Size, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """The positions of a sample, and of the unseen rows on which its model meets the truth."""
    if dataset.times is not None:
        start = int(rng.integers(len(dataset) - size.rows - size.rows // 2 + 1))
        stretch = np.arange(start, min(start + 2 * size.rows, len(dataset)))
        return stretch[: size.rows], stretch[size.rows :]
    if dataset.groups is None:
        chosen = _keeping_class_shares(dataset, size.rows, rng)
    else:
        chosen = _whole_groups(pd.factorize(dataset.groups)[0], size.rows, rng)
    unseen = np.flatnonzero(~chosen)
    if len(unseen) > _MOST_UNSEEN:
        unseen = rng.choice(unseen, _MOST_UNSEEN, replace=False)
    return np.flatnonzero(chosen), unseen


def _keeping_class_shares(dataset: Dataset, rows: int, rng: np.random.Generator) -> Array:
    classes = dataset.y if dataset.schema.classes else np.zeros(len(dataset), np.intp)
    quotas = np.diff(np.round(np.bincount(classes).cumsum() * rows / len(dataset)), prepend=0)
    chosen = np.zeros(len(dataset), bool)
    for each, quota in enumerate(quotas):
        chosen[rng.choice(np.flatnonzero(classes == each), int(quota), replace=False)] = True
    return chosen


def _whole_groups(groups: Ints, rows: int, rng: np.random.Generator) -> Array:
    order = rng.permutation(groups.max() + 1)
    totals = np.bincount(groups)[order].cumsum()[:-1]  # one group always stays unseen
    return np.isin(groups, order[: np.abs(totals - rows).argmin() + 1])


def _most_rows(dataset: Dataset) -> int:
    return min(len(dataset) - FEWEST_ROWS, len(dataset) if dataset.times is None else 2 * len(dataset) // 3)


def _with_enough_groups(dataset: Dataset, size: Size) -> Size:
    if dataset.groups is not None and dataset.times is None:
        groups = len(pd.unique(dataset.groups))
        if groups * size.rows / len(dataset) < _FEWEST_GROUPS:
            raise InputError(
                f"The table has {groups:,} groups, so a sample of {size.rows:,} rows would hold fewer than "
                f"{_FEWEST_GROUPS} to resample.",
                "Draw larger samples (--rows), or leave out the group.",
            )
    return size


class AuditSettings(SettingsSection):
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
class AuditDesign:
    cases: tuple[Case, ...]
    notes: tuple[str, ...] = ()  # what the reader of the results should know


def make_design(
    dataset: Dataset,
    settings: AuditSettings,
    selection: SelectionSettings,
    *,
    table: str = "",
    recipes: Sequence[Recipe] = (),
) -> AuditDesign:
    """Raises InputError for whatever cannot be run. `recipes` replace the candidates of `selection`."""
    schema = dataset.schema
    named = selection.updated(candidates=selection.candidates or _CANDIDATES[schema.task])
    timed = dataset.times is not None
    techniques = tuple(dict.fromkeys(map(_label, settings.techniques or TWELVE)))
    if timed and not (settings.techniques and any(map(keeps_time_order, techniques))):
        techniques += (_label("rolling"),)
    metrics = tuple(
        metric_for(each, schema, Settings(selection=selection))
        for each in dict.fromkeys(settings.metrics or _METRICS[schema.task])
    )
    sizes, notes = _sizes(dataset, settings)
    if timed:
        notes.append(
            "Samples are short stretches of time, which hide slow drift. On the whole history, a technique "
            "that shuffles rows may flatter a model more than it does here, so none such is recommended."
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
    return AuditDesign(tuple(cases), tuple(notes))


def keeps_time_order(label: str) -> bool:
    return label.partition("(")[0] in IN_TIME_ORDER


def _label(technique: str) -> str:
    """The full label, so that `kfold` and `kfold(10)` are one technique."""
    settings = ValidationSettings.parse(technique=technique).resolved()
    return technique_label(settings.technique, settings.numbers)


def _sizes(dataset: Dataset, settings: AuditSettings) -> tuple[list[Size], list[str]]:
    sizes = [size_for_epv(dataset, epv) for epv in dict.fromkeys(settings.epv)]
    sizes += [size_for_rows(dataset, rows) for rows in dict.fromkeys(settings.rows)]
    refusals = []
    if not sizes and dataset.schema.task == "binary":
        for epv in _EPVS:
            try:
                sizes.append(size_for_epv(dataset, epv))
            except InputError as error:
                refusals.append(error)
        if not sizes:
            raise refusals[0]
    elif not sizes:
        fitting = {max(min(rows, len(dataset) // 2), FEWEST_ROWS) for rows in _ROWS}
        sizes = [size_for_rows(dataset, rows) for rows in sorted(fitting)]
    notes = [str(error) for error in refusals]
    notes += [
        f"At {size} fewer rows stay unseen than are sampled, so the truth is itself noisy: "
        "every bias looks larger, and every coverage lower, than it is."
        for size in sizes
        if len(dataset) < 2 * size.rows
    ]
    return sizes, notes
