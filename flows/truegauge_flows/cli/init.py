"""truegauge init"""

import json
import os
import re
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from truegauge.errors import InputError
from truegauge.wording import listed
from truegauge_flows.cli import output
from truegauge_flows.cli.options import Config, DataFlags, Json, ReadFlags, source_of

if TYPE_CHECKING:
    from truegauge.data.dataset import Dataset

_URL_VARIABLE = "DATA_URL"
_TEMPLATE = """\
# Paths count from this file's folder. ${{NAME}} reads an environment variable.
name = {name}

[data]
{data}

[selection]
metric = {metric}
# candidates = ["{linear}", "boosted_trees"]  # default: these and more, and their blend

# For `truegauge monitor`:
[production]
# source = "incoming/*.csv"  # new rows, with or without the target
# labels = "labels/*.csv"  # labels that come later: id and target
# window = 500  # rows, or "hour", "day", "week" or "month"

[retrain]
refresh = "auto"  # refit as often as fresh models pay, or give a number of windows; see `truegauge replay`

[alerts]
# urls = ["${{ALERT_URL}}"]  # Apprise URLs: Slack, e-mail, webhooks and more
"""
_SUGGESTIONS = {
    "id": '"customer_id"  # joins late labels to their rows',
    "time": '"seen_at"  # validate on later rows; "row" for file order',
    "group": '"household"  # rows that must stay on one side of every split',
    "ignore": '["notes"]  # above all, what is only known after the outcome',
}


def init(
    data: Annotated[str, Parameter(help="A file, folder, glob, remote path or SQL URL.")],
    /,
    *,
    columns: DataFlags | None = None,
    reading: ReadFlags | None = None,
    config: Config = None,
    force: Annotated[bool, Parameter(negative=(), help="Replace an existing project file.")] = False,
    json: Json = False,
) -> None:
    """Check a table and write a short project file for it.

    Example: `truegauge init history.csv --target churned --id customer_id`
    """
    from truegauge.config.project import Settings
    from truegauge.data.times import are_spreadsheet_days
    from truegauge_tasks.project import FILE_NAME, Project
    from truegauge_tasks.sources.read import load_dataset

    file = Path(config or FILE_NAME).resolve()
    if file.is_dir():
        file /= FILE_NAME
    if file.exists() and not force:
        raise InputError(f"{file} already exists.", "Edit it, or replace it with --force.")
    keys = (columns or DataFlags()).settings() | (reading or ReadFlags()).settings()
    if "target" not in keys:
        raise InputError("Name the column to predict: --target COLUMN.")
    source = source_of(data)

    def load() -> "Dataset":
        return load_dataset(Project(Settings.parse(data=keys | {"source": source}), file))

    dataset = load()
    time, times = dataset.schema.time, dataset.times
    if len(time) == 1 and times is not None and are_spreadsheet_days(time[0], times):
        output.note(f"{time[0]!r} holds a spreadsheet's numbers for dates, so `date_format` is set to excel.")
        keys["date_format"] = "excel"
        dataset = load()

    written = _portable(data, file.parent)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(_project_file(_name(source, file), written, keys, dataset), encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror}.") from None
    if written == f"${{{_URL_VARIABLE}}}":
        output.note(f"The URL may hold a secret, so it is not in the file. Set {_URL_VARIABLE} to it.")
    document = _describe(dataset) | {"config": str(file)}
    if json:
        output.emit(document)
    else:
        _show(document, dataset, f" --config {config}" if config else "")


def _portable(data: str, folder: Path) -> str:
    """The source as the project file gives it: relative to its folder, and without secrets."""
    from truegauge_tasks.secrets import redact

    scheme, local, path = data.rpartition("sqlite:///")
    if "://" in path:
        return data if redact(data) == data else f"${{{_URL_VARIABLE}}}"
    full = Path(path).expanduser().absolute()
    elsewhere = Path(path).expanduser().is_absolute() and not full.is_relative_to(folder)
    return scheme + local + (full if elsewhere else Path(os.path.relpath(full, folder))).as_posix()


def _name(source: str, file: Path) -> str:
    stem = file.parent.name if "://" in source or "*" in source else Path(source).name
    stem = re.sub(r"(\.[A-Za-z]\w*)+$", "", stem)
    return re.sub(r"[^\w.-]+", "_", stem).strip("_.-")[:100] or "model"


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def _project_file(name: str, source: str, keys: dict[str, Any], dataset: "Dataset") -> str:
    from truegauge.metrics.registry import default_metric

    schema = dataset.schema
    learned = {"source": source, "target": schema.target, "task": schema.task, "positive": schema.positive}
    values = learned | {key: value for key, value in keys.items() if key not in learned}
    lines = [f"{key} = {_toml(value)}" for key, value in values.items() if value is not None]
    lines += [f"# {key} = {example}" for key, example in _SUGGESTIONS.items() if key not in values]
    return _TEMPLATE.format(
        name=_toml(name),
        data="\n".join(lines),
        metric=_toml(default_metric(schema.task)),
        linear="ridge" if schema.task == "regression" else "logistic",
    )


def _describe(dataset: "Dataset") -> dict[str, Any]:
    schema = dataset.schema
    return {
        "task": schema.task,
        "target": schema.target,
        "positive": schema.positive,
        "classes": {label: int((dataset.y == at).sum()) for at, label in enumerate(schema.classes)},
        "rows": len(dataset),
        "numeric": schema.numeric,
        "categorical": schema.categorical,
        "digest": dataset.digest(),
        "findings": [asdict(finding) for finding in dataset.findings],
    }


def _show(found: dict[str, Any], dataset: "Dataset", config_flag: str) -> None:
    classes, rows = found["classes"], found["rows"]
    if found["task"] == "binary":
        share = list(classes.values())[1] / rows
        kind = f"has two classes; {found['positive']!r} is positive, in {share:.1%} of rows"
    else:
        kind = f"has {len(classes)} classes" if classes else "is a quantity"
    output.say(f"Read {rows:,} rows. The target {found['target']!r} {kind}.")
    for kind in ("numeric", "categorical"):
        if found[kind]:
            output.say(f"{kind.capitalize()} features ({len(found[kind]):,}): {listed(found[kind], most=12)}")
    schema, kinds = dataset.schema, ("date_column", "free_text_column")
    usable = [each.name for each in schema.spare if each.reason in kinds and not each.problem]
    if usable:
        output.say(f"Dates and texts ({len(usable):,}): {listed(usable, most=12)}")
    for finding in dataset.using(usable).findings:
        output.say(f"- {finding.message} {finding.next_step}", "yellow")
    if not schema.time_kind and any(each.kind == "date" for each in schema.spare):
        output.say("- If the rows have an order in time, name it with `time` (--time).", "yellow")
    output.say(f"Wrote {found['config']}. Next: truegauge evaluate{config_flag}")
