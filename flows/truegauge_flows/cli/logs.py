"""The flags that `ab` and `power` share to describe a log, and reading it by them."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from cyclopts import Parameter

from truegauge.errors import InputError
from truegauge_flows.cli import options

if TYPE_CHECKING:
    import pandas as pd

    from truegauge.config.data import DataSettings
    from truegauge.config.experiments import Measurement

M = TypeVar("M", bound="Measurement")
# A list may be comma-separated, or the flag may be repeated.
Names = Annotated[list[str] | None, Parameter(negative=())]


@Parameter(name="*", group="The log")
@dataclass(frozen=True, kw_only=True)
class LogFlags:
    unit: str | None = None
    "The column of what was randomised, such as the user. Default: each row."
    time: str | None = None
    "The column of each row's time."
    covariate: Names = None
    "Columns of numbers or categories from before the experiment, to reduce variance (CUPED)."
    cap: float | None = None
    "Cap each unit at this quantile of the non-zero values, such as 0.99. Guardrails are not capped."
    count: str | None = None
    "The column of how many units each row sums up. A metric is then their number of successes."
    variance: Names = None
    "With --count: the column of variances that makes the first metric a mean. For several, metric=column."
    events: str | None = None
    "The source of the events that the metrics come from. The log then holds the exposures."
    events_query: str | None = None
    "The SQL query, when --events is a database URL."
    event_time: str | None = None
    "The events' column of times. Default: the name given to --time."
    within: str | None = None
    "How long after its first exposure a unit's events count, such as 7d."

    def settings(self) -> dict[str, Any]:
        """The keys of an experiment that these flags set, apart from its sources."""
        plain = {key: getattr(self, key) for key in ("unit", "time", "cap", "count", "event_time", "within")}
        return plain | {"covariate": names(self.covariate), "variance": self._variance()}

    def _variance(self) -> str | dict[str, str] | None:
        given = names(self.variance)
        if len(given) == 1 and "=" not in given[0]:
            return given[0]
        return pairs(given, "--variance", "revenue=revenue_var,delay=delay_var") or None


def names(flags: list[str] | None) -> list[str]:
    return options.split(",".join(flags or ())) or []


def pairs(flags: list[str] | None, flag: str, example: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for item in names(flags):
        name, _, value = (part.strip() for part in item.rpartition("="))
        if not name or name in found:
            raise InputError(f"{flag} has {item!r}.", f"Give each name once with its value, as {example}.")
        found[name] = value
    return found


def read_log(
    source: str, flags: LogFlags, settings: M, reading: "DataSettings"
) -> tuple["pd.DataFrame", "pd.DataFrame | None", M]:
    """The log, its events if it has any, and the settings as the log's columns show them to be meant."""
    from truegauge.data.columns import match_columns
    from truegauge.experiments.logs.log import event_columns, log_columns
    from truegauge_tasks.sources.read import read_table

    def read(source: str, query: str | None, columns: list[str]) -> "pd.DataFrame":
        return read_table(source, reading, folder=Path.cwd(), query=query, expect=columns, columns=columns)

    if flags.events is None and flags.events_query is not None:
        raise InputError("--events-query needs --events: the URL of the database to ask.")
    frame = read(source, reading.query, log_columns(settings, events=flags.events is not None))
    events = None
    if flags.events is not None:
        events = read(flags.events, flags.events_query, event_columns(settings))
    # A covariate's own name may hold a comma.
    whole = flags.covariate or []
    if whole and len(match_columns(frame.columns, whole)) == len(whole):
        settings = settings.updated(covariate=whole)
    return frame, events, settings
