"""Run the demo, the tests or the checks from a fresh clone. Sets up .venv on first use.

python3 dev.py demo     the whole loop on simulated data
python3 dev.py test     every test (further arguments go to pytest)
python3 dev.py quick    the tests that start no server
python3 dev.py check    ruff, mypy and import-linter
python3 dev.py lock     renew the versions in constraints.txt (further arguments go to uv)
"""

import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
LOCK = ROOT / "constraints.txt"

PIP_INSTALL = ["python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
PYTEST = ["pytest", "-n", "auto", "--dist", "loadfile", "--no-loadscope-reorder"]
JOBS = {
    "demo": [["truegauge", "demo"]],
    "test": [PYTEST],
    "quick": [[*PYTEST, "-m", "not slow"]],
    "check": [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]],
}


def run(program: str, *arguments: str, environment: Path = VENV) -> None:
    programs = environment / ("Scripts" if os.name == "nt" else "bin")
    path = os.pathsep.join([str(programs), os.environ.get("PATH", "")])
    done = subprocess.run([programs / program, *arguments], cwd=ROOT, env=os.environ | {"PATH": path})
    if done.returncode:
        sys.exit(done.returncode)


def create(environment: Path) -> None:
    venv.create(environment, with_pip=True, symlinks=os.name != "nt")


def install(target: str) -> None:
    """Install the locked versions, unless this target was installed from these same files already."""
    stamp = VENV / f"installed{target}.txt"
    wanted = (ROOT / "pyproject.toml").read_bytes() + LOCK.read_bytes()
    if stamp.is_file() and stamp.read_bytes() == wanted:
        return
    print("Installing into .venv. This takes a few minutes, once.", file=sys.stderr)
    create(VENV)
    run(*PIP_INSTALL, "--constraint", LOCK.name, "--editable", target)
    stamp.write_bytes(wanted)


def lock(*arguments: str) -> None:
    """Write the newest versions that pyproject.toml allows, for every system and supported Python."""
    command = ["uv", "pip", "compile", "pyproject.toml", "--extra", "dev", "--output-file", LOCK.name]
    everywhere = ["--universal", "--python-version", "3.11"]
    bare = ["--quiet", "--no-annotate", "--custom-compile-command", "python3 dev.py lock"]
    # uv gets an environment of its own, because .venv cannot be installed from an outdated lock.
    with tempfile.TemporaryDirectory() as folder:
        tools = Path(folder)
        create(tools)
        run(*PIP_INSTALL, "uv", environment=tools)
        run(*command, *everywhere, *bare, "--upgrade", *arguments, environment=tools)


def main(job: str = "", *arguments: str) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036  (this file runs before pip can check)
        sys.exit("truegauge needs Python 3.11 or later.")
    if job == "lock":
        lock(*arguments)
        return
    if job not in JOBS:
        sys.exit(__doc__)
    install("." if job == "demo" else ".[dev]")
    # pip leaves an editable install uncompiled, and the tests start it in many processes.
    run("python", "-m", "compileall", "-q", "evaluation", "tasks", "flows")
    for command in JOBS[job]:
        run(*command, *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
