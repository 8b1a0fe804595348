"""Sending a message to Slack, e-mail, a webhook or anything else that Apprise reaches."""

import hashlib
import logging
import re
import time
from collections.abc import Collection
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from truegauge.config.project import Settings
from truegauge.errors import InputError
from truegauge_tasks.secrets import without_secrets

if TYPE_CHECKING:
    from apprise import Apprise

# Discord refuses over 2,000 characters, and a refused alert would hold up all later ones.
LONGEST_BODY = 1800
_TIMEOUT_SECONDS = 20
_LATE_SECONDS = 900


class Courier:
    """One round of deliveries. To keep the order, a receiver that refuses an alert gets no later one."""

    def __init__(self, settings: Settings) -> None:
        self._project = settings.name
        # An address is a secret, so receivers are known by a digest of it.
        self._urls = {hashlib.sha256(url.encode()).hexdigest()[:16]: url for url in settings.alerts.urls}
        self._away: set[str] = set()

    def deliver(self, subject: str, body: str, at: float, delivered: Collection[str]) -> list[str]:
        """Offer an alert to the receivers that lack it. Returns those that took it."""
        if time.time() - at > _LATE_SECONDS:
            body = f"From {datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M} UTC: {body}"
        lacking = [name for name in self._urls if name not in delivered and name not in self._away]
        took = [name for name in lacking if send(self._urls[name], f"{self._project}: {subject}", body)]
        self._away |= {*lacking} - {*took}
        return took

    def owes(self, delivered: Collection[str]) -> bool:
        return any(name not in delivered for name in self._urls)


def check(urls: tuple[str, ...]) -> None:
    for position, url in enumerate(urls, 1):
        if _service(url) is None:
            # The URL itself is a secret.
            raise InputError(
                f"Address {position} of alerts.urls is not one that Apprise knows. "
                "It should look like slack://..., mailtos://... or json://host/path."
            )


def send(url: str, title: str, body: str) -> bool:
    """Whether the receiver took the message."""
    service = _service(url)
    title, body = _inert(" ".join(title.split())), _inert(without_secrets(body))
    if len(body) > LONGEST_BODY:
        body = body[: LONGEST_BODY - 3] + "..."
    return service is not None and bool(
        service.notify(body, title, body_format="text", timeout=_TIMEOUT_SECONDS)
    )


def _service(url: str) -> "Apprise | None":
    from apprise import Apprise

    # Apprise's own warnings quote the URL.
    logging.getLogger("apprise").propagate = False
    service = Apprise()
    return service if service.add(url) else None


def _inert(text: str) -> str:
    """Break mentions, tags and links with a zero-width space.

    Apprise escapes text for Slack and e-mail, but Discord and Mattermost read plain text as Markdown.
    """
    text = re.sub(r"[\x00-\x09\x0b-\x1f\x7f\ud800-\udfff]", " ", text)
    return re.sub(r"(@|<(?=[A-Za-z!@#/:])|\](?=\()|[*`~|]|\b_|_\b)", "\\1\u200b", text)
