"""Takes the next look at each A/B test in the project file."""

from truegauge.errors import InputError
from truegauge.experiments.live import update_experiment
from truegauge.experiments.logs.log import event_columns, log_columns
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.sources.files import list_files
from truegauge_tasks.sources.read import read_table
from truegauge_tasks.store import decisions, facts, looks
from truegauge_tasks.store.looks import experiment_problem, experiment_state
from truegauge_tasks.task import service_task


@service_task("Update experiments")
def update_experiments(work: Workspace) -> None:
    store = work.store
    for name in work.settings.experiments:
        problem = None
        try:
            _update(work, name)
        except InputError as error:
            problem = f"Experiment {name} cannot be updated. {error}"
        # Kept apart from the model's own problems: a bad log is no reason to stop retraining.
        with store.transaction() as db:
            if problem and not experiment_problem(db, name):
                decisions.record(db, "problem", problem, alert=True)
            elif experiment_problem(db, name) and not problem:
                decisions.record(db, "resolved", f"Experiment {name} is being updated again.", alert=True)
            if problem != experiment_problem(db, name):
                facts.put(db, f"experiment problem/{name}", problem)


def _update(work: Workspace, name: str) -> None:
    store, project, data = work.store, work.project, work.settings.data
    design = project.settings.experiments[name]
    with store.transaction() as db:
        state = experiment_state(db, name)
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
    with store.transaction() as db:
        facts.put(db, f"experiment/{name}", state.model_dump(mode="json"))
        looks.queue(db, looks.Look(f"experiment {name}", state.look, state.summary, state.figures))
        if state.concluded:
            decisions.record(
                db, "experiment", f"Experiment {name} has concluded. {state.summary}", alert=True
            )
