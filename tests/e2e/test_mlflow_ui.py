"""The runs as a person meets them in MLflow's own UI."""

import json
import re
from urllib.parse import quote

import pytest

from support.browser import browser  # noqa: F401
from support.projects import arrivals, customers
from support.servers import Process, free_ports, wait_for

pytestmark = pytest.mark.slow


def test_candidates_compare_and_production_is_charted(project, browser, new_prefect_home):  # noqa: F811
    names = ["baseline", "naive_bayes", "logistic"]
    done = project.train(
        customers(2000), selection={"candidates": names}, validation={"technique": "kfold(5)"}
    )
    assert project.feed(arrivals(1800, change=600))["champion"] == 2
    project.feed(arrivals(800, change=0, seed=2))
    children = [
        run.info for run in project.runs("candidate") if run.data.tags["mlflow.parentRunId"] == done["run_id"]
    ]
    experiment, production = children[0].experiment_id, project.runs("production")[0].info.run_id

    port, other = free_ports(2)
    command = ["truegauge", "up", "--mlflow-port", port, "--prefect-port", other]
    with Process(command, project.folder, {"PREFECT_HOME": new_prefect_home()}) as up:
        wait_for(lambda: "Ctrl-C" in up.output, up)
        ui = f"http://127.0.0.1:{port}"
        page = browser.new_page(viewport={"width": 1400, "height": 2400})
        page.set_default_timeout(300_000)
        page.route(lambda url: not url.startswith(ui), lambda route: route.abort())

        runs = quote(json.dumps([run.run_id for run in children]))
        page.goto(f"{ui}/#/compare-runs?runs={runs}&experiments={quote(json.dumps([experiment]))}")
        # The table of metrics draws only the rows in view, and accuracy comes first.
        page.get_by_role("link", name="accuracy_low", exact=True).wait_for()
        cells = page.get_by_role("grid").get_by_text(re.compile(r"^[01]\.\d+$"))
        shown = [float(cells.nth(column).inner_text()) for column in range(len(children))]
        expected = {each["name"]: each["metrics"]["accuracy"]["value"] for each in done["candidates"]}
        assert shown == pytest.approx([expected[run.run_name] for run in children], abs=1e-3)

        page.goto(f"{ui}/#/experiments/{experiment}/runs/{production}/model-metrics")
        page.get_by_placeholder("Search metric charts").fill("roc_auc")
        page.locator(".js-plotly-plot .js-line").first.wait_for(state="attached")

        page.goto(f"{ui}/#/experiments/{experiment}/runs/{production}/artifacts/monitor.html")
        page.frame_locator("iframe").get_by_text("is promoted").wait_for()
