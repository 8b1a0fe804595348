"""How a version's recipe was chosen. It is stored with the version as JSON: add fields only with defaults."""

from typing import TYPE_CHECKING

from truegauge.data.finding import Finding
from truegauge.monitoring.records import Number, Record

if TYPE_CHECKING:
    from truegauge.selection.outcome import Selection
    from truegauge.validation.intervals import Estimate

Bounded = tuple[Number, Number, Number]  # a value, and the ends of its 95% interval


class Contender(Record):
    """A candidate at its best settings, with the deciding metric."""

    name: str
    score: Bounded
    tied: bool  # with the winner
    dropped: bool  # early, so its score is carried on from the first resamples


class Choice(Record):
    summary: str
    metric: str  # its label
    technique: str
    reason: str  # for that technique
    rows: int
    trials: int
    winner: str
    estimates: dict[str, Bounded]  # the winner's, by metric
    contenders: tuple[Contender, ...]
    findings: tuple[Finding, ...]

    @classmethod
    def of(cls, selection: "Selection") -> "Choice":
        contenders = [
            Contender(
                name=each.name,
                score=_figures(each.metrics[selection.metric.name]),
                tied=each.tied_with_winner,
                dropped=each.dropped,
            )
            for each in selection.candidates
        ]
        return cls(
            summary=selection.summary,
            metric=selection.metric.label,
            technique=selection.plan.label,
            reason=selection.plan.reason,
            rows=len(selection.dataset),
            trials=len(selection.trials),
            winner=selection.winner.name,
            estimates={name: _figures(each) for name, each in estimates_of(selection).items()},
            contenders=tuple(contenders),
            findings=selection.findings,
        )


def estimates_of(selection: "Selection") -> dict[str, "Estimate"]:
    """The winner's, with the deciding metric's corrected for selection bias."""
    return selection.winner.metrics | {selection.metric.name: selection.estimate}


def _figures(estimate: "Estimate") -> Bounded:
    return estimate.value, estimate.low, estimate.high
