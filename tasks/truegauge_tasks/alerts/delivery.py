"""One round of offering alerts to the project's receivers."""

import hashlib
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

from truegauge.config.project import Settings
from truegauge.lifecycle.policy.actions import Severity
from truegauge_tasks.alerts import services

Pages = dict[str, dict[str, str]]  # by receiver: the pages that are open there, each with its topic

_LATE_SECONDS = 900
_PLAIN_LENGTH = 140


@dataclass(frozen=True)
class Alert:
    subject: str
    body: str
    at: float
    delivered: list[str] = field(default_factory=list)  # the receivers that have it
    level: Severity = "info"
    topic: str | None = None  # of the incident that it opens


class Receivers:
    """To keep the order, a receiver that is away for one alert gets no later one.

    `pages` is brought up to date. `standing` are the topics whose incidents go on.
    Each alert ends with `details`, the monitoring page's link or path.
    """

    def __init__(
        self, settings: Settings, pages: Pages, standing: Collection[str], details: str = ""
    ) -> None:
        self._project, self._pages, self._standing = settings.name, pages, standing
        self._details = details
        # An address is a secret, so receivers are known by a digest of it.
        self._urls = {_digest(url): url for url in settings.alerts.urls}
        self._away: set[str] = set()

    def deliver(self, alert: Alert) -> list[str]:
        """Offer an alert to the receivers that lack it. Returns those that took it."""
        lacking = [name for name in self._urls if name not in alert.delivered and name not in self._away]
        took = [name for name in lacking if self._offer(name, alert)]
        self._away |= {*lacking} - {*took}
        return took

    def close_ended(self) -> None:
        """For incidents that ended with no alert of their own."""
        for name in self._urls.keys() - self._away:
            self._close(name, "This is no longer the case.")

    def owes(self, delivered: Collection[str]) -> bool:
        return any(name not in delivered for name in self._urls)

    def _offer(self, name: str, alert: Alert) -> bool:
        url, title, body = self._urls[name], f"{self._project}: {alert.subject}", alert.body
        if time.time() - alert.at > _LATE_SECONDS:
            body = f"From {datetime.fromtimestamp(alert.at, UTC):%Y-%m-%d %H:%M} UTC: {body}"
        if services.is_pager(url) and alert.topic is None:  # news pages nobody, but may end an incident
            self._close(name, body)  # if that fails, `close_ended` tries again
            return True
        page = f"truegauge-{_digest(f'{title} {alert.at} {alert.body}')}"
        # One that refuses this text, but is there, must not be denied all later alerts.
        plain = services.shortened(body.encode("ascii", "replace").decode(), _PLAIN_LENGTH)
        send = partial(services.send, url, title)
        if not send(body, alert.level, page, self._details):
            if plain == body or not send(f"{plain} For all of it: truegauge status", alert.level, page):
                return False
            send(body, alert.level, page, self._details)  # the refusal may have been a passing one
        if alert.topic and services.is_pager(url):
            self._pages.setdefault(name, {})[page] = alert.topic
        return True

    def _ended(self, name: str) -> list[str]:
        return [page for page, topic in self._pages.get(name, {}).items() if topic not in self._standing]

    def _close(self, name: str, note: str) -> bool:
        for page in self._ended(name):
            if not services.close(self._urls[name], page, note):
                return False
            del self._pages[name][page]
        return True


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
