"""How other commands find the servers that `truegauge up` runs for a project."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from filelock import FileLock, Timeout

from truegauge.errors import InputError
from truegauge_tasks.project import Project

Server = Literal["prefect", "mlflow"]


@contextmanager
def announce(project: Project, addresses: dict[Server, str]) -> Iterator[None]:
    file = project.state / "up.json"
    try:
        held = FileLock(project.state / "up.lock").acquire(timeout=2)
    except Timeout:
        raise InputError(f"`truegauge up` is running in {project.folder} already. Stop it first.") from None
    with held:
        file.with_suffix(".new").write_text(json.dumps(addresses))
        file.with_suffix(".new").replace(file)
        try:
            yield
        finally:
            file.unlink(missing_ok=True)


def announced(project: Project, server: Server) -> str | None:
    """The file outlives a kill, but the lock does not."""
    try:
        address: str | None = json.loads((project.state / "up.json").read_text()).get(server)
        with FileLock(project.state / "up.lock", blocking=False):
            return None
    except Timeout:
        return address
    except FileNotFoundError:
        return None
