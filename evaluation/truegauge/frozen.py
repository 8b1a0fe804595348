"""Source code as it was at one moment, importable beside any other state of the same modules.

The copy is a package named after its digest. Python imports only from files, so this is the one place
where the library writes any: into a temporary folder of its own.
"""

import atexit
import hashlib
import io
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any, TypeVar
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

T = TypeVar("T")

PREFIX = "frozen_"

# The package's __init__.py. It needs nothing of truegauge, since it also runs inside MLflow.
_REDIRECT = '''\
"""A frozen copy of some modules. Their imports of one another stay within the copy."""

import builtins
import os
import sys
from importlib.machinery import PathFinder, SourceFileLoader

_COPIED = {name.removesuffix(".py") for name in os.listdir(__path__[0])}


def _import(name, globals=None, locals=None, fromlist=(), level=0):
    top = name.partition(".")[0]
    if level or top not in _COPIED:
        return builtins.__import__(name, globals, locals, fromlist, level)
    module = builtins.__import__(f"{__name__}.{name}", globals, locals, fromlist, 0)
    return module if fromlist else sys.modules[f"{__name__}.{top}"]


class _Loader(SourceFileLoader):
    def exec_module(self, module):
        module.__builtins__ = vars(builtins) | {"__import__": _import}
        super().exec_module(module)


class _Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if not name.startswith(f"{__name__}."):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is not None and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.origin)
        return spec


sys.meta_path.insert(0, _Finder)
'''

_installed: dict[str, "Code"] = {}


@dataclass(frozen=True)
class Code:
    package: str
    archive: bytes  # a zip of the package's files

    @classmethod
    def of(cls, files: dict[str, bytes]) -> "Code":
        """`files` are by their paths from where they are imported, such as team/features.py."""
        digest, content = hashlib.sha256(), io.BytesIO()
        with ZipFile(content, "w") as archive:
            for path, source in sorted((files | {"__init__.py": _REDIRECT.encode()}).items()):
                digest.update(f"{path}\0{len(source)}\0".encode() + source)
                archive.writestr(ZipInfo(path), source, ZIP_DEFLATED)
        return cls(PREFIX + digest.hexdigest()[:16], content.getvalue())

    @property
    def files(self) -> dict[str, bytes]:
        with ZipFile(io.BytesIO(self.archive)) as archive:
            return {path: archive.read(path) for path in archive.namelist()}

    def unpack(self, folder: Path) -> Path:
        with ZipFile(io.BytesIO(self.archive)) as archive:
            archive.extractall(folder / self.package)
        return folder / self.package

    def install(self) -> None:
        """Make the package importable in this process."""
        _installed[self.package] = self
        if self.package in sys.modules:
            return
        folder = tempfile.mkdtemp(prefix="truegauge-code-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        spec = spec_from_file_location(self.package, self.unpack(Path(folder)) / "__init__.py")
        assert spec is not None and spec.loader is not None
        sys.modules[self.package] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[self.package])


def installed(package: str) -> Code:
    return _installed[package]


def with_code(call: Callable[[], T]) -> Callable[[], T]:
    """A call that takes the installed copies along to whichever process runs it."""
    return partial(_second, _Installer(), call) if _installed else call


class _Installer:
    """Arguments are unpickled in order, so the code is there before the call that names it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _install, (tuple(_installed.values()),)


def _install(copies: tuple[Code, ...]) -> None:
    for code in copies:
        code.install()


def _second(installer: object, call: Callable[[], T]) -> T:
    return call()
