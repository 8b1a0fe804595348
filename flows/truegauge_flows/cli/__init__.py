"""The command line. Command modules import heavy libraries inside their functions."""

import gc
import os
import sys
from importlib import import_module

from cyclopts import App, CycloptsError

from truegauge.errors import InputError, ModelDown
from truegauge_flows.local import temporary_server
from truegauge_tasks.errors import Unavailable
from truegauge_tasks.secrets import printable, without_secrets

_EXAMPLES = """\
Examples:

    truegauge demo
    truegauge init history.csv --target churned
    truegauge evaluate
    truegauge monitor
    truegauge ab log.csv --arm variant --control old --metric converted
"""

_OBJECTS_BETWEEN_COLLECTIONS = 100_000

# Each command is the function of that name in the module of that name.
COMMANDS = (
    "demo", "init", "evaluate", "adopt", "gate", "predict", "monitor", "status", "promote", "rollback",
    "exclude", "accept", "mute", "reread", "forget", "sample", "export", "card",
    "ab", "power", "audit", "replay", "up", "overview", "alert", "move",
)  # fmt: skip


def build_app() -> App:
    app = App(
        name="truegauge",
        help="How good a model really is, before and after it ships.",
        help_epilogue=_EXAMPLES,
        help_format="markdown",
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for position, name in enumerate(COMMANDS):
        command = getattr(import_module(f"{__name__}.{name}"), name)
        app.command(command, sort_key=position, help_epilogue="")
    return app


def run(arguments: list[str]) -> int:
    """Run one command and return its exit status."""
    try:
        return int(build_app()(arguments, exit_on_error=False, print_error=False) or 0)
    except (CycloptsError, InputError) as error:
        print(f"Error: {printable(without_secrets(str(error)))}", file=sys.stderr)
        return 2
    except (Unavailable, ModelDown, OSError) as error:
        print(f"Error: {printable(without_secrets(str(error)))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130


def main() -> None:
    # Commands say for themselves what happened. Prefect's log still reaches its UI.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    # The libraries hold a million objects, which Python would otherwise walk again and again, and at exit.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    if sys.argv[1:2] in (["monitor"], ["evaluate"]):
        temporary_server.prepare()
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
