"""Finding columns by the names that people type."""

import re
import unicodedata
from collections.abc import Iterable

import pandas as pd

from truegauge.errors import InputError, unknown_name

ROW_NAMES = "Unnamed: 0"  # what pandas and our readers call a first column that has no name


def name_key(name: object) -> str:
    """Equal for names that differ only in case, spaces, underscores or Unicode form."""
    return "".join(unicodedata.normalize("NFKC", str(name)).casefold().replace("_", " ").split())


def match_columns(columns: Iterable[str], names: Iterable[str]) -> dict[str, str]:
    """For each name that is there, the column that it means. An exact match comes first."""
    present, names = dict.fromkeys(columns), list(names)
    found = {name: name for name in names if name in present}
    if absent := [name for name in names if name not in found]:
        alike: dict[str, list[str]] = {}
        for column in present:
            if column not in found:
                alike.setdefault(name_key(column), []).append(column)
        for name in absent:
            matches = alike.get(name_key(name), [])
            if len(matches) > 1:
                raise InputError(
                    f"{name!r} could mean {matches[0]!r} or {matches[1]!r}.", "Spell it exactly."
                )
            if matches:
                found[name] = matches[0]
    return found


def find_column(frame: pd.DataFrame, name: str) -> str:
    """The frame's own spelling of a column's name."""
    if name in frame.columns:
        return name
    if found := match_columns(frame.columns, [name]):
        return found[name]
    raise unknown_column(name, frame.columns)


def unknown_column(name: str, columns: Iterable[str]) -> InputError:
    names = [str(column) for column in columns]
    error = unknown_name("column", name, names)
    numbered = names == [str(position + 1) for position in range(len(names))]
    if len(names) == 1:
        return InputError(
            str(error), "Only one column was found: if there are more, set `separator` (--separator)."
        )
    if not numbered and any(map(is_number, names)):
        return InputError(str(error), "If the file has no header row, set `header = false` (--no-header).")
    return error


def is_number(name: str) -> bool:
    return bool(re.fullmatch(r"\s*-?\d[\d.,]*\s*", name))


def unique_names(names: Iterable[object]) -> list[str]:
    """Stripped names. As in pandas, a repeated one becomes name.1 and a blank one Unnamed: N."""
    given = [str(name).strip() or f"Unnamed: {position}" for position, name in enumerate(names)]
    taken = set(given)
    repeats: dict[str, int] = {}
    unique = []
    for name in given:
        free = name
        while name in repeats and free in taken:
            repeats[name] += 1
            free = f"{name}.{repeats[name]}"
        repeats.setdefault(name, 0)
        taken.add(free)
        unique.append(free)
    return unique
