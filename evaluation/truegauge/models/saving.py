"""A fitted model as bytes. With skops, no type is loaded that training did not produce."""

import io
import pickle
import re
from collections.abc import Sequence
from typing import Any, NamedTuple
from zipfile import ZIP_DEFLATED, ZipFile

import skops.io

# A stored model may name these, so they must be copied along with this module.
from truegauge.models.learners import blend, boosting, encoder, forest, kernel, naive, quantile, trend  # noqa: F401

_HOME = __name__.removesuffix("models.saving")


class Saved(NamedTuple):
    file: bytes
    types: tuple[str, ...]  # in it, beyond those that skops trusts by itself
    pickled: bool = False


def save(pipeline: Any) -> Saved:
    """Some libraries' models can only be pickled."""
    try:
        file = skops.io.dumps(pipeline, compression=8)
        types = tuple(skops.io.get_untrusted_types(data=file))
        skops.io.loads(file, trusted=list(types))
    except Exception:  # a user's estimator may fail in any way
        content = io.BytesIO()
        pickler = _Listing(content)
        pickler.dump(pipeline)
        return Saved(content.getvalue(), tuple(sorted(pickler.types)), pickled=True)
    return Saved(file, types)


def load(file: bytes, types: Sequence[str], pickled: bool) -> Any:
    if pickled:
        return pickle.loads(file)
    if _HOME != "truegauge.":
        # Inside MLflow, our own estimators come from the copy of this code that travels with the model.
        file = with_modules_moved(file, r"truegauge\.", _HOME)
        types = [*(_HOME + name.removeprefix("truegauge.") for name in types), *types]
    return skops.io.loads(file, trusted=list(types))


def with_modules_moved(file: bytes, pattern: str, prefix: str) -> bytes:
    """A skops file in which `prefix` replaces the start of each module's name that `pattern` matches."""
    content = io.BytesIO()
    with ZipFile(io.BytesIO(file)) as old, ZipFile(content, "w", ZIP_DEFLATED) as new:
        for name in old.namelist():
            part = old.read(name)
            if name == "schema.json":
                part = re.sub(
                    rf'("(?:__module__|module_path)": "){pattern}', rf"\g<1>{prefix}", part.decode()
                ).encode()
            new.writestr(name, part)
    return content.getvalue()


class _Listing(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.types: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        self.types.add(f"{type(value).__module__}.{type(value).__qualname__}")
        return NotImplemented
