"""Where experiments and trials stand, and the looks at them that MLflow has yet to be told of."""

import time
from dataclasses import asdict, dataclass, field

from truegauge.experiments.live import ExperimentState
from truegauge.experiments.trial import TrialState
from truegauge_tasks.store import facts
from truegauge_tasks.store.database import Transaction


@dataclass(frozen=True)
class Look:
    run: str
    step: int
    summary: str
    figures: dict[str, float]
    at: float = field(default_factory=time.time)


def experiment_state(db: Transaction, name: str) -> ExperimentState:
    return ExperimentState.model_validate(facts.get(db, f"experiment/{name}") or {})


def experiment_problem(db: Transaction, name: str) -> str | None:
    problem: str | None = facts.get(db, f"experiment problem/{name}")
    return problem


def trial_state(db: Transaction, challenger: int) -> TrialState:
    return TrialState.model_validate(facts.get(db, f"trial/{challenger}") or {})


def queue(db: Transaction, look: Look) -> None:
    facts.put(db, "unlogged looks", [asdict(each) for each in (*queued(db), look)])


def queued(db: Transaction) -> list[Look]:
    return [Look(**look) for look in facts.get(db, "unlogged looks") or ()]


def mark_logged(db: Transaction, logged: Look) -> None:
    facts.put(db, "unlogged looks", [asdict(look) for look in queued(db) if look != logged] or None)
