"""Takes erased cells out of the messages that quote them, and searches for any that remain."""

import json
import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from markupsafe import escape

from truegauge.wording import shown
from truegauge_tasks.errors import Unavailable
from truegauge_tasks.project import Project, write_whole
from truegauge_tasks.store.blanking import ERASED

# From each quotation mark to the next, as plain text, HTML and JSON write it. Apostrophes upset any pairing.
_QUOTATION = re.compile(r"""(?=(('|&#39;|\\?"|&#34;).{1,400}?\2))""")
_MESSAGES = ("reports/*", "logs/*", "*.json", "artifacts/**/*.html", "shared-artifacts/**/*.html")
_MLFLOW_TAGS = dict.fromkeys(("tags", "experiment_tags", "model_version_tags"), "value")
_MLFLOW_TEXTS = _MLFLOW_TAGS | dict.fromkeys(("model_versions", "registered_models"), "description")
_WAIT_SECONDS = 60
_SEARCHABLE = re.compile(r"\d{9,}|(?!\d+$).{6,}")  # a shorter value turns up in any file by chance
_VALUES_AT_ONCE = 1000


class Redaction:
    def __init__(self, values: Iterable[str]) -> None:
        quoted = {form for value in values for form in (shown(value), repr(value))}
        self._forms = {form for each in quoted for form in (each, str(escape(each)), json.dumps(each)[1:-1])}

    def apply(self, text: str) -> str:
        for quotation in self._forms.intersection(found for found, _ in _QUOTATION.findall(text)):
            text = text.replace(quotation, ERASED)
        return text

    def apply_to_files(self, project: Project) -> None:
        for file in chain.from_iterable(map(project.state.glob, _MESSAGES)):
            before = file.read_text("utf-8", "replace") if file.is_file() else ""
            after = self.apply(before)
            if after != before and file.suffix in (".log", ".json"):  # another process may have it open
                file.write_text(after, "utf-8")
            elif after != before:
                write_whole(file, after)
        if (database := project.state / "mlflow.db").is_file():
            self._apply_to_mlflow(database)

    def _apply_to_mlflow(self, database: Path) -> None:
        """Its client would leave the old text in free pages."""
        try:
            with closing(sqlite3.connect(database, _WAIT_SECONDS, isolation_level=None)) as db:
                db.create_function("redact", 1, lambda text: text and self.apply(text))
                for table, text in _MLFLOW_TEXTS.items():
                    db.execute(f"UPDATE {table} SET {text} = redact({text}) WHERE {text} != redact({text})")
                db.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
        except sqlite3.Error as error:
            raise Unavailable(f"{database} could not be rewritten: {error}") from None


def without_words(note: str, values: Iterable[str]) -> str:
    """A person writes an id without quotation marks."""
    for value in sorted((each for each in values if each in note), key=len, reverse=True):
        note = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", ERASED, note)
    return note


def searchable(values: Iterable[str]) -> list[str]:
    return [value for value in values if _SEARCHABLE.fullmatch(value)]


def search(values: Iterable[str], contents: Iterable[tuple[str, bytes]]) -> list[str]:
    """The names of the contents that have one of the values, as far as a search can tell."""
    wanted = list(map(re.escape, searchable(values)))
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
