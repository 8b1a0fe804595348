"""One policy's project in a replay. It does in memory what the online flow does with its store."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from truegauge.arrays import Ints
from truegauge.config.project import Settings
from truegauge.lifecycle.policy.decide import decide
from truegauge.lifecycle.policy.decision import Action
from truegauge.lifecycle.policy.evidence import (
    ColumnsBroke,
    ColumnsMended,
    Compared,
    Estimated,
    Evidence,
    Excluded,
    Offered,
    RetrainFailed,
    WindowClosed,
)
from truegauge.lifecycle.policy.state import EXCLUDED_SHARE, State
from truegauge.lifecycle.replay.outcome import Outcome
from truegauge.lifecycle.replay.samples import Estimators, Served
from truegauge.lifecycle.retraining import challenge, evidence
from truegauge.lifecycle.retraining.fits import Fits
from truegauge.lifecycle.retraining.timeline import Timeline
from truegauge.metrics.metric import Metric
from truegauge.models.model import Model
from truegauge.models.version import Version
from truegauge.monitoring.columns.breaks import SAMPLE_ROWS, describe
from truegauge.monitoring.columns.inspection import Broke, Inspector, Mended, together
from truegauge.monitoring.records import Reading
from truegauge.monitoring.samples import Sample


@dataclass
class Project:
    """Rows are counted from the start of the history."""

    settings: Settings
    timeline: Timeline
    metric: Metric
    versions: dict[int, Version]  # while they may still be needed
    fits: int
    inspector: Inspector | None = None
    state: State = field(default_factory=State)
    logged: list[dict[int, Reading]] = field(default_factory=list)  # per window, the champion first
    actions: dict[int, tuple[Action, ...]] = field(default_factory=dict)
    excluded: list[range] = field(default_factory=list)  # the rows of breaks that were mended
    served: Served | None = None  # None where no estimates or causes are wanted

    def tell(self, evidence: Evidence) -> None:
        explain = self.served.cause if self.served else None
        self.state, actions = decide(self.state, evidence, self.settings, explain)
        if actions:
            self.actions[self.state.window] = (*self.actions.get(self.state.window, ()), *actions)

    def model(self, version: int) -> Model:
        model = self.versions[version].model
        assert isinstance(model, Model)
        return model

    def inspect(self, number: int) -> None:
        """The rows of a window, as they arrive."""
        inspector, X, history = self.inspector, self.timeline.dataset.plain, self.timeline.start(1)
        if inspector is None:
            return
        if not inspector.columns:
            inspector.blocks_to = inspector.seen_to = history
            inspector.learn(X[:history])
        inspector.accept(self.state.normal_columns)
        first, stop = max(inspector.needs_rows_from, history), self.timeline.start(number + 1)
        for broke, mended in together(inspector.inspect(X[first:stop], first)):
            if broke:
                self._broke(broke, self.timeline.dataset.every_column, stop)
            if mended:
                self._mended(mended)

    def estimate(self, number: int, rows: Sample, shared: Estimators, *, late_labels: bool) -> None:
        if self.served is None:
            return
        champion, count = self.versions[self.state.scoring[0]], len(self.timeline.window(number))
        estimate = self.served.add(self.state, champion, rows, count, shared)
        if late_labels and not self.state.broken:  # else a live project would have no use for it
            self.tell(Estimated(window=number, estimate=estimate))

    def close(self, number: int, fits: Fits) -> None:
        rows, name = self.timeline.window(number), challenge.metric_name(self.settings, self.timeline.dataset)
        about = {"start": rows.start, "stop": rows.stop, "excluded": self._is_excluded(number)}
        self.tell(WindowClosed(number=number, metric=name, scores=self.logged[number - 1], **about))
        if self.served:
            self.served.close(number, next(iter(self.logged[number - 1].values())).value)
        if self.state.waiting:
            self._meet_again(self._sound_rows())
        if self.state.pending and self.state.held_from is None:
            self._retrain(self.state.pending.number, self._sound_rows(), fits)
        self.versions = {
            version: kept for version, kept in self.versions.items() if version in self.state.in_use
        }

    def outcome(self, sizes: Ints) -> Outcome:
        values = np.array([next(iter(scores.values())).value for scores in self.logged], dtype=float)
        estimates = tuple(self.served.estimates) if self.served else (None,) * len(values)
        return Outcome(
            values, self.state.retrains, self.fits, self.actions, sizes, self.settings.retrain, estimates
        )

    def _sound_rows(self) -> Timeline:
        """Later windows are cut off, so that no challenger can see a label before its time."""
        closed = self.timeline.until(self.state.window)
        unfit = list(self.excluded)
        if self.state.held_from is not None:
            unfit.append(range(self.state.held_from, len(closed.windows)))
        return closed.without(unfit).sound()

    def _is_excluded(self, number: int) -> bool:
        window = self.timeline.window(number)
        shared = sum(
            len(range(max(window.start, rows.start), min(window.stop, rows.stop))) for rows in self.excluded
        )
        return shared >= EXCLUDED_SHARE * len(window)

    def _broke(self, events: list[Broke], X: pd.DataFrame, rows: int) -> None:
        champion = self.versions[self.state.scoring[0]]
        assert champion.training is not None
        sound = champion.training.rows.take(slice(-SAMPLE_ROWS, None)).every_column
        windows = [int(self.timeline.windows[each.start]) for each in events]
        breaks = [
            describe(
                event, sound, X[event.start : event.stop], champion.model, since="", origin=f"window {window}"
            )
            for event, window in zip(events, windows, strict=True)
        ]
        self.tell(ColumnsBroke(breaks=tuple(breaks), windows=tuple(windows), rows=rows))

    def _mended(self, events: list[Mended]) -> None:
        stops = {event.column: event.stop for event in events}
        self.excluded += self.state.broken_rows(stops).values()
        origin = f"window {self.timeline.windows[events[0].stop]}"
        self.tell(ColumnsMended(columns=tuple(stops), origin=origin))
        self.tell(Excluded(windows=tuple(filter(self._is_excluded, range(1, self.state.window + 1)))))

    def _meet_again(self, timeline: Timeline) -> None:
        old, new = self.state.champion, self.state.challenger
        assert old is not None and new is not None
        met = evidence.meet_again(
            timeline, self.model(new.version), self.model(old.version), self.state, self.metric
        )
        self.tell(Compared(version=new.version, gate=met))

    def _retrain(self, retrain: int, timeline: Timeline, fits: Fits) -> None:
        fits.used = {}
        champion = self.versions[self.state.scoring[0]]
        version = self.state.retrains + 2  # after the first champion and every challenger so far
        fits.served = champion.model.schema.features
        try:
            challenger = challenge.retrain(timeline, champion, self.state, self.settings, fits)
        except ValueError as error:
            self.tell(RetrainFailed(retrain=retrain, reason=str(error)))
        else:
            self.versions[version] = challenger.version
            self.tell(Offered(version=version, offer=challenger.offer))
        self.fits += sum(fits.used.values())
