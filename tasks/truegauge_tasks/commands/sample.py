"""Draws the stored rows that are most worth labelling, and writes them as a sheet for a person."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from truegauge.arrays import Array
from truegauge.data.columns import match_columns
from truegauge.errors import InputError
from truegauge.lifecycle.cycle import Cycle
from truegauge.lifecycle.journal import Sheet
from truegauge.lifecycle.production import Production
from truegauge.metrics.predictions import Predictions
from truegauge.validation.drawing import Draw, draw_rows, expected_margin
from truegauge.wording import counted, listed, number
from truegauge_tasks.commands.periods import Period, row_times
from truegauge_tasks.commands.respond import on_the_record
from truegauge_tasks.ingest.sheets import TICKET
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.sources.files import would_list
from truegauge_tasks.sources.write import write_table
from truegauge_tasks.store import decisions, draws
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.versions.catalogue import cycle_of


@dataclass(frozen=True)
class Sampled:
    rows: int  # on the sheet
    margin: float | None  # half the width of the interval that they will give
    lines: list[str]


def sample(work: Workspace, count: int, output: Path, period: Period) -> Sampled:
    """The draw is stored before its sheet is written, so no sheet is ever without its chances."""
    with on_the_record(work):
        _check(work, output)
        cycle = cycle_of(work)
        with work.store.transaction() as db:
            production = cycle.production()
            sheets = draws.sheets(db)
            if sheets and _is_lost(sheets[-1]):
                draw, margin = len(sheets), None
                told = "The last `sample` did not finish, so these are the rows that it chose."
            else:
                draw, margin, told = _draw(db, cycle, production, count, output, period)
                decisions.record(db, "sample", told)
            drawn = draws.sheets(db)[draw - 1]._replace(output=str(output))
            draws.save_sheet(db, draw, drawn)
            sheet = _sheet(cycle, production, draws.asked_for(db, draw))
        write_table([sheet], output, for_spreadsheet=True)
        with work.store.transaction() as db:
            draws.save_sheet(db, draw, draws.sheets(db)[draw - 1]._replace(written=True))
    return Sampled(len(sheet), margin, [told, _next_step(work, production, output)])


def _is_lost(sheet: Sheet) -> bool:
    return not (sheet.written or sheet.returned or Path(sheet.output).exists())


def _check(work: Workspace, output: Path) -> None:
    settings = work.settings.production
    if output.exists():
        raise InputError(
            f"{output} exists already, and may hold labels.", "For more rows, name another file."
        )
    for source in filter(None, [settings.source, work.settings.data.source]):
        if would_list(source, work.project.folder, output):
            raise InputError(f"{output} would be read as rows of {source}.", "Name a file in another folder.")
    if settings.label_default is not None:
        raise InputError(
            "With label_default every row gets a label, so a sample would stand for no others.",
            "Remove it from [production], to measure by the sample instead.",
        )


def _draw(
    db: Transaction, cycle: Cycle, production: Production, count: int, output: Path, period: Period
) -> tuple[int, float | None, str]:
    """The number of the new draw, the margin that it will give, and a sentence on it."""
    log, metric = cycle.log, production.metrics[0]
    positions, earlier = _candidates(db, cycle, production, count, period)
    _, served = log.served(int(positions[0]), int(positions[-1]) + 1, production)
    rows = served.without_chances().take(positions - positions[0])
    if production.record.ranks_only:
        rows = replace(rows, probabilities=None)
    before = draws.sheets(db)
    random = np.random.default_rng([len(before), log.count()])
    drawn = draw_rows(metric, rows, count, random, earlier)
    asked = drawn.asked & ~earlier.asked
    draw = draws.add(db, str(output), positions, drawn.chances - earlier.chances, asked)

    told = f"Chose {asked.sum():,} of {counted(len(positions), 'row')} for {metric.label}"
    told += f", beside {earlier.asked.sum():,} that were chosen before." if earlier.asked.any() else "."
    margin = expected_margin(metric, rows, drawn.chances, _reference(cycle, production), even=False)
    if margin is not None:
        about = number(float(f"{margin:.2g}"))
        told += (
            f" Together they should give a 95% interval of ±{about}, or twice that if the model has drifted."
        )
    out = [each.output for each in before if not each.is_back]
    if out and (earlier.asked.any() or not before[-1].is_back):
        told += f" The labels of {out[-1]} are still needed."
    return draw, margin, told


def _candidates(
    db: Transaction, cycle: Cycle, production: Production, count: int, period: Period
) -> tuple[Array, Draw]:
    """The positions to draw among, and the earlier rounds on them."""
    log = cycle.log
    start, stop = log.first_kept(), log.count()
    if start == stop:
        raise InputError("No production row has been scored yet.", "Run truegauge monitor first.")
    so_far = draws.so_far(db, start, stop).reindex(range(start, stop))
    was_drawn = so_far["share"].notna().to_numpy()
    asked = (so_far["asked"] > 0).to_numpy()
    # A row that came with a chance is in a sample already: those like it that were let through stand for it.
    in_a_sample = log.label_chances(start, stop) < 1
    # Rows that an earlier round has labelled stay in, since their chances rise with their neighbours'.
    wanted = (pd.isna(log.labels(start, stop)) & ~in_a_sample) | was_drawn
    wanted &= log.fit_to_count(start, stop) & ~log.excluded(start, stop, "hand")
    if period:
        wanted &= period.holds(row_times(log, production, start, stop))
    elif np.count_nonzero(wanted & ~was_drawn) >= max(count, 1):
        wanted &= ~was_drawn
    if not (wanted & ~asked).any():
        which = "No row of that period" if period else "No row"
        raise InputError(
            f"{which} is left to choose: each has a label, is on a sheet, is excluded, or came with a label "
            "chance below 1."
        )
    earlier = Draw(asked[wanted], so_far["share"].fillna(0).round(12).clip(upper=1).to_numpy()[wanted])
    return start + np.flatnonzero(wanted), earlier


def _reference(cycle: Cycle, production: Production) -> Predictions | None:
    found = cycle.versions.reference(production.champion)
    rows = None if found is None else cycle.log.sample(*found)
    return None if rows is None else rows.labelled().predictions


def _sheet(cycle: Cycle, production: Production, asked: pd.DataFrame) -> pd.DataFrame:
    """The rows as they came, without what was predicted, which would sway whoever labels them."""
    tickets = asked[asked["label"].isna()].astype({"position": np.intp}).set_index("position")["ticket"]
    tickets = tickets[~cycle.log.erased(0, cycle.log.count())[tickets.index]]
    schema, parts = production.schema, []
    hidden = [TICKET, schema.target, *production.record.prediction_columns]
    for first, table in cycle.log.tables(int(asked["position"].min()), int(asked["position"].max()) + 1):
        cells = table.cells.set_axis(range(first, first + len(table)))
        shown = cells.drop(columns=list(match_columns(cells.columns, hidden).values()))
        parts.append(shown[shown.index.isin(tickets.index)].astype("str"))
    sheet = pd.concat(parts)
    sheet.insert(0, schema.target, "")
    sheet.insert(0, TICKET, tickets)
    # Tickets are random, so a sheet that is labelled only part of the way down is still a fair sample.
    sheet = sheet.sort_values(TICKET)
    if production.metrics[0].by_group and (group := match_columns(sheet.columns, [schema.group or ""])):
        return sheet.iloc[np.argsort(pd.factorize(sheet[next(iter(group.values()))])[0], kind="stable")]
    return sheet


def _next_step(work: Workspace, production: Production, output: Path) -> str:
    schema, settings = production.schema, work.settings.production
    values = f" with one of {listed(schema.classes)}" if schema.classes and not schema.rule else ""
    if settings.labels_query:
        way_back = f"have labels_query return it with {TICKET}"
    elif settings.labels is None:
        way_back = "set `labels` in [production] to that file or its folder"
    elif would_list(settings.labels, work.project.folder, output):
        way_back = "save it"
    else:
        way_back = "save it among the files of `labels`"
    return f"In {output}, fill in {schema.target!r}{values}. Then {way_back}, and run `truegauge monitor`."
