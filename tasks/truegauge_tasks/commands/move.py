"""Copies a project to another store or MLflow, or points its versions at another interpreter."""

import os
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from truegauge.errors import InputError, ModelDown
from truegauge_tasks.errors import Unloadable
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.secrets import redact
from truegauge_tasks.store import decisions, models, rows
from truegauge_tasks.store.copying import copy_store, may_be_replaced
from truegauge_tasks.store.database import Store, Transaction
from truegauge_tasks.store.models import AdoptedOrigin, ModelRecord
from truegauge_tasks.tracking.client import Tracker
from truegauge_tasks.tracking.copying import copy_project
from truegauge_tasks.tracking.processes import interpreter
from truegauge_tasks.versions import alias, checks, register, stored

_MLFLOW_SCHEMES = ("http:", "https:", "sqlite:", "postgresql", "mysql", "mssql")


@dataclass(frozen=True)
class Moved:
    rows: int
    versions: int
    runs: int  # that were copied in MLflow


def move(work: Workspace, store_url: str | None, mlflow_uri: str | None) -> Moved:
    if not store_url and not mlflow_uri:
        raise InputError("Say where to: --store postgresql://..., --mlflow https://..., or --python OLD=NEW.")
    if not work.has_store:
        raise InputError("This project has stored nothing yet, so there is nothing to move.")
    tracker = _new_tracker(work, mlflow_uri) if mlflow_uri else None
    store = _new_store(work, store_url) if store_url else None
    with work.store.lock("monitor"), work.store.lock("training"):
        with work.store.transaction() as db:
            count, versions, runs = rows.count(db), len(models.numbers(db)), 0
        if tracker is not None:
            runs = _copy_mlflow(work, tracker)
        if store is not None:
            with work.store.transaction() as old, store.transaction() as new:
                _check_unused(work, new)
                copy_store(old, new, work.progress)
    return Moved(count, versions, runs)


def move_python(work: Workspace, pair: str) -> Moved:
    """No version moves unless all of them give their recorded answers in the new interpreter."""
    old, _, new = pair.partition("=")
    if not old or not new:
        raise InputError(f"--python is {pair!r}.", "Give OLD=NEW: the paths of two interpreters.")
    old, new = os.path.normpath(Path(old).expanduser().absolute()), interpreter(new, Path.cwd())
    checks.check_trained(work)
    with work.store.lock("monitor"), work.store.lock("training"):
        with work.store.transaction() as db:
            records = {version: stored.record_of(work, version) for version in models.versions(db)}
        moved, in_use = [], set()
        for version, record in records.items():
            if record.origin.kind != "adopted":
                continue
            python = record.origin.python or sys.executable
            in_use.add(python)
            if python == old:
                moved.append(_in_interpreter(work, version, record, record.origin.but(python=new)))
        if not moved:
            raise InputError(f"No version runs in {old}.", f"In use: {', '.join(sorted(in_use)) or 'none'}.")
        with work.store.transaction() as db:
            for record in moved:
                models.update(db, record)
    return Moved(0, len(moved), 0)


def _in_interpreter(work: Workspace, version: int, record: ModelRecord, origin: AdoptedOrigin) -> ModelRecord:
    with work.store.transaction() as db:
        archive = models.file(db, record.key)
    assert archive is not None
    try:
        stored.load_adopted(work, version, record, origin, archive).host.describe()
    except (Unloadable, ModelDown) as error:
        raise InputError(f"Nothing was moved to {origin.python}. {error}") from None
    return record.but(origin=origin)


def _new_tracker(work: Workspace, uri: str) -> Tracker:
    if not uri.startswith(_MLFLOW_SCHEMES):
        raise InputError(f"--mlflow takes a server or a database, such as https://host, not {redact(uri)!r}.")
    if uri.rstrip("/") == work.tracker.uri.rstrip("/"):
        raise InputError(
            "The project uses that MLflow already.", "To copy from the old one, unset MLFLOW_TRACKING_URI."
        )
    return Tracker(work.project, uri)


def _new_store(work: Workspace, url: str) -> Store:
    store = Store(replace(work.project, settings=work.settings.updated(store={"url": url})))
    # Two spellings of one database would otherwise wait for each other.
    with work.store.lock("move"), store.lock("move", wait=False) as another:
        if not another:
            raise InputError(
                "The project uses that store already.", "To copy from the old one, put store.url back."
            )
    with store.transaction() as db:
        _check_unused(work, db)
    return store


def _check_unused(work: Workspace, db: Transaction) -> None:
    if not may_be_replaced(db):
        raise InputError(
            f"That database holds a project named {work.settings.name!r} that has been used there, so it is "
            "left alone.",
            "If it is this one, set store.url to it. Otherwise choose another.",
        )


def _copy_mlflow(work: Workspace, tracker: Tracker) -> int:
    register.register_drafts.fn(work)  # a draft names its run in the old one
    alias.sync(work)
    with work.store.transaction() as db:
        numbers = [number for number in models.numbers(db) if number]
        champion = decisions.state(db).serving
        record = models.get(db, champion) if champion else None
    if champion and record:
        alias.check_held(work, champion, record.key)
    return copy_project(work.tracker, tracker, max(numbers, default=0), work.progress)
