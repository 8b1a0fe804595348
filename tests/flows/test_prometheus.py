"""`status --prometheus`."""

import shutil
import subprocess
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from support.projects import arrivals
from support.servers import require
from truegauge_tasks.publish.prometheus import exposition

pytestmark = pytest.mark.direct

ODD = 'spend "net"\\n} 1 €'


def samples(project):
    text = project.cli("status", "--prometheus").out
    found = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    assert {each.labels.pop("project") for each in found} == {"shop"}
    return {(each.name.removeprefix("truegauge_"), *each.labels.values()): each.value for each in found}


def test_it_gives_the_status_and_the_last_good_run(trained):
    last_run = "last_good_run_timestamp_seconds", "monitor"
    assert samples(trained)[last_run] == 0
    trained.configure(alarm={"business": [ODD]})
    before = time.time()
    trained.feed(arrivals(450).assign(**{ODD: 2.5}))
    found, status = samples(trained), trained.run("status")
    assert before < found[last_run] < time.time()
    assert [key[1] for key, value in found.items() if key[0] == "condition" and value] == ["healthy"]
    assert (found["rows_scored",], found["windows",], found["business_value", ODD]) == (450, 2, 2.5)
    low, value, high = (found[f"metric_{end}", "roc_auc"] for end in ("low", "value", "high"))
    assert low < value == status["latest_windows"][-1]["metrics"]["roc_auc"]["value"] < high

    trained.configure(selection={"metric": "unheard_of"})
    assert trained.cli("monitor").status == 2
    failing = samples(trained)
    assert (failing["condition", "failing"], failing[last_run]) == (1, found[last_run])

    promtool = require("promtool", shutil.which("promtool"))
    text = trained.cli("status", "--prometheus").out
    checked = subprocess.run([promtool, "check", "metrics"], input=text.encode(), capture_output=True)
    assert (checked.returncode, checked.stderr) == (0, b"")


def test_the_scores_of_another_version_do_not_pass_for_the_champions(trained):
    trained.feed(arrivals(200))
    status = trained.run("status")
    assert b"truegauge_metric_value{" in exposition(status, {})
    rolled_back = exposition(status | {"champion": 2}, {})
    assert b"truegauge_metric_" not in rolled_back and b"truegauge_baseline" not in rolled_back
