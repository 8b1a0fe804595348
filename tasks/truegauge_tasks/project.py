"""A project on disk: its settings, its folder, and where its state lives."""

import os
import re
import sys
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from truegauge.config.project import Settings
from truegauge.errors import InputError
from truegauge_tasks.secrets import variables_read

FILE_NAME = "truegauge.toml"
MONITOR_PAGE = "monitor.html"


@dataclass(frozen=True)
class Project:
    settings: Settings
    file: Path  # need not exist, when all settings came from flags

    @property
    def folder(self) -> Path:
        return self.file.parent

    @property
    def state(self) -> Path:
        return self.folder / ".truegauge"

    @property
    def read_only(self) -> bool:
        return not os.access(self.state if self.state.is_dir() else self.folder, os.W_OK)

    @property
    def store_file(self) -> Path:
        return self.state / f"{self.settings.name}.store.db"

    def report(self, name: str) -> Path:
        return self.state / "reports" / name

    def write_report(self, name: str, page: str) -> Path:
        return write_whole(self.report(name), page)


def write_whole(path: Path, page: str) -> Path:
    """Or not at all, since a browser may have it open."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.write_text(page, encoding="utf-8")
    return draft.replace(path)


def load_project(config: str | Path | None, *, required: bool = True) -> Project:
    """Read the project file at `config`, or in the current folder."""
    file = _locate(config)
    # Import paths in the settings may name modules that lie beside the project file.
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    if not file.is_file():
        if required or config:
            raise InputError(
                f"No project file at {file}. Write one with: truegauge init DATA --target COLUMN"
            )
        return Project(Settings(), file)
    try:
        values = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        return Project(Settings.parse(**_with_environment(values)), file)
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, InputError) as error:
        raise InputError(f"{file.name}: {error}") from None


def load_alerts(config: str | Path) -> Project:
    """Only the name and [alerts], as far as they can be read from a project file that has a fault."""
    file, settings = _locate(config), Settings()
    for key, lines in {"name": r"^name *=.*", "alerts": r"^\[alerts\].*(\n(?!\[).*)*"}.items():
        with suppress(OSError, ValueError):
            if found := re.search(lines, file.read_text("utf-8-sig", "replace"), re.MULTILINE):
                settings = settings.updated(**{key: _with_environment(tomllib.loads(found[0])[key])})
    return Project(settings, file)


def _locate(config: str | Path | None) -> Path:
    file = Path(config or FILE_NAME).resolve()
    return file / FILE_NAME if file.is_dir() else file


def _with_environment(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_environment(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_environment(item) for item in value]
    if isinstance(value, str):
        return re.sub(r"\$\{(\w+)\}", lambda match: _variable(match[1]), value)
    return value


def _variable(name: str) -> str:
    if name not in os.environ:
        raise InputError(f"${{{name}}} is used, but the environment variable {name} is not set.")
    variables_read.add(name)
    return os.environ[name]
