"""Running an audit with a clock and a disk: a study's folder, the time it will take, and resuming."""

import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path

from joblib import effective_n_jobs

from truegauge.arrays import Progress, silent
from truegauge.auditing.design import AuditDesign, AuditSettings, Case, make_design
from truegauge.auditing.outcome import Audit, conclude
from truegauge.auditing.repetitions import Finished, missing, rehearse, run_missing
from truegauge.config.data import DataSettings
from truegauge.config.selection import SelectionSettings
from truegauge.config.validation import ValidationSettings
from truegauge.data.build import build_dataset
from truegauge.data.columns import find_column
from truegauge.data.text import as_text
from truegauge.errors import InputError, unknown_name
from truegauge.metrics.registry import is_built_in
from truegauge.selection.candidates import BUILT_IN
from truegauge_tasks.commands.checkpoints import Checkpoint
from truegauge_tasks.project import Project
from truegauge_tasks.sources.read import read_table

INDEX = "index.csv"
_SECONDS_WORTH_A_POOL = 10


def design_study(
    folder: Path,
    settings: AuditSettings,
    selection: SelectionSettings,
    *,
    only: Sequence[str] | None = None,
    progress: Progress = silent,
) -> AuditDesign:
    """One design for the tables that the folder's index.csv lists."""
    tables = _index(folder)
    for name in only or ():
        if name not in tables:
            raise unknown_name("data set", name, tables)
    names = list(dict.fromkeys(only or tables))
    cases: list[Case] = []
    notes: dict[str, list[str]] = {}
    for done, name in enumerate(names):
        progress("Reading the data sets", done, len(names))
        data = tables[name]
        try:
            frame = read_table(str(data.source), data, folder=folder, expect=data.named_columns)
            design = make_design(build_dataset(frame, data), settings, selection, table=name)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        cases += design.cases
        for note in design.notes:
            notes.setdefault(note, []).append(name)
    return AuditDesign(tuple(cases), tuple(f"{', '.join(about)}: {note}" for note, about in notes.items()))


def _index(folder: Path) -> dict[str, DataSettings]:
    if not (folder / INDEX).is_file():
        raise InputError(
            f"A study needs {folder / INDEX}, with a row for each data set and the columns file and target. "
            "It may also have name, positive_rule and ignore."
        )
    frame = read_table(INDEX, DataSettings(), folder=folder, expect=("file", "target"))
    frame = frame.rename(columns={find_column(frame, name): name for name in ("file", "target")})
    tables = {}
    for row in frame.apply(as_text).fillna("").to_dict("records"):
        name = row.get("name") or row["file"]
        if name in tables or not (row["file"] and row["target"]):
            raise InputError(f"In {INDEX}, the row {name!r} needs a file, a target and a name of its own.")
        tables[name] = DataSettings.parse(
            source=row["file"],
            target=row["target"],
            positive=row.get("positive_rule", "").removeprefix("==") or None,
            ignore=[column for column in row.get("ignore", "").split("|") if column],
        )
    if not tables:
        raise InputError(f"{folder / INDEX} lists no data set.")
    return tables


def run_audit(
    project: Project, design: AuditDesign, *, tell: Callable[[str], None], progress: Progress
) -> Audit:
    folder, settings = project.state / "audit", project.settings.validation
    return conclude(design, run_resumably(design.cases, folder, settings, tell=tell, progress=progress))


def write_page(project: Project, audit: Audit, name: str) -> Path:
    from truegauge.report.pages.audit import audit_page

    if name == project.settings.name:  # and not a study's
        name = project.settings.subject
    return project.write_report("audit.html", audit_page(audit, name=name, now=datetime.now(UTC)))


def run_resumably(
    cases: Sequence[Case],
    folder: Path,
    settings: ValidationSettings,
    *,
    tell: Callable[[str], None],
    progress: Progress = silent,
) -> Finished:
    """Every case's repetitions, from the checkpoints in `folder` where they are there."""
    checkpoints = {case: Checkpoint.of(case, folder) for case in cases}
    finished = {case: checkpoints[case].load()[: case.repetitions] for case in cases}
    left, kept = len(missing(cases, finished)), sum(map(len, finished.values()))
    if kept:
        tell(f"Reusing {kept:,} finished repetitions from {folder}.")
    if left:
        seconds = {case: _seconds(case, case.repetitions - len(finished[case])) for case in cases}
        n_jobs = settings.n_jobs if sum(seconds.values()) > _SECONDS_WORTH_A_POOL else 1
        tell(_forecast(left, seconds, None if settings.dask else effective_n_jobs(n_jobs)))
        for case, repetition in run_missing(
            cases, finished, n_jobs=n_jobs, dask=settings.dask, progress=progress
        ):
            checkpoints[case].add(len(finished[case]), repetition)
            finished[case].append(repetition)
    for case in filter(_runs_users_code, cases):
        checkpoints[case].file.unlink(missing_ok=True)
    return finished


def _runs_users_code(case: Case) -> bool:
    """Such code can change under the same name, so its repetitions must not outlive the audit."""
    return case.recipe.candidate not in BUILT_IN or not all(is_built_in(each.name) for each in case.metrics)


def _seconds(case: Case, repetitions: int) -> float:
    if not repetitions:
        return 0.0
    start = time.perf_counter()
    share = rehearse(case)
    return (time.perf_counter() - start) / share * repetitions


def _forecast(left: int, seconds: dict[Case, float], processes: int | None) -> str:
    total = sum(seconds.values())
    where = f"on {processes} processes" if processes and processes > 1 else "in one process"
    cluster = "" if processes else ", less on the cluster"
    text = f"{left:,} repetitions to run: about {_duration(total / (processes or 1))} {where}{cluster}."
    slow = {case: cost for case, cost in seconds.items() if not case.batched}
    if 60 < 0.8 * total < sum(slow.values()) and len(slow) < len(seconds):
        names = ", ".join(dict.fromkeys(case.recipe.candidate for case in slow))
        rest = _duration((total - sum(slow.values())) / (processes or 1))
        text += f" Without {names} (see --candidates), about {rest}."
    return f"{text} If interrupted, the same command goes on from there."


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3_600), ("minutes", 60)):
        if seconds >= 1.5 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{max(seconds, 2):.0f} seconds"
