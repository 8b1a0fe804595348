"""A fitted model as bytes. With skops, no type is loaded that training did not produce."""

import io
import pickle
from collections.abc import Sequence
from typing import Any, NamedTuple

import skops.io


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
    return pickle.loads(file) if pickled else skops.io.loads(file, trusted=list(types))


class _Listing(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.types: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        self.types.add(f"{type(value).__module__}.{type(value).__qualname__}")
        return NotImplemented
