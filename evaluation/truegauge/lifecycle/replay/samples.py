"""What one policy's champions predicted in a replay, and the estimates and causes that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from truegauge.data.schema import Schema
from truegauge.lifecycle.policy.causes import explain
from truegauge.lifecycle.policy.state import State
from truegauge.metrics.metric import Metric
from truegauge.models.version import Version
from truegauge.monitoring.estimates.estimate import WINDOWS_USED, Estimator
from truegauge.monitoring.estimates.track_record import Checked
from truegauge.monitoring.records import Diagnosis, Estimate
from truegauge.monitoring.samples import Sample

# Policies that have made the same choices so far share the work.
Estimators = dict[tuple[int, ...], Estimator]


@dataclass
class Served:
    """Labels are read only from windows that the state has closed."""

    metric: Metric
    schema: Schema
    windows: dict[int, tuple[int, Sample]] = field(default_factory=dict)  # by number, with the version
    estimates: list[Estimate | None] = field(default_factory=list)
    _references: dict[int, Sample | None] = field(default_factory=dict)
    _past: list[Checked] = field(default_factory=list)

    def add(
        self, state: State, champion: Version, rows: Sample, count: int, shared: Estimators
    ) -> Estimate | None:
        """The next window: a sample of its `count` rows, as the champion scores them."""
        assert state.champion is not None and champion.training is not None
        line = (state.champion.version, *state.champion.lineage)
        if line[0] not in self._references:
            tested = champion.training.tested
            self._references[line[0]] = Sample.tested(champion.training.rows, tested) if tested else None
        numbers = [
            number
            for number, (version, _) in self.windows.items()
            if number <= state.window and version in line and number not in state.excluded
        ][-WINDOWS_USED:]
        labelled, fallen = [self.windows[number][1] for number in numbers], state.fallen(numbers)
        self.windows[len(self.windows) + 1] = line[0], rows
        estimate = None
        if not state.broken:
            key = (id(champion.model), id(champion.training.tested), fallen, *map(id, labelled))
            estimator = shared.setdefault(
                key, Estimator(self.metric, self._references[line[0]], labelled, fallen)
            )
            past = [each for each in self._past if each.window not in state.excluded]
            made = estimator.estimate(rows.unlabelled(), count, past)
            estimate = made if isinstance(made, Estimate) else None
        self.estimates.append(estimate)
        return estimate

    def close(self, number: int, real: float | None) -> None:
        estimate = self.estimates[number - 1]
        if estimate is not None and real is not None:
            self._past.append(Checked(estimate, real, number))

    def cause(self, state: State) -> Diagnosis:
        def by_number(numbers: Sequence[int]) -> dict[int, Sample]:
            return {number: self.windows[number][1] for number in numbers}

        return explain(state, self.schema, by_number, self._references.get)
