"""Looks at experiments and trials that MLflow has yet to be told of."""

import time
from dataclasses import asdict, dataclass, field

from truegauge_tasks.store import facts
from truegauge_tasks.store.database import Transaction


@dataclass(frozen=True)
class Look:
    run: str
    step: int
    summary: str
    figures: dict[str, float]
    at: float = field(default_factory=time.time)


def queue(db: Transaction, look: Look) -> None:
    facts.put(db, "unlogged looks", [asdict(each) for each in (*queued(db), look)])


def queued(db: Transaction) -> list[Look]:
    return [Look(**look) for look in facts.get(db, "unlogged looks") or ()]


def mark_logged(db: Transaction, logged: Look) -> None:
    facts.put(db, "unlogged looks", [asdict(look) for look in queued(db) if look != logged] or None)
