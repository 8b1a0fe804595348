"""Labels as they are stored: as text, so that they outlive any one model's list of classes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Floats
from truegauge.data.numbers import as_numbers
from truegauge.data.schema import Schema
from truegauge.data.target import apply_rule, class_positions, read_target
from truegauge.data.text import as_text, usual_spellings


def label_texts(column: pd.Series, schema: Schema) -> Array:
    """Each row's label, or None. A class keeps its spelling, and a number gets a decimal point."""
    unlabelled = np.isnan(read_target(column, schema))
    if schema.classes and not schema.rule:
        texts = as_text(column).to_numpy(object, copy=True)
    else:
        numbers = as_numbers(column, schema.decimal, missing=schema.missing)
        texts = np.array([repr(number) for number in numbers.tolist()], object)
    texts[unlabelled] = None
    return np.asarray(texts)


def texts_of(y: Array, schema: Schema) -> Array:
    """Labels that were read already, as they would be stored."""
    if schema.classes:
        return np.asarray(np.array(schema.class_names, object)[y])
    return np.array([repr(number) for number in y.tolist()], object)


def read_labels(labels: Array, schema: Schema) -> Floats:
    """As `Dataset.y` holds them: NaN for no label, or for a class that `with_classes` would add."""
    if not schema.classes:
        return np.asarray(labels, float)
    codes, texts = pd.factorize(labels)
    return np.asarray(np.append(_positions(texts.tolist(), schema), np.nan)[codes])


def with_classes(schema: Schema, labels: Array) -> Schema:
    """The schema, with any class among the labels that its model never saw."""
    if schema.task != "multiclass":
        return schema
    unknown = pd.Series(labels[np.isnan(read_labels(labels, schema))], dtype="str").dropna()
    return schema.model_copy(update={"classes": (*schema.classes, *usual_spellings(unknown))})


def labels_differ(old: Array, new: Array, schema: Schema) -> Array:
    """Which rows have both labels, and those are others and not just spelled in another way."""
    both = pd.notna(old) & pd.notna(new)
    schema = with_classes(schema, old[both])
    differ = np.zeros(len(old), bool)
    differ[both] = read_labels(old[both], schema) != read_labels(new[both], schema)
    return differ


def _positions(texts: Sequence[str], schema: Schema) -> Floats:
    if schema.rule:
        # A label may be a number, or the rule's verdict where the number is no longer known.
        verdicts = {name: position for position, name in enumerate(schema.class_names)}
        numbers = np.array([np.nan if text in verdicts else float(text) for text in texts])
        return np.where(
            np.isnan(numbers), [verdicts.get(text, 0) for text in texts], apply_rule(numbers, schema.rule)
        )
    positions = class_positions(texts, schema)
    if schema.task == "binary":  # the positive class never changes, whatever the others are called
        return np.where(positions == 1, 1.0, 0.0)
    return np.where(positions < 0, np.nan, positions)
