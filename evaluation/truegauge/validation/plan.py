"""From settings to a plan: a technique, its resamples, and a sentence on why."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Ints, Task
from truegauge.config.validation import ValidationSettings, technique_label
from truegauge.data.dataset import Dataset
from truegauge.errors import InputError
from truegauge.estimators.resamples import Resamples, bootstraps, forward, holdouts, kfolds

MOST_CELLS = 2_000_000_000  # resamples times rows; a byte each
IN_TIME_ORDER = ("rolling", "holdout")  # the techniques that test on later rows, where rows have a time

# Up to this many rows, `auto` takes this technique. Larger tables vary less from split to split.
_AUTO = (
    (2_000, "bootstrap_oos(100)", "the out-of-sample bootstrap is stable and its interval is honest"),
    (5_000, "bootstrap_oos(50)", "50 out-of-sample bootstrap rounds are enough for a stable estimate"),
    (20_000, "bootstrap_oos(25)", "25 out-of-sample bootstrap rounds are enough for a stable estimate"),
    (100_000, "kfold(5)", "five folds test every row, and more fits would change little"),
    (np.inf, "holdout(0.8)", "one holdout is large enough for a precise estimate"),
)
# The same, where each resample takes a slow fit.
_AUTO_IF_COSTLY = (
    (1_000, "repeated_kfold(5x2)", "five folds drawn twice are cheap, and steadier than one draw"),
    (20_000, "kfold(5)", "five folds test every row, and their interval is honest"),
    (np.inf, "holdout(0.8)", "one holdout is large enough to choose by"),
)
_EVENTS_FOR_ONE_SPLIT = 1_000
_ROWS_FOR_FEWER_BLOCKS = 100_000


@dataclass(frozen=True, eq=False)
class Plan:
    technique: str
    label: str
    reason: str
    resamples: Resamples
    pooling: Literal["resample", "row"]
    seed: int

    @property
    def interval_note(self) -> str:
        """What a reader must know of this plan's intervals, if anything."""
        if self.technique != "rolling":
            return ""
        return "The interval is for the next block of rows, so it is as wide as past blocks have varied."

    def part(self, start: int, stop: int) -> "Plan":
        return replace(self, resamples=self.resamples.part(start, stop))

    def first(self, count: int) -> "Plan":
        return self.part(0, count)


def make_plan(
    y: Array,
    task: Task,
    settings: ValidationSettings,
    *,
    seed: int,
    groups: Array | None = None,
    times: Array | None = None,
    resamples: Sequence[Array] | None = None,
    costly: bool = False,
) -> Plan:
    """`y` holds class positions or numbers. Rows are in time order when there are `times`.

    `costly` makes `auto` sparing with resamples.
    """
    rows, settings = len(y), settings.resolved()
    codes = None if groups is None else pd.factorize(np.asarray(groups), use_na_sentinel=False)[0]
    units = rows if codes is None else int(codes.max()) + 1
    if units < 2:
        raise InputError(f"Validation needs at least 2 {'rows' if codes is None else 'groups'}, not {units}.")
    if resamples is not None:
        return _given_plan(rows, settings, seed, codes, resamples)

    sentences = []
    if settings.technique == "auto":
        enough = costly and _enough_for_one_split(y, task, codes)
        choice, why = _choose(rows, settings, times is not None, costly, enough)
        settings = settings.updated(technique=choice).resolved()
        sentences.append(why)
    name = settings.technique
    numbers = settings.numbers
    folds, repeats = int(numbers.get("folds", 1)), int(numbers.get("repeats", 1))
    in_order = name in IN_TIME_ORDER if times is not None else name == "rolling"
    if settings.gap and not in_order:
        raise InputError(
            f"A gap applies to splits in time order, not to {name}.", "Remove it, or use rolling."
        )
    _check_size(name, units if not numbers else folds * repeats, rows)

    if in_order:
        order = np.arange(rows) if times is None else np.asarray(times)
        train, tests = forward(order, folds, numbers["train_share"], settings.gap, codes)
        drawn = Resamples(rows, train, tests=tests, groups=codes)
        numbers |= {"folds": max(len(drawn), 2)} if name == "rolling" else {}
    elif not numbers:
        drawn = Resamples(rows, left_out=np.arange(units), groups=codes)
    else:
        if folds > units:
            kind = "rows" if codes is None else "groups"
            raise InputError(
                f"There are {units:,} {kind}, too few for {folds:,} folds.", f"Set folds to {units} or less."
            )
        strata, rng = _strata(y, task, codes), np.random.default_rng(seed)
        if "train_share" in numbers:
            counts = holdouts(strata, numbers["train_share"], repeats, rng)
        elif "folds" in numbers:
            counts = kfolds(strata, folds, repeats, rng)
        else:
            counts = bootstraps(strata, repeats, rng)
        drawn = Resamples(rows, counts if codes is None else counts.take(codes, axis=1), groups=codes)
    sentences += _remarks(in_order, times is not None, None if codes is None else units)
    reason = " ".join(sentences) or "It was chosen in the settings."
    return Plan(name, technique_label(name, numbers), reason, drawn, settings.pooling, seed)


def plan_for(rows: Dataset, settings: ValidationSettings, seed: int, *, costly: bool = False) -> Plan:
    """`make_plan`, for a typed table."""
    task = rows.schema.task
    return make_plan(rows.y, task, settings, seed=seed, groups=rows.groups, times=rows.times, costly=costly)


def _choose(
    rows: int, settings: ValidationSettings, timed: bool, costly: bool, enough: bool
) -> tuple[str, str]:
    if timed or settings.gap:
        fewer = (costly or rows > _ROWS_FOR_FEWER_BLOCKS) and not settings.folds
        return (
            "rolling(5)" if fewer else "rolling",
            "The rows are in time order, and shuffling would flatter the model.",
        )
    repeated = "repeated_" if settings.repeats else ""
    if settings.folds:
        return f"{repeated}kfold", "A number of folds was set."
    if settings.train_share:
        return f"{repeated}holdout", "A training share was set."
    if settings.repeats:
        return "bootstrap_oos", f"A number of repeats was set, and {_AUTO[0][2]}."
    table = _AUTO_IF_COSTLY if costly else _AUTO
    _, label, why = next(each for each in table if rows <= each[0])
    if costly and label.startswith("holdout") and not enough:
        _, label, why = table[-2]
    return label, f"With {rows:,} rows, {why}."


def _enough_for_one_split(y: Array, task: Task, codes: Ints | None) -> bool:
    """Many rows may still hold few of the rarest class, or few groups."""
    events = len(y) if task == "regression" else np.bincount(np.asarray(y, np.intp)).min()
    return bool(events >= _EVENTS_FOR_ONE_SPLIT and (codes is None or codes.max() >= _EVENTS_FOR_ONE_SPLIT))


def _remarks(in_order: bool, timed: bool, groups: int | None) -> list[str]:
    remarks = []
    if in_order:
        remarks.append("Each model is tested on later rows than it was fitted on.")
    elif timed:
        remarks.append(
            "It shuffles rows that are in time order, so it may flatter the model; rolling does not."
        )
    if groups and in_order:
        remarks.append("Time decides the splits, so a group's earlier rows help to predict its later ones.")
    elif groups:
        remarks.append(f"Each of the {groups:,} groups stays on one side of every split.")
    return remarks


def _check_size(name: str, resamples: int, rows: int) -> None:
    if resamples * rows > MOST_CELLS:
        raise InputError(
            f"{name} would fit {resamples:,} models on {rows:,} rows, and the limit on their product is "
            f"{MOST_CELLS:,}.",
            "Use fewer resamples, such as kfold(5).",
        )


def _strata(y: Array, task: Task, codes: Ints | None) -> Ints:
    """A row's class. A group counts as the rarest class in it, which spreads that class over the splits."""
    classes = np.zeros(len(y), np.intp) if task == "regression" else np.asarray(y, np.intp)
    if codes is None:
        return classes
    commonness = np.bincount(classes).argsort(kind="stable").argsort()
    rarest = np.full(codes.max() + 1, len(commonness))
    np.minimum.at(rarest, codes, commonness[classes])
    return rarest


def _given_plan(
    rows: int, settings: ValidationSettings, seed: int, codes: Ints | None, resamples: Sequence[Array]
) -> Plan:
    try:
        given = tuple(np.asarray(each) for each in resamples)
    except (TypeError, ValueError):  # such as a splitter, or its pairs of training and test rows
        given = ()
    if not given or any(
        each.ndim != 1 or not each.size or each.dtype.kind not in "iu" or each.min() < 0 or each.max() >= rows
        for each in given
    ):
        raise InputError(f"Each resample must be an array of training row positions from 0 to {rows - 1}.")
    _check_size("The given resamples", len(given), rows)
    counts = np.array([_compact(np.bincount(each.astype(np.intp), minlength=rows)) for each in given])
    if codes is not None and any(np.isin(codes[each == 0], codes[each > 0]).any() for each in counts):
        raise InputError(
            "A given resample splits a group.", "Keep each group on one side, or leave out groups."
        )
    name = settings.technique
    if name == "auto":
        name = "bootstrap_oos" if counts.max() > 1 else "repeated_holdout"
    if name in ("rolling", "leave_one_out", "jackknife"):
        raise InputError(f"{name} makes its own splits.", "Leave out resamples, or choose another technique.")
    drawn = Resamples(rows, counts, groups=codes, given=given)
    return Plan(name, name, "The resamples were given.", drawn, settings.pooling, seed)


def _compact(counts: Ints) -> Array:
    return counts.astype(np.min_scalar_type(counts.max()))
