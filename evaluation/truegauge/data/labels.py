"""The target's labels: its task and classes, its cells as class positions or numbers, and as stored text."""

import operator
import re
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from truegauge.arrays import Array, Floats
from truegauge.config.data import DataSettings
from truegauge.data.finding import Finding
from truegauge.data.limits import MOST_CLASSES
from truegauge.data.numbers import Decimal, as_numbers, as_repr, not_a_number, parse_numbers
from truegauge.data.schema import Schema
from truegauge.data.text import (
    MISSING_MARKS,
    as_text,
    bad_cell,
    label_key,
    respell,
    truth_spellings,
    usual_spellings,
)
from truegauge.errors import InputError, unknown_name
from truegauge.wording import listed, shown

_RULE = re.compile(r"(>=|<=|!=|>|<)\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)")
_COMPARISONS: dict[str, Callable[[Floats, float], Array]] = {
    ">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le, "!=": operator.ne,
}  # fmt: skip
_MOST_NUMBERED_CLASSES = 10  # a target with more whole numbers than this is a quantity
_MAY_BE_LABELS = ("na", "-", "--")
_CODE = r"0\d|.*[^\d.,eE+-]"  # numbers whose spelling matters, such as 007 or 10%


def learn_target(series: pd.Series, settings: DataSettings, decimal: Decimal | None) -> Schema:
    """A schema that holds the target alone."""
    name, task, positive = str(series.name), settings.task, (settings.positive or "").strip()
    if positive and task not in (None, "binary"):
        raise InputError(f"`positive` is {positive!r}, which makes two classes, but `task` is {task!r}.")
    base = Schema(task="regression", target=name, decimal=decimal, missing=settings.missing)
    numbers, unread = parse_numbers(series, decimal, missing=settings.missing)
    values = np.unique(numbers[np.isfinite(numbers)])
    mostly_numbers = unread.sum() < np.isfinite(numbers).sum()
    quantity = _RULE.fullmatch(positive) or (task is None and len(values) > _MOST_NUMBERED_CLASSES)
    if unread.any() and (task == "regression" or (quantity and mostly_numbers)):
        raise not_a_number(series, unread, " If the target holds classes, set `task` (--task).")
    if not unread.any():
        if _RULE.fullmatch(positive):
            return base.model_copy(update={"task": "binary", "classes": ("0", "1"), "rule": positive})
        few = len(values) <= min(_MOST_NUMBERED_CLASSES, np.isfinite(numbers).sum() / 2)
        classed = positive or len(values) <= 2 or (few and (values == values.round()).all())
        if task == "regression" or (task is None and not classed):
            return base

    text = as_text(series, missing=settings.missing)
    worded = bool(unread.any()) or series.dtype.kind == "b"
    _check_class_count(text.nunique() if worded else len(values), name)
    if worded or text[np.isfinite(numbers)].str.match(_CODE).any():
        labels = _labels(text if worded else text[np.isfinite(numbers)])
    else:
        labels = tuple(as_text(pd.Series(values)))
    if len(labels) < 2:
        raise too_few_values(name, labels)
    if len(labels) > 2 and not positive:
        if task == "binary":
            raise InputError(
                f"`task` is binary, but the target {name!r} has {len(labels)} values: {listed(labels)}.",
                "Name the positive one, or a rule such as '>0', with `positive` (--positive).",
            )
        if worded and len(labels) > max(text.count() / 2, _MOST_NUMBERED_CLASSES):
            raise InputError(
                f"The target {name!r} has {len(labels):,} different texts in {text.count():,} rows, too many "
                "to be classes.",
                "Check `target` (--target).",
            )
        return base.model_copy(update={"task": "multiclass", "classes": labels})
    chosen = _named_label(positive, labels) if positive else _likely_positive(text, labels, worded)
    rest = tuple(label for label in labels if label != chosen)
    classes = (rest[0] if len(rest) == 1 else f"not {chosen}", chosen)
    negatives = rest if len(rest) > 1 else ()
    return base.model_copy(update={"task": "binary", "classes": classes, "negatives": negatives})


def read_target(series: pd.Series, schema: Schema) -> Floats:
    """Class positions or numbers, NaN where there is no label."""
    if schema.task == "regression" or schema.rule:
        numbers = as_numbers(series, schema.decimal, missing=schema.missing, truths=bool(schema.rule))
        if schema.rule:
            return apply_rule(numbers, schema.rule)
        return np.where(np.isinf(numbers), np.nan, numbers)
    codes, labels = as_text(series, missing=schema.missing).factorize()
    y = np.append(class_positions(labels.tolist(), schema), np.nan)[codes]
    if (y == -1).any():
        classes = listed((*(schema.negatives or schema.classes[:1]), *schema.classes[1:]))
        remedy = "Correct it, or list it in `missing` if it stands for no label."
        raise bad_cell(series, y == -1, f"which is none of the classes {classes}.", remedy)
    return np.asarray(y)


def apply_rule(numbers: Floats, rule: str) -> Floats:
    found = _RULE.fullmatch(rule)
    assert found is not None
    return np.where(np.isnan(numbers), np.nan, _COMPARISONS[found[1]](numbers, float(found[2])))


def class_positions(labels: Sequence[str], schema: Schema) -> Floats:
    """However each label is spelled; NaN where it stands for no label, and -1 where it is no class."""
    known = _positions(schema)
    return np.array([known.get(_key(label), -1) for label in labels], float)


def doubtful_classes(schema: Schema) -> list[Finding]:
    return [
        Finding(
            "doubtful_class",
            f"{label!r} is read as a class of {schema.target!r}, though it may stand for no label.",
            "If it does, list it in `missing` (--missing).",
        )
        for label in (*schema.classes, *schema.negatives)
        if label.lower() in _MAY_BE_LABELS and "+" not in schema.classes
    ]


def too_few_values(name: str, labels: tuple[str, ...]) -> InputError:
    held = f"only one value, {shown(labels[0])}" if labels else "no values"
    return InputError(
        f"The target {name!r} has {held}, so there is nothing to learn.", "Check `target` (--target)."
    )


def _key(label: str) -> str:
    """As label_key, and equal for all spellings of a number."""
    key = label_key(label)
    return repr(float(key.replace(",", "."))) if re.fullmatch(r"[+-]?\d*[.,]?\d+(e[+-]?\d+)?", key) else key


def _spellings(labels: Sequence[str]) -> dict[str, str]:
    """For the key of each spelling, the label that it means."""
    truths = {_key(word): label for word, label in truth_spellings(labels).items()}
    return truths | {_key(label): label for label in labels}


def _positions(schema: Schema) -> dict[str, float]:
    positions = dict.fromkeys(schema.negatives, 0) | {label: at for at, label in enumerate(schema.classes)}
    unlabelled = dict.fromkeys(map(_key, MISSING_MARKS), np.nan)
    return unlabelled | {key: positions[label] for key, label in _spellings(list(positions)).items()}


def _check_class_count(count: int, name: str) -> None:
    if count > MOST_CLASSES:
        raise InputError(
            f"The target {name!r} has {count:,} different values, and the limit is {MOST_CLASSES:,} classes.",
            "Check `target` and `task`, or merge the rare classes.",
        )


def _labels(text: pd.Series) -> tuple[str, ...]:
    """The classes. Beside yes and no, None is no label; and a rare NA is a gap, not North America."""
    spellings = usual_spellings(text)
    if spellings == ("+", "-"):
        return "-", "+"
    labels = [label for label in spellings if label.lower() not in MISSING_MARKS]
    if truths := truth_spellings(labels):
        return truths["no"], truths["yes"]
    counts = respell(text, spellings).value_counts()
    common = counts[labels].min() / 2 if labels else np.inf
    doubtful = [label for label in spellings if label.lower() in _MAY_BE_LABELS and counts[label] >= common]
    kept = {*labels, *doubtful}
    return tuple(label for label in spellings if label in kept or label.lower() == "none")


def _named_label(positive: str, labels: tuple[str, ...]) -> str:
    by_key = _spellings(labels)
    for spelling in (positive, positive.removeprefix("==")):
        if _key(spelling) in by_key:
            return by_key[_key(spelling)]
    raise unknown_name("positive label", positive, labels)


def _likely_positive(text: pd.Series, labels: tuple[str, ...], worded: bool) -> str:
    """Yes, true or the larger number; of two other words, the rarer."""
    if not worded or truth_spellings(labels) or labels == ("-", "+"):
        return labels[1]
    counts = respell(text, labels).value_counts()
    return labels[0] if counts[labels[0]] < counts[labels[1]] else labels[1]


def label_texts(column: pd.Series, schema: Schema) -> Array:
    """Each row's label or None, as the text that is stored, which outlives any one model's list of classes.

    A class keeps its spelling, and a number gets a decimal point.
    """
    unlabelled = np.isnan(read_target(column, schema))
    if schema.classes and not schema.rule:
        texts = as_text(column).to_numpy(object, copy=True)
    else:
        numbers = as_numbers(column, schema.decimal, missing=schema.missing)
        if np.isinf(numbers[unlabelled]).any():
            raise bad_cell(column, np.isinf(numbers), "but a label must be a finite number.", "Correct it.")
        texts = np.array(as_repr(numbers), object)
    texts[unlabelled] = None
    return np.asarray(texts)


def texts_of(y: Array, schema: Schema) -> Array:
    """Labels that were read already, as they would be stored."""
    if schema.classes:
        return np.asarray(np.array(schema.class_names, object)[y])
    return np.array(as_repr(y), object)


def read_labels(labels: Array, schema: Schema) -> Floats:
    """As `Dataset.y` holds them: NaN for no label, or for a class that `with_classes` would add."""
    if not schema.classes:
        return np.array(pa.array(labels, pa.string(), from_pandas=True).cast(pa.float64()), float)
    codes, texts = pd.factorize(labels)
    return np.asarray(np.append(_stored_positions(texts.tolist(), schema), np.nan)[codes])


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


def _stored_positions(texts: Sequence[str], schema: Schema) -> Floats:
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
