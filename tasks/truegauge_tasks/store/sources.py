"""How far each production file or query has been read."""

from dataclasses import asdict, dataclass
from typing import Literal

from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.tables import sources

Role = Literal["rows", "labels"]


@dataclass(frozen=True)
class Mark:
    role: Role
    name: str
    fingerprint: str | None = None  # of the content that was last read in full
    rows: int = 0
    digest: str | None = None  # of those labels; for rows without an id, the columns left out of their keys
    edition: int = 0  # how often the content was replaced by other rows


def marks(db: Transaction, role: Role) -> dict[str, Mark]:
    found = db.execute(sources.select().where(sources.c.role == role))
    return {row["name"]: Mark(**row) for row in found.mappings()}


def save(db: Transaction, mark: Mark) -> None:
    db.execute(sources.delete().where(sources.c.role == mark.role, sources.c.name == mark.name))
    db.execute(sources.insert().values(asdict(mark)))
