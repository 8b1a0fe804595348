"""Commands as real processes that can be killed at a chosen step. They fork after the slow imports."""

import json
import multiprocessing
import os
import resource
import signal
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from support.servers import PATIENCE

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["support.preloaded"])


class Launched:
    """`kill_at` counts the steps of `_watch_steps` from 1. `room` is how far into a file it may write."""

    def __init__(self, api, folder, *arguments, kill_at=None, room=None):
        self._logs = tempfile.TemporaryDirectory()
        self._folder = Path(self._logs.name)
        job = api, folder, [str(argument) for argument in arguments], self._folder, kill_at, room
        self._process = _CONTEXT.Process(target=_run, args=job)
        # Older Pythons look for what they preload on the environment's path alone.
        path = os.pathsep.join(filter(None, [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]))
        with patch.dict(os.environ, PYTHONPATH=path):
            self._process.start()

    def wait(self):
        self._process.join(PATIENCE)
        self._process.kill()
        self.status = self._process.exitcode
        self.out, self.err, steps = ((self._folder / name).read_text() for name in ("out", "err", "steps"))
        self.steps = steps.splitlines()
        self._logs.cleanup()
        return self

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


def _run(api, folder, arguments, logs, kill_at, room):
    from prefect.events.worker import EventsWorker
    from prefect.settings import PREFECT_API_URL, temporary_settings

    from truegauge.report.pages import monitor
    from truegauge_flows import cli, deploy
    from truegauge_tasks import training

    os.chdir(folder)
    for stream, name in ((1, "out"), (2, "err")):
        os.dup2(os.open(logs / name, os.O_WRONLY | os.O_CREAT), stream)
    # Drawing the pages is half of a run's time, and none of what these tests look at.
    monitor.monitor_page = lambda *_, **__: "<html></html>"
    if arguments[0] != "evaluate":
        training.explain = training.evaluation_page = monitor.monitor_page
    _watch_steps(logs / "steps", kill_at)
    if room is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    with temporary_settings({PREFECT_API_URL: api}):
        try:
            if arguments[0] == "scheduled":
                getattr(deploy, arguments[1])(str(folder))
            else:
                sys.exit(cli.run(arguments))
        finally:
            EventsWorker.drain_all()  # a forked process skips the exit handlers


def _watch_steps(log, kill_at):
    """A step is anything that another process could see: a commit, an alert, or a state in Prefect."""
    import sqlalchemy as sa
    from apprise import Apprise
    from prefect.client.orchestration import SyncPrefectClient

    steps = []
    log.touch()

    def before(step):
        steps.append(step)
        log.write_text("\n".join(steps))
        if len(steps) == kill_at:
            os.kill(os.getpid(), signal.SIGKILL)

    @sa.event.listens_for(sa.Engine, "before_cursor_execute")
    def note_write(connection, cursor, statement, *_):
        if statement.startswith(("INSERT", "UPDATE", "DELETE")):
            connection.info.setdefault("wrote", " ".join(statement.split()[:3]))

    @sa.event.listens_for(sa.Engine, "commit")
    def commit(connection):
        if wrote := connection.info.pop("wrote", None):
            before(f"{'mlflow' if 'mlflow' in connection.engine.url.database[-9:] else 'store'}: {wrote}")

    def watch(owner, name, step):
        original = getattr(owner, name)
        setattr(owner, name, lambda *args, **kwargs: before(step) or original(*args, **kwargs))

    watch(Apprise, "notify", "alert")
    watch(SyncPrefectClient, "set_flow_run_state", "prefect")
