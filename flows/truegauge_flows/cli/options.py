"""Flags that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

if TYPE_CHECKING:
    from truegauge.models.adoption import Hints
    from truegauge_tasks.project import Project
    from truegauge_tasks.run.workspace import Workspace

Json = Annotated[bool, Parameter(name="--json", negative=(), help="Print one JSON document.")]
Config = Annotated[Path | None, Parameter(help="The project file. Default: truegauge.toml in this folder.")]
NoTrack = Annotated[
    bool, Parameter(name="--no-track", negative=(), help="Compute and report without Prefect or MLflow.")
]
Note = Annotated[str, Parameter(help="Why, for the record.")]
From = Annotated[
    str | None,
    Parameter(name="--from", help="The first date or time, in UTC: of the rows, or else of their arrival."),
]
To = Annotated[str | None, Parameter(help="The last date or time. A date counts to its end.")]
Data = Annotated[str | None, Parameter(help="A file, folder, glob, remote path or SQL URL.")]


def given(**flags: Any) -> dict[str, Any]:
    """The flags that were set."""
    return {key: value for key, value in flags.items() if value is not None}


def split(names: str | None) -> list[str] | None:
    """A comma-separated flag as a list."""
    return None if names is None else [name.strip() for name in names.split(",") if name.strip()]


@Parameter(name="*", group="Reading the file")
@dataclass(frozen=True, kw_only=True)
class ReadFlags:
    query: str | None = None
    "The SQL query, when the source is a database URL."
    encoding: str | None = None
    "The file's encoding. Default: UTF-8."
    no_header: Annotated[bool, Parameter(negative=())] = False
    "The file has no header row. Columns are named 1, 2, 3 and so on."
    separator: str | None = None
    "The field separator, when it cannot be inferred from the file."
    decimal: str | None = None
    "The decimal mark, . or , when it cannot be inferred from the file."
    date_format: str | None = None
    "How dates are written, such as %d-%m-%Y; or unix, unix_ms or excel for counts."
    missing: str | None = None
    "Further values that stand for no value, comma-separated, such as unknown,-999."
    sheet: str | None = None
    "The Excel sheet."

    def settings(self) -> dict[str, Any]:
        """The keys of [data] that these flags set."""
        values = vars(self) | {"header": False if self.no_header else None, "missing": split(self.missing)}
        return {key: value for key, value in values.items() if value is not None and key != "no_header"}


@Parameter(name="*", group="Columns")
@dataclass(frozen=True, kw_only=True)
class DataFlags:
    target: str | None = None
    "The column to predict."
    positive: str | None = None
    "The positive label, or a rule on a number such as '>0'."
    ignore: str | None = None
    "Columns to leave out, comma-separated."
    id: str | None = None
    "The column that identifies a row, or several that do so together (store,horizon)."
    time: str | None = None
    "The time column, several that make one (day,hour), or 'row' for file order."
    timezone: str | None = None
    "The zone whose clock and calendar count, such as Europe/Paris."
    group: str | None = None
    "The column whose rows must stay on one side of every split, or are ranked together."
    weight: str | None = None
    "The column of row weights."
    naive: str | None = None
    "The column of the forecast to beat, such as last week's value."
    segments: str | None = None
    "Columns to break the scores down by, comma-separated."
    numeric: str | None = None
    "Columns to read as numbers, whatever they look like, comma-separated."
    categorical: str | None = None
    "Columns to read as categories, such as codes, comma-separated."
    task: str | None = None
    "binary, multiclass or regression. Default: inferred from the target."

    def settings(self) -> dict[str, Any]:
        """The keys of [data] that these flags set."""
        parts = {key: split(getattr(self, key)) for key in ("id", "time")}
        keys = {key: names[0] if names and len(names) == 1 else names for key, names in parts.items()}
        lists = {key: split(getattr(self, key)) for key in ("ignore", "segments", "numeric", "categorical")}
        values = vars(self) | lists | keys
        return given(**values)


@Parameter(name="*", group="Models")
@dataclass(frozen=True, kw_only=True)
class ModelFlags:
    metric: str | None = None
    "The deciding metric, by name or import path."
    candidates: str | None = None
    "The models to compare, by name or import path, comma-separated."
    seed: int | None = None
    "The seed of all resampling and fitting."

    def settings(self) -> dict[str, Any]:
        """The keys of [selection] that these flags set."""
        values = vars(self) | {"candidates": split(self.candidates)}
        return given(**values)


@Parameter(name="*", group="Describing your own model")
@dataclass(frozen=True, kw_only=True)
class ForeignFlags:
    features: str | None = None
    "Its columns in its own order, comma-separated."
    classes: str | None = None
    "The labels that its classes stand for, in its own order, comma-separated."
    probability_column: str | None = None
    "The column of its output that holds the positive class's probability."
    read: str | None = None
    "How it read the columns that it keeps no record of, as in postcode=text,region=none."
    python: str | None = None
    "The interpreter that runs it. That needs MLflow 2 or 3 and the model's libraries, but not truegauge."
    ignore_requirements: Annotated[bool, Parameter(negative=())] = False
    "Load it though the installed packages are not those that it needs."

    def hints(self) -> "Hints":
        from truegauge.models.adoption import Hints

        features, classes, read = (split(each) or () for each in (self.features, self.classes, self.read))
        return Hints(features, classes, self.probability_column, read)

    def interpreter(self) -> str | None:
        from truegauge_tasks.tracking.processes import interpreter

        return self.python and interpreter(self.python, Path.cwd())


def workspace(config: Path | None, note: str = "") -> "Workspace":
    """For commands on what is stored, which flags alone may have made."""
    from truegauge_tasks.project import load_project
    from truegauge_tasks.run.workspace import Workspace

    return Workspace(load_project(config, required=False), note=note)


def source_of(data: str) -> str:
    """A path on the command line counts from the current folder, not from the project's."""
    scheme, local, path = data.rpartition("sqlite:///")
    return data if "://" in path else scheme + local + str(Path(path).expanduser().absolute())


def project_with_flags(config: Path | None, data: str | None, /, **sections: dict[str, Any]) -> "Project":
    """The project file, if there is one, with flags laid over the sections that they name."""
    from truegauge.errors import InputError
    from truegauge_tasks.project import Project, load_project

    project = load_project(config, required=data is None)
    values = project.settings.model_dump(exclude_unset=True)
    if data is not None:
        values["data"] = values.get("data", {}) | {"source": source_of(data)}
        if "://" not in data:
            values["data"].pop("query", None)  # it belongs to the project's own source
    for name, flags in sections.items():
        values[name] = values.get(name, {}) | flags
    settings = project.settings.parse(**values)
    if settings.data.source is None or settings.data.target is None:
        raise InputError("Name the data and its target: DATA --target COLUMN, or [data] in the project file.")
    return Project(settings, project.file)
