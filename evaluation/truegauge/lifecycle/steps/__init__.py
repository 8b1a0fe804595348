"""The monitoring cycle: what happens once new rows and labels are in the log.

`monitor` and `replay` both run STEPS, in this order. Each is safe to repeat, and does little when
nothing has changed.
"""

from collections.abc import Callable

from truegauge.lifecycle.cycle import Cycle
from truegauge.lifecycle.steps import challenger, columns, estimates, health, late_rows, windows

Step = Callable[[Cycle], None]

STEPS: dict[str, Step] = {
    "Look for late rows": late_rows.mark_out_of_turn,
    "Look for broken columns": columns.inspect_columns,
    "Check the input": health.check_input,
    "Close windows": windows.close_windows,
    "Estimate and explain": estimates.estimate_and_explain,
    "Judge the challenger": challenger.judge_challenger,
    "Check the input again": health.review_input,  # there may be new windows, or another champion
}

# After a command or a retrain, these bring the verdict up to date. They close no window and start no retrain.
REVIEW: tuple[Step, ...] = (columns.inspect_columns, health.review_input, estimates.estimate_and_explain)
