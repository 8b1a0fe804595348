"""What `sample` drew, and the label chances that follow from how much of each sheet has come back."""

import numpy as np
import pandas as pd
import sqlalchemy as sa

from truegauge.arrays import Array, Floats
from truegauge.lifecycle.journal import SHARE_THAT_IS_BACK, SHEETS, Sheet
from truegauge_tasks.store import facts, rows
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.tables import draws
from truegauge_tasks.store.tables import rows as row_table

_NEARLY_ALL = 0.95
_BLOCK_ROWS = 200
_STANDS = draws.c.share.is_not(None)
_WITH_ROWS = draws.join(row_table, draws.c.position == row_table.c.position)


def sheets(db: Transaction) -> list[Sheet]:
    """One for each draw. These are numbered from 1."""
    return [Sheet(*each) for each in facts.get(db, SHEETS.name) or []]


def save_sheet(db: Transaction, number: int, sheet: Sheet) -> None:
    every = sheets(db)
    every[number - 1 : number] = [sheet]
    facts.put(db, SHEETS.name, list(map(list, every)))


def so_far(db: Transaction, start: int, stop: int) -> pd.DataFrame:
    """By position: a row's `share` of all draws, and whether it was `asked` for."""
    sums = sa.func.sum(draws.c.share), sa.func.count(draws.c.ticket)
    stretch = sa.select(draws.c.position, *sums).where(_STANDS, draws.c.position.between(start, stop - 1))
    found = db.execute(stretch.group_by(draws.c.position)).all()
    frame = pd.DataFrame(found, columns=["position", "share", "asked"], dtype=float)
    return frame.astype({"position": np.intp}).set_index("position")


def add(db: Transaction, output: str, positions: Array, shares: Floats, asked: Array) -> int:
    """Record a draw among these rows. Returns its number."""
    number = len(sheets(db)) + 1
    save_sheet(db, number, Sheet(output, int(positions.max()) + 1))
    # Not from the project's seed: no other project's sheet may name a row of this one.
    codes = np.random.default_rng().choice(16**10, asked.sum(), replace=False)
    tickets = np.full(len(positions), None, object)
    tickets[asked] = np.char.mod(f"sheet{number}-%010x", codes).tolist()
    entries = {"draw": number, "position": positions, "share": shares}
    frame = pd.DataFrame(entries).assign(ticket=pd.Series(tickets, dtype=object))
    db.execute(draws.insert(), frame[(shares > 0) | asked].to_dict("records"))

    drawn = sa.select(draws.c.position).where(draws.c.draw == number)
    among = row_table.c.position.in_(drawn), row_table.c.asked.is_(None)
    db.execute(row_table.update().where(*among).values(asked=False))
    chosen = row_table.c.position.in_(drawn.where(draws.c.ticket.is_not(None)))
    db.execute(row_table.update().where(chosen).values(asked=True))
    _renew_chances(db, [number])
    return number


def asked_for(db: Transaction, number: int | None = None) -> pd.DataFrame:
    """The position, ticket and label of the rows of one sheet, or of all."""
    wanted = sa.select(draws.c.position, draws.c.ticket, row_table.c.label).select_from(_WITH_ROWS)
    which = () if number is None else (draws.c.draw == number,)
    found = db.execute(wanted.where(draws.c.ticket.is_not(None), *which)).all()
    return pd.DataFrame(found, columns=["position", "ticket", "label"], dtype=object)


def follow_returns(db: Transaction) -> list[Sheet]:
    """Lower the chances of each draw to the share of it that came back. Returns the sheets that changed."""
    counts = sa.select(draws.c.draw, sa.func.count(row_table.c.label), sa.func.count())
    counts = counts.select_from(_WITH_ROWS).where(draws.c.ticket.is_not(None), _STANDS)
    before = sheets(db)
    changed = {}
    for number, labelled, asked in db.execute(counts.group_by(draws.c.draw)).all():
        if (returned := labelled / asked) != before[number - 1].returned:
            changed[number] = before[number - 1]._replace(returned=returned)
            save_sheet(db, number, changed[number])
    if changed:
        _renew_chances(db, list(changed))
    return list(changed.values())


def _renew_chances(db: Transaction, numbers: list[int]) -> None:
    """Of the rows of these draws. Until a sheet for a row is back, windows wait for all that was asked."""
    touched = sa.select(draws.c.position).where(draws.c.draw.in_(numbers)).correlate(None)
    wanted = sa.select(draws.c.position, draws.c.draw, draws.c.share)
    entries = db.execute(wanted.where(_STANDS, draws.c.position.in_(touched))).all()
    found = pd.DataFrame(entries, columns=["position", "draw", "share"])
    returned = np.array([sheet.returned for sheet in sheets(db)])[found["draw"] - 1]
    found = found.assign(back=found["share"] * returned, is_back=returned >= SHARE_THAT_IS_BACK)
    each = found.groupby("position").agg({"share": "sum", "back": "sum", "is_back": "any"})
    chances = each["back"].where(each["is_back"], each["share"]).round(12).clip(upper=1)
    positions = each.index.to_numpy()
    stored = rows.chances(db, int(positions[0]), int(positions[-1]) + 1)[positions - positions[0]]
    differs = chances.to_numpy() != stored
    rows.set_chances(db, positions[differs], chances.to_numpy()[differs])


def release_labelled(db: Transaction) -> None:
    """Where nearly every row has its label after all, the sample is not needed, and all labels count."""
    block = row_table.c.position // sa.literal_column(str(_BLOCK_ROWS), sa.Integer)
    passed_over = sa.select(block).where(row_table.c.asked.is_(False)).group_by(block).correlate(None)
    complete = passed_over.having(sa.func.count(row_table.c.label) >= _NEARLY_ALL * sa.func.count())
    freed = sa.select(row_table.c.position).where(row_table.c.asked.is_not(None), block.in_(complete))
    in_freed = draws.c.position.in_(freed.correlate(None))
    positions = db.scalars(sa.select(draws.c.position).where(_STANDS, in_freed)).all()
    if not positions:
        return
    rows.set_chances(db, np.array(positions), np.full(len(positions), np.nan))
    db.execute(draws.delete().where(in_freed, draws.c.ticket.is_(None)))
    db.execute(draws.update().where(in_freed).values(share=None))
    db.execute(row_table.update().where(block.in_(complete)).values(asked=None))
