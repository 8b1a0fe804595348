"""truegauge adopt"""

from typing import Annotated

from cyclopts import Parameter

from truegauge_flows.cli import output
from truegauge_flows.cli.options import Config, ForeignFlags, Json, Note, source_of


def adopt(
    uri: Annotated[
        str, Parameter(help="models:/NAME@ALIAS, models:/NAME/VERSION, runs:/RUN/PATH or a folder.")
    ],
    /,
    *,
    reference: str | None = None,
    expect: str | None = None,
    challenger: Annotated[bool, Parameter(negative=())] = False,
    foreign: ForeignFlags | None = None,
    note: Note = "",
    config: Config = None,
    json: Json = False,
) -> None:
    """Make an MLflow model of your own the champion. Loading it runs its code.

    Example: `truegauge adopt models:/churn@production --reference holdout.csv`

    Parameters
    ----------
    reference
        Labelled rows that it did not learn from, for its baseline.
    expect
        A column of the reference with its own predictions. It is refused unless it gives the same here.
    challenger
        It must pass the gate before it serves.
    """
    from truegauge_tasks.project import load_project
    from truegauge_tasks.run.workspace import Workspace

    work = Workspace(load_project(config), note=note)
    foreign = foreign or ForeignFlags()
    from truegauge_tasks.commands.adopt import adopt
    from truegauge_tasks.versions.adopted import Request

    request = Request(
        uri,
        reference=reference and source_of(reference),
        challenger=challenger,
        hints=foreign.hints(),
        ignore_requirements=foreign.ignore_requirements,
        python=foreign.interpreter(),
        expect=expect,
    )
    done = adopt(work, request)
    waiting = done.state.challenger
    figures = {
        "version": done.version,
        "champion": done.state.serving,
        "challenger": waiting.version if waiting else None,
        "notes": done.notes,
    }
    output.actions(
        done.actions, figures, json=json, otherwise=f"That model is version {done.version} already."
    )
    for line in [] if json else done.notes:
        output.say(line)
