"""Who did what, and why."""

import pandas as pd

from support.projects import arrivals, kinds

NOTE = 'Agreed with <b>Risk</b>, "in writing"'


def test_an_action_shows_its_actor_and_note_everywhere(trained, monkeypatch):
    monkeypatch.setenv("LOGNAME", "cron")
    assert trained.feed(arrivals(400))["scored"] == 400
    trained.run("mute", "off")
    monkeypatch.setenv("TRUEGAUGE_ACTOR", "Zoë")
    [accepted] = trained.run("accept", "--note", NOTE)["actions"]
    assert (accepted["actor"], accepted["note"]) == ("Zoë", NOTE)

    status = trained.run("status")
    assert [(each["actor"], each["note"]) for each in status["actions"][-2:]] == [
        ("cron", None),
        ("Zoë", NOTE),
    ]
    assert (
        "Recorded by Zoë. Note: Agreed with &lt;b&gt;Risk" in (trained.folder / status["report"]).read_text()
    )
    trained.run("export", "actions", "--output", "actions.csv")
    assert pd.read_csv(trained.folder / "actions.csv").iloc[-1][["actor", "note"]].tolist() == ["Zoë", NOTE]


def test_a_stale_checkout_does_not_skip_the_approval(trained, monkeypatch):
    trained.configure(promotion={"mode": "manual"})
    assert not trained.run("evaluate")["registered"]

    trained.configure(promotion={"mode": None}, retrain={"gate": False})
    stale = trained.run("evaluate", "--candidates", "naive_bayes")
    assert (kinds(stale)[0], stale["champion"], trained.alias()) == ("safeguard", 1, 1)
    assert 'promotion.mode from "manual" to "automatic"' in trained.run("status")["warnings"][0]

    monkeypatch.setenv("TRUEGAUGE_ACTOR", "Zoë")
    [accepted] = trained.run("accept", "--settings")["actions"]
    assert (accepted["kind"], accepted["actor"]) == ("settings", "Zoë")
    assert trained.run("evaluate", "--ignore", "b")["champion"] == 3
