"""truegauge export"""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from truegauge_flows.cli.options import Config, From, Json, To, workspace
from truegauge_flows.cli.output import emit, progress, say


def export(
    what: Literal["predictions", "windows", "actions", "quarantine"],
    /,
    *,
    output: Path,
    features: Annotated[bool, Parameter(negative=())] = False,
    from_: From = None,
    to: To = None,
    config: Config = None,
    json: Json = False,
) -> None:
    """Write what is on the record to a file.

    Example: `truegauge export predictions --from 2024-03-01 --output march.csv`

    Parameters
    ----------
    what
        Scored rows, closed windows, decisions, or the rows that were set aside.
    output
        The file to write: .csv, .tsv, .parquet or .jsonl.
    features
        Add each row's features to its prediction.
    """
    work = workspace(config)
    from truegauge_tasks.commands import export
    from truegauge_tasks.commands.periods import Period
    from truegauge_tasks.sources.write import refuse_overwriting_input, table_format, write_table

    table_format(output)
    refuse_overwriting_input(output, work.project)
    with progress() as work.progress:
        rows = write_table(export.export(work, what, Period.parse(from_, to), features=features), output)
    if json:
        emit({"rows": rows, "output": output.resolve()})
    else:
        say(f"Wrote {rows:,} rows to {output}.")
