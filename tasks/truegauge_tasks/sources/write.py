"""Writing a table in the format that its extension names."""

from pathlib import Path

import pandas as pd

from truegauge.errors import InputError
from truegauge_tasks.project import Project
from truegauge_tasks.sources.files import list_files

_FORMATS = (".csv", ".tsv", ".txt", ".parquet", ".jsonl")
_COMPRESSIONS = (".gz", ".bz2", ".xz")
_FORMULA = r"[=+\-@\t\r]"
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"


def table_format(path: Path) -> str:
    """The extension that decides the format. Call it early to refuse a bad path before any work."""
    suffix = (path.with_suffix("") if path.suffix.lower() in _COMPRESSIONS else path).suffix.lower()
    if suffix not in _FORMATS or (suffix == ".parquet" and path.suffix.lower() != suffix):
        raise InputError(
            f"Cannot tell a format from the name {path.name!r}. End it in {', '.join(_FORMATS)}."
        )
    return suffix


def refuse_overwriting_input(path: Path, project: Project) -> None:
    data, production = project.settings.data, project.settings.production
    read = (data.source, production.source, production.labels, production.reference)
    local = [source for source in read if path.exists() and source and "://" not in source]
    if any(path.samefile(file.path) for source in local for file in list_files(source, project.folder)):
        raise InputError(f"--output is {path}, which the project reads. Name another file.")


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Writes the file whole or not at all."""
    suffix = table_format(path)
    partial = path.with_name(f".{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if suffix == ".parquet":
            frame.to_parquet(partial, index=False)
        elif suffix == ".jsonl":
            frame.to_json(partial, orient="records", lines=True, date_format="iso", double_precision=15)
        else:
            safe = pd.DataFrame({name: _defused(series) for name, series in frame.items()})
            header = _defused(pd.Series(frame.columns, dtype="str")).tolist()
            safe.to_csv(partial, index=False, header=header, sep="\t" if suffix == ".tsv" else ",")
        partial.replace(path)
    except OSError as error:
        if partial.is_file():
            partial.unlink()
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None


def _defused(series: pd.Series) -> pd.Series:
    """With an apostrophe before text that a spreadsheet would run as a formula."""
    if series.dtype.kind != "O":
        return series
    text = series.astype("str")
    return text.mask(text.str.match(_FORMULA) & ~text.str.fullmatch(_NUMBER), "'" + text)
