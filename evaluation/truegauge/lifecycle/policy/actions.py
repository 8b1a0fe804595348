"""What can be decided, and how each kind of action is titled and alerted."""

from typing import Literal, NamedTuple

from truegauge.lifecycle.policy.state import Stored

Severity = Literal["info", "success", "warning", "failure"]  # Apprise's types


class ActionKind(NamedTuple):
    title: str
    severity: Severity = "info"
    incident: bool = False  # it stands until it ends, and so may page. All else is news.


KINDS = {
    "alarm": ActionKind("alarm", "failure", incident=True),
    "silence": ActionKind("silence", "failure", incident=True),
    "problem": ActionKind("problem", "failure", incident=True),
    "broken": ActionKind("broken column", "failure", incident=True),
    "failed": ActionKind("retrain failed", "failure", incident=True),
    "drift": ActionKind("drift warning", "warning", incident=True),
    "warning": ActionKind("warning", "warning", incident=True),
    "quarantine": ActionKind("rows set aside", "warning", incident=True),
    "resolved": ActionKind("resolved", "success"),
    "mended": ActionKind("column mended", "success"),
    "new_normal": ActionKind("new normal", "success"),
    "accept": ActionKind("accepted", "success"),
    "retrain": ActionKind("retrain started"),
    "wait": ActionKind("challenger waiting"),
    "hold": ActionKind("challenger waiting", "warning"),
    "trial": ActionKind("trial started"),
    "reject": ActionKind("challenger not promoted"),
    "promote": ActionKind("promoted"),
    "adopt": ActionKind("promoted"),
    "rollback": ActionKind("rolled back", "warning"),
    "refit": ActionKind("model refitted", "warning"),
    "baseline": ActionKind("new baseline"),
    "alias": ActionKind("alias moved"),
    "event": ActionKind("event sent to Prefect"),
    "experiment": ActionKind("experiment concluded"),
    "exclude": ActionKind("excluded rows"),
    "reread": ActionKind("rows read again"),
    "safeguard": ActionKind("safeguard kept", "warning"),
    "settings": ActionKind("safeguard loosened", "warning"),
    "forget": ActionKind("rows erased"),
    "sample": ActionKind("rows chosen for labelling"),
    "mute": ActionKind("mute"),
}


class Action(Stored):
    kind: str  # a key of KINDS
    finding: str  # all that a replay shows, as a command would act on the real project
    version: int | None = None
    alert: bool = False
    harmless: bool = False  # it is only news, whatever its kind
    retrain: int | None = None  # the number of the retrain to start
    advice: str = ""  # it may hold a command

    @property
    def reason(self) -> str:
        return f"{self.finding} {self.advice}" if self.advice else self.finding


def kind_of(kind: str, *, harmless: bool = False) -> ActionKind:
    return ActionKind(KINDS[kind].title) if harmless else KINDS[kind]
