"""The requests that Apprise makes of hosted services, turned to a receiver on loopback."""

import json
from urllib.parse import urlsplit

import pytest
from requests.adapters import HTTPAdapter

from support.projects import arrivals
from support.receivers import SmtpReceiver
from truegauge.config.project import Settings
from truegauge_tasks.alerts import services
from truegauge_tasks.alerts.delivery import Alert, Receivers

PAGERDUTY = "pagerduty://routingkey@apikey"
OPSGENIE = "opsgenie://apikey"
SLACK = "slack://T0000000A/B0000000B/abcdefghijklmnopqrstuvwx"
TEAMS = "workflows://teams.example.com/0123456789abcdef/signature"
LONG = "The start. " + "Much happened. " * 3000 + "What to do."


@pytest.fixture
def hosted(receiver, monkeypatch):
    send = HTTPAdapter.send

    def to_receiver(adapter, request, **options):
        asked = urlsplit(request.url)
        request.url = f"http://{urlsplit(receiver.url).netloc}/{asked.hostname}{asked.path}?{asked.query}"
        return send(adapter, request, **options | {"proxies": {}})

    monkeypatch.setattr(HTTPAdapter, "send", to_receiver)
    return receiver


@pytest.mark.parametrize(
    ("level", "severity"), [("failure", "critical"), ("warning", "warning"), ("info", "info")]
)
def test_pagerduty_gets_a_severity_and_at_most_1024_characters(hosted, level, severity):
    assert services.send(PAGERDUTY, "shop: alarm", LONG, level, "page")
    [event] = hosted.alerts
    summary = event["payload"]["summary"]
    assert hosted.paths[0].startswith("/events.pagerduty.com/v2/enqueue")
    assert (event["event_action"], event["dedup_key"], event["payload"]["severity"]) == (
        "trigger",
        "page",
        severity,
    )
    assert len(summary) <= 1024 and summary.startswith("shop: alarm") and summary.endswith("What to do.")


@pytest.mark.parametrize("url", [OPSGENIE, "jira://apikey"])
@pytest.mark.parametrize(("level", "priority"), [("failure", "P3"), ("info", "P5")])
def test_opsgenie_and_jira_get_every_alert_within_their_limits(hosted, url, level, priority):
    assert services.send(url, "shop " * 50, LONG, level, "page")
    [alert] = hosted.alerts
    assert len(alert["message"]) <= 130 and len(alert["description"]) <= 15_000
    assert (alert["alias"], alert["priority"]) == ("page", priority)
    assert alert["description"].endswith("What to do.")


@pytest.mark.parametrize(("url", "most"), [(SLACK, 3000), (TEAMS, 28_000)])
def test_a_chat_gets_one_message_within_its_limit(hosted, url, most):
    assert services.send(url, "shop: alarm", LONG, "failure")
    [message] = map(json.dumps, hosted.alerts)
    assert len(message) <= most
    assert all(words in message for words in ("shop: alarm", "The start", "What to do"))


def test_the_way_to_the_page_arrives_whole_or_not_at_all(hosted):
    link = "http://mlflow.example.com/#/experiments/1/runs/0f3c/artifacts/monitor.html"
    for details in (link, link * 10):
        assert services.send(PAGERDUTY, "shop: alarm", LONG, "failure", "page", details)
    linked, unlinked = (event["payload"]["summary"] for event in hosted.alerts)
    assert len(linked) <= 1024 and linked.endswith(f"What to do.\nDetails: {link}")
    assert len(unlinked) <= 1024 and unlinked.endswith("What to do.")


def test_a_mail_has_no_line_over_998_bytes():
    with SmtpReceiver() as mail:
        assert services.send(mail.url, "shop: alarm", LONG, "failure")
    assert max(map(len, mail.mails[0].as_bytes().splitlines())) <= 998


@pytest.mark.slow
@pytest.mark.direct
def test_an_incident_that_ends_closes_its_own_page(trained, hosted):
    trained.configure(alerts={"urls": [PAGERDUTY, OPSGENIE]})
    trained.feed(arrivals(10).drop(columns="a"))
    page = hosted.alerts[0]["dedup_key"]
    assert hosted.alerts[1]["alias"] == page
    (trained.folder / "incoming/0001.csv").unlink()
    assert trained.feed(arrivals(10))["alerts_waiting"] == 0
    assert (hosted.alerts[2]["event_action"], hosted.alerts[2]["dedup_key"]) == ("resolve", page)
    assert hosted.paths[3] == f"/api.opsgenie.com/v2/alerts/{page}/close?identifierType=alias"
    trained.run("monitor")
    assert len(hosted.alerts) == 4


@pytest.mark.slow
@pytest.mark.direct
def test_news_pages_nobody(trained, hosted, receiver):
    trained.configure(alerts={"urls": [PAGERDUTY, OPSGENIE, receiver.url]})
    trained.feed(arrivals(400).assign(c=None))
    trained.run("evaluate", "--candidates", "naive_bayes")
    trained.run("promote", 2)
    trained.run("rollback")
    assert {"broken column", "promoted", "rolled back"} <= set(hosted.titles)
    assert hosted.alerts[0]["type"] == "info" and "harmless" in hosted.alerts[0]["message"]
    assert not [path for path in hosted.paths if "pagerduty" in path or "opsgenie" in path]


def test_a_text_that_is_refused_blocks_no_later_alert(monkeypatch):
    taken = []
    monkeypatch.setattr(
        services, "send", lambda url, title, text, *_: text.isascii() and not taken.append(text)
    )
    receivers = Receivers(Settings.parse(alerts={"urls": [SLACK]}), {}, [])
    assert all(receivers.deliver(Alert("alarm", body, 2e9)) for body in ("Größe fell.", "Next."))
    assert taken == ["Gr??e fell. For all of it: truegauge status", "Next."]


def test_after_a_passing_failure_the_whole_text_arrives(monkeypatch):
    offered = []
    monkeypatch.setattr(
        services, "send", lambda url, title, text, *_: offered.append(text) or len(offered) > 1
    )
    assert Receivers(Settings.parse(alerts={"urls": [SLACK]}), {}, []).deliver(Alert("alarm", LONG, 2e9))
    assert LONG in offered[1:]


def test_a_page_that_cannot_be_closed_blocks_no_later_alert(monkeypatch):
    monkeypatch.setattr(services, "send", lambda *_: True)
    monkeypatch.setattr(services, "close", lambda *_: False)
    receivers = Receivers(Settings.parse(alerts={"urls": [PAGERDUTY]}), {}, [])
    alerts = [
        Alert("alarm", "It fell.", 2e9, level="failure", topic="alarm"),
        Alert("resolved", "It is back.", 2e9, level="success"),
        Alert("problem", "A file is torn.", 2e9, level="failure", topic="problem"),
    ]
    assert all(map(receivers.deliver, alerts))
