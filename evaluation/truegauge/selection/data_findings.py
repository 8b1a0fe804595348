"""What a careful reviewer would point out about the rows, and about how they were split."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from truegauge.data.dataset import Dataset
from truegauge.data.finding import Finding
from truegauge.data.times import looks_like_dates
from truegauge.validation.plan import IN_TIME_ORDER, Plan
from truegauge.wording import listed

_LEAST_EVENTS_PER_VARIABLE = 10
_RARE_ROWS = 20
_RARE_SHARE = 0.01
_MOST_CLASSES_NAMED = 5
_MOST_REPEATS = 0.1  # the share of rows, beyond those that repeat by chance
_LEAST_TEST_ROWS = 1000
_LEAST_TEST_EVENTS = 100


def data_findings(dataset: Dataset, plan: Plan) -> Iterator[Finding]:
    yield from _few_events(dataset)
    yield from _rare_classes(dataset)
    if dataset.times is None:  # a row that comes again later will also come again in production
        yield from _repeated_rows(dataset)
    yield from _shuffled_dates(dataset, plan)
    yield from _dates_as_text(dataset)
    yield from _single_holdout(dataset, plan)


def _events(dataset: Dataset) -> int:
    """The rows outside the largest class, or all of them for a numeric target."""
    return len(dataset) - (int(np.bincount(dataset.y).max()) if dataset.schema.classes else 0)


def _few_events(dataset: Dataset) -> Iterator[Finding]:
    events = _events(dataset)
    features = len(dataset.schema.features)
    if events < _LEAST_EVENTS_PER_VARIABLE * features:
        what = {"binary": "rows of the rarer class", "multiclass": "rows outside the largest class"}
        yield Finding(
            "few_events",
            f"There are {events / features:.2g} events per variable: {events:,} "
            f"{what.get(dataset.schema.task, 'rows')} for {features:,} features. "
            "Below 10, results are unstable.",
            "Collect more rows or leave out features, and prefer a simple model.",
        )


def _rare_classes(dataset: Dataset) -> Iterator[Finding]:
    classes = dataset.schema.classes
    if not classes:
        return
    counts = np.bincount(dataset.y, minlength=len(classes))
    least = max(_RARE_ROWS, _RARE_SHARE * len(dataset) * 2 / len(classes))
    if rare := [position for position in counts.argsort(kind="stable") if counts[position] < least]:
        named = ", ".join(f"{classes[each]!r} has {counts[each]:,}" for each in rare[:_MOST_CLASSES_NAMED])
        more = f", and {len(rare) - _MOST_CLASSES_NAMED} more are rare" if rare[_MOST_CLASSES_NAMED:] else ""
        yield Finding(
            "rare_class",
            f"Of {len(dataset):,} rows, class {named}{more}. A rare class is hard to learn and to score.",
            "Collect more of its rows or merge it with another, and do not judge by accuracy.",
        )


def _repeated_rows(dataset: Dataset) -> Iterator[Finding]:
    """Features with few values repeat by chance, so the same columns, shuffled, give the share to expect."""
    columns = [pd.factorize(dataset.X[name])[0] for name in dataset.schema.features]
    columns.append(pd.factorize(dataset.y)[0])

    def repeats(shuffle: bool) -> int:
        rng = np.random.default_rng(0)
        keys = np.zeros(len(dataset), np.uint64)
        for codes in columns:
            keys = pd.util.hash_array(keys + (rng.permutation(codes) if shuffle else codes).astype(np.uint64))
        if dataset.groups is not None:  # copies inside one group never straddle a split
            keys = pd.DataFrame({"key": keys, "group": dataset.groups}).drop_duplicates()["key"].to_numpy()
        return len(keys) - len(pd.unique(keys))

    least = _MOST_REPEATS * len(dataset)
    seen = repeats(shuffle=False)
    if seen > least and seen > least + 2 * repeats(shuffle=True):
        yield Finding(
            "repeated_rows",
            f"{seen:,} of {len(dataset):,} rows ({seen / len(dataset):.0%}) repeat another row, so a "
            "model is tested on rows that it was fitted on. That flatters models that memorise.",
            "Remove the copies, name what they share as `group` (--group), or set `time` (--time).",
        )


def _shuffled_dates(dataset: Dataset, plan: Plan) -> Iterator[Finding]:
    """Whatever the winner uses: neighbours in time are alike in ways that any feature may show."""
    dates = [each.name for each in dataset.schema.spare if each.kind == "date" and not each.problem]
    if dataset.times is not None and plan.technique not in IN_TIME_ORDER:
        yield Finding(
            "shuffled_dates",
            f"The rows are in time order, but {plan.label} shuffles them. So models learn from later rows "
            "than they are tested on, and future rows may score far worse.",
            "Use rolling, or the technique auto.",
        )
    elif dataset.times is None and dates and plan.technique != "rolling":
        yield Finding(
            "shuffled_dates",
            f"The rows have dates in {listed(dates)}, and were shuffled for the test. So the estimate holds "
            "for rows of the same period, and may flatter the score for later ones.",
            "If the model is to predict later rows, name their date with `time` (--time).",
        )


def _dates_as_text(dataset: Dataset) -> Iterator[Finding]:
    if names := [name for name in dataset.schema.categorical if looks_like_dates(dataset.X[name])]:
        yield Finding(
            "dates_as_text",
            f"The dates in {listed(names)} are given as text, so a model may take them for categories.",
            "Convert them with pandas.to_datetime, or take them out of `categorical`.",
        )


def _single_holdout(dataset: Dataset, plan: Plan) -> Iterator[Finding]:
    if len(plan.resamples) > 1:
        return
    rows = len(plan.resamples[0].test)
    if rows < _LEAST_TEST_ROWS or _events(dataset) * rows / plan.resamples.rows < _LEAST_TEST_EVENTS:
        yield Finding(
            "single_holdout",
            f"Every score rests on one split with {rows:,} test rows. Another seed may give another winner.",
            "Use the technique auto, or another that resamples.",
        )
