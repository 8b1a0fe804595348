"""Chooses the windows that a standing alarm's cause is looked for in."""

from collections.abc import Callable, Sequence

from truegauge.data.schema import Schema
from truegauge.lifecycle.policy.state import State
from truegauge.metrics.registry import get_metric
from truegauge.monitoring.causes.cause import diagnose
from truegauge.monitoring.records import Diagnosis
from truegauge.monitoring.samples import Sample

_WINDOWS = 12  # the latest, on either side of the drop
_ENOUGH_ROWS = 4000  # before it; with fewer, the predictions from before the promotion are added


def explain(
    state: State,
    schema: Schema,
    windows: Callable[[Sequence[int]], dict[int, Sample]],
    reference: Callable[[int], Sample | None],
) -> Diagnosis:
    """`windows` gives the labelled rows of those that are still kept, and `reference` those of a version."""
    champion, first = state.champion, state.fell_from
    assert champion is not None and first is not None
    numbers = [point.window for point in state.sound(champion.record) if point.window]
    before = list(windows([number for number in numbers if number < first][-_WINDOWS:]).values())
    since = windows([number for number in numbers if number >= first][-_WINDOWS:])
    if sum(map(len, before)) < _ENOUGH_ROWS:
        # A refresh may have been tested on rows of the drop, unlike the first of its line.
        first_of_line = (champion.version, *champion.lineage)[-1]
        tested = reference(first_of_line)
        if tested:
            before.insert(0, tested)
    breaks = [
        each
        for each in state.breaks
        if each.fault.matters
        and each.window <= state.window
        and (not each.normal or each.window >= first - 1)
    ]
    found = diagnose(
        get_metric(champion.card.metric, schema.task),
        before,
        list(since.values()),
        classes=schema.class_names,
        broken=list(dict.fromkeys(each.fault.column for each in breaks)),
        intact=sum(all(number < each.window for each in breaks) for number in since),
    )
    return found.but(since=first, through=state.window)
