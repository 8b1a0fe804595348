"""Sending a message to Slack, e-mail, a webhook or anything else that Apprise reaches."""

import hashlib
import logging
import re
from typing import TYPE_CHECKING

from truegauge.errors import InputError

if TYPE_CHECKING:
    from apprise import Apprise

_TIMEOUT_SECONDS = 20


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
    title = _inert(" ".join(title.split()))
    return service is not None and bool(
        service.notify(_inert(body), title, body_format="text", timeout=_TIMEOUT_SECONDS)
    )


def receiver(url: str) -> str:
    """A name for the address that can be stored."""
    return hashlib.sha256(url.encode()).hexdigest()[:16]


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
    text = re.sub(r"[\x00-\x09\x0b-\x1f\x7f]", " ", text)
    return re.sub(r"(@|<(?=[A-Za-z!@#/:])|\](?=\()|[*`~|]|\b_|_\b)", "\\1\u200b", text)
