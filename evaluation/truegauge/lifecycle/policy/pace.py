"""When the next refresh is due. With `refresh = "auto"`: often where fresh models lead, and else seldom."""

from truegauge.config.production import RetrainSettings
from truegauge.lifecycle.policy.state import State
from truegauge.wording import counted

_NEW = 0.4  # the weight of the latest lead
_PACES = ((0.03, 1), (0.01, 2))  # above this lead for each window of age, refresh after so many
_SLOWEST, _FIRST = 4, 2


def faded(lead: float | None, latest: float) -> float:
    """A fresh model that happens to lose one window does not undo the gains of others."""
    latest = max(latest, 0)
    return latest if lead is None else (1 - _NEW) * lead + _NEW * latest


def interval(state: State, settings: RetrainSettings) -> int | None:
    """Windows from one refresh to the next. None where there are none."""
    if settings.refresh != "auto":
        return settings.refresh
    if state.fresh_lead is None:
        return _FIRST
    return next((windows for lead, windows in _PACES if state.fresh_lead > lead), _SLOWEST)


def next_refresh(state: State, settings: RetrainSettings) -> str:
    """When it is due and why, or nothing where the project does not refresh."""
    every = interval(state, settings)
    if every is None or state.serving is None:
        return ""
    cooldown = 0 if settings.refresh == "auto" else state.cooldown
    due = max(state.refreshed + every, cooldown, state.window + 1)
    when = f"The next refresh is due when window {due} closes"
    if not state.may_learn:
        return "No refresh is due until the input is repaired."
    if cooldown > max(state.refreshed + every, state.window):
        return f"{when}, after the cooldown."
    pace = "after every window" if every == 1 else f"every {counted(every, 'window')}"
    if settings.refresh != "auto":
        return f"{when}: `refresh` asks for one {pace}."
    if state.fresh_lead is None:
        return f"{when}, to learn how much a fresh model gains."
    gain = f"cut the loss by {state.fresh_lead:.1%} for each newer window" if state.fresh_lead > 0 else ""
    return f"{when}: fresh models have {gain or 'gained nothing'} of late, so there is one {pace}."
