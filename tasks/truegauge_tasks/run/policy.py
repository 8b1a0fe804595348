"""Hands evidence to the policy, and stores what it decides in the same transaction."""

from truegauge.config.project import Settings
from truegauge.lifecycle.policy.decide import Explain, decide
from truegauge.lifecycle.policy.evidence import Evidence
from truegauge.lifecycle.policy.state import State
from truegauge_tasks.store import decisions
from truegauge_tasks.store.database import Transaction


def submit(
    db: Transaction, settings: Settings, *evidence: Evidence, explain: Explain | None = None
) -> list[State]:
    """Decide on each piece in turn. Returns the state before the first, and after each."""
    states = [decisions.state(db)]
    for piece in evidence:
        after, actions = decide(states[-1], piece, settings, explain)
        states.append(after)
        for action in actions:
            decisions.record(
                db, action.kind, action.reason, action.version, alert=action.alert, window=after.window
            )
    if states[-1] != states[0]:
        decisions.save_state(db, states[-1])
    return states
