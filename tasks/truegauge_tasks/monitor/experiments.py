"""Takes the next look at each A/B test in the project file."""

from truegauge.errors import InputError
from truegauge.experiments.live import ExperimentState, update_experiment
from truegauge.experiments.logs.log import event_columns, log_columns
from truegauge.lifecycle.journal import Look, problem_of, state_of
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.sources.files import list_files
from truegauge_tasks.sources.read import read_table
from truegauge_tasks.task import service_task
from truegauge_tasks.versions.catalogue import cycle_of


@service_task("Update experiments")
def update_experiments(work: Workspace) -> None:
    cycle = cycle_of(work)
    for name in work.settings.experiments:
        problem = None
        try:
            _update(work, name)
        except InputError as error:
            problem = f"Experiment {name} cannot be updated. {error}"
        # Kept apart from the model's own problems: a bad log is no reason to stop retraining.
        with cycle.transaction():
            before = cycle.journal.recall(problem_of(name))
            if problem and not before:
                cycle.record("problem", problem, alert=True)
            elif before and not problem:
                cycle.record("resolved", f"Experiment {name} is being updated again.", alert=True)
            cycle.journal.remember(problem_of(name), problem)


def _update(work: Workspace, name: str) -> None:
    cycle, project, data = cycle_of(work), work.project, work.settings.data
    design = project.settings.experiments[name]
    state = cycle.journal.recall(state_of(name)) or ExperimentState()
    if state.concluded or (design.query is None and not list_files(design.source, project.folder)):
        return
    events = None
    if design.events is not None:
        if design.events_query is None and not list_files(design.events, project.folder):
            return
        columns, query = event_columns(design), design.events_query
        events = read_table(
            design.events, data, folder=project.folder, query=query, expect=columns, columns=columns
        )
    columns = log_columns(design, events=events is not None)
    log = read_table(
        design.source, data, folder=project.folder, query=design.query, expect=columns, columns=columns
    )
    state, result = update_experiment(state, log, design, reading=data, events=events)
    if result is None:
        return
    look = Look(
        run=f"experiment {name}",
        step=state.look,
        summary=state.summary,
        figures=state.figures,
        at=cycle.clock(),
    )
    with cycle.transaction():
        cycle.journal.remember(state_of(name), state)
        cycle.journal.queue_look(look)
        if state.concluded:
            cycle.record("experiment", f"Experiment {name} has concluded. {state.summary}", alert=True)
