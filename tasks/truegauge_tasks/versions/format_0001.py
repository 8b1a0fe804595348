"""What a store of format 0001 lacks, and only a source file or a loaded model can supply."""

import io
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from zipfile import ZIP_DEFLATED, ZipFile, is_zipfile

import numpy as np
import pandas as pd
from sklearn.base import clone

from truegauge.arrays import Array, Floats
from truegauge.config.project import Settings
from truegauge.data.columns import match_columns, name_key
from truegauge.data.dataset import Dataset
from truegauge.data.identity import copies_before
from truegauge.data.schema import Schema
from truegauge.data.text import as_text
from truegauge.errors import InputError
from truegauge.frozen import Code, installed
from truegauge.lifecycle.retraining.fits import Fits
from truegauge.lifecycle.retraining.timeline import Timeline
from truegauge.lifecycle.retraining.trainer import Trainer
from truegauge.models.model import Model
from truegauge.models.saving import Saved
from truegauge.models.version import Tested
from truegauge.selection.candidates import BUILT_IN, fit
from truegauge_tasks.freezing import top_modules, with_frozen_code
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.store import decisions, models
from truegauge_tasks.store.models import ModelRecord, TrainedOrigin
from truegauge_tasks.store.sources import Mark
from truegauge_tasks.versions import trained
from truegauge_tasks.versions.trained import Outdated

_CELLS_KEPT_AS_TEXT = 1_000_000
_LONG_DECIMAL = r"-?\d{1,6}\.\d{4}"


def row_keys(
    cells: pd.DataFrame, target: str, carried: Sequence[str], source: str, mark: Mark
) -> Iterator[Array]:
    """The keys that rows without an id may be stored under. They were made of the cells' spelling."""
    recorded = json.loads(mark.format_0001 or "null")
    left_out = match_columns(cells.columns, [target, *(carried if recorded is None else recorded)]).values()
    cells = cells.drop(columns=list(left_out))
    spellings = [cells]
    if cells.size > _CELLS_KEPT_AS_TEXT / 2:  # in a large file, long decimals were read as floats
        spellings.append(cells.apply(_as_floats))
    for spelled in spellings:
        hashes = np.zeros(len(cells), np.uint64)
        for name in sorted(spelled.columns, key=name_key):
            text = as_text(spelled[name]).fillna("").to_numpy(object)
            hashes = hashes * np.uint64(1_000_003) + pd.util.hash_array(text)
        copies = zip(hashes.tolist(), copies_before(hashes).tolist(), strict=True)
        yield np.array([f"{source}-{value:x}-{copy}" for value, copy in copies], object)


def _as_floats(column: pd.Series) -> pd.Series:
    if column.dtype == "str" and column.str.match(_LONG_DECIMAL).mean() > 0.4:
        with suppress(ValueError):
            return column.replace("", np.nan).astype(float)
    return column


def lines_read(keys: Array, y: Floats, schema: Schema, mark: Mark) -> int:
    """How many of the first lines of a file of labels are those that were read then."""
    if schema.classes:
        labels = np.array([*schema.classes, None], object)[np.nan_to_num(y, nan=-1).astype(np.intp)]
    else:
        labels = np.array([repr(value) if value == value else None for value in y.tolist()], object)
    hashes = pd.util.hash_pandas_object(pd.DataFrame({"key": keys, "label": labels}, dtype=object)).to_numpy()
    return mark.rows if str(hashes[: mark.rows].sum()) == mark.format_0001 else 0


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
    renamed = io.BytesIO()
    with ZipFile(io.BytesIO(file)) as old, ZipFile(renamed, "w", ZIP_DEFLATED) as new:
        for name in old.namelist():
            content = old.read(name)
            if name == "schema.json":
                pattern = rf'("(?:__module__|module_path)": ")(?={copied})'
                content = re.sub(pattern, rf"\g<1>{code.package}.", content.decode()).encode()
            new.writestr(name, content)
    types = [f"{code.package}.{name}" if re.match(copied, name) else name for name in types]
    return Saved(renamed.getvalue(), tuple(types))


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
