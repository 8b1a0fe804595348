"""Takes the next look at each A/B test in the project file."""

from truegauge.errors import InputError
from truegauge.experiments.live import ExperimentState, update_experiment
from truegauge.experiments.log import event_columns, log_columns
from truegauge_tasks.sources.read import list_files, read_table
from truegauge_tasks.store import decisions, facts, looks
from truegauge_tasks.store.database import Store, Transaction


def experiment_state(db: Transaction, name: str) -> ExperimentState:
    return ExperimentState.model_validate(facts.get(db, f"experiment/{name}") or {})


def update_experiments(store: Store) -> None:
    for name in store.project.settings.experiments:
        problem = None
        try:
            _update(store, name)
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


def experiment_problem(db: Transaction, name: str) -> str | None:
    problem: str | None = facts.get(db, f"experiment problem/{name}")
    return problem


def _update(store: Store, name: str) -> None:
    project, data = store.project, store.project.settings.data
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
