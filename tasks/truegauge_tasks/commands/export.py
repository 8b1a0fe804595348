"""What the store holds, as tables for people."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

import numpy as np
import pandas as pd

from truegauge.arrays import Array
from truegauge.data.columns import match_columns
from truegauge.data.limits import part_rows
from truegauge.data.schema import Schema
from truegauge.data.table import Table
from truegauge.data.text import as_text
from truegauge.errors import InputError
from truegauge.lifecycle.cycle import Cycle
from truegauge.lifecycle.production import Production
from truegauge.metrics.predictions import Predictions
from truegauge.models.outputs import output_labels, probability_columns
from truegauge.monitoring.windows.bands import bounds
from truegauge_tasks.commands.periods import Period, row_times
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.store import batches, decisions, quarantine, windows
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.versions.catalogue import cycle_of

What = Literal["predictions", "windows", "actions", "quarantine"]


def export(work: Workspace, what: What, period: Period, *, features: bool) -> Iterable[pd.DataFrame]:
    """In parts."""
    work.require_store()
    if features and what != "predictions":
        raise InputError("--features goes with predictions.")
    if what == "predictions":
        return _in_parts(work, period, features=features)
    with work.store.transaction() as db:
        if what == "windows":
            frame, times = _windows(db, work.settings.production.version)
        else:
            frame, times = _actions(db) if what == "actions" else _quarantine(db)
    return [frame[period.holds(times)]]


def _in_parts(work: Workspace, period: Period, *, features: bool) -> Iterator[pd.DataFrame]:
    """Each in a transaction of its own, so that a running `monitor` need not wait for the end."""
    cycle = cycle_of(work)
    with cycle.transaction():
        production, first, count = cycle.production(), cycle.log.first_kept(), cycle.log.count()
    size, any_rows = part_rows(len(production.schema.columns)), False
    for start in range(first, count, size):
        if count - first > size:
            work.progress("Exporting", start - first, count - first)
        with cycle.transaction():
            parts = _predictions(
                cycle, production, period, range(start, min(start + size, count)), features=features
            )
        any_rows |= bool(parts)
        yield from parts
    if not any_rows:
        yield pd.DataFrame(columns=["arrival", "window", "model_version", "prediction", "label"])


def _predictions(
    cycle: Cycle, production: Production, period: Period, positions: range, *, features: bool
) -> list[pd.DataFrame]:
    version = production.settings.production.version
    log, stops, parts = cycle.log, cycle.log.window_stops(), []
    for start, table in log.tables(max(positions.start, log.first_kept()), positions.stop):
        stop = start + len(table)
        wanted = period.holds(row_times(log, production, start, stop)) & ~log.erased(start, stop)
        if not wanted.any():
            continue
        rows, served = log.served(start, stop, production)
        schema, champions = rows.schema, log.champions(start, stop)
        numbers = np.searchsorted(stops, np.arange(start, stop), side="right") + 1
        ours = pd.DataFrame(
            {
                "arrival": pd.to_datetime(log.arrivals(start, stop), utc=True).floor("s"),
                "window": pd.Series(numbers, dtype="Int64").mask(numbers > len(stops)),
                "model_version": rows.extra[version].array
                if version and rows.extra is not None
                else champions,
                **(
                    {"score": served.outputs[:, 1]}
                    if production.record.ranks_only
                    else _outputs(served, schema)
                ),
                **_intervals(cycle, served, champions),
                "label": _named(rows.y, schema),
                "excluded": ~log.fit_to_learn(start, stop, production.state.held),
            }
        )
        keys, inputs = _keys(table, schema), rows.X[schema.features if features else []]
        inputs = inputs.drop(columns=keys.columns, errors="ignore")
        # The user's columns keep their names, unless one of ours has it.
        renamed = {name: f"{name}_input" for name in ours}
        keys, inputs = keys.rename(columns=renamed), inputs.rename(columns=renamed)
        parts.append(pd.concat([keys, ours, inputs], axis=1)[wanted])
    return parts


def _keys(table: Table, schema: Schema) -> pd.DataFrame:
    """The id as it came, and the time as it was read."""
    found = match_columns(table.cells.columns, schema.id_columns)
    keys = {name: as_text(table.cells[column]).array for name, column in found.items()}
    if table.times is not None:
        keys[schema.time[0] if len(schema.time) == 1 else "time"] = table.times
    return pd.DataFrame(keys, range(len(table)))


def _outputs(served: Predictions, schema: Schema) -> dict[str, Any]:
    columns = {"prediction": _named(served.predicted, schema)}
    if served.probabilities is not None:
        names = probability_columns(schema)
        columns |= dict(zip(names, served.probabilities[:, -len(names) :].T, strict=True))
    return columns


def _intervals(cycle: Cycle, served: Predictions, champions: Array) -> dict[str, Array]:
    bands = cycle.bands(champions)
    if not bands:
        return {}
    low, high = bounds(served.predicted, champions, bands)
    return {"low": low, "high": high}


def _named(y: Array, schema: Schema) -> Any:
    if not schema.classes:
        return y
    return pd.array(output_labels(schema)).take(np.nan_to_num(y, nan=-1).astype(np.intp), allow_fill=True)


def _windows(db: Transaction, version_column: str | None) -> tuple[pd.DataFrame, Array]:
    state = decisions.state(db)
    excluded, lines, times = set(state.excluded), [], []
    for window in windows.between(db, 1, state.window):
        record = window.record
        line = {
            "window": record.number,
            **record.model_dump(include={"first_time", "last_time", "rows", "labelled", "effective", "late"}),
        }
        line |= {
            "model_version": ", ".join(record.version_names(version_column)),
            "baseline": window.baseline,
            "alarm": window.alarm,
        }
        line |= {"excluded": record.number in excluded}
        line |= {name: reading.value for name, reading in record.metrics.items()}
        lines.append(line | {f"mean_{name}": reading.value for name, reading in record.business.items()})
        if record.first_time:
            times.append(record.first_time.timestamp())
        else:
            times.append(batches.arrival(db, window.start) or window.measured)
    return pd.DataFrame(lines, columns=None if lines else ["window"]), _moments(times)


def _actions(db: Transaction) -> tuple[pd.DataFrame, Array]:
    entries = decisions.since(db, 0)
    frame = pd.DataFrame(
        [entry.to_dict() for entry in entries],
        columns=["at", "window", "kind", "version", "reason", "actor", "note"],
    )
    return frame.astype({"version": "Int64"}), _moments([entry.at for entry in entries])


def _quarantine(db: Transaction) -> tuple[pd.DataFrame, Array]:
    found = quarantine.everything(db)
    times = _moments(found["arrived"].tolist())
    about = found[["source", "line", "reason"]].rename(columns={"line": "row"})
    about.insert(0, "arrival", pd.to_datetime(times, utc=True).floor("s"))
    cells = pd.DataFrame(found["cells"].tolist())
    return about.join(cells.rename(columns={name: f"{name}_input" for name in about})), times


def _moments(seconds: list[float]) -> Array:
    return np.asarray(np.array(seconds, float) * 1e6).astype("datetime64[us]")
