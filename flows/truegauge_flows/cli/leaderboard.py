"""A selection in the terminal: the decision, the leaderboard and the findings."""

import math
from typing import TYPE_CHECKING

from truegauge_flows.cli.output import say, table

if TYPE_CHECKING:
    from truegauge.selection.outcome import Candidate, Selection

_OTHER_METRICS = 2  # beside the deciding one, so that a line fits 80 columns; the page has them all


def show(selection: "Selection") -> None:
    from truegauge.wording import number, span

    deciding, *others = selection.winner.metrics
    others = others[:_OTHER_METRICS]

    def row(candidate: "Candidate") -> list[str]:
        estimate = candidate.metrics[deciding]
        mark = "=" if candidate.tied_with_winner else " "
        if candidate is selection.winner:
            mark = "*"
        interval = span(estimate.low, estimate.high) if math.isfinite(estimate.low) else ""
        rest = [number(candidate.metrics[name].value) for name in others]
        return [f"{mark} {candidate.name}", number(estimate.value), interval, *rest]

    say(selection.summary, "bold")
    say()
    table(["  candidate", deciding, "95% interval", *others], map(row, selection.candidates))
    tied = any(candidate.tied_with_winner for candidate in selection.candidates)
    say("* the winner" + ("   = not significantly worse" if tied else ""), "dim")
    if selection.winner.recipe.members:
        shares = selection.winner.params.get("weights", {})
        mix = ", ".join(f"{share / sum(shares.values()):.0%} {name}" for name, share in shares.items())
        say(f"The blend is {mix or 'an even mix of the candidates'}.", "dim")
    say(f"Validated by {selection.plan.label}. {selection.plan.reason}", "dim")
    for finding in selection.findings:
        say()
        say(f"{finding.code}: {finding.message}", "red" if finding.blocks_promotion else "yellow")
        say(f"  Next: {finding.next_step}")
