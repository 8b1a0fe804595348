"""Who did what, and why."""

import pandas as pd

from support.projects import arrivals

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
