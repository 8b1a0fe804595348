"""The rows that a new model learns from, and whether they fit the project's past."""

import hashlib
from dataclasses import replace

import numpy as np

from truegauge.config.project import Settings
from truegauge.data.dataset import Dataset
from truegauge.data.schema import Schema
from truegauge.errors import InputError
from truegauge.retraining.state import State
from truegauge.retraining.timeline import Timeline
from truegauge.selection.outcome import Selection
from truegauge_tasks.store import batches, decisions, facts, models, rows, windows
from truegauge_tasks.store.database import Store


def timeline(store: Store, history: Dataset) -> tuple[Timeline, State]:
    """History and the labelled production rows, with the state of the policy at that same moment."""
    with store.transaction() as db:
        state, stops = decisions.state(db), windows.stops(db)
        start, production = batches.for_training(db, history.schema)
    if production is None or np.isnan(production.y).all():
        return Timeline.of(history), state
    numbers = np.searchsorted(stops, np.arange(start, start + len(production)), side="right") + 1
    joined = Timeline.of(history, production, numbers)
    if joined.dataset.times is None:
        return joined, state
    # Rows stay in the order of their windows, and validation wants their times ascending.
    in_order = replace(joined.dataset, times=np.sort(joined.dataset.times))
    return replace(joined, dataset=in_order), state


def changed_question(store: Store, schema: Schema) -> str | None:
    """How the target or the keys differ from the champion's. With production rows stored, they may not."""
    with store.transaction() as db:
        champion = decisions.state(db).champion
        record = models.get(db, champion.version) if champion else None
        stored = rows.count(db)
    if record is None:
        return None
    for setting in ("target", "task", "positive", "id", "time"):
        old, new = getattr(record.columns, setting), getattr(schema, setting)
        if str(old).casefold() != str(new).casefold():
            change = f"`{setting}` was {old!r} and is now {new!r}"
            if stored:
                raise InputError(
                    f"{change}, but {stored:,} production rows are stored under the old setting. "
                    "Restore it, or give the project another `name` to start afresh."
                )
            return change
    return None


def start_afresh(store: Store, change: str) -> None:
    with store.transaction() as db:
        facts.put(db, "policy", None)
        decisions.record(db, "baseline", f"{change}, so the new model is not compared with the champion.")


def inputs_digest(selection: Selection, settings: Settings) -> str:
    """Equal for two evaluations when the second has nothing new to register."""
    sections = settings.model_dump_json(
        include={"selection": True, "search": True, "validation": True},
        exclude={"validation": {"n_jobs", "dask"}},
    )
    digest = hashlib.sha256(f"{selection.dataset.digest()}{sections}".encode())
    if ":" in (candidate := selection.winner.name) or "." in candidate:
        # The code behind an import path can change while the settings do not.
        said = selection.out_of_sample
        digest.update(
            np.float32(said.predicted if said.probabilities is None else said.probabilities).tobytes()
        )
    return digest.hexdigest()[:16]
