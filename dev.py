"""Run the demo, the tests or the checks from a fresh clone. Sets up .venv on first use.

python3 dev.py demo     the whole loop on simulated data
python3 dev.py test     every test (further arguments go to pytest)
python3 dev.py quick    the tests that start no server
python3 dev.py check    ruff, mypy and import-linter
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")

PYTEST = ["pytest", "-n", "auto", "--dist", "loadfile", "--no-loadscope-reorder"]
JOBS = {
    "demo": [["truegauge", "demo"]],
    "test": [PYTEST],
    "quick": [[*PYTEST, "-m", "not slow"]],
    "check": [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]],
}


def run(program: str, *arguments: str) -> None:
    path = os.pathsep.join([str(PROGRAMS), os.environ.get("PATH", "")])
    done = subprocess.run([PROGRAMS / program, *arguments], cwd=ROOT, env=os.environ | {"PATH": path})
    if done.returncode:
        sys.exit(done.returncode)


def install(target: str) -> None:
    """Install unless this target was installed from this pyproject.toml already."""
    stamp = VENV / f"installed{target}.toml"
    wanted = (ROOT / "pyproject.toml").read_bytes()
    if stamp.is_file() and stamp.read_bytes() == wanted:
        return
    print("Installing into .venv. This takes a few minutes, once.", file=sys.stderr)
    venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    run("python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", target)
    stamp.write_bytes(wanted)


def main(job: str = "", *arguments: str) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036  (this file runs before pip can check)
        sys.exit("truegauge needs Python 3.11 or later.")
    if job not in JOBS:
        sys.exit(__doc__)
    install("." if job == "demo" else ".[dev]")
    # pip leaves an editable install uncompiled, and the tests start it in many processes.
    run("python", "-m", "compileall", "-q", "evaluation", "tasks", "flows")
    for command in JOBS[job]:
        run(*command, *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
