"""Whether the project file still asks the question that the watched model answers."""

from contextlib import suppress

import pandas as pd

from truegauge.config.data import DataSettings
from truegauge.data.columns import name_key
from truegauge.data.schema import Schema
from truegauge.data.target import read_target
from truegauge.errors import InputError


def check_roles(data: DataSettings, schema: Schema, stored_rows: int) -> None:
    """Refuse a setting that would otherwise be ignored. One that is absent may have been a flag."""
    differs = {
        "target": data.target and name_key(data.target) != name_key(schema.target),
        "task": data.task and data.task != schema.task,
        "positive": data.positive and not _is_positive(data.positive.strip(), schema),
        "id": data.id and name_key(data.id) != name_key(schema.id or ""),
        "time": data.time and [*map(name_key, data.time_columns)] != [*map(name_key, schema.time)],
    }
    if setting := next((name for name, changed in differs.items() if changed), None):
        old = getattr(schema, setting)
        way_out = (
            f"{stored_rows:,} production rows are stored under the old setting. "
            "Restore it, or give the project another `name` to start afresh."
            if stored_rows
            else "Train a model with the new setting: truegauge evaluate"
        )
        was = repr(old) if old else "not set"
        raise InputError(f"`{setting}` in [data] was {was} and is now {getattr(data, setting)!r}. {way_out}")


def _is_positive(given: str, schema: Schema) -> bool:
    if given == schema.positive:
        return True
    if schema.task == "binary" and not schema.rule:
        with suppress(InputError):  # it may be another spelling, such as true for yes
            return bool(read_target(pd.Series([given.removeprefix("==")]), schema)[0] == 1)
    return False
