"""Programs of the team's own that run beside us: an interpreter that hosts models, or a training script."""

import os
import shutil
import subprocess
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from truegauge.errors import InputError, ModelDown
from truegauge.estimators import libraries
from truegauge_tasks.secrets import printable, without_secrets
from truegauge_tasks.tracking import worker

_LINES_QUOTED, _LINES_READ = 5, 100
_SECONDS_TO_EXIT = 5
_LONGEST_LINE = 300
# Run as a script, the worker would put its neighbours before the team's modules of the same names.
_RUN_FILE = (
    "import runpy, sys; del sys.path[0], sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
)


def interpreter(path: str, folder: Path) -> str:
    """Its absolute path. A link stays one, since that is what tells a virtual environment."""
    named = str(folder / Path(path).expanduser()) if os.sep in path else path
    found = shutil.which(named)
    if found is None:
        raise InputError(f"There is no interpreter at {path}.", "Name one such as /srv/venv/bin/python.")
    return os.path.abspath(found)  # noqa: PTH100 (pathlib leaves .. in, or else follows links)


def end(process: subprocess.Popen[bytes]) -> None:
    """With any processes that it has started."""
    with suppress(OSError):  # they have all gone
        worker.end_with_children(process.pid)
    process.wait()


@contextmanager
def time_limit(process: subprocess.Popen[bytes], seconds: float) -> Iterator[threading.Event]:
    """Ends the process once the time is up, and sets the event."""
    is_late = threading.Event()

    def stop() -> None:
        is_late.set()
        end(process)

    timer = threading.Timer(seconds, stop)
    timer.start()
    try:
        yield is_late
    finally:
        timer.cancel()


def last_lines(output: IO[bytes], count: int) -> list[str]:
    """Of what a program wrote to a file, without secrets."""
    output.seek(0)
    text = b"".join(deque(output, count)).decode(errors="replace")
    return [printable(line) for line in without_secrets(text).splitlines() if line.strip()]


def last_words(lines: list[str]) -> str:
    """A sentence with the end of what a program wrote, if it wrote anything."""
    said = " | ".join(line.strip()[:_LONGEST_LINE] for line in lines[-_LINES_QUOTED:])
    return f" It last wrote: {said}" if said else ""


def how_it_ended(status: int) -> str:
    return f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"


class Worker:
    """One process of `worker.py`. It starts when first called, and ends with this object at the latest."""

    def __init__(self, python: str, folder: Path) -> None:
        self.python, self._folder = python, folder
        self.loaded: set[str] = set()  # the folders of its models
        self._process: subprocess.Popen[bytes] | None = None

    def call(self, request: dict[str, Any], seconds: float) -> dict[str, Any]:
        """Raises ModelDown where the process cannot start, dies or takes too long."""
        is_new = self._process is None
        process = self._process or self._start()
        assert process.stdin is not None and process.stdout is not None
        try:
            with time_limit(process, seconds) as is_late:
                # An interpreter may print before our code runs.
                if is_new and worker.READY not in process.stdout:
                    raise EOFError
                worker.send(process.stdin, request)
                return worker.decode(worker.read_parts(process.stdout))
        except (EOFError, OSError):
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_TO_EXIT)
            end(process)
            written = last_words(last_lines(self._log, _LINES_READ))
            self.close()
            what = (
                f"gave no answer in {seconds:g} s" if is_late.is_set() else how_it_ended(process.returncode)
            )
            remedy = " If it needs longer, raise `model_seconds` in [production]." if is_late.is_set() else ""
            raise ModelDown(f"The model's process ({self.python}) {what}.{remedy}{written}") from None
        except BaseException:  # such as Ctrl-C, after which an answer may still be on its way
            self.close()
            raise

    def close(self) -> None:
        if self._process is not None:
            self._finish()
        self._process, self.loaded = None, set()

    def _start(self) -> subprocess.Popen[bytes]:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the process)
        try:
            self._process = subprocess.Popen(
                [self.python, "-c", _RUN_FILE, worker.__file__, libraries.__file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                cwd=self._folder,
                start_new_session=True,
            )
        except OSError as error:
            self._log.close()
            raise ModelDown(
                f"The model's interpreter {self.python} cannot be started ({error.strerror}). Restore it, or "
                f"point to another with: truegauge move --python {self.python}=NEW"
            ) from None
        self._finish = weakref.finalize(self, _finish, self._process, self._log)
        return self._process


def _finish(process: subprocess.Popen[bytes], log: IO[bytes]) -> None:
    end(process)
    for stream in filter(None, [process.stdin, process.stdout, log]):
        with suppress(OSError):  # a request that was never read
            stream.close()
