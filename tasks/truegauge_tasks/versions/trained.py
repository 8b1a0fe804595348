"""Saves a model that was trained here, and loads it only if it still answers as it did."""

import json
import subprocess
import sys
import sysconfig
import tempfile
import warnings
from pathlib import Path
from uuid import uuid4

import numpy as np
import sklearn

import truegauge
from truegauge.data.dataset import Dataset
from truegauge.errors import InputError
from truegauge.frozen import Code, installed
from truegauge.lifecycle.retraining.challenge import TrainedModel
from truegauge.lifecycle.retraining.choice import Choice
from truegauge.models import saving
from truegauge.models.model import Model
from truegauge.models.saving import Saved
from truegauge.models.serving import describe
from truegauge.selection.candidates import BUILT_IN, is_learner
from truegauge_tasks.errors import Outdated, Unavailable
from truegauge_tasks.freezing import holds_libraries
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.secrets import detail
from truegauge_tasks.sources.read import TrainingTable
from truegauge_tasks.store import blobs, models
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.models import ModelRecord, TrainedOrigin
from truegauge_tasks.versions.builder import WINDOW, VersionBuilder, probe, probe_rows

_SCRIPT = """\
import json, sys
job = json.load(open("job.json"))
sys.path[:] = job["path"]
import numpy, pandas
from truegauge.data.dataset import Dataset
from truegauge.models.serving import restore
model = restore(open("model", "rb").read(), job["description"])
X = pandas.read_parquet("rows.parquet")
predictions = model.predict(Dataset(model.schema, X, numpy.zeros(len(X))))
numpy.save("outputs.npy", predictions.outputs)
"""
_WHAT_ESCAPES = (
    "A copy of its code cannot follow importlib.import_module, paths that count from the working folder, "
    "or globals that fitting sets."
)


def dump(model: Model) -> Saved:
    try:
        return saving.save(model.pipeline)
    except Exception as error:  # a user's estimator may fail in any way
        raise InputError(
            f"{model.recipe.candidate} cannot be saved ({detail(error)}).",
            "Define its functions and classes at the top level of a module: a lambda or a nested function "
            "has no import path.",
        ) from None


def with_stored_code(db: Transaction, origin: TrainedOrigin) -> TrainedOrigin:
    """Stores the user's frozen code, if any, and returns the origin that names its blob."""
    if origin.recipe.code is None:
        return origin
    [digest] = blobs.put(db, [installed(origin.recipe.code).archive])
    return origin.but(code=digest)


def save_draft(
    work: Workspace,
    challenger: TrainedModel,
    saved: Saved,
    *,
    run_id: str,
    history: TrainingTable | tuple[str, ...],
    inputs: str | None = None,
    context: str | None = None,
) -> None:
    """Store a model that is yet to be registered. `history` is new rows, or the blobs of stored ones."""
    model, training, offer = challenger.model, challenger.training, challenger.offer
    learned = training.rows.using(model.schema.used)
    if model.recipe.code and not offer.blocked:
        code = installed(model.recipe.code)
        offer = offer.but(blocked=fresh_process_error(model, saved, code, probe_rows(learned)))
    origin = TrainedOrigin(
        recipe=model.recipe,
        scikit_learn=sklearn.__version__,
        trusted_types=saved.types,
        pickled=saved.pickled,
        context=context,
        offered_columns=_offered_columns(challenger),
        choice=Choice.of(challenger.selection) if challenger.selection else None,
    )
    builder = VersionBuilder(
        ModelRecord(
            key=uuid4().hex, origin=origin, columns=model.schema, offer=offer, run_id=run_id, inputs=inputs
        )
    )
    builder.add_usual_rows(learned, challenger.typical_predictions())
    builder.frames["learned"][WINDOW] = training.windows
    builder.add_probe(model, learned)
    if training.tested:
        builder.frames["tested"] = training.tested.to_frame()
    if isinstance(history, TrainingTable):
        builder.add_raw_rows("history", history)
    else:
        builder.record = builder.record.but(history=history)
    with work.store.transaction() as db:
        record = builder.store(db).but(origin=with_stored_code(db, origin))
        models.add(db, record, file=saved.file)


def _offered_columns(challenger: TrainedModel) -> tuple[str, ...]:
    candidates = challenger.selection.candidates if challenger.selection else ()
    return next((each.recipe.columns for each in candidates if is_learner(each.recipe)), ())


def load(work: Workspace, version: int, record: ModelRecord, origin: TrainedOrigin, file: bytes) -> Model:
    """The user's frozen code must be installed first."""
    try:
        with warnings.catch_warnings(action="ignore"):
            pipeline = saving.load(file, origin.trusted_types, origin.pickled)
            model = Model(pipeline, record.columns, origin.recipe)
            if _has_same_libraries(origin):
                return model
            with work.store.transaction() as db:
                rows = models.learned_rows(db, record)
            if np.allclose(probe(model, rows, record.probe_at), record.probe):
                return model
        why = "its answers have changed"
    except Unavailable:
        raise
    except Exception as error:  # another release of any library in it may fail in any way
        why = detail(error)
    problem = f"Version {version} cannot be used as it was saved ({why})."
    if origin.scikit_learn != sklearn.__version__:
        problem += f" That was with scikit-learn {origin.scikit_learn}, and this is {sklearn.__version__}."
    raise Outdated(problem)


def _has_same_libraries(origin: TrainedOrigin) -> bool:
    """That is known only of a model that rests on scikit-learn alone."""
    plain = origin.recipe.candidate in BUILT_IN and not is_learner(origin.recipe)
    return plain and origin.scikit_learn == sklearn.__version__


def fresh_process_error(model: Model, saved: Saved, code: Code, rows: Dataset) -> str | None:
    """What goes wrong, if anything, in a process that has only the frozen copy of the user's code."""
    here = model.predict(rows).outputs
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        code.unpack(folder)
        rows.X.to_parquet(folder / "rows.parquet")
        (folder / "model").write_bytes(saved.file)
        description = describe(model.schema, model.recipe, saved.types, saved.pickled)
        job = {"path": [name, *_library_folders()], "description": description}
        (folder / "job.json").write_text(json.dumps(job))
        done = subprocess.run(
            [sys.executable, "-P", "-c", _SCRIPT], cwd=folder, capture_output=True, text=True
        )
        if done.returncode:
            error = detail(done.stderr.strip().rpartition("\n")[2].replace(f"{code.package}.", ""))
            return f"It fails away from the project's folder ({error}). {_WHAT_ESCAPES}"
        there = np.load(folder / "outputs.npy")
    if np.allclose(here, there, equal_nan=True):
        return None
    difference = np.abs(here - there).max()
    return f"It answers differently in a fresh process, by up to {difference:.3g}. {_WHAT_ESCAPES}"


def _library_folders() -> list[str]:
    standard = sysconfig.get_path("stdlib")
    folders = [
        entry for entry in sys.path if entry and (entry.startswith(standard) or holds_libraries(Path(entry)))
    ]
    return [*folders, str(Path(truegauge.__file__).parents[1])]
