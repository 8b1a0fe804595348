"""truegauge predict"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from truegauge_flows.cli.options import Config, Json, ReadFlags
from truegauge_flows.cli.output import emit, note, progress, say


def predict(
    data: Annotated[str, Parameter(help="A file, folder, glob, remote path or SQL URL.")],
    /,
    *,
    output: Path,
    reading: ReadFlags | None = None,
    config: Config = None,
    json: Json = False,
) -> None:
    """Score a table with the model that serves.

    Example: `truegauge predict customers.csv --output scores.csv`

    Parameters
    ----------
    output
        The file to write: .csv, .tsv, .parquet or .jsonl.
    """
    from truegauge.errors import InputError
    from truegauge_tasks.project import Project, load_project

    project, flags = load_project(config, required=False), (reading or ReadFlags()).settings()
    if output.exists() and Path(data).exists() and output.samefile(data):
        raise InputError(f"--output is {output}, which would overwrite the input. Name another file.")
    from truegauge_tasks.run.workspace import Workspace
    from truegauge_tasks.sources.write import refuse_overwriting_input, table_format, write_table
    from truegauge_tasks.versions.checks import check_trained

    table_format(output)
    refuse_overwriting_input(output, project)
    settings = project.settings.model_copy(update={"data": project.settings.data.updated(**flags)})
    work = Workspace(Project(settings, project.file))
    check_trained(work)
    from truegauge_tasks.commands.predict import score_table

    notes: list[str] = []
    with progress() as work.progress:
        scores, champion = score_table(work, data, flags.get("query"), notes)
        rows = write_table(scores, output)
    for line in notes:
        note(line)
    if json:
        emit({"rows": rows, "output": output.resolve(), "champion": champion})
    else:
        say(f"Wrote {rows:,} predictions to {output}. The champion is version {champion}.")
