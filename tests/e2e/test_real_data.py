"""The whole loop on public data."""

import pandas as pd
import pytest

from support.projects import kinds

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("file", "flags", "task", "metric", "low", "high"),
    [
        ("defects/camel-1.2.csv", "--target bug --positive >0", "binary", "roc_auc", 0.6, 0.78),
        ("tables/telco_churn.csv", "--target Churn --id customerID", "binary", "roc_auc", 0.83, 0.86),
        ("tables/penguins.csv", "--target species", "multiclass", "log_loss", 0, 0.12),
        (
            "streams/bike_hour.csv",
            "--target cnt --id instant --time dteday,hr --ignore casual,registered",
            "regression",
            "rmse",
            40,
            110,
        ),
    ],
)
def test_evaluate_gives_a_sensible_champion(project, real_data, file, flags, task, metric, low, high):
    done = project.run("evaluate", real_data / file, *flags.split())
    assert (done["task"], done["metric"], done["champion"]) == (task, metric, 1)
    assert low < done["estimate"]["value"] < high
    assert done["winner"] != "baseline" in [candidate["name"] for candidate in done["candidates"]]


def test_bike_demand_outgrows_its_model_and_gets_a_better_one(project, real_data, receiver):
    rides = pd.read_csv(real_data / "streams/bike_hour.csv")
    history, later = rides[rides.dteday < "2011-07-01"], rides[rides.dteday >= "2011-07-01"]
    columns = {"target": "cnt", "id": "instant", "time": ["dteday", "hr"], "ignore": ["casual", "registered"]}
    project.train(
        history,
        data=columns,
        selection={"candidates": ["ridge", "gradient_boosting"]},
        production={"window": 168},
        alerts={"urls": [receiver.url]},
    )
    # Four weeks to a run keeps the test short; windows and alarms do not depend on runs.
    for fed in range(672, len(later), 672):
        outcome = project.feed(later[fed - 672 : fed])
        if outcome["champion"] == 2:
            break
    assert (kinds(outcome)[-2:], outcome["alarm"]) == (["retrain", "promote"], True)
    assert {"alarm", "promoted"} <= set(receiver.titles)

    def error():
        project.run("predict", "next.csv", "--output", "scores.csv")
        return (pd.read_csv(project.folder / "scores.csv").prediction - coming.cnt).abs().mean()

    coming = later[fed : fed + 672].reset_index(drop=True)
    project.write("next.csv", coming)
    new = error()
    project.run("rollback")
    assert new < 0.8 * error()


def test_shuffled_churn_raises_no_alarm(project, real_data, receiver):
    rows = pd.read_csv(real_data / "tables/telco_churn.csv", dtype=str).sample(frac=1, random_state=0)
    project.train(
        rows[:3500],
        data={"target": "Churn", "id": "customerID"},
        production={"window": 300},
        alerts={"urls": [receiver.url]},
    )
    assert project.run("status")["warming_up"] == 0
    for start in range(3500, len(rows), 900):
        assert project.feed(rows[start : start + 900])["actions"] == []
    assert project.run("status")["windows"] == 11
    assert receiver.alerts == []
