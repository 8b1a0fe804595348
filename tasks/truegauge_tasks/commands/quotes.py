"""Erased cells in text: takes them out of the messages that quote them, and looks for any that remain."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
from markupsafe import escape

from truegauge.wording import shown
from truegauge_tasks.project import Project, write_whole
from truegauge_tasks.store.erasure import ERASED
from truegauge_tasks.tracking import erasure as mlflow_database

# From each quotation mark to the next, as plain text, HTML and JSON write it. Apostrophes upset any pairing.
_QUOTATION = re.compile(r"""(?=(('|&#39;|\\?"|&#34;).{1,400}?\2))""")
_MESSAGES = ("reports/*", "logs/*", "*.json", "artifacts/**/*.html", "shared-artifacts/**/*.html")
_TELLING = re.compile(r"\d{9,}|(?!\d+$).{6,}")  # a shorter value turns up in any file by chance
_VALUES_AT_ONCE = 1000


class Quotes:
    def __init__(self, values: Iterable[str]) -> None:
        quoted = {form for value in values for form in (shown(value), repr(value))}
        self._forms = {form for each in quoted for form in (each, str(escape(each)), json.dumps(each)[1:-1])}

    def removed_from(self, text: str) -> str:
        for quotation in self._forms.intersection(found for found, _ in _QUOTATION.findall(text)):
            text = text.replace(quotation, ERASED)
        return text

    def remove_from_files(self, project: Project) -> None:
        for file in chain.from_iterable(map(project.state.glob, _MESSAGES)):
            before = file.read_text("utf-8", "replace") if file.is_file() else ""
            after = self.removed_from(before)
            if after != before and file.suffix in (".log", ".json"):  # another process may have it open
                file.write_text(after, "utf-8")
            elif after != before:
                write_whole(file, after)
        mlflow_database.reword(project.state / "mlflow.db", self.removed_from)


def without_words(note: str, values: Iterable[str]) -> str:
    """A person writes an id without quotation marks."""
    for value in sorted((each for each in values if each in note), key=len, reverse=True):
        note = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", ERASED, note)
    return note


def telling(values: Iterable[str]) -> list[str]:
    return [value for value in values if _TELLING.fullmatch(value)]


def holders(values: Iterable[str], contents: Iterable[tuple[str, bytes]]) -> list[str]:
    """The names of the contents that have one of the values, as far as a search can tell."""
    wanted = list(map(re.escape, telling(values)))
    patterns = ["|".join(wanted[at : at + _VALUES_AT_ONCE]) for at in range(0, len(wanted), _VALUES_AT_ONCE)]
    if not patterns:
        return []
    names, texts = zip(*contents, strict=True)
    searched = pa.array(texts, pa.large_binary())
    found = (pc.indices_nonzero(pc.match_substring_regex(searched, each)).to_pylist() for each in patterns)
    return [names[at] for at in sorted(set(chain.from_iterable(found)))]


def own_files(project: Project) -> Iterator[tuple[str, bytes]]:
    """All but the stores and their journals, each with its path."""
    for file in sorted(project.state.rglob("*")):
        if file.is_file() and ".store.db" not in file.name:
            yield file.relative_to(project.folder).as_posix(), file.read_bytes()
