"""Versions into the store and back."""

import math
import warnings
from contextlib import suppress
from dataclasses import replace
from uuid import uuid4

import numpy as np
import pandas as pd
import sklearn

from truegauge.arrays import Floats
from truegauge.data.dataset import Dataset
from truegauge.data.labels import read_labels, texts_of
from truegauge.data.schema import Schema
from truegauge.data.table import Notation
from truegauge.errors import InputError
from truegauge.frozen import Code, installed
from truegauge.lifecycle.policy.state import State
from truegauge.lifecycle.retraining.challenge import Challenger
from truegauge.models import saving
from truegauge.models.foreign import Foreign
from truegauge.models.logged import Logged
from truegauge.models.model import Model
from truegauge.models.predictor import Predictor
from truegauge.models.saving import Saved
from truegauge.models.version import Reference, Tested, Training, Version
from truegauge.monitoring.columns.drift import make_profile
from truegauge.selection.candidates import BUILT_IN, fit, is_learner
from truegauge.wording import number
from truegauge_tasks.errors import Unavailable, Unloadable
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.secrets import detail
from truegauge_tasks.sources.read import History
from truegauge_tasks.store import batches, blobs, decisions, facts, models
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.models import AdoptedOrigin, LoggedOrigin, ModelRecord, TrainedOrigin
from truegauge_tasks.versions import format_0001
from truegauge_tasks.versions.portability import fresh_process_error

_LABEL, _WINDOW = " label", " window"
_PROBE_ROWS = 500
# As a share of the spread of the original's answers. A forest grown anew differs by less.
_MOST_DIFFERENCE = 0.1


def dump(model: Model) -> Saved:
    try:
        return saving.save(model.pipeline)
    except Exception as error:  # a user's estimator may fail in any way
        raise InputError(
            f"{model.recipe.candidate} cannot be saved ({detail(error)}). Define its functions and classes "
            "at the top level of a module: a lambda or a nested function has no import path."
        ) from None


def save_draft(
    work: Workspace,
    challenger: Challenger,
    saved: Saved,
    *,
    run_id: str,
    history: History | tuple[str, ...],
    inputs: str | None = None,
    context: str | None = None,
) -> None:
    """Store a model that is yet to be registered. `history` is new rows, or the blobs of stored ones."""
    model, training, offer = challenger.model, challenger.training, challenger.offer
    learned = training.rows.using(model.schema.used)
    code = installed(model.recipe.code) if model.recipe.code else None
    if code is not None and not offer.blocked:
        offer = offer.but(blocked=fresh_process_error(model, saved, code, _probe_rows(learned)))
    origin = TrainedOrigin(
        recipe=model.recipe,
        context=context,
        offered_columns=_offered_columns(challenger),
        scikit_learn=sklearn.__version__,
        trusted_types=saved.types,
        pickled=saved.pickled,
    )
    record = ModelRecord(
        key=uuid4().hex,
        origin=origin,
        columns=model.schema,
        offer=offer,
        profile=make_profile(learned.plain, challenger.typical_predictions()),
        run_id=run_id,
        inputs=inputs,
        probe=answers(model, learned).tolist(),
    )
    with work.store.transaction() as db:
        if isinstance(history, History):
            history = blobs.put(db, blobs.parts(history_frame(history)))
        parts = {
            "history": history,
            "learned": blobs.put(db, blobs.parts(learned.to_frame().assign(**{_WINDOW: training.windows}))),
            "tested": blobs.put(db, blobs.parts(training.tested.to_frame()) if training.tested else ()),
            "origin": origin.model_copy(update={"code": blobs.put(db, [code.archive])[0] if code else None}),
        }
        models.add(db, record.model_copy(update=parts), file=saved.file)


def _offered_columns(challenger: Challenger) -> tuple[str, ...]:
    candidates = challenger.selection.candidates if challenger.selection else ()
    return next((each.recipe.columns for each in candidates if is_learner(each.recipe)), ())


def record_of(work: Workspace, version: int) -> ModelRecord:
    with work.store.transaction() as db:
        record = models.get(db, version)
    if record is None:
        raise Unloadable(f"Version {version} is not in this project's store.")
    return record


def code_of(db: Transaction, record: ModelRecord) -> Code | None:
    origin = record.origin
    if origin.kind != "trained" or origin.code is None or origin.recipe.code is None:
        return None
    return Code(origin.recipe.code, blobs.get(db, origin.code))


def predictor(work: Workspace, version: int) -> Predictor:
    if version not in work.predictors:
        record = record_of(work, version)
        match origin := record.origin:
            case LoggedOrigin():
                work.predictors[version] = Logged(
                    record.columns, origin.prediction, record.probabilities, origin.threshold
                )
            case AdoptedOrigin():
                work.predictors[version] = _load_adopted(work, version, record, origin)
            case TrainedOrigin():
                work.predictors[version] = _load(work, version, record, origin)
    return work.predictors[version]


def freeze_old_versions(work: Workspace, state: State) -> None:
    """A version from format 0001 gets its copy of the user's code when it is loaded, so load all in use."""
    for version in state.in_use:
        origin = record_of(work, version).origin
        if (
            origin.kind == "trained"
            and origin.format == 1
            and origin.recipe.candidate not in BUILT_IN
            and not origin.code
        ):
            with suppress(Unloadable):
                predictor(work, version)


def learned_rows(work: Workspace, record: ModelRecord) -> Dataset:
    with work.store.transaction() as db:
        return Dataset.from_frame(blobs.frame(db, record.learned), record.columns)


def with_evidence(work: Workspace, version: int) -> Version:
    """A version, with all that the gate needs of a champion."""
    model, record = predictor(work, version), record_of(work, version)
    if not isinstance(model, Model):
        if not record.reference:
            return Version(model)
        with work.store.transaction() as db:
            frame = blobs.frame(db, record.reference)
        labels = frame.pop(_LABEL).to_numpy(object)
        table = batches.from_frame(frame, Notation.of(record.columns))
        return Version(model, reference=Reference(table, labels))
    with work.store.transaction() as db:
        frame = blobs.frame(db, record.learned)
        tested = Tested.from_frame(blobs.frame(db, record.tested)) if record.tested else None
    learned = Dataset.from_frame(frame, record.columns)
    windows = frame[_WINDOW].to_numpy() if _WINDOW in frame else np.zeros(len(frame), np.intp)
    if record.origin.kind == "trained" and record.origin.format == 1 and not record.offer.card.through:
        tested = format_0001.kept_predictions(model, learned, work.settings)
    return Version(model, Training(model.recipe, learned, windows, tested))


def history(work: Workspace, record: ModelRecord, schema: Schema) -> History:
    """The rows of [data], as the `evaluate` that a version descends from read them."""
    with work.store.transaction() as db:
        frame = blobs.frame(db, record.history) if record.history else None
    if frame is None:  # production had every one of its rows, or it was adopted without any
        frame = pd.DataFrame(columns=[*schema.columns, _LABEL], dtype="str")
        if schema.time:
            frame[batches.TIME] = np.empty(0, float if schema.time_kind == "number" else "datetime64[us]")
    y = read_labels(frame.pop(_LABEL).to_numpy(object), schema)
    table = batches.from_frame(frame, Notation.of(record.columns))
    if record.columns.time != schema.time:
        table = replace(table, times=None)
    dataset = table.typed(schema, y.astype(np.intp) if schema.classes else y, spare=True)
    return History(replace(dataset, source_rows=np.arange(len(table))), table)


def history_frame(history: History) -> pd.DataFrame:
    labels = texts_of(history.dataset.y, history.dataset.schema)
    return batches.to_frame(history.table).assign(**{_LABEL: labels})


def _load(work: Workspace, version: int, record: ModelRecord, origin: TrainedOrigin) -> Model:
    """If its file no longer loads, or answers differently, it is fitted again."""
    with work.store.transaction() as db:
        file, code = models.file(db, record.key), code_of(db, record)
    if file is None:
        raise Unloadable(f"Version {version} is not in this project's store.")
    if code is not None:
        code.install()
    elif origin.format == 1:
        origin, file = format_0001.with_frozen_code(origin, file, work.project.folder)
    try:
        with warnings.catch_warnings(action="ignore"):
            model = Model(
                saving.load(file, origin.trusted_types, origin.pickled), record.columns, origin.recipe
            )
            # Any other candidate rests on libraries that may have been upgraded.
            plain = origin.recipe.candidate in BUILT_IN and not is_learner(origin.recipe)
            untouched = plain and origin.scikit_learn == sklearn.__version__
            if untouched or np.allclose(answers(model, learned_rows(work, record)), record.probe):
                if code is None and origin.recipe.code:
                    _save_again(work, record, origin, file)
                return model
        why = "its answers have changed"
    except Unavailable:
        raise
    except Exception as error:  # another release of any library in it may fail in any way
        why = detail(error)
    return _refit(work, version, record, origin, why)


def _load_adopted(work: Workspace, version: int, record: ModelRecord, origin: AdoptedOrigin) -> Foreign:
    """It has no recipe to be fitted again from, so one whose answers have changed does not serve."""
    from truegauge_tasks.tracking.loading import Loaded

    with work.store.transaction() as db:
        archive = models.file(db, record.key)
    if archive is None:
        raise Unloadable(f"Version {version} is not in this project's store.")
    model = Foreign(record.columns, origin.contract, Loaded(archive).ask, origin.threshold)
    try:
        if not record.learned:
            return model
        if np.allclose(answers(model, learned_rows(work, record)), record.probe, atol=1e-6):
            return model
        why = "its answers on stored rows have changed"
    except Unavailable:
        raise
    except Exception as error:  # its own code may fail in any way
        why = detail(error)
    raise Unloadable(
        f"Version {version} cannot be used as it was adopted ({why}). Restore the code and libraries that it "
        "had then, or adopt it again."
    )


def _refit(work: Workspace, version: int, record: ModelRecord, origin: TrainedOrigin, why: str) -> Model:
    # A refit that has failed would fail again, at the same cost, on every run.
    attempt = f"failed refit/{version}/{sklearn.__version__}/{origin.recipe.code}"
    with work.store.transaction() as db:
        failure = facts.get(db, attempt)
    if failure:
        raise Unloadable(failure)
    problem = f"Version {version} cannot be used as it was saved ({why})."
    way_out = "Restore the code and libraries that it was trained with"
    if origin.scikit_learn != sklearn.__version__:
        problem += f" That was with scikit-learn {origin.scikit_learn}, and this is {sklearn.__version__}."
        way_out = f"Install scikit-learn=={origin.scikit_learn}"
    way_out += ", or train a new model with: truegauge evaluate"
    rows = learned_rows(work, record)
    try:
        model = fit(origin.recipe, rows)
        file, types, pickled = dump(model)
    except Exception as error:
        raise Unloadable(f"{problem} Fitting it again failed ({detail(error)}). {way_out}") from None
    original, again = np.array(record.probe), answers(model, rows)
    difference = float(np.abs(again - original).mean())
    if difference > _MOST_DIFFERENCE * original.std(axis=0).mean() + 1e-9:
        failure = (
            f"{problem} Fitted again, its answers on stored rows differ by {number(difference)} on average, "
            f"so it does not serve. {way_out}"
        )
        with work.store.transaction() as db:
            facts.put(db, attempt, failure)
        raise Unloadable(failure)
    renewed = {
        "scikit_learn": sklearn.__version__,
        "trusted_types": types,
        "pickled": pickled,
    }
    refitted = f"{problem} It was fitted again from its recipe and rows, and scores as the original did."
    _save_again(
        work,
        record.but(probe=again.tolist()),
        origin.model_copy(update=renewed),
        file,
        refit=(version, refitted),
    )
    return model


def _save_again(
    work: Workspace,
    record: ModelRecord,
    origin: TrainedOrigin,
    file: bytes,
    refit: tuple[int, str] | None = None,
) -> None:
    with work.store.transaction() as db:
        if origin.recipe.code:
            [digest] = blobs.put(db, [installed(origin.recipe.code).archive])
            origin = origin.model_copy(update={"code": digest})
        models.update(db, record.but(origin=origin), file=file)
        if refit is not None:
            decisions.record(db, "refit", refit[1], refit[0], alert=True)


def _probe_rows(rows: Dataset) -> Dataset:
    step = math.ceil(len(rows) / _PROBE_ROWS)
    return rows.take(slice(None, None, step))


def answers(model: Model | Foreign, rows: Dataset) -> Floats:
    return np.asarray(model.predict(_probe_rows(rows)).outputs, float)
