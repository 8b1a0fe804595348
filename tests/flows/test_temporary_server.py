"""Prefect's temporary server lives exactly as long as its command."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

COMMAND = """
import multiprocessing, os, signal, time, httpx
from truegauge_flows.local import temporary_server
from truegauge_tasks.errors import Unavailable

temporary_server.prepare()
[server] = temporary_server._prepared
try:
    with temporary_server.running() as url:
        {}
except Unavailable as error:
    print(error)
"""


def run(lines, home=None):
    """The output ends only when the server has, since it shares the command's."""
    environment = {name: value for name, value in os.environ.items() if name != "PREFECT_API_URL"}
    environment |= {"PREFECT_HOME": str(home)} if home else {}
    command = [sys.executable, "-c", COMMAND.format("; ".join(lines))]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)


def test_it_hears_how_a_stopped_service_ended_and_waits_for_no_forked_worker():
    done = run(
        [
            "server.terminate()",
            "time.sleep(0.2)",
            "print(httpx.get(url + '/health', trust_env=False).status_code)",
            "multiprocessing.get_context('fork').Process(target=signal.pause, daemon=True).start()",
        ]
    )
    assert (done.returncode, done.stdout) == (0, "200\n"), done.stderr


def test_it_ends_with_a_killed_command():
    assert run(["os.kill(os.getpid(), signal.SIGKILL)"]).returncode == -9


def test_a_home_that_cannot_be_written_is_named_without_a_traceback(tmp_path):
    (tmp_path / "file").touch()
    done = run(["pass"], tmp_path / "file" / "home")
    assert f"Check the folder {tmp_path}" in done.stdout and "Traceback" not in done.stderr
