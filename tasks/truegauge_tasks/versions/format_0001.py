"""What a store of format 0001 lacks, and only a loaded model can supply."""

import io
import re
from collections.abc import Sequence
from contextlib import suppress
from zipfile import is_zipfile

import numpy as np
from sklearn.base import clone

from truegauge.config.project import Settings
from truegauge.data.dataset import Dataset
from truegauge.errors import InputError
from truegauge.frozen import Code, installed
from truegauge.lifecycle.retraining.fits import Fits
from truegauge.lifecycle.retraining.timeline import Timeline
from truegauge.lifecycle.retraining.trainer import Trainer
from truegauge.models.model import Model
from truegauge.models.saving import Saved, with_modules_moved
from truegauge.models.version import Tested
from truegauge.selection.building import fit
from truegauge.selection.candidates import BUILT_IN
from truegauge_tasks.errors import Outdated
from truegauge_tasks.freezing import top_modules, with_frozen_code
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.store import decisions, models
from truegauge_tasks.store.models import ModelRecord, TrainedOrigin
from truegauge_tasks.versions import trained


def freeze_code(work: Workspace, wanted: int) -> None:
    """Gives that version, and all in use, a copy of the user's code, before the user edits it."""
    with work.store.transaction() as db:
        records = {version: models.get(db, version) for version in {wanted, *decisions.state(db).in_use}}
    for version, record in records.items():
        if record and (origin := _origin(record)) and not origin.code:
            with suppress(InputError, Outdated):  # it has been edited already, which loading will report
                _freeze(work, version, record, origin)


def _origin(record: ModelRecord) -> TrainedOrigin | None:
    """None unless it was trained in this format."""
    origin = record.origin
    return origin if isinstance(origin, TrainedOrigin) and origin.format == 1 else None


def _freeze(work: Workspace, version: int, record: ModelRecord, origin: TrainedOrigin) -> None:
    recipe = with_frozen_code(origin.recipe, work.project.folder)
    if recipe.code is None:
        return
    with work.store.transaction() as db:
        file = models.file(db, record.key)
    if file is None or not is_zipfile(io.BytesIO(file)):
        return
    saved = _pointed_at(installed(recipe.code), file, origin.trusted_types)
    origin = origin.but(recipe=recipe, trusted_types=saved.types)
    trained.load(work, version, record, origin, saved.file)
    with work.store.transaction() as db:
        models.update(db, record.but(origin=trained.with_stored_code(db, origin)), file=saved.file)


def _pointed_at(code: Code, file: bytes, types: Sequence[str]) -> Saved:
    """The same model, whose file names the frozen copy in place of the user's modules."""
    copied = rf"(?:{'|'.join(map(re.escape, top_modules(code)))})\b"
    file = with_modules_moved(file, f"(?={copied})", f"{code.package}.")
    types = [f"{code.package}.{name}" if re.match(copied, name) else name for name in types]
    return Saved(file, tuple(types))


def missing_tests(record: ModelRecord, model: Model, learned: Dataset, settings: Settings) -> Tested | None:
    """What this format did not keep: a pipeline's predictions of its own rows, fold by fold."""
    if _origin(record) is None or record.offer.card.through:
        return None
    recipe = model.recipe
    if recipe.candidate not in BUILT_IN:  # the function that made the pipeline may have been edited
        try:
            own: dict[str, object] = {"estimator": clone(model.pipeline), "params": {}, "calibration": None}
            recipe = recipe.model_copy(update=own)
        except AttributeError:  # an older scikit-learn saved it without a parameter that this one has
            if not _recipe_still_makes(model, learned):
                return None
    return Trainer(recipe, Timeline.of(learned), settings, Fits()).test_on_history()


def _recipe_still_makes(model: Model, learned: Dataset) -> bool:
    """Whether the user's function still makes this model, and so has not been edited."""
    then = model.predict(learned).outputs
    now = fit(model.recipe, learned).predict(learned).outputs
    return bool(np.abs(now - then).mean() <= 0.01 * then.std(axis=0).mean())
