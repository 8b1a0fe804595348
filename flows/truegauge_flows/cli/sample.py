"""truegauge sample"""

from pathlib import Path

from truegauge_flows.cli.options import Config, From, Json, Note, To, workspace
from truegauge_flows.cli.output import emit, say


def sample(
    *,
    rows: int,
    output: Path,
    from_: From = None,
    to: To = None,
    note: Note = "",
    config: Config = None,
    json: Json = False,
) -> None:
    """Choose the unlabelled rows that are most worth labelling, and write them for a spreadsheet.

    It draws among the rows that are new since the last sample. If those are too few, or with `--from` or
    `--to`, it adds a round to the earlier ones.

    Example: `truegauge sample --rows 300 --output labels/week-12.csv`

    Parameters
    ----------
    rows
        How many rows can be labelled.
    output
        A new file: .csv, .tsv, .parquet or .jsonl. Once filled in, it comes back through `labels`.
    """
    work = workspace(config, note)
    from truegauge_tasks.commands import sample
    from truegauge_tasks.commands.periods import Period
    from truegauge_tasks.sources.write import table_format

    table_format(output)
    done = sample.sample(work, rows, output.resolve(), Period.parse(from_, to))
    if json:
        emit({"rows": done.rows, "output": output.resolve(), "margin": done.margin})
    else:
        say("\n".join(done.lines))
