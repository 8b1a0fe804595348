"""constraints.txt holds the tested versions, and dev.py installs them."""

import importlib.util
import re
import shutil
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
LINES = [line for line in (ROOT / "constraints.txt").read_text().splitlines() if not line.startswith("#")]


def applies(requirement, machine):
    return requirement.marker is None or requirement.marker.evaluate(machine)


def test_the_lock_has_only_names_versions_and_markers():
    assert len(LINES) > 100
    assert [line for line in LINES if not re.fullmatch(r"[a-z0-9-]+==[\w.]+( ; [^/]+)?", line)] == []


@pytest.mark.parametrize("system", ["linux", "darwin", "win32"])
@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13", "3.14"])
def test_each_dependency_has_one_version_within_its_range(python, system):
    machine = {"python_version": python, "python_full_version": f"{python}.5", "sys_platform": system}
    pins = [pin for pin in map(Requirement, LINES) if applies(pin, machine)]
    versions = {pin.name: str(pin.specifier).removeprefix("==") for pin in pins}
    assert len(versions) == len(pins)

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [lines for name, lines in project["optional-dependencies"].items() if name != "benchmarks"]
    for lines in (project["dependencies"], *extras):
        for needed in map(Requirement, lines):
            if needed.name != project["name"] and applies(needed, machine):
                version = versions.get(canonicalize_name(needed.name))
                assert version and version in needed.specifier, f"{needed}: run python3 dev.py lock"


@pytest.mark.parametrize("changed", ["constraints.txt", "pyproject.toml"])
def test_dev_installs_the_lock_again_only_after_a_change(changed, tmp_path):
    for name in ("dev.py", "constraints.txt", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    spec = importlib.util.spec_from_file_location("dev", tmp_path / "dev.py")
    dev = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(dev)
    commands = []
    dev.create = lambda environment: environment.mkdir(exist_ok=True)
    dev.run = lambda *command: commands.append(" ".join(command))

    dev.install(".")
    dev.install(".")
    [command] = commands
    assert "--constraint constraints.txt" in command

    with (tmp_path / changed).open("a") as file:
        file.write("# changed\n")
    dev.install(".")
    assert commands == [command, command]
