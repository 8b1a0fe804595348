"""Runs the team's own training script, and makes a version of the model that it saves."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import numpy as np
import pandas as pd

from truegauge.config.section import write_duration
from truegauge.data.columns import match_columns
from truegauge.data.dataset import Dataset
from truegauge.data.table import Table
from truegauge.errors import InputError, ModelDown
from truegauge.estimators.inputs import refuse_unrecorded
from truegauge.estimators.own_labels import own_labels
from truegauge.lifecycle.retraining.command import CommandsModel
from truegauge.models import adoption
from truegauge.models.foreign import Foreign, contract_of
from truegauge.models.predictor import gives_only_labels, reason_of
from truegauge.models.readings import ColumnReading
from truegauge.models.settling import with_readings
from truegauge.monitoring.samples import Sample
from truegauge.wording import listed
from truegauge_tasks import lifeline
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.store import models
from truegauge_tasks.store.models import AdoptedOrigin, ModelRecord
from truegauge_tasks.task import service_task
from truegauge_tasks.tracking import processes
from truegauge_tasks.tracking.archives import zipped
from truegauge_tasks.tracking.loading import Loaded
from truegauge_tasks.tracking.runs import new_run
from truegauge_tasks.versions.adopted import champions_python
from truegauge_tasks.versions.builder import VersionBuilder
from truegauge_tasks.versions.foreign import SAMPLE_ROWS, with_answers

_LINES_LOGGED = 1000
_ROWS_TRIED = 500


def train(work: Workspace, log: Callable[[str], None], rows: Dataset) -> Foreign:
    """Raises InputError where the command fails, or saves no model that answers."""
    if rows.chances is not None and not any(
        "{weights}" in part for part in work.settings.retrain.command or ()
    ):
        raise InputError(
            "Only some rows had their chance of a label, so without weights the command would learn a bias.",
            "Add the argument {weights} to it: a Parquet file with the `weight` of each row in {rows}.",
        )
    schema, named = rows.schema, work.settings.retrain.python
    python = processes.interpreter(named, work.project.folder) if named else champions_python(work)
    X = rows.X[[name for name in dict.fromkeys([*schema.order, *rows.X]) if name in rows.X]]
    labels = own_labels(schema)
    with tempfile.TemporaryDirectory(prefix="truegauge-retrain-") as folder:
        file, weights, saved = (Path(folder, name) for name in ("rows.parquet", "weights.parquet", "model"))
        X.assign(**{schema.target: rows.y if labels is None else labels[rows.y]}).to_parquet(
            file, index=False
        )
        pd.DataFrame({"weight": np.ones(len(X)) if rows.weights is None else rows.weights}).to_parquet(
            weights
        )
        _run(work, {"{rows}": file, "{weights}": weights, "{model}": saved}, log)
        if not (saved / "MLmodel").is_file():
            raise InputError(
                "The training command saved no MLflow model at {model}.", "End it with save_model."
            )
        loaded = work.hosts.get(zipped(saved), python)
    loaded.check_requirements(ignore=False)
    return _as_predictor(loaded, rows, list(X))


@service_task("Log and store the model")
def save(work: Workspace, made: CommandsModel, history: tuple[str, ...]) -> str:
    """Stores it as a draft, and returns the id of its run.

    `history` names the stored rows that its successors learn from.
    """
    model, loaded = made.model, made.model.host
    assert isinstance(loaded, Loaded)
    record = ModelRecord(
        key=uuid4().hex,
        origin=AdoptedOrigin(contract=model.contract, threshold=model.threshold, python=loaded.python),
        columns=model.schema,
        offer=made.offer,
        probabilities=not gives_only_labels(model),
        history=history,
    )
    builder = VersionBuilder(record)
    builder.add_usual_rows(made.learned.take(slice(-SAMPLE_ROWS, None)), made.tested)
    builder.add_raw_probe(model, Table(made.held_back.X))
    builder.frames["sample"] = Sample.reference(made.held_back, made.tested).to_frame()
    with new_run(work.tracker, "retrain: command", "retrain") as run:
        run.params({"command": " ".join(work.settings.retrain.command or ()), "rows": len(made.learned)})
    with work.store.transaction() as db:
        models.add(db, builder.store(db).but(run_id=run.id), file=loaded.archive)
    return run.id


def _run(work: Workspace, paths: dict[str, Path], log: Callable[[str], None]) -> None:
    settings = work.settings.retrain
    command = list(settings.command or ())
    for name, path in paths.items():
        command = [part.replace(name, str(path)) for part in command]
    with tempfile.TemporaryFile() as output:
        with subprocess.Popen(
            [sys.executable, "-P", lifeline.__file__, *command],
            cwd=work.project.folder,
            env=os.environ | {"PYTHONUNBUFFERED": "1"},  # or a script that is stopped loses what it printed
            stdin=subprocess.PIPE,  # once that closes, however this process ends, the command is ended
            stdout=output,
            stderr=output,
            start_new_session=True,
        ) as process:
            status = None
            with suppress(subprocess.TimeoutExpired):
                status = process.wait(settings.time_limit.total_seconds())
        lines = processes.last_lines(output, _LINES_LOGGED)
    for line in lines:
        log(line)
    if status is None:
        problem = f"The training command was stopped after {write_duration(settings.time_limit)}."
        raise InputError(
            f"{problem} To allow more, raise `time_limit` in [retrain].{processes.last_words(lines)}"
        )
    if status:
        raise InputError(
            f"The training command {processes.how_it_ended(status)}.{processes.last_words(lines)}"
        )


def _as_predictor(loaded: Loaded, rows: Dataset, columns: list[str]) -> Foreign:
    """One that does not name its columns gets all of them, in the order of the file."""
    contract = contract_of(loaded).but(rows="typed")
    if not contract.order:
        contract = contract.but(columns=dict.fromkeys(columns), order=tuple(columns))
    contract = adoption.with_spelling(contract, rows.X)
    if lacking := [name for name in contract.order if name not in match_columns(columns, contract.order)]:
        raise InputError(
            f"The command's model reads {listed(lacking)}, which is no feature in {{rows}}.",
            "Put any preparation of the columns inside the model.",
        )
    model = Foreign(rows.schema, contract, loaded)
    refuse_unrecorded(model.learned)
    if model.learned.has_old_pandas:
        texts = rows.X[list(contract.order)].select_dtypes("str")
        model = with_readings(model, dict.fromkeys(texts, ColumnReading(blank="none")))
    try:
        return with_answers(model, Table(rows.X[-_ROWS_TRIED:]))
    except (InputError, ModelDown):
        raise
    except Exception as error:  # its own code may fail in any way
        raise InputError(f"The command's model fails on its own rows: {reason_of(error)}") from None
