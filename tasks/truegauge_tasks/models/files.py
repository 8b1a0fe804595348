"""A fitted model as a skops file, and back. No type is loaded that training did not produce."""

import warnings
from uuid import uuid4

import numpy as np
import sklearn
import skops.io

from truegauge.arrays import Floats
from truegauge.data.dataset import Dataset
from truegauge.errors import InputError
from truegauge.metrics.predictions import Predictions
from truegauge.monitoring.drift import make_profile
from truegauge.result import number
from truegauge.retraining.state import Offer
from truegauge.selection.model import Model, fit
from truegauge_tasks.errors import Unavailable, Unloadable, detail
from truegauge_tasks.store import decisions, facts, models
from truegauge_tasks.store.database import Store
from truegauge_tasks.store.models import History, ModelRecord
from truegauge_tasks.store.parquet import pack, unpack

_PROBE_ROWS = 500
# As a share of the spread of the original's answers. A forest grown anew differs by less.
_MOST_DIFFERENCE = 0.1


def dump(model: Model) -> tuple[bytes, tuple[str, ...]]:
    """The file, and the types in it that skops does not trust by itself."""
    try:
        file = skops.io.dumps(model.pipeline, compression=8)
        types = tuple(skops.io.get_untrusted_types(data=file))
        skops.io.loads(file, trusted=list(types))
    except Exception as error:  # a user's estimator may fail in any way
        raise InputError(
            f"{model.recipe.candidate} cannot be saved ({detail(error)}). Define its functions and classes "
            "at the top level of a module: a lambda or a nested function has no import path."
        ) from None
    return file, types


def save_draft(
    store: Store,
    model: Model,
    dumped: tuple[bytes, tuple[str, ...]],
    rows: Dataset,
    *,
    offer: Offer,
    typical: Predictions,
    run_id: str,
    history: History | int,
    inputs: str | None = None,
) -> None:
    """Drift is measured against `typical`. A number for `history` is how many of `rows` are of [data]."""
    key = uuid4().hex
    record = ModelRecord(
        key=key,
        history=History(key, history) if isinstance(history, int) else history,
        columns=model.schema,
        recipe=model.recipe,
        offer=offer,
        profile=make_profile(rows.X, typical),
        run_id=run_id,
        inputs=inputs,
        scikit_learn=sklearn.__version__,
        trusted_types=dumped[1],
        probe=_answers(model, rows).tolist(),
    )
    with store.transaction() as db:
        models.add_draft(db, record, dumped[0], pack(rows.to_frame()))


def load(store: Store, version: int) -> tuple[Model, ModelRecord]:
    """The model. If its file no longer loads, or answers differently, it is fitted again."""
    with store.transaction() as db:
        record = models.get(db, version)
        file = models.content(db, record.key, "file") if record else None
    if record is None or file is None:
        raise Unloadable(f"Version {version} is not in this project's store.")
    try:
        with warnings.catch_warnings(action="ignore"):
            pipeline = skops.io.loads(file, trusted=list(record.trusted_types))
            model = Model(pipeline, record.columns, record.recipe)
            if record.scikit_learn == sklearn.__version__:
                return model, record
            if np.allclose(_answers(model, _training_rows(store, record)), record.probe):
                return model, record
        why = "its answers have changed"
    except Unavailable:
        raise
    except Exception as error:  # another release of any library in it may fail in any way
        why = detail(error)
    # A refit that has failed would fail again, at the same cost, on every run.
    attempt = f"failed refit/{version}/{sklearn.__version__}"
    with store.transaction() as db:
        if failure := facts.get(db, attempt):
            raise Unloadable(failure)
    return _refit(store, version, record, why, attempt), record


def _refit(store: Store, version: int, record: ModelRecord, why: str, attempt: str) -> Model:
    problem = (
        f"Version {version} was saved with scikit-learn {record.scikit_learn} and cannot be used with "
        f"{sklearn.__version__} ({why})."
    )
    way_out = f"Install scikit-learn=={record.scikit_learn}, or train a new model with: truegauge evaluate"
    rows = _training_rows(store, record)
    try:
        model = fit(record.recipe, rows)
        file, types = dump(model)
    except Exception as error:
        raise Unloadable(f"{problem} Fitting it again failed ({detail(error)}). {way_out}") from None
    original = np.array(record.probe)
    difference = float(np.abs(_answers(model, rows) - original).mean())
    if difference > _MOST_DIFFERENCE * original.std(axis=0).mean() + 1e-9:
        failure = (
            f"{problem} Fitted again, its answers on stored rows differ by {number(difference)} on average, "
            f"so it does not serve. {way_out}"
        )
        with store.transaction() as db:
            facts.put(db, attempt, failure)
        raise Unloadable(failure)
    refitted = f"{problem} It was fitted again from its recipe and rows, and scores as the original did."
    renewed = record.model_copy(update={"scikit_learn": sklearn.__version__, "trusted_types": types})
    with store.transaction() as db:
        models.update(db, renewed, file=file)
        decisions.record(db, "refit", refitted, version, alert=True)
    return model


def history(store: Store, record: ModelRecord) -> Dataset:
    """The rows of [data], as the `evaluate` that this model descends from read them."""
    return _training_rows(store, record, record.history.key).take(slice(record.history.rows))


def _training_rows(store: Store, record: ModelRecord, key: str | None = None) -> Dataset:
    with store.transaction() as db:
        content = models.content(db, key or record.key, "training_rows")
    assert content is not None  # retention keeps all that a model with a file needs
    return Dataset.from_frame(unpack(content), record.columns)


def _answers(model: Model, rows: Dataset) -> Floats:
    said = model.predict(rows.take(slice(None, None, -(-len(rows) // _PROBE_ROWS))))
    return said.predicted[:, None].astype(float) if said.probabilities is None else said.probabilities
