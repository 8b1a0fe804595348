"""Prefect's server for the length of one command, in a process that ends with the command's.

It takes as long to import as all the rest, so a command can have that done meanwhile on another core.
Prefect's own temporary server starts only when it is needed, and outlives a kill.
"""

import atexit
import gc
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress

from truegauge_tasks.errors import Unavailable

_prepared: list[subprocess.Popen[str]] = []


def prepare() -> None:
    """Starts the imports. Nothing is opened before `running`, so the process can be dropped until then."""
    if "PREFECT_API_URL" not in os.environ:
        _prepared.append(_start(os.environ))
        atexit.register(drop_prepared)


def drop_prepared() -> None:
    while _prepared:
        with _prepared.pop() as process:
            process.kill()


@contextmanager
def running() -> Iterator[str]:
    """Gives the address of its API."""
    from prefect.settings import get_current_settings

    settings = get_current_settings()
    environment = os.environ | settings.to_environment_variables(exclude_unset=True)
    process = _prepared.pop() if _prepared else _start(environment)
    assert process.stdin is not None and process.stdout is not None
    try:
        with suppress(OSError):  # it has died, which the lack of an address shows
            print("serve", file=process.stdin, flush=True)
        url = process.stdout.readline().strip()
        if not url:
            raise Unavailable(f"Prefect's temporary server did not start. Check the folder {settings.home}.")
        yield url
    finally:
        process.communicate("stop\n")  # a forked worker would keep its input from ending


def database_lock() -> AbstractContextManager[object]:
    """Two servers that create Prefect's database at once crash each other."""
    from filelock import FileLock
    from prefect.settings import get_current_settings

    home = get_current_settings().home
    home.mkdir(parents=True, exist_ok=True)
    return FileLock(home / "truegauge.lock")


def _start(environment: Mapping[str, str]) -> subprocess.Popen[str]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],  # nothing is imported from the current folder
        env=environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,  # after Ctrl-C it must still hear how the run ended
    )


def _serve() -> None:
    """From the first line of its input until the second or the end, which comes when the command dies."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # systemd stops both, and the command has yet to report
    to_command = os.dup(1)
    os.dup2(2, 1)  # whatever Prefect prints
    gc.disable()
    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=True)
    gc.freeze()  # or Python would walk the libraries' objects again and again
    gc.enable()
    if not sys.stdin.readline():
        return
    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, lifespan="on"))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    with database_lock():
        thread.start()
        while not server.started:
            thread.join(0.005)
            if not thread.is_alive():
                return
    with suppress(BrokenPipeError):
        os.write(to_command, f"http://127.0.0.1:{listener.getsockname()[1]}/api\n".encode())
    sys.stdin.readline()
    server.should_exit = True
    thread.join()


if __name__ == "__main__":
    with suppress(OSError):  # the command names the folder
        _serve()
    os._exit(0)  # all is stored, and the command is waiting
