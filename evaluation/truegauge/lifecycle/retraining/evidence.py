"""The rows on which a challenger meets the champion, and what each predicts for them.

The champion is always the very model that serves: it scores rows that are newer than all it learned
from, or else it brings the predictions that it made for its own rows before it learned them.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from truegauge.arrays import Array, Ints
from truegauge.data.dataset import Dataset
from truegauge.data.identity import find_rows
from truegauge.data.labels import read_labels
from truegauge.data.table import Table
from truegauge.errors import InputError
from truegauge.lifecycle.policy import gate
from truegauge.lifecycle.policy.state import Gate, State, Tracked
from truegauge.lifecycle.retraining import checks
from truegauge.lifecycle.retraining.timeline import Timeline
from truegauge.lifecycle.retraining.trainer import Trainer
from truegauge.metrics.metric import Metric
from truegauge.metrics.predictions import Predictions, joined, output_of
from truegauge.models.outputs import by_name, for_rows, labelled_rows
from truegauge.models.predictor import Predictor
from truegauge.models.version import Training, Version
from truegauge.monitoring.coverage.record import Coverage

MOST_WINDOWS = 8
_REFERENCE = "the reference"
_ROWS_TO_STAND_ALONE = 200
_FEWEST_UNSEEN = 20  # rows of the kind that gets no label


class Test(NamedTuple):
    rows: Ints
    champion: Predictions
    challenger: Predictions


def meet(trainer: Trainer, champion: Version, serving: Tracked, metric: Metric) -> Gate | None:
    """On the latest rows, and on more for as long as those leave it open. None if no rows will do."""
    timeline = trainer.timeline
    if not timeline.current:
        return None
    for rounds in (_new_windows, _older_rows):
        tests: list[Test] = []
        met = None
        for more in rounds(trainer, champion, serving):
            tests += more
            met = compare(timeline, tests, metric, serving.version)
            if gate.verdict(met, metric, trainer.settings.alarm.tolerance) != "undecided":
                break
        if met is not None:
            return met
    return _on_its_reference(trainer, champion, serving.version, metric)


def holds_up(trainer: Trainer, champion: Version, against: int, metric: Metric, coverage: Coverage) -> bool:
    """Whether it passes the gate on the history too, which has the rows that production leaves unlabelled.

    Both may have learned those, so each is fitted again without the fold that it predicts.
    """
    timeline, training = trainer.timeline, champion.training
    if training is None:
        met = _on_its_reference(trainer, champion, against, metric)
    else:
        found = find_rows(training.rows, timeline.dataset, training.windows, timeline.windows)
        again = replace(trainer, recipe=training.recipe)
        own = found[found >= 0]
        try:
            tests = [
                Test(
                    fold,
                    again.without(fold, forward=False, by_group=True, among=own),
                    trainer.without(fold, forward=False, by_group=True),
                )
                for fold in trainer.folds(np.arange(timeline.start(1)))
            ]
        except ValueError:  # too few rows are left to fit on
            return False
        unseen = sum(np.sum(coverage.shares_at(output_of(test.champion)) < 1) for test in tests)
        if not tests or (coverage.edges and unseen < _FEWEST_UNSEEN):
            return False
        met = compare(timeline, tests, metric, against)
    return met is not None and gate.verdict(met, metric, trainer.settings.alarm.tolerance) == "passed"


def meet_on_reference(
    reference: Table, challenger: Predictor, champion: Version, against: int, metric: Metric
) -> Gate | None:
    """For an adopted challenger: its reference rows, less any that the champion learned from."""
    rows, new = labelled_rows(challenger, reference, challenger.schema)
    try:
        old = labelled_rows(champion.model, reference, challenger.schema)[1]
    except InputError:
        return None
    unseen = np.ones(len(rows), bool)
    if training := champion.training:
        unseen = find_rows(rows, training.rows, their_windows=training.windows) < 0
    return _on_reference(rows.take(unseen), old.take(unseen), new.take(unseen), against, metric)


def _on_its_reference(trainer: Trainer, champion: Version, against: int, metric: Metric) -> Gate | None:
    """Where the challenger learns from those rows too, it predicts each fold without it."""
    timeline, schema = trainer.timeline, trainer.timeline.dataset.schema
    if champion.reference is None:
        return None
    y = read_labels(champion.reference.labels, schema)
    table, y = champion.reference.table.take(~np.isnan(y)), y[~np.isnan(y)]
    try:
        rows = table.typed(schema, y.astype(np.intp) if schema.classes else y, spare=True)
        rows = replace(rows, times=rows.times if schema.time == champion.model.schema.time else None)
        found = find_rows(rows, timeline.dataset, their_windows=timeline.windows)
        if (found >= 0).mean() > 0.5:
            tests = _tests_by_fold(trainer, champion.model, np.sort(found[found >= 0]))
            return compare(timeline, tests, metric, against).but(basis=_REFERENCE) if tests else None
        rows, table = rows.take(found < 0), table.take(found < 0)
        challenger = trainer.fits.model(timeline, trainer.recipe, trainer.rows(int(timeline.windows[-1])))
        old = for_rows(by_name(champion.model.score(table), champion.model.schema), rows)
    except ValueError:  # they lack one of its columns, or too few rows are left to fit on
        return None
    return _on_reference(rows, old, challenger.predict(rows), against, metric)


def _on_reference(
    rows: Dataset, old: Predictions, new: Predictions, against: int, metric: Metric
) -> Gate | None:
    if not len(rows):
        return None
    groups = None if rows.groups is None else _groups(rows.groups)
    ordered = rows.times is not None
    met = gate.compare(metric, old, new, against=against, basis=_REFERENCE, groups=groups, ordered=ordered)
    return met.but(failed_check=checks.beside_champion(metric, old, new, watched=False))


def meet_again(
    timeline: Timeline, challenger: Predictor, champion: Predictor, state: State, metric: Metric
) -> Gate | None:
    """The challenger that waits, on the windows that have closed since it was trained."""
    assert state.champion is not None and state.challenger is not None
    tests = []
    for number in _windows_after(timeline, max(state.champion.card.through, state.challenger.card.through)):
        rows = np.array(timeline.window(number))
        try:
            tests.append(Test(rows, timeline.scored_by(champion, rows), timeline.scored_by(challenger, rows)))
        except InputError:  # a column that one of them needs has not always been there
            break
    return compare(timeline, tests, metric, state.champion.version) if tests else None


def _windows_after(timeline: Timeline, after: int) -> list[int]:
    """The latest first."""
    numbers = np.unique(timeline.windows[timeline.start(after + 1) :])
    return [int(number) for number in numbers[::-1][:MOST_WINDOWS]]


def unseen_by(champion: Version, timeline: Timeline, rows: Ints) -> Array:
    """A mask of these rows. The champion's history may have held some of a later window's."""
    if champion.training is None:
        return np.ones(len(rows), bool)
    training = champion.training
    return find_rows(timeline.take(rows), training.rows, timeline.windows[rows], training.windows) < 0


def _new_windows(trainer: Trainer, champion: Version, serving: Tracked) -> Iterator[list[Test]]:
    timeline = trainer.timeline
    for number in _windows_after(timeline, serving.card.through):
        rows = np.array(timeline.window(number))
        unseen = unseen_by(champion, timeline, rows)
        if not unseen.any():
            continue
        try:
            predictions = timeline.scored_by(champion.model, rows[unseen])
        except InputError:
            return
        yield [Test(rows[unseen], predictions, trainer.ahead(number).take(unseen))]


def _older_rows(trainer: Trainer, champion: Version, serving: Tracked) -> Iterator[list[Test]]:
    timeline, training = trainer.timeline, champion.training
    if training is None:
        return
    found = find_rows(training.rows, timeline.dataset, training.windows, timeline.windows)
    added = _tests_on_added_history(trainer, champion.model, training.rows, serving, found)
    if sum(len(test.rows) for test in added) >= _ROWS_TO_STAND_ALONE:
        yield added
        added = []
    kept = _tests_on_kept_predictions(trainer, training, found)
    if serving.card.through:
        yield from ([test] for test in kept)
    elif tests := [*added, *kept]:
        yield tests


def _tests_on_added_history(
    trainer: Trainer, champion: Predictor, then: Dataset, serving: Tracked, found: Ints
) -> list[Test]:
    """Rows that the history has gained since `then`. Old ones that the champion skipped do not count."""
    now = trainer.timeline.dataset
    added = trainer.timeline.windows == 0
    added[found[found >= 0]] = False
    if now.schema.time and now.schema.time == then.schema.time:
        assert now.times is not None and then.times is not None
        added &= now.times >= np.sort(then.times)[len(then) * 99 // 100]  # a stray date sets no limit
    elif serving.card.through:
        return []
    elif now.groups is not None and then.groups is not None:
        added &= ~np.isin(now.groups, then.groups)
    if not added.any():
        return []
    try:
        return _tests_by_fold(trainer, champion, np.flatnonzero(added))
    except ValueError:  # the champion cannot read them, or too few rows are left to fit on
        return []


def _tests_by_fold(trainer: Trainer, champion: Predictor, rows: Ints) -> list[Test]:
    """For rows that are new to the champion. The challenger predicts each fold without learning from it."""
    timeline = trainer.timeline
    forward = timeline.dataset.times is not None
    return [
        Test(fold, timeline.scored_by(champion, fold), trainer.without(fold, forward=forward, by_group=True))
        for fold in trainer.folds(rows)
    ]


def _tests_on_kept_predictions(trainer: Trainer, champion: Training, found: Ints) -> Iterator[Test]:
    tested = champion.tested
    if tested is None:
        return
    positions = found[tested.rows]
    # A challenger that lacks the champion's latest rows would tie with it on the earlier ones.
    if tested.forward and np.mean(positions[tested.folds == 0] >= 0) < 0.5:
        return
    for fold in np.unique(tested.folds):
        paired = np.flatnonzero((tested.folds == fold) & (positions >= 0))
        paired = paired[np.argsort(positions[paired])]
        if not len(paired):
            continue
        rows = positions[paired]
        try:
            predictions = trainer.without(
                rows, forward=tested.forward, by_group=champion.rows.groups is not None
            )
        except ValueError:  # too few rows are left to fit on
            continue
        yield Test(rows, for_rows(tested.predictions.iloc[paired], trainer.timeline.take(rows)), predictions)


def compare(timeline: Timeline, tests: list[Test], metric: Metric, against: int) -> Gate:
    rows = np.concatenate([test.rows for test in tests])
    order = np.argsort(rows)
    rows, dataset = rows[order], timeline.dataset
    old = joined([test.champion for test in tests]).take(order)
    new = joined([test.challenger for test in tests]).take(order)
    in_windows = bool(timeline.windows[rows[0]])
    met = gate.compare(
        metric,
        old,
        new,
        against=against,
        basis=_describe(np.unique(timeline.windows[rows]).tolist()),
        groups=None if dataset.groups is None else _groups(dataset.groups[rows]),
        ordered=dataset.times is not None or in_windows,
    )
    failed_check = checks.beside_champion(metric, old, new, watched=in_windows)
    return met.but(failed_check=failed_check, of_production=in_windows)


def _groups(names: Iterable[str]) -> Ints:
    """A row whose group is blank is a group of its own."""
    named = [name or f"\0{row}" for row, name in enumerate(names)]
    return np.unique(np.array(named, object), return_inverse=True)[1]


def _describe(windows: list[int]) -> str:
    if windows[0] == 0:
        return "the history" if len(windows) == 1 else f"the history and {_describe(windows[1:])}"
    return f"window {windows[0]}" if len(windows) == 1 else f"windows {windows[0]} to {windows[-1]}"
