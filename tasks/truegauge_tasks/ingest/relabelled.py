"""Corrections that name only an id. If later rows bring that id again, they were early labels."""

import pandas as pd

from truegauge.wording import counted
from truegauge_tasks.ingest.deliveries import IngestResult
from truegauge_tasks.store import facts, quarantine, rows, sources
from truegauge_tasks.store.database import Store, Transaction

# By source: the count of rows at the time, whether their ids were unique, and the former labels by position.
_FACT = "relabelled"


def remember(db: Transaction, source: str, corrected: pd.DataFrame) -> None:
    if corrected.empty:
        return
    doubts = facts.get(db, _FACT) or {}
    former = corrected.set_index(corrected["position"].astype(str))["label"].to_dict()
    earlier = doubts.get(source, {}).get("labels", {})
    doubt = {"rows": rows.count(db), "unique": not rows.any_id_repeats(db), "labels": former | earlier}
    facts.put(db, _FACT, doubts | {source: doubt})


def take_back(store: Store, *, every: bool = False) -> IngestResult:
    """Restores the former labels. Their source is then read afresh, and a problem names the cause."""
    notes = []
    with store.transaction() as db:
        doubts = facts.get(db, _FACT) or {}
        for name, doubt in reversed(list(doubts.items())):
            found = rows.find(db, "position", list(map(int, doubt["labels"]))).dropna(subset="label")
            # An earlier source's former labels are the older ones, so they are restored last.
            if len(found) and (every or _came_again(db, found)):
                rows.relabel(db, found, found["position"].astype(str).map(doubt["labels"]).to_numpy(object))
                sources.remove(db, "labels", [name])
                notes.append(
                    f"Ids came again, which takes back {counted(len(found), 'correction')} of {name}."
                )
                del doubts[name]
            elif doubt["rows"] == rows.count(db):
                continue
            elif len(found) and doubt.get("unique") and rows.any_id_repeats(db):
                doubt["rows"] = rows.count(db)  # ids have begun to come again, and these may follow
            else:
                del doubts[name]
            facts.put(db, _FACT, doubts or None)
    return IngestResult(notes=tuple(notes))


def erase(db: Transaction, positions: list[int]) -> None:
    """These rows' labels will not be taken back."""
    if not (doubts := facts.get(db, _FACT)):
        return
    gone = set(map(str, positions))
    for doubt in doubts.values():
        doubt["labels"] = {at: label for at, label in doubt["labels"].items() if at not in gone}
    facts.put(db, _FACT, doubts)


def ids_set_aside(db: Transaction) -> list[str]:
    return [rows.id_in(key) for key in quarantine.row_keys(db, "rows").dropna()]


def _came_again(db: Transaction, found: pd.DataFrame) -> bool:
    ids = found["id"].fillna(found["key"])
    return bool(
        ids.isin(ids_set_aside(db)).any() or rows.find(db, "id", ids.tolist())["id"].duplicated().any()
    )
