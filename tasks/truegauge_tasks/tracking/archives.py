"""An MLflow model's folder as one zip, and the packages that it says it needs."""

import io
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from truegauge.errors import InputError

_FIT_THE_MODEL = ("scikit-learn", "lightgbm", "xgboost", "catboost")
_OTHER_NAMES = {"xgboost": "xgboost-cpu", "xgboost-cpu": "xgboost", "mlflow": "mlflow-skinny"}


def zipped(folder: Path) -> bytes:
    """The same files give the same bytes."""
    content = io.BytesIO()
    with ZipFile(content, "w") as archive:
        for file in sorted(folder.rglob("*")):
            if file.is_file() and file.name != "registered_model_meta" and "__pycache__" not in file.parts:
                entry = ZipInfo(file.relative_to(folder).as_posix())
                archive.writestr(entry, file.read_bytes(), ZIP_DEFLATED)
    return content.getvalue()


def unzip(archive: bytes, folder: Path) -> Path:
    with ZipFile(io.BytesIO(archive)) as files:
        files.extractall(folder)
    return folder


def requirements(archive: bytes) -> list[Requirement]:
    """Those that apply here. A line that names a file or an index says nothing that can be checked."""
    with ZipFile(io.BytesIO(archive)) as files:
        text = files.read("requirements.txt").decode() if "requirements.txt" in files.namelist() else ""
    found = []
    for line in text.splitlines():
        try:
            found.append(Requirement(line.partition(" #")[0]))
        except InvalidRequirement:
            continue
    return [each for each in found if each.marker is None or each.marker.evaluate()]


def check_requirements(archive: bytes, *, ignore: bool) -> list[str]:
    """Refuses what is missing, or another minor release of the library that fitted it. Returns notes."""
    serious: list[str] = []
    lesser: list[str] = []
    for wanted in requirements(archive):
        name = canonicalize_name(wanted.name)
        here = _installed(name) or _installed(_OTHER_NAMES.get(name, name))
        if here is None:
            serious.append(f"{wanted} (not installed)")
        elif not wanted.specifier.contains(here, prereleases=True):
            pins = [each.version for each in wanted.specifier if each.operator == "=="]
            near = any(pin.split(".")[:2] == [*map(str, Version(here).release[:2])] for pin in pins)
            if name.removesuffix("-cpu") in _FIT_THE_MODEL and not near:
                serious.append(f"{wanted} (this is {here})")
            else:
                lesser.append(f"{wanted} (this is {here})")
    if serious and not ignore:
        raise InputError(
            f"The model needs {', '.join(serious)}, or it may fail or answer differently.",
            "Install what it needs, or go on all the same with --ignore-requirements.",
        )
    others = serious + lesser
    return [f"The model was saved with {', '.join(others)}."] if others else []


def _installed(name: str) -> str | None:
    try:
        return version(name)
    except PackageNotFoundError:
        return None
