"""Training rows: learn the Schema, type the rows by it, and say what was left out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from truegauge.arrays import Array
from truegauge.config.data import DataSettings, as_columns, as_role
from truegauge.config.project import Settings
from truegauge.data.columns import find_column, match_columns, unique_names
from truegauge.data.dataset import Dataset
from truegauge.data.features import learn_features
from truegauge.data.finding import Finding
from truegauge.data.frames import as_series, feature_frame
from truegauge.data.labels import doubtful_classes, learn_target, too_few_values
from truegauge.data.limits import check_size
from truegauge.data.numbers import (
    as_numbers,
    decimal_mark,
    ends_with_totals,
    may_mark_thousands,
    parse_numbers,
)
from truegauge.data.schema import Schema, Spare
from truegauge.data.spare import taken_for_utc, with_clock
from truegauge.data.table import conform
from truegauge.data.text import as_text, bad_cell, has_variants
from truegauge.data.times import learn_time
from truegauge.errors import InputError
from truegauge.metrics.registry import ranks_groups
from truegauge.wording import listed


def task_for(
    metrics: Sequence[Any], target: pd.Series, task: str | None, positive: object, fewest: int = 3
) -> str | None:
    """The given task. Else, for a metric that ranks groups, `fewest` different numbers are grades."""
    if task or positive is not None or not any(map(ranks_groups, metrics)):
        return task
    numbers, unread = parse_numbers(target, None)
    are_numbers = target.dtype.kind != "b" and not unread.any()
    return "regression" if are_numbers and len(np.unique(numbers[np.isfinite(numbers)])) >= fewest else None


def data_settings(frame: pd.DataFrame, settings: Settings, fewest: int = 3) -> DataSettings:
    """[data], with the task that the deciding metric implies for this table. A label chance is no feature."""
    data = settings.data
    chance = match_columns(frame.columns, filter(None, [settings.production.label_chance]))
    found = match_columns(frame.columns, [data.target or ""]).values()
    tasks = (
        task_for([settings.selection.metric], frame[name], data.task, data.positive, fewest) for name in found
    )
    return data.updated(task=next(tasks, None), ignore=(*data.ignore, *chance))


def build_dataset(frame: pd.DataFrame, settings: DataSettings) -> Dataset:
    """Labelled rows in time order, with a finding for each row or column that was left out."""
    check_size(*frame.shape)
    if frame.empty:
        raise InputError("The table has no rows.", "Check the export, or the query.")
    frame = frame.set_axis(unique_names(frame.columns), axis=1)
    findings = []
    if ends_with_totals(frame):
        frame = frame.iloc[:-1]
        findings.append(
            Finding("totals_row", "Dropped the last row, which holds totals.", "Export without it.")
        )

    schema = learn_roles(frame, settings)
    ignored = {find_column(frame, name) for name in settings.ignore}
    numeric = [find_column(frame, name) for name in settings.numeric]
    categorical = [find_column(frame, name) for name in settings.categorical]
    # Later parts of a time, such as month and hour, come round again, so a model can use them.
    cyclic = [name for name in schema.time[1:] if not parse_numbers(frame[name], schema.decimal)[1].any()]
    # A part of an id, such as the store, is a feature only where it is given a type.
    typed = {*numeric, *categorical} & set(schema.id_columns) if len(schema.id_columns) > 1 else set()
    roles = {schema.target, schema.group, schema.weight, *schema.key_columns} - {*cyclic, *typed}
    features = learn_features(
        frame.drop(columns=[name for name in roles | ignored if name]),
        numeric=[*numeric, *cyclic, *({schema.naive} - ignored if schema.naive else ())],
        categorical=categorical,
        decimal=schema.decimal,
        missing=schema.missing,
        date_format=settings.date_format,
    )
    if schema.decimal is None:
        for name in (*features.numeric, schema.target):
            if may_mark_thousands(frame[name]):
                features.note("ambiguous_numbers", name)
    if schema.classes and not schema.rule and has_variants(as_text(frame[schema.target])):
        features.note("merged_spellings", schema.target)
    findings += features.findings + doubtful_classes(schema)
    if schema.weight:
        blank = np.isnan(as_numbers(frame[schema.weight], schema.decimal))
        if blank.any():
            raise bad_cell(frame[schema.weight], blank, "but every training row needs its weight.")
    spare = (*features.spare, *(() if set(schema.time[:1]) & ignored else _time_as_spare(schema)))
    if not (features.numeric or features.categories or any(each.is_date_or_text for each in spare)):
        raise no_features(schema, features.findings)
    spare = tuple(with_clock(each, frame[each.name], schema) for each in spare)
    findings += taken_for_utc(spare, frame)
    kept = {*features.numeric, *features.categories, *(each.name for each in spare)}
    learned = {
        "numeric": tuple(features.numeric),
        "boolean": tuple(features.boolean),
        "categorical": tuple(features.categories),
        "categories": features.categories,
        "spare": spare,
        "order": tuple(name for name in frame.columns if name in kept),
    }
    rows = conform(frame, schema.model_copy(update=learned), spare=True)
    return _for_training(rows, findings)


def no_features(schema: Schema, findings: Sequence[Finding]) -> InputError:
    reasons = "".join(f" {finding.message} {finding.next_step}" for finding in findings)
    return InputError(f"No column is left to predict {schema.target!r} from.{reasons}")


def _time_as_spare(schema: Schema) -> list[Spare]:
    kind: Literal["date", "number"] = "date" if schema.time_kind == "date" else "number"
    return [
        Spare(name=name, kind=kind, reason="time", date_format=schema.date_format) for name in schema.time[:1]
    ]


def learn_roles(frame: pd.DataFrame, settings: DataSettings, target: Schema | None = None) -> Schema:
    """A Schema without features. `target` is what is already known of the target."""
    if settings.target is None:
        raise InputError("Name the column to predict with `target` (--target).")

    def find(name: str | None) -> str | None:
        return find_column(frame, name) if name else None

    name = target.target if target else find_column(frame, settings.target)
    time = tuple(find_column(frame, part) for part in settings.time_columns)
    roles: dict[str, Any] = {role: find(getattr(settings, role)) for role in ("group", "weight", "naive")}
    roles["id"] = as_role(tuple(find_column(frame, part) for part in settings.id_columns))
    for role, columns in (roles | {"time": time}).items():
        if name in as_columns(columns):
            raise InputError(f"The column {name!r} is both the target and the {role}.", "Choose one.")
    decimal = settings.decimal or decimal_mark(series for _, series in frame.items())
    if time:
        parts = [frame[part] for part in time]
        kind, date_format = learn_time(parts, settings.date_format, decimal, missing=settings.missing)
        roles |= {"time": time, "time_kind": kind, "date_format": date_format}
    elif settings.time == "row":
        roles["time_kind"] = "row"
    roles["timezone"] = settings.timezone
    roles["segments"] = tuple(find_column(frame, segment) for segment in settings.segments)
    roles |= {"decimal": decimal, "decimal_is_set": settings.decimal is not None}
    target = target or learn_target(frame[name], settings, decimal)
    if roles["naive"] and target.classes:
        raise InputError(
            f"`naive` is a forecast of a number, but {name!r} is read as classes.",
            'Remove it, or set task = "regression" (--task).',
        )
    return target.model_copy(update=roles)


def from_arrays(
    X: Any,
    y: Any,
    *,
    task: str | None = None,
    positive: object = None,
    groups: Any = None,
    times: Any = None,
    weights: Any = None,
    naive: str | None = None,
    metric: str | None = None,
) -> Dataset:
    """A Dataset from Python. Columns keep the types that the caller gave them, and none is left out."""
    features = feature_frame(X).reset_index(drop=True)
    if not isinstance(naive, str | None):
        raise InputError("`naive` names a column of X here, since new rows must bring it too.")
    given = {"target": y, "group": groups, "time": times, "weight": weights}
    columns = {
        role: as_series(values, f"the {role}", len(features))
        for role, values in given.items()
        if values is not None
    }
    names = unique_names([*features.columns, *(values.name or role for role, values in columns.items())])
    roles = dict(zip(columns, names[features.shape[1] :], strict=True))
    frame = pd.concat([features, *columns.values()], axis=1)
    kinds = {name: dtype.kind for name, dtype in zip(names, features.dtypes, strict=False)}
    settings = DataSettings.parse(
        **roles,
        task=task_for([metric], columns["target"], task, positive),
        naive=naive,
        positive=None if positive is None else str(positive),
        numeric=[name for name, kind in kinds.items() if kind in "biuf"],
        categorical=[name for name, kind in kinds.items() if kind == "O"],
        ignore=[roles["time"]] if "time" in roles else [],
    )
    return build_dataset(frame.set_axis(names, axis=1), settings)


def _for_training(rows: Dataset, findings: list[Finding]) -> Dataset:
    schema = rows.schema
    rows = replace(rows, source_rows=np.arange(len(rows)))
    keep = np.ones(len(rows), dtype=bool)
    needs: list[tuple[str, Array | None, Sequence[str]]] = [
        ("missing_target", rows.y, [schema.target]),
        ("missing_time", rows.times, schema.time),
    ]
    for code, values, names in needs:
        if values is None:
            continue
        blank = keep & pd.isna(values)
        if blank.any():
            message = f"Dropped {blank.sum():,} of {len(rows):,} rows that have no value in {listed(names)}."
            findings.append(Finding(code, message, "Unless they are missing by chance, scores are biased."))
            keep &= ~blank
    order = np.flatnonzero(keep)
    if not len(order):
        raise InputError(f"No row is left. {findings[-1].message}")
    if rows.times is not None:
        order = order[np.argsort(rows.times[order], kind="stable")]
    if not np.array_equal(order, np.arange(len(rows))):
        rows = rows.take(order)

    if np.ptp(rows.y) == 0:
        raise _one_class(schema, rows.y[0])
    if rows.weights is not None and not rows.weights.any():
        raise InputError(f"Every weight in {schema.weight!r} is zero.", "Check `weight` (--weight).")
    if rows.ids is not None and not (schema.group or schema.time_kind):
        findings += _repeated_ids(rows.ids[rows.ids != ""])
    return replace(
        rows,
        y=rows.y.astype(np.intp) if schema.classes else rows.y,
        times=np.arange(len(rows)) if schema.time_kind == "row" else rows.times,
        findings=tuple(findings),
    )


def _one_class(schema: Schema, y: float) -> InputError:
    if not schema.rule:
        return too_few_values(schema.target, (schema.classes[int(y)] if schema.classes else f"{y:g}",))
    return InputError(
        f"{'Every' if y else 'No'} row of {schema.target!r} is {schema.rule}, so there is only one class.",
        "Check `positive` (--positive).",
    )


def _repeated_ids(ids: Array) -> list[Finding]:
    repeats = len(ids) - len(pd.unique(ids))
    if not repeats:
        return []
    message = f"{repeats:,} rows repeat the id of another row, so one id can fall on both sides of a split."
    return [Finding("repeated_ids", message, "Name the column as `group` (--group) too, or set `time`.")]
