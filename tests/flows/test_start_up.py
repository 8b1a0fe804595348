"""A command loads only what it uses, and a run that finds nothing new does next to nothing."""

import subprocess
import sys
from datetime import UTC, datetime

import pytest

from support.projects import arrivals
from truegauge.report.pages import monitor
from truegauge_tasks.publish import pages

HEAVY = {"mlflow", "sklearn", "scipy.stats", "prefect"}
pytestmark = pytest.mark.slow


def loaded_by(*arguments):
    script = (
        "import sys; from truegauge_flows.cli import run; assert not run(sys.argv[1:]); print(*sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return HEAVY & set(done.stdout.splitlines()[-1].split())


def test_commands_on_what_is_stored_load_no_heavy_library(trained):
    trained.feed(arrivals(1200))
    assert loaded_by("monitor") == {"prefect"}
    for command in (["status"], ["status", "--prometheus"], ["overview", "."], ["mute", "1h"], ["--help"]):
        assert loaded_by(*command) == set(), command


def test_the_page_is_drawn_again_only_when_it_would_differ(trained, monkeypatch):
    rows, drawn, draw = arrivals(1200), [], monitor.monitor_page
    page = trained.folder / ".truegauge" / "reports" / "monitor.html"
    trained.feed(rows.assign(y=rows.y.mask(rows.index >= 1100)))
    monkeypatch.setattr(monitor, "monitor_page", lambda *a, **k: drawn.append(1) or draw(*a, **k))

    class Later(datetime):
        now = staticmethod(lambda zone: datetime(2040, 1, 2, 3, 4, tzinfo=UTC))

    monkeypatch.setattr(pages, "datetime", Later)
    trained.run("monitor")
    assert not drawn and "As of 2040-01-02 03:04 UTC" in page.read_text()

    trained.feed(rows[1100:])  # only labels are new
    assert len(drawn) == 1
    page.unlink()
    trained.run("monitor")
    assert len(drawn) == 2 and page.is_file()
