import subprocess
import sys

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
def test_the_page_shows_names_as_text(cli, log, tmp_path, visit):  # noqa: F811
    assert cli("ab", "log.csv", *FLAGS, "--unit", "user", "--time", "day", "--report", "r.html").status == 0
    page = visit((tmp_path / "r.html").read_text())
    assert "<b>$new$</b> is better than old" in page.inner_text("body")


@pytest.mark.slow
def test_ab_loads_no_servers_and_no_charts(log, tmp_path):
    script = "import sys; from truegauge_flows.cli import run; run(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", script, "ab", str(tmp_path / "log.csv"), *FLAGS]
    loaded = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    assert "statsmodels" in loaded
    assert not loaded & {"prefect", "mlflow", "matplotlib"}
