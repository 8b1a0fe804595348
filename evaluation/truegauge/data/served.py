"""Rows of a model served elsewhere: an id, a time, the target and a prediction, but no features."""

import re
from collections.abc import Sequence
from os.path import commonprefix
from string import digits

import numpy as np
import pandas as pd

from truegauge.arrays import Floats
from truegauge.config.data import DataSettings
from truegauge.config.production import PredictionColumns
from truegauge.data.build import learn_roles
from truegauge.data.columns import find_column, match_columns
from truegauge.data.labels import learn_target
from truegauge.data.numbers import decimal_mark, parse_numbers
from truegauge.data.schema import Schema
from truegauge.data.text import TRUTH_PAIRS, as_text, label_key
from truegauge.errors import InputError
from truegauge.wording import listed

_SHOWS_TWO_CLASSES = 30  # labels
_MOST_LABELS = 10
_MOST_STRAYS = 0.1


def served_schema(
    frame: pd.DataFrame,
    settings: DataSettings,
    *,
    prediction: PredictionColumns,
    labels: Sequence[pd.DataFrame] = (),
) -> Schema:
    """A Schema without features, from the first production rows and any labels that came apart.

    The first rows may be few and unlabelled, so the predictions help to tell the task and classes.
    """
    if settings.target is None:
        raise InputError("Name the column that holds the truth with `target` in [data].")
    target = settings.target
    decimal = settings.decimal or decimal_mark(series for _, series in frame.items())
    found = [(table, match_columns(table.columns, [target])) for table in (frame, *labels)]
    truths = [as_text(table[names[target]]) for table, names in found if names]
    seen = pd.concat([pd.Series(dtype="str"), *truths], ignore_index=True).dropna()

    if not isinstance(prediction, str):
        classes = pd.Series(list(class_columns(prediction)), dtype="str")
        if len(seen) and not set(map(label_key, seen.unique())) & set(map(label_key, classes)):
            raise InputError(
                f"The columns of `prediction` seem to be for the classes {listed(classes.tolist())}, but the "
                f"labels are {listed(seen.unique())}.",
                'Pair them, as in { CLASS = "COLUMN" }.',
            )
        labelled = pd.concat([seen, classes], ignore_index=True).rename(target)
        kind = settings.task or ("binary" if len(classes) == 2 or settings.positive else "multiclass")
        return learn_roles(frame, settings, learn_target(labelled, settings.updated(task=kind), decimal))

    predicted = frame[find_column(frame, prediction)]
    numbers, worded = parse_numbers(predicted, decimal, missing=settings.missing)
    numbers = numbers[np.isfinite(numbers)]
    truth_numbers, truth_worded = parse_numbers(seen, decimal, missing=settings.missing)
    task = settings.task
    has_two_classes = len(set(map(label_key, seen.unique()))) == 2 and len(seen) >= _SHOWS_TWO_CLASSES
    is_binary = task == "binary" or (task is None and (has_two_classes or settings.positive))
    if is_binary and not worded.any() and are_scores(numbers):
        task = "binary"
    elif worded.any() or (numbers == numbers.round()).all():
        # Predicted labels show classes that no truth has shown yet. 0 and 1 may stand for any two.
        if not (truth_worded.any() and not worded.any()):
            seen = pd.concat([seen, as_text(predicted).dropna()], ignore_index=True)
    elif task is None and not settings.positive and not truth_worded.any():
        values = np.unique(truth_numbers[np.isfinite(truth_numbers)])
        two_valued = np.isin(values, (-1, 0, 1)).all() or (
            len(values) == 2 and len(seen) >= _SHOWS_TWO_CLASSES
        )
        task = "binary" if two_valued and ((numbers >= 0) & (numbers <= 1)).all() else "regression"
    if task != "regression":
        seen = _with_other_class(seen, settings.positive, target)
    learned = learn_target(seen.rename(target), settings.updated(task=task), decimal)
    return learn_roles(frame, settings, learned)


def are_scores(numbers: Floats) -> bool:
    """Whether predictions for two classes only rank the rows. A few strays among probabilities do not."""
    return len(np.unique(numbers)) > _MOST_LABELS and bool(
        np.mean((numbers < 0) | (numbers > 1)) > _MOST_STRAYS
    )


def class_columns(columns: tuple[str, ...] | dict[str, str]) -> dict[str, str]:
    """By class. In a list, such as p_cat and p_cow, the classes are what is left of a shared first part."""
    if isinstance(columns, dict):
        return columns
    shared = commonprefix(columns)  # noqa: RUF071 (these are no paths)
    numbered = all(name.removeprefix(shared).isdigit() for name in columns)
    prefix = shared.rstrip(digits) if numbered else re.sub(r"[^\W_]*$", "", shared)
    return {name.removeprefix(prefix): name for name in columns}


def _with_other_class(seen: pd.Series, positive: str | None, target: str) -> pd.Series:
    """Where at most one label has come, adds those that go with it: no for yes, 0 for 1."""
    labels = {label_key(label): label for label in seen.unique()}
    if len(labels) > 1 or (positive or "").lstrip().startswith(("<", ">", "!=")):
        return seen
    if positive:
        labels.setdefault(label_key(positive.removeprefix("==")), positive.removeprefix("=="))
    for pair in TRUTH_PAIRS:
        if set(labels) <= set(pair):
            labels = {word: word for word in pair} | labels
            break
    if len(labels) < 2:
        raise InputError(
            f"Only one class of {target!r} has been seen, so the other has no name yet.",
            "Run again once both have come, or name a file that has both with `reference` in [production].",
        )
    return pd.concat([seen, pd.Series(list(labels.values()), dtype="str")], ignore_index=True)
