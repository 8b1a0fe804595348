"""What the monitoring page and a version's report say at the top."""

from truegauge.lifecycle.policy.state import State
from truegauge.lifecycle.verdict import Condition, Reason, Verdict, challenger_step
from truegauge.monitoring.windows.history import Event
from truegauge.report.page import Headline, Tone, when

TONES: dict[Condition, Tone] = {
    "failing": "bad",
    "alarm": "bad",
    "input": "bad",
    "waiting": "warning",
    "warning": "warning",
    "new": "plain",
    "healthy": "good",
}


def in_the_headline(verdict: Verdict) -> list[Reason]:
    """The gravest reason, and a failed retrain, which says why that is not being repaired."""
    return [reason for at, reason in enumerate(verdict.reasons) if at == 0 or reason.kind == "failed"]


def production_headline(verdict: Verdict) -> Headline:
    """It is green only when the latest figures are the champion's own."""
    unmeasured = verdict.condition == "healthy" and not verdict.measured
    told = [reason.text for reason in in_the_headline(verdict) if reason in verdict.further_reasons]
    detail = " ".join([*told, verdict.detail]).strip()
    return Headline(
        verdict.sentence, verdict.next_step, "plain" if unmeasured else TONES[verdict.condition], detail
    )


def version_headline(version: int, state: State, latest: Event | None) -> Headline:
    """`latest` is the last thing that was decided about this version."""
    detail = "" if latest is None else f"{when(latest.at)} UTC: {latest.reason}"
    watch = "`truegauge monitor` watches it in production, and writes the monitoring page."
    if version == state.serving:
        return Headline(f"Version {version} is the champion.", watch, detail=detail)
    if state.champion and version in state.champion.lineage:
        return Headline(f"Version {state.serving}, a refit of this model, is the champion.", watch)
    serving = "" if state.serving is None else f" Version {state.serving} is the champion."
    if state.challenger and version == state.challenger.version:
        return Headline(
            f"Version {version} does not serve yet.{serving}", challenger_step(state), "warning", detail
        )
    if latest is not None and latest.kind == "reject":
        step = (
            "Nothing has to be done." if serving else "Read the findings, and run `truegauge evaluate` again."
        )
        return Headline(f"Version {version} was not promoted.{serving}", step, "bad", detail)
    step = f"`truegauge promote {version}` makes it serve."
    return Headline(f"Version {version} does not serve now.{serving}", step)
