"""truegauge move"""

from dataclasses import asdict

from truegauge.errors import InputError
from truegauge_flows.cli import output
from truegauge_flows.cli.options import Config, Json, workspace


def move(
    *,
    store: str | None = None,
    mlflow: str | None = None,
    python: str | None = None,
    config: Config = None,
    json: Json = False,
) -> None:
    """Copy the project to PostgreSQL, to another MLflow, or both. After a failure, run it again.

    Example: `truegauge move --store postgresql://gauge@db/gauge --mlflow https://mlflow.example.com`

    Parameters
    ----------
    store
        The PostgreSQL database. Give its password in PGPASSWORD.
    mlflow
        The MLflow server or database.
    python
        OLD=NEW points the versions that run in one interpreter at another, if their answers hold there.
    """
    work = workspace(config)
    from truegauge_tasks.commands import move
    from truegauge_tasks.secrets import redact

    if python and (store or mlflow):
        raise InputError("--python goes alone.", "Run the command once more for it.")
    with output.progress() as work.progress:
        moved = move.move_python(work, python) if python else move.move(work, store, mlflow)
    if json:
        output.emit(asdict(moved))
        return
    if python:
        output.say(f"Versions that now run in {python.partition('=')[2]}: {moved.versions}.")
        return
    if store:
        output.say(f"Copied the store, with {moved.rows:,} rows. Set url in [store] to {redact(store)}")
    if mlflow:
        output.say(f"Copied {moved.runs:,} runs and the models. Set MLFLOW_TRACKING_URI to {redact(mlflow)}")
    output.say(
        "Until then the project goes on where it was. If it runs meanwhile, run this again before you switch."
    )
