from pathlib import Path

import pytest

from support.streams import stream

FLAGS = ["--target", "y", "--window", 150, "--start", 6, "--candidates", "logistic"]


@pytest.fixture
def history(cli):
    stream(10 * 150).to_csv("history.csv", index=False)
    return "history.csv"


def test_json_has_each_policy_and_the_page_is_written(cli, history):
    result = cli("replay", history, *FLAGS, "--refresh", 2, "--json").json
    assert (result["metric"], result["windows"]) == ("roc_auc", 4)
    retrains = {name: policy["retrains"] for name, policy in result["policies"].items()}
    assert retrains == {"never": 0, "always": 4, "on_drop": 0, "refresh": 2}
    assert all(0.8 < policy["value"] < 1 and policy["fits"] for policy in result["policies"].values())
    assert "Score against cost" in Path(result["report"]).read_text()


@pytest.mark.slow
def test_the_project_file_is_followed_but_nothing_waits_for_a_person(cli, history):
    Path("truegauge.toml").write_text(
        '[data]\nsource = "history.csv"\ntarget = "y"\n[production]\nwindow = 150\n'
        '[selection]\ncandidates = ["logistic"]\nmetric = "brier"\n[promotion]\nmode = "manual"\n'
    )
    outcome = cli("replay", "--start", 8, "--report", "page.html")
    assert outcome.status == 0 and "Brier" in outcome.out and "[retrain]" in outcome.out
    assert "is promoted" in Path("page.html").read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--window", "big"], "'big'"), (["--report", "no/page.html"], "folder that exists")],
)
def test_bad_flags_are_refused(cli, history, flags, message):
    outcome = cli("replay", history, "--target", "y", *flags)
    assert outcome.status == 2 and message in outcome.err
