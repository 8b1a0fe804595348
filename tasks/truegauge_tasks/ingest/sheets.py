"""Sheets that `sample` wrote, as they come back. A ticket names each row, since spreadsheets rewrite ids."""

import pandas as pd

from truegauge.data.columns import match_columns
from truegauge.data.table import SetAside
from truegauge.data.text import as_text, bad_cell
from truegauge.lifecycle.journal import Sheet
from truegauge.wording import counted, percent
from truegauge_tasks.store import draws, facts, rows
from truegauge_tasks.store.database import Store, Transaction

TICKET = "truegauge_row"
_ALL_BUT_A_FEW = 0.99
_HELD = "held labels"


def tickets_of(cells: pd.DataFrame) -> pd.Series | None:
    """None if this table of labels is no sheet."""
    column = match_columns(cells.columns, [TICKET]).get(TICKET)
    return None if column is None else as_text(cells[column]).fillna("").astype(object)


def set_aside_unknown(store: Store, tickets: pd.Series, bad: SetAside) -> None:
    with store.transaction() as db:
        unknown = ~tickets.isin(draws.asked_for(db)["ticket"]) & ~tickets.index.isin(list(bad.reasons))
    if unknown.any():
        problem = "which is on no sheet of this project."
        bad.add(bad_cell(tickets, unknown, problem, "Leave that column as `truegauge sample` wrote it."))


def settle(db: Transaction) -> tuple[str, ...]:
    """Bring the chances up to date with the labels that have come. Returns what is new, in words."""
    if not draws.sheets(db):
        return ()
    draws.release_labelled(db)
    notes = [_partly_back(sheet) for sheet in draws.follow_returns(db) if sheet.returned < _ALL_BUT_A_FEW]
    held = rows.count_held_labels(db, 0, rows.count(db))
    if held > (facts.get(db, _HELD) or 0):
        notes.append(
            f"Rows that `sample` passed over have {counted(held, 'label')}. Those would bias the sample, so "
            "they count once nearly all the rows around them have one."
        )
    facts.put(db, _HELD, held or None)
    return tuple(notes)


def _partly_back(sheet: Sheet) -> str:
    so_far = f"{sheet.output} is {percent(sheet.returned, 0)} labelled."
    if not sheet.is_back:
        return f"{so_far} Its windows, and those after them, wait for at least a fifth of it."
    return (
        f"{so_far} The figures take the other rows to be like those, which is wrong if the hard ones were "
        "skipped."
    )
