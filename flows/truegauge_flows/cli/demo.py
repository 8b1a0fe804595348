"""truegauge demo"""

import shlex
import sys
from contextlib import nullcontext, redirect_stdout
from itertools import chain, count
from pathlib import Path
from typing import Any

from truegauge.errors import InputError
from truegauge_flows.cli import ab, evaluate, monitor, output
from truegauge_flows.cli.options import Json

_LONGEST_WAIT = 12  # weeks


def demo(folder: Path | None = None, /, *, json: Json = False) -> None:
    """Run the whole loop on simulated data: selection, monitoring, an alarm, a retrain and an A/B test.

    Example: `truegauge demo`

    Parameters
    ----------
    folder
        A new or empty folder for the demo's project. Default: truegauge-demo.
    """
    if folder is None:
        names = chain(["truegauge-demo"], (f"truegauge-demo-{number}" for number in count(2)))
        folder = next(Path(name) for name in names if not Path(name).exists())
    elif folder.is_file() or any(folder.glob("*")):
        raise InputError(f"{folder} is not an empty folder. Name a new one for the demo.")
    with redirect_stdout(sys.stderr) if json else nullcontext():
        output.say(f"All data here is simulated: the subscribers of a phone company. It goes into {folder}.")
        outcome = _tell(folder)
    if json:
        output.emit(outcome)


def _tell(folder: Path) -> dict[str, Any]:
    with output.progress() as progress:
        progress("Starting Prefect and MLflow", 0, 1)
        from truegauge_flows.demo import Demo
        from truegauge_flows.local.prefect_server import prefect_server

    with prefect_server():
        story = Demo(folder)
        _heading("1. Choose a churn model from 5,000 past customers (truegauge evaluate)")
        with output.progress() as progress:
            first = story.evaluate(progress)
        evaluate.show(first)

        def run_for(weeks: int, *, rival: bool) -> Any:
            with output.progress() as progress:
                done = story.run_for(weeks, progress, rival=rival)
            monitor.show(done)
            return done

        _heading("2. Six quiet weeks in production (truegauge monitor)")
        run_for(6, rival=False)
        _heading("3. A rival cuts its prices, and customers leave for other reasons")
        for _ in range(_LONGEST_WAIT):
            if run_for(1, rival=True).champion != first.version:
                break
        _heading("4. Four weeks later")
        done = run_for(4, rival=True)
    _heading("5. An A/B test of the new model against the old (truegauge ab)")
    test = story.compare(first.version, done.champion)
    ab.show(test)

    _heading("Look around")
    config = shlex.quote(str(folder))
    output.say(f"The metric over time:  {story.project.report('monitor.html')}")
    output.say(f"Where things stand:    {_program()} status --config {config}")
    output.say(f"MLflow and Prefect:    {_program()} up --config {config}")
    return {"folder": story.project.folder, "champion": done.champion, "ab": test.to_dict()}


def _heading(text: str) -> None:
    output.say(f"\n{text}", "bold cyan")


def _program() -> str:
    """As it was called: from a clone, it is not on the user's PATH."""
    return shlex.quote(sys.argv[0]) if ".venv" in sys.argv[0] else "truegauge"
