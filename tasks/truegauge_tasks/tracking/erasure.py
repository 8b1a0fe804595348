"""Rewords what the project's own MLflow database quotes. Its client would leave old text in free pages."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from truegauge_tasks.errors import Unavailable

_SENTENCES = {
    "tags": "value",
    "experiment_tags": "value",
    "model_version_tags": "value",
    "model_versions": "description",
    "registered_models": "description",
}
_WAIT_SECONDS = 60


def reword(database: Path, change: Callable[[str], str]) -> None:
    if not database.is_file():
        return
    try:
        with closing(sqlite3.connect(database, _WAIT_SECONDS, isolation_level=None)) as db:
            db.create_function("changed", 1, lambda text: text and change(text))
            for table, text in _SENTENCES.items():
                db.execute(f"UPDATE {table} SET {text} = changed({text}) WHERE {text} != changed({text})")
            db.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
    except sqlite3.Error as error:
        raise Unavailable(f"{database} could not be rewritten: {error}") from None
