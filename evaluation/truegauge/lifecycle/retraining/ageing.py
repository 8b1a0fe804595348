"""How fast a model ages: what `refresh = "auto"` sets its pace by."""

from truegauge.comparison.chance import served_loss
from truegauge.errors import InputError
from truegauge.lifecycle.policy.state import State
from truegauge.lifecycle.retraining.trainer import Trainer
from truegauge.metrics.predictions import Predictions
from truegauge.models.predictor import Predictor

_MOST = 0.2  # so that one abrupt change does not set the pace for long


def fresh_lead(
    trainer: Trainer, champion: Predictor, previous: Predictor | None, state: State
) -> float | None:
    """The share of the loss on the latest window that each further window of training rows saved."""
    assert state.champion is not None
    timeline, through = trainer.timeline, state.champion.card.through
    latest = int(timeline.windows[-1])
    rows, windows = timeline.window(latest), latest - 1 - through
    try:
        if windows > 0:
            older, fresher = timeline.scored_by(champion, rows), trainer.ahead(latest)
        elif windows == 0 and previous and state.previous and state.previous.card.through < through:
            # The champion is as fresh as a model can be that has not seen this window.
            older, fresher = timeline.scored_by(previous, rows), timeline.scored_by(champion, rows)
            windows = through - state.previous.card.through
        else:
            return None
    except InputError:  # one of them cannot read these rows
        return None
    return lead(older, fresher, windows)


def lead(older: Predictions, fresher: Predictions, windows: int) -> float | None:
    old, new = served_loss(older), served_loss(fresher)
    return min(max((old - new) / old / windows, -_MOST), _MOST) if old > 0 else None
