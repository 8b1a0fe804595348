"""Runs a command until standard input closes, which it does however the parent ends, even by kill -9."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

_SECONDS_TO_STOP = 45


def main(command: list[str]) -> None:
    # In a session of its own, so that its children can be ended with it.
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)

    def kill_all() -> None:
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
    child.wait()
    kill_all()


if __name__ == "__main__":
    main(sys.argv[1:])
