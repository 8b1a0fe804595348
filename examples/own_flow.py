"""A team's own Prefect flow around truegauge. Run it in a project's folder: python own_flow.py"""

from prefect import flow

from truegauge_flows import monitor_flow
from truegauge_tasks import gate_models, read_table, register_model, select_model


@flow(log_prints=True)
def weekly(config="truegauge.toml"):
    history = read_table("history.csv").drop_duplicates()  # any steps of your own go between
    selection = select_model(history, config)
    registration = register_model(selection)
    print(selection.summary)

    # The new version against the rule of thumb that the team used before, whose scores are a column.
    holdout = read_table("holdout.csv")
    verdict = gate_models(holdout, champion="column:rule", challenger=registration.version, config=config)
    print(verdict.summary)

    watched = monitor_flow(config)
    return registration, verdict, watched


if __name__ == "__main__":
    weekly()
