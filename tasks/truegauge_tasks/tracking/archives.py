"""An MLflow model's folder as one zip, and the packages that it says it needs."""

import io
import re
import shlex
from collections.abc import Mapping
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


def brings_code(archive: bytes) -> bool:
    with ZipFile(io.BytesIO(archive)) as files:
        return any(name.startswith("code/") for name in files.namelist())


def requirements(archive: bytes) -> list[Requirement]:
    """Those that apply here. A line that names a file or an index says nothing that can be checked."""
    found = []
    for line in _text(archive, "requirements.txt").splitlines():
        try:
            found.append(Requirement(line.partition(" #")[0]))
        except InvalidRequirement:
            continue
    return [each for each in found if each.marker is None or each.marker.evaluate()]


def package_names(archive: bytes) -> list[str]:
    """Those whose versions `check_requirements` asks for."""
    return [*(canonicalize_name(each.name) for each in _needs(archive)), *_OTHER_NAMES.values()]


def check_requirements(archive: bytes, installed: Mapping[str, str], *, ignore: bool) -> list[str]:
    """Refuses what is missing, or another minor release of the library that fitted it. Returns notes."""
    serious: list[str] = []
    lesser: list[str] = []
    for wanted in _needs(archive):
        name = canonicalize_name(wanted.name)
        here = installed.get(name) or installed.get(_OTHER_NAMES.get(name, name))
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
            f"{own_environment(archive)} Or go on all the same with --ignore-requirements.",
        )
    others = serious + lesser
    return [f"The model was saved with {', '.join(others)}."] if others else []


def own_environment(archive: bytes) -> str:
    """A remedy with the commands that make an environment for the model."""
    needs = {canonicalize_name(each.name): str(each) for each in _needs(archive)}
    packages = {"mlflow": "mlflow", "pyarrow": "pyarrow"} | needs
    python = re.search(r"python_version: '?(\d+\.\d+)", _text(archive, "MLmodel"))
    return (
        "Run it where it was made, with --python PATH. To make such an environment: "
        f"`python{python[1] if python else 3} -m venv model-env && "
        f"model-env/bin/pip install {shlex.join(packages.values())}`, and add --python model-env/bin/python."
    )


def _needs(archive: bytes) -> list[Requirement]:
    """Its requirements, and the release of scikit-learn that pickled it, which those may leave open."""
    listed = requirements(archive)
    pickled_by = re.search(r"sklearn_version: '?(\d[\w.]*)", _text(archive, "MLmodel"))
    if pickled_by is None or any(str(each).startswith("scikit-learn==") for each in listed):
        return listed
    return [*listed, Requirement(f"scikit-learn=={pickled_by[1]}")]


def _text(archive: bytes, name: str) -> str:
    with ZipFile(io.BytesIO(archive)) as files:
        return files.read(name).decode() if name in files.namelist() else ""
