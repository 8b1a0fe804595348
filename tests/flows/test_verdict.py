"""Every surface shows the one verdict, and its next step works as printed."""

import re
import shlex
from html import unescape

import numpy as np
import pytest

from support.projects import arrivals
from support.receivers import HttpReceiver
from truegauge_tasks.alerts import failures, services
from truegauge_tasks.project import load_project

pytestmark = [pytest.mark.slow, pytest.mark.direct]

TONES = {"failing": "bad", "alarm": "bad", "input": "bad", "waiting": "warning", "warning": "warning"}


def page(project):
    return (project.folder / ".truegauge/reports/monitor.html").read_text(encoding="utf-8")


def headline(html):
    tone, text = re.search(r'(?s)<div class="verdict (\w+)">(.*?)</div>', html).groups()
    return tone, " ".join(unescape(re.sub("<.*?>", "", re.sub("</?code>", "`", text))).split())


def agreed(project):
    """The page is read first, since a command must have left it true."""
    tone, text = headline(page(project))
    tags = project.runs("production")[0].data.tags
    status, [listed] = project.run("status"), project.run("overview", ".")["projects"]
    told = {key: status[key] for key in ("condition", "verdict", "next_step")}
    assert told == {key: listed[key] for key in told} == {key: tags[key] for key in told}
    assert text.startswith(told["verdict"]) and text.endswith(told["next_step"])
    assert tone == TONES.get(told["condition"]) or (told["condition"], tone in ("good", "plain")) == (
        "healthy",
        True,
    )
    return status


def commands(status):
    return [shlex.split(each) for each in re.findall("`truegauge (.*?)`", status["next_step"])]


def collapse(project):
    project.feed(arrivals(1000, change=800))


def drop(project):
    project.configure(retrain={"on_alarm": False})
    project.feed(arrivals(1200, change=0))


def floor(project):
    project.configure(retrain={"on_alarm": False}, alarm={"floor": 0.7})
    project.feed(arrivals(600, change=400))


def failed_retrain(project):
    project.configure(selection={"candidates": ["no_such_module.Model"]})
    project.feed(arrivals(1200, change=0))
    project.configure(selection={"candidates": ["logistic"]})


def approval(project):
    project.configure(promotion={"mode": "manual"}, retrain={"refresh": 2})
    project.feed(arrivals(400))


def rolled_back(project):
    project.feed(arrivals(1200, change=0))
    project.run("rollback")


def broken_in_two_files(project):
    rows = arrivals(800)
    parts = {"incoming/a 1.csv": rows[:400], "incoming/b.csv": rows[400:]}
    for name, part in parts.items():
        project.write(name, part.assign(a=part.a * 100))
    project.run("monitor")
    for name, part in parts.items():
        project.write(name, part)


def cron_fails(project):
    project.feed(arrivals(200))
    project.configure(production={"windw": 5})
    assert project.cli("monitor").status == 2
    assert "windw" in headline(page(project))[1]
    project.configure(production={"windw": None})
    project.run("mute", "1h")


def scheduled_evaluate_fails(project):
    project.feed(arrivals(200))
    failures.failed(load_project(project.folder), "evaluate", "A scheduled run failed: no disk.")
    project.run("monitor")


@pytest.mark.parametrize(
    ("situation", "condition", "command", "then"),
    [
        (collapse, "warning", ["monitor"], "warning"),
        (drop, "alarm", ["accept"], "healthy"),
        (floor, "alarm", ["evaluate"], "alarm"),
        (failed_retrain, "alarm", ["evaluate"], "alarm"),
        (approval, "waiting", ["promote", "2"], "healthy"),
        (rolled_back, "alarm", ["promote", "2"], "alarm"),
        (broken_in_two_files, "input", ["reread", "incoming/a 1.csv", "incoming/b.csv"], "healthy"),
        (cron_fails, "failing", ["monitor"], "healthy"),
        (scheduled_evaluate_fails, "failing", ["evaluate"], "healthy"),
    ],
)
def test_all_surfaces_agree_before_and_after_the_next_step(trained, situation, condition, command, then):
    situation(trained)
    before = agreed(trained)
    assert before["condition"] == condition and command in commands(before)
    assert situation is not floor or ["accept"] not in commands(before)
    trained.run(*command)
    assert agreed(trained)["condition"] == then


def test_a_logged_model_that_warms_up_needs_attention_everywhere(project):
    project.configure(data={"source": None}, production={"prediction": "score"})
    rows = arrivals(400)
    project.feed(rows.assign(score=1 / (1 + np.exp(-2 * rows.a - rows.b))))
    assert agreed(project)["verdict"].startswith("Warming up")


def test_a_typo_that_only_the_overview_has_met_turns_the_page_red_until_it_is_mended(trained):
    trained.feed(arrivals(200))
    trained.configure(production={"windw": 5})
    assert trained.run("overview", ".")["projects"][0]["condition"] == "failing"
    assert headline(page(trained))[0] == "bad"
    trained.configure(production={"windw": None})
    assert trained.run("status")["condition"] == "healthy" and headline(page(trained))[0] == "good"


def test_the_page_is_current_before_an_alert_and_an_alarm_is_printed_once(trained, receiver, monkeypatch):
    tones, send = [], services.send
    monkeypatch.setattr(services, "send", lambda *all: tones.append(headline(page(trained))[0]) or send(*all))
    with HttpReceiver() as away:
        away.status = 503
        trained.configure(alerts={"urls": [receiver.url, away.url]}, retrain={"on_alarm": False})
        trained.write("incoming/1.csv", arrivals(1600, change=400))
        printed = trained.cli("monitor").out
    assert set(tones) == {"bad"} and printed.count("AUC fell") == 1
    assert "Alerts not delivered yet: 1" in page(trained)
    message, status = receiver.alerts[0]["message"], trained.run("status")
    assert "Next: Run truegauge evaluate" in message
    assert status["verdict"] in message.replace("\u200b", "")  # though the alarm opened on an earlier figure


def test_the_share_of_labelled_rows_counts_those_of_open_windows(trained):
    rows = arrivals(1600)
    trained.feed(rows.assign(y=rows.y.where(rows.index < 600).astype("Int64")))
    assert re.search(r"(?s)37\.5%.{0,40}of 1,600 rows", page(trained))
