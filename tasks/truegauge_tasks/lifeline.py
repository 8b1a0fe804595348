"""Runs a command until standard input closes, which it does however the parent ends, even by kill -9."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

_SECONDS_TO_STOP = 45
_NOT_STARTED = 127


def main(command: list[str]) -> int:
    """Returns the command's status as a shell gives it."""
    # In a session of its own, so that its children can be ended with it.
    try:
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
    except OSError as error:
        sys.stderr.write(f"{command[0]} cannot be started ({error.strerror}).\n")
        return _NOT_STARTED

    def kill_all() -> None:
        if sys.platform != "win32":
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)

    def stop_when_asked() -> None:
        os.read(0, 1)
        child.terminate()
        with suppress(subprocess.TimeoutExpired):
            child.wait(_SECONDS_TO_STOP)
        kill_all()

    # A service manager may signal every process at once. The command gets its own signal then.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threading.Thread(target=stop_when_asked, daemon=True).start()
    status = child.wait()
    kill_all()
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
