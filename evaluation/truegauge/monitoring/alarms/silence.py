"""Alarms for a feed that has stopped."""

from datetime import datetime, timedelta

from truegauge.config.production import AlarmSettings
from truegauge.config.section import write_duration


def silences(
    settings: AlarmSettings,
    *,
    now: datetime,
    last_row: datetime,
    last_label: datetime | None,
    oldest_unlabelled: datetime | None,
) -> dict[str, str]:
    """The silences that stand, `no_rows` or `no_labels`, each with a sentence.

    All times are of arrival, in UTC. Before any row has come, `last_row` is when monitoring began.
    Labels are missed only while a row waits for one, so a stop in rows raises one alarm, not two.
    """
    found = {}
    if settings.no_rows_for is not None and now - last_row > settings.no_rows_for:
        found["no_rows"] = _sentence("rows", last_row, settings.no_rows_for)
    if settings.no_labels_for is not None and oldest_unlabelled is not None:
        awaited_since = max(oldest_unlabelled, last_label or oldest_unlabelled)
        if now - awaited_since > settings.no_labels_for:
            found["no_labels"] = _sentence("labels", awaited_since, settings.no_labels_for)
    return found


def _sentence(what: str, since: datetime, limit: timedelta) -> str:
    return (
        f"No {what} have arrived since {since:%Y-%m-%d %H:%M} UTC, longer than the {write_duration(limit)} "
        f"allowed. Check the job that delivers them."
    )
