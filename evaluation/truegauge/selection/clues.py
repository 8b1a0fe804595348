"""What a date or a text offers a model, as plain numbers that the leak check can try one by one."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from truegauge.arrays import Floats
from truegauge.data.dataset import Dataset
from truegauge.models.learners.columns import Words, days_of
from truegauge.models.learners.encoder import MOST_DATES_PAIRED, Encoder, kind_of

_NUMBER = r"(-?\d+(?:\.\d+)?)"


class Clue(NamedTuple):
    names: tuple[str, ...]  # the features that it comes from
    values: Floats


def dates_of(dataset: Dataset) -> dict[str, Floats]:
    return {name: days_of(dataset.X[name]) for name in _of_kind(dataset, "date")}


def clues(dataset: Dataset) -> Iterator[Clue]:
    dates = dates_of(dataset)
    for name, days in dates.items():
        for values in (days, np.floor(days) % 7, np.round(days % 1 * 24, 6) // 1):
            yield Clue((name,), values)
    for first, second in combinations(list(dates)[:MOST_DATES_PAIRED], 2):
        yield Clue((first, second), dates[second] - dates[first])
    for name in _of_kind(dataset, "text"):
        for values in _read(dataset.X[name], dataset):
            yield Clue((name,), values)


def _of_kind(dataset: Dataset, kind: str) -> list[str]:
    ids = {each.name for each in dataset.schema.spare if each.reason == "id_like_column"}
    return [name for name in dataset.schema.features if name not in ids and kind_of(dataset.X[name]) == kind]


def _read(text: pd.Series, dataset: Dataset) -> Iterator[Floats]:
    """Its first numbers and its last; and for classes, what other rows teach of its wording."""
    numbers = text.str.replace(r"(\d),(\d{3})", r"\1\2", regex=True).str.findall(_NUMBER)
    for place in (0, 1, 2, -1):
        yield np.array([float(each[place]) if _has(each, place) else np.nan for each in numbers])
    if dataset.schema.classes:
        lengths, *scores = Words.learn(text, Encoder(random_state=0).lesson(dataset.y, None))[1]
        yield np.where(text.isna(), np.nan, lengths)
        yield scores[0] if len(scores) == 1 else np.argmax(scores, axis=0).astype(float)


def _has(numbers: object, place: int) -> bool:
    return isinstance(numbers, list) and len(numbers) > max(place, 0)
