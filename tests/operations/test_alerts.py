import json
import re
import time

import pytest

from support.projects import write_settings
from support.receivers import HttpReceiver, SmtpReceiver
from truegauge.lifecycle.verdict import Verdict
from truegauge_tasks.alerts import delivery, failures, outbox, services
from truegauge_tasks.project import load_alerts, load_project
from truegauge_tasks.store import decisions
from truegauge_tasks.store.database import Store

HOSTILE = "x\r\nBcc: spy@example.com <!channel> @everyone <b>bold</b> [here](http://example.com) *a* `b`"


def alerting(folder, *urls):
    write_settings(folder, alerts={"urls": list(urls)})
    return load_project(folder)


def test_the_command_says_which_address_took_the_alert(cli, tmp_path, receiver):
    with HttpReceiver() as refusing, SmtpReceiver() as mail:
        refusing.status = 500
        alerting(tmp_path, receiver.url, refusing.url.replace("//", "//ann:hunter22@"), mail.url)
        said = cli("alert")
        document = json.loads(cli("alert", "--json").out)
    assert said.status == 1
    assert re.findall(r"Address (\d) \((\w+)\) received", said.out) == [("1", "json"), ("3", "mailto")]
    assert "hunter22" not in said.out + said.err
    assert [result["delivered"] for result in document["results"]] == [True, False, True]
    assert (receiver.titles[0], mail.mails[0]["Subject"]) == ("test alert", "shop: test alert")
    alerting(tmp_path, receiver.url)
    assert cli("alert").status == 0


@pytest.mark.parametrize(("urls", "said"), [([], "no address"), (["slak://hunter22/b/c"], "Address 1")])
def test_a_missing_or_unknown_address_is_refused_without_quoting_it(cli, tmp_path, urls, said):
    alerting(tmp_path, *urls)
    refused = cli("alert")
    assert (refused.status, said in refused.err, "hunter22" in refused.err) == (2, True, False)


@pytest.mark.parametrize(
    ("options", "kind", "bold"),
    [("", "text/plain", "<b>bold"), ("&format=html", "text/html", "&lt;b&gt;bold")],
)
def test_users_text_becomes_no_header_or_markup_in_a_mail(options, kind, bold):
    with SmtpReceiver() as server:
        assert services.send(server.url + options, HOSTILE, HOSTILE)
    [mail] = server.mails
    assert (server.recipients, mail["Bcc"]) == (["team@example.com"], None)
    assert mail.get_body().get_content_type() == kind
    assert bold in mail.get_body().get_content().replace("\u200b", "")


def test_users_text_becomes_no_mention_or_link_in_a_chat(receiver):
    assert services.send(receiver.url, HOSTILE, HOSTILE + " long" * 1000)
    [alert] = receiver.alerts
    for text in (alert["title"], alert["message"]):
        assert not any(live in text for live in ("<!channel", "@everyone", "<b>", "](", "*a", "`b", "\r"))
        assert "<!channel> @everyone <b>bold</b>" in text.replace("\u200b", "")
    assert len(alert["message"]) < 2000


def test_alerts_wait_in_order_for_the_receiver_that_is_away_and_for_no_other(tmp_path, receiver, monkeypatch):
    with HttpReceiver() as away:
        project = alerting(tmp_path, away.url, receiver.url)
        store, calm = Store(project), Verdict("healthy", "All is well.", "Nothing.")
        away.status = 503
        for kind in ("alarm", "resolved"):
            with store.transaction() as db:
                decisions.record(db, kind, "Why.", alert=True)
            outbox.deliver(store, project, calm)
        assert (away.titles, receiver.titles) == ([], ["alarm", "resolved"])
        away.status, tomorrow = 200, time.time() + 86_400
        monkeypatch.setattr(delivery, "time", type("Clock", (), {"time": lambda: tomorrow}))
        outbox.deliver(store, project, calm)
        outbox.deliver(store, project, calm)
    assert away.titles == receiver.titles == ["alarm", "resolved"]
    assert re.fullmatch(
        r"From \d{4}-\d\d-\d\d \d\d:\d\d UTC: Why\.\nRecorded by \S+\.\nNow: All is well\. Next: Nothing\.",
        away.alerts[0]["message"],
    )
    with store.transaction() as db:
        assert decisions.alerts_due(db) == []


def test_a_failing_job_alerts_once_and_once_when_it_ends_even_to_a_receiver_that_was_away(tmp_path, receiver):
    project = alerting(tmp_path, receiver.url)
    failures.worked(project, "monitor")
    receiver.status = 503
    failures.failed(project, "monitor", "First.")
    failures.failed(project, "monitor", "Second.")
    failures.worked(project, "evaluate")
    failures.worked(project, "monitor")
    receiver.status = 200
    failures.failed(project, "monitor", "Third.")
    failures.failed(project, "monitor", "Fourth.")
    assert receiver.titles == ["monitor failed", "monitor works again", "monitor failed"]
    assert [alert["message"][:5] for alert in receiver.alerts[::2]] == ["First", "Third"]


@pytest.mark.parametrize("fault", ["[data]\ntargt = 'y'", "[data\ntarget = ", "[store]\nurl = '${NOT_SET}'"])
@pytest.mark.parametrize("order", [1, -1])
def test_alerts_are_read_from_a_project_file_with_a_fault_elsewhere(tmp_path, monkeypatch, fault, order):
    monkeypatch.setenv("HOOK", "json://127.0.0.1/hook")
    sections = [fault, '[alerts]  # who hears\nurls = [\n  "${HOOK}",\n]'][::order]
    (tmp_path / "truegauge.toml").write_text("\n".join(['name = "shop"', *sections]))
    settings = load_alerts(tmp_path).settings
    assert (settings.name, settings.alerts.urls) == ("shop", ("json://127.0.0.1/hook",))
