"""From the units of each arm to effects, intervals and verdicts. Nothing here reads a table."""
