import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import truegauge as tg
from support.browser import browser, visit  # noqa: F401

FLAGS = ["--arm", "arm", "--control", "old", "--metric", "bought,clicks/views"]


@pytest.fixture
def log(tmp_path):
    random = np.random.default_rng(0)
    user = random.integers(2000, size=3000)
    frame = pd.DataFrame(
        {
            "user": user,
            "arm": np.where(user % 2, "<b>$new$</b>", "old"),
            "day": pd.date_range("2024-03-01", periods=30).repeat(100),
            "bought": random.random(3000) < 0.1 + 0.1 * (user % 2),
            "views": 10,
            "clicks": random.binomial(10, 0.2, 3000),
            "delay": random.exponential(size=3000),
        }
    )
    frame.to_csv(tmp_path / "log.csv", index=False, sep=";", decimal=",")
    frame.to_parquet(tmp_path / "log.parquet")
    return frame


@pytest.mark.parametrize("file", ["log.csv", "log.parquet"])
def test_the_command_gives_what_python_gives(cli, log, file):
    flags = ["--unit", "user", "--guardrail", "delay=30%", "--lower-is-better", "delay", "--sequential"]
    found = cli("ab", file, *FLAGS, *flags, "--time", "day", "--json").json
    expected = tg.ab_test(
        log, arm="arm", control="old", metrics=["bought", "clicks/views"], unit="user",
        guardrails={"delay": "30%"}, lower_is_better="delay", sequential=True,
    )  # fmt: skip
    assert (found["units"], found["summary"], found["outcome"]) == (expected.units, expected.summary, "won")
    assert [each["low"] for each in found["results"]] == pytest.approx(
        [each.low for each in expected.results]
    )
    assert found["timeline"][-1]["time"].startswith("2024-03-")
    assert expected.results[0].arm + " is better than old on bought" in cli("ab", file, *FLAGS, *flags).out


def test_a_planned_arm_without_rows_is_a_result_not_an_error(cli, log, tmp_path):
    log[log.arm == "old"].to_csv(tmp_path / "half.csv")
    found = cli("ab", "half.csv", *FLAGS, "--split", "old=50%,new=50%", "--report", "a.png", "--json").json
    assert found["srm"]["failed"]
    assert {(each["verdict"], each["effect"]) for each in found["results"]} == {("invalid", None)}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--unit", "usr"], "Did you mean 'user'"),
        (["--split", "old"], "old=0.9,new=0.1"),
        (["--guardrail", "delay"], "latency=5%"),
        (["--report", "out.doc"], ".html"),
        (["--report", "log.csv/out.png"], "Cannot write"),
        (["--cap", "99"], "cap is 99"),
    ],
)
def test_bad_input_gets_one_message(cli, log, flags, message):
    outcome = cli("ab", "log.parquet", *FLAGS, *flags)
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert message in outcome.err


def test_power(cli):
    found = cli(
        "power", "--baseline", 0.5, "--effect", "-10%", "--alpha", 0.01, "--power", 0.9, "--json"
    ).json
    assert found["units_per_arm"] == 2966
    assert "8 days" in cli("power", "--baseline", 0.1, "--effect", 0.02, "--daily-units", 1000).out
    curve = tg.power(baseline=0.1, effect=0.02).plot().axes[0].lines[0]
    assert np.interp(7682, *curve.get_data()) == pytest.approx(0.8, abs=0.001)


@pytest.mark.slow
def test_ab_loads_no_servers_and_no_charts(log, tmp_path):
    script = "import sys; from truegauge_flows.cli import run; run(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", script, "ab", str(tmp_path / "log.csv"), *FLAGS]
    loaded = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    assert "statsmodels" in loaded
    assert not loaded & {"prefect", "mlflow", "matplotlib"}


def test_summaries_segments_and_a_margin(cli, log, tmp_path):
    log["half"] = log.user // 1000
    columns = {"n": ("delay", "size"), "bought": ("bought", "sum"), "delay": ("delay", "mean")}
    log.groupby(["arm", "half"]).agg(**columns, v=("delay", "var")).to_csv(tmp_path / "summed.csv")
    flags = [*FLAGS[:4], "--metric", "bought,delay", "--segments", "half", "--margin", "20%", "--json"]
    full = cli("ab", "log.parquet", *flags[:6], "--margin", "20%", "--json").json
    found = cli("ab", "summed.csv", *flags, "--count", "n", "--variance", "delay=v").json
    assert [each["verdict"] for each in found["results"]] == ["better", "non_inferior"]
    assert [each["low"] for each in found["results"]] == pytest.approx(
        [each["low"] for each in full["results"]]
    )
    assert [(each["column"], each["value"]) for each in found["segments"][:2]] == [
        ("half", "0"),
        ("half", "1"),
    ]
    assert [each["metric"] for each in found["interactions"]] == ["bought", "delay"]


def test_events_from_a_query(cli, log, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db:
        log[log.bought][["user", "day"]].to_sql("orders", db)
    flags = ["--events", "sqlite:///shop.db", "--events-query", "select * from orders", "--unit", "user"]
    found = cli(
        "ab", "log.csv", *FLAGS[:4], *flags, "--time", "day", "--metric", "max(events)", "--json"
    ).json
    expected = log[log.arm == "old"].groupby("user").bought.max().mean()
    assert found["results"][0]["control_value"] == pytest.approx(expected)


def test_a_covariates_name_may_hold_a_comma(cli, log, tmp_path):
    log.rename(columns={"delay": "delay, last year"}).to_parquet(tmp_path / "named.parquet")
    found = cli("ab", "named.parquet", *FLAGS, "--covariate", "delay, last year", "--json").json
    assert (
        found["results"] == cli("ab", "log.parquet", *FLAGS, "--covariate", "delay", "--json").json["results"]
    )


def test_power_from_a_log(cli, log):
    found = cli("power", "log.csv", "--metric", "bought", "--time", "day", "--effect", "20%", "--json").json
    expected = tg.power(baseline=log.bought.mean(), effect="20%", daily_units=100)
    assert (found["units"], found["days"], found["sd"]) == (expected.units, expected.days, None)
    assert "Give either" in cli("power", "log.csv", "--effect", "20%").err
    assert "past log" in cli("power", "--baseline", 0.1, "--effect", "20%", "--unit", "user").err


@pytest.mark.slow
def test_a_monitor_run_reads_an_experiments_events(project, log):
    design = {"source": "seen.csv", "arm": "arm", "control": "old", "unit": "user", "time": "day"}
    design |= {"events": "orders.csv", "within": "7d", "metrics": ["max(events)"]}
    project.write("seen.csv", log[["user", "arm", "day"]].replace({"<b>$new$</b>": "new"}))
    project.configure(
        production={"source": None}, experiments={"mail": design | {"split": {"old": 1, "new": 1}}}
    )
    project.write("orders.csv", log[log.bought][["user", "day"]])
    project.run("monitor")
    [found] = project.run("status")["experiments"]
    assert (found["outcome"], found["problem"]) == ("won", None)


@pytest.mark.slow
def test_the_page_shows_names_as_text(cli, log, tmp_path, visit):  # noqa: F811
    log.assign(os=np.where(log.user < 900, "<i>$os$</i>", "web")).to_csv(tmp_path / "os.csv")
    flags = ["--unit", "user", "--time", "day", "--segments", "os", "--report", "r.html"]
    assert cli("ab", "os.csv", *FLAGS, *flags).status == 0
    page = visit((tmp_path / "r.html").read_text(encoding="utf-8"), width=390)
    assert page.title() == "A/B test of bought"
    assert "<i>$os$</i>" in page.text_content("body")
    assert "<b>$new$</b> is better than old" in page.inner_text("body")
