"""What has to hold of a project after any accident."""

import sqlite3
from contextlib import closing

from support.projects import customers


def decayed():
    """The rows that follow the history of `trained`, enough for an alarm, a retrain and a promotion."""
    return customers(3200, change=2000)[2000:]


def ask(folder, database, query):
    with closing(sqlite3.connect(folder / ".truegauge" / database)) as db:
        return db.execute(query).fetchall()


def outcome(folder):
    """All that must not depend on how often, or where, the work was interrupted."""
    [store] = [file.name for file in (folder / ".truegauge").glob("*.store.db")]
    stored = {
        "rows": "SELECT position, key, label FROM rows",
        "predictions": "SELECT start, stop, version FROM batches JOIN predictions USING (start)",
        "windows": "SELECT number, start, stop, scores, alarm, logged FROM windows",
        "models": "SELECT version FROM models",
        "actions": "SELECT kind, version, done, alert_due FROM actions ORDER BY id",
        "serving": "SELECT json_extract(value, '$.champion.version') FROM facts WHERE name = 'policy'",
    }
    tracked = {
        "versions": "SELECT version FROM model_versions",
        "aliases": "SELECT alias, version FROM registered_model_aliases",
        "running": "SELECT name FROM runs WHERE status = 'RUNNING'",
        "production runs": "SELECT status FROM runs WHERE name = 'production'",
        "charted": "SELECT step, value FROM metrics JOIN runs USING (run_uuid) "
        "WHERE name = 'production' AND key = 'roc_auc' ORDER BY step",
    }
    return {name: ask(folder, store, query) for name, query in stored.items()} | {
        name: ask(folder, "mlflow.db", query) for name, query in tracked.items()
    }
