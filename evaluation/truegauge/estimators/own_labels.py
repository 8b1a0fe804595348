"""Between the user's own labels and the class positions that everything here counts in."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Floats, Ints
from truegauge.data.labels import class_positions
from truegauge.data.schema import Schema
from truegauge.data.text import as_text
from truegauge.errors import InputError
from truegauge.estimators.libraries import Answers
from truegauge.wording import listed

_KEYED_BY_CLASS = ("class_weight", "class_weights", "sampling_strategy")
_ROUNDING = 1e-6


def own_labels(schema: Schema) -> Array | None:
    """The classes as pandas would read them: numbers, True and False, or text."""
    if not schema.classes:
        return None
    text = pd.Series(schema.classes)
    if set(text.str.lower()) == {"true", "false"}:
        return np.asarray(text.str.lower() == "true")
    numbers = text.str.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d+)?").all()
    return np.asarray(pd.to_numeric(text) if numbers else text.to_numpy(object))


def places_of(values: Sequence[Any] | Array, labels: Array) -> Ints:
    """Each value's position among the labels, however it is spelled, or -1."""
    codes, distinct = pd.factorize(np.asarray(values))
    names = tuple(as_text(pd.Series(labels)).fillna(""))
    schema = Schema(task="multiclass", target="", classes=names)
    found = class_positions(as_text(pd.Series(distinct)).fillna("").tolist(), schema)
    return np.asarray(np.nan_to_num(np.append(found, -1), nan=-1).astype(np.intp)[codes])


def in_positions(raw: Answers, labels: Array | None) -> tuple[Array, Floats | None]:
    """Class positions and probabilities. Unless they are labels, 0 and 1 mean negative and positive."""
    if labels is None:
        return np.asarray(raw.values, float), None
    classes = _classes(raw, labels)
    places = places_of(classes, labels)
    if (places < 0).any():
        by_label = places_of([0, 1], labels)
        # Among the labels 1 and 2, a bare 1 could be either.
        doubtful = raw.classes is None and ((by_label >= 0) & (by_label != [0, 1])).any()
        places = places_of(classes, np.arange(2))
        if len(labels) > 2 or doubtful or (places < 0).any():
            raise InputError(
                f"The model answers with {listed(classes)}, but the labels are {listed(labels.tolist())}.",
                "It must use those, or 0 and 1 for negative and positive, and list them in `classes_`.",
            )
    probabilities = None
    if raw.probabilities is not None:
        if (
            raw.probabilities.shape[1] != len(classes)
            or (abs(raw.probabilities - 0.5) > 0.5 + _ROUNDING).any()
        ):
            raise InputError(f"The model's scores are not the probabilities of {listed(classes)}.")
        probabilities = raw.probabilities @ (places[:, None] == np.arange(len(labels)))
        if raw.values is None:
            return places[raw.probabilities.argmax(axis=1)], probabilities
    assert raw.values is not None
    among = places_of(raw.values, np.asarray(classes))
    if (among < 0).any():
        raise InputError(
            f"The model predicts {raw.values[among.argmin()]}, which is none of {listed(classes)}."
        )
    return places[among], probabilities


def _classes(raw: Answers, labels: Array) -> list[Any]:
    if raw.classes is not None:
        return list(raw.classes)
    if raw.probabilities is None:
        return list(pd.unique(raw.values).tolist())
    if (np.argsort(labels) != np.arange(len(labels))).any():
        raise InputError(
            "The model does not tell which class each of its probabilities is for.",
            "List them in `classes_`.",
        )
    known = raw.values is None or (places_of(raw.values, labels) >= 0).all()
    return list(labels.tolist()) if known else [0, 1]


def keyed_by_position(estimator: Any, labels: Array) -> tuple[dict[str, Any], list[str]]:
    """Parameters such as `class_weight` with positions for their labels, and doubts about any."""
    changes, doubts = {}, []
    for key, value in estimator.get_params().items():
        if key.rpartition("__")[2] not in _KEYED_BY_CLASS or not isinstance(value, dict):
            continue
        places = places_of(list(value), labels)
        if (places < 0).any():
            continue
        changes[key] = dict(zip(places.tolist(), value.values(), strict=True))
        if changes[key] != value and set(value) <= set(range(len(labels))):
            doubts.append(
                f"The keys of {key} = {value} are read as labels, as in scikit-learn, "
                f"and not as positions among the classes {listed(labels.tolist())}."
            )
    return changes, doubts
