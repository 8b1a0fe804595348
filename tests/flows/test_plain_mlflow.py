"""A registered version answers in MLflow as `predict` does, or refuses and names the column."""

import httpx
import numpy as np
import pandas as pd
import pytest

from support.projects import customers
from support.servers import Process, free_ports, listens, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.direct]


@pytest.fixture
def awkward(project):
    """The answers of `predict` for new.csv, whose cells pandas would change."""
    rows = customers(700)
    rows = rows.assign(
        postcode=np.where(rows.a > 0, "01067", "80331"),
        extras=np.where(rows.b > 0, "None", "Roaming"),
        visits=np.where(rows.a > 1, -999, (rows.c * 3).round()),
        bill=[f"${value:,.2f}" for value in 1000 + 300 * rows.b],
    ).drop(columns=["a", "b"])
    project.train(rows[:500], data={"categorical": ["postcode"], "missing": ["-999"]})
    project.write("new.csv", rows[500:].drop(columns="y"))
    project.run("predict", "new.csv", "--output", "scores.csv")
    return pd.read_csv("scores.csv")[["prediction", "probability"]]


def folder_of(project):
    return project.mlflow.get_model_version("shop", "1").source


def test_pyfunc_types_cells_as_training_did(project, awkward):
    from mlflow.pyfunc import load_model

    model = load_model(folder_of(project))
    for options in ({"dtype": str, "keep_default_na": False}, {"keep_default_na": False}):
        pd.testing.assert_frame_equal(model.predict(pd.read_csv("new.csv", **options)), awkward)
    with pytest.raises(ValueError, match="'extras' has nulls, which may be blanks or the category 'None'"):
        model.predict(pd.read_csv("new.csv"))


def test_the_model_server_answers_csv_and_json(project, awkward):
    [port] = free_ports(1)
    command = ["mlflow", "models", "serve", "-m", folder_of(project), "--env-manager", "local"]
    rows = pd.read_csv("new.csv", dtype=str, keep_default_na=False)
    roaming = rows.extras == "Roaming"
    with Process([*command, "--host", "127.0.0.1", "--port", port], project.folder, {}) as server:
        wait_for(lambda: listens(port), server)

        def ask(kind, content):
            url = f"http://127.0.0.1:{port}/invocations"
            return httpx.post(
                url, content=content, headers={"Content-Type": kind}, trust_env=False, timeout=120
            )

        by_csv = ask("text/csv", rows[roaming].to_csv(index=False))
        by_json = ask("application/json", f'{{"dataframe_records": {rows.to_json(orient="records")}}}')
        refused = ask("text/csv", rows.to_csv(index=False))
    for answer, expected in ((by_csv, awkward[roaming]), (by_json, awkward)):
        assert answer.is_success, answer.text
        pd.testing.assert_frame_equal(
            pd.DataFrame(answer.json()["predictions"]), expected.reset_index(drop=True)
        )
    assert refused.status_code == 400 and "'extras' has nulls" in refused.text
