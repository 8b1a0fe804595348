"""Which version took whose place, as the record of actions tells it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from truegauge_tasks.store import models
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.decisions import Entry

KINDS = ("promote", "adopt", "rollback", "refit")


class TracedEntry(NamedTuple):
    entry: Entry
    champion: int  # until then. Before the first it is 0, the number of a model that is served elsewhere.
    displaced: int | None  # the version whose place the entry gives to its own


def trace(db: Transaction, entries: Iterable[Entry]) -> Iterator[TracedEntry]:
    """`entries` are in order, and include all of KINDS. A refit displaces its original, champion or not."""
    champion = 0
    for entry in entries:
        if entry.version is None or entry.kind not in KINDS:
            yield TracedEntry(entry, champion, None)
            continue
        displaced = models.original_of(db, entry.version) if entry.kind == "refit" else champion
        yield TracedEntry(entry, champion, displaced)
        if displaced == champion:
            champion = entry.version
