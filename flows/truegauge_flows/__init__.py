"""The order of the steps: Prefect flows and the command line."""

import truegauge_tasks  # noqa: F401  (turns telemetry off before Prefect is imported)
