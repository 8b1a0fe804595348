"""One message to Slack, e-mail, a pager or anything else that Apprise reaches, within its limits."""

import logging
import re
import sys
from typing import Any
from urllib.parse import quote

from truegauge.errors import InputError
from truegauge.lifecycle.policy.actions import Severity
from truegauge_tasks.secrets import without_secrets

LONGEST_BODY = 1800  # Discord refuses over 2,000 characters
_TIMEOUT_SECONDS = 20
_GENIES = ("opsgenie", "jira")  # they share one API
_LOWEST_PRIORITY = 5


def check(urls: tuple[str, ...]) -> None:
    for position, url in enumerate(urls, 1):
        if _service(url) is None:
            # The URL itself is a secret.
            raise InputError(
                f"Address {position} of alerts.urls is not one that Apprise knows. "
                "It should look like slack://..., mailtos://... or json://host/path."
            )


def is_pager(url: str) -> bool:
    return _scheme(url) in ("pagerduty", *_GENIES)


def send(
    url: str, title: str, body: str, level: Severity = "info", page: str | None = None, details: str = ""
) -> bool:
    """Whether the receiver took the message. A pager files it under `page`, by which it is closed.

    `details` is a link or a path. It is given whole, unless it would take over half of the room.
    """
    service = _service(url)
    if service is None:
        return False
    plugin = service[0]
    if _scheme(url) in _GENIES:
        # Left to Apprise, news that is not bad becomes no request at all.
        plugin.action, plugin.alias = "new", plugin.alias or page
        plugin.priority = plugin.priority if level in ("warning", "failure") else _LOWEST_PRIORITY
    elif _scheme(url) == "pagerduty":
        plugin.action, plugin.dedup = "trigger", plugin.dedup or page
    title = _inert(" ".join(title.split()))
    shares_room = plugin.title_maxlen <= 0 or plugin.overflow_amalgamate_title
    room = min(LONGEST_BODY, plugin.body_maxlen - (len(title) + 2 if shares_room else 0))
    ending = f"\nDetails: {_inert(details)}" if details else ""
    if len(ending) > room / 2:
        ending = ""
    body = shortened(_inert(without_secrets(body)), room - len(ending)) + ending
    return bool(service.notify(body, title, level, body_format="text", timeout=_TIMEOUT_SECONDS))


def close(url: str, page: str, note: str) -> bool:
    """Whether the pager took the word that this page is over."""
    import requests

    service = _service(url)
    plugin = service[0]
    note = shortened(_inert(without_secrets(note)), plugin.body_maxlen)
    if _scheme(url) == "pagerduty":
        plugin.action, plugin.dedup = "resolve", plugin.dedup or page
        return bool(service.notify(note, body_format="text", timeout=_TIMEOUT_SECONDS))
    # Apprise closes by an id that it keeps in memory. An alias outlives the process.
    regions = getattr(sys.modules[type(plugin).__module__], f"{_scheme(url).upper()}_API_LOOKUP")
    address = f"{regions[plugin.region_name]}/{quote(plugin.alias or page, safe='')}/close"
    return bool(plugin._fetch(requests.post, address, {"note": note}, {"identifierType": "alias"})[0])


def shortened(text: str, room: int) -> str:
    """The middle goes, since a message ends with what to do."""
    if len(text) <= room:
        return text
    end = max(room // 4, 1)
    return f"{text[: max(room - end - 5, 0)]} ... {text[-end:]}"


def _scheme(url: str) -> str:
    return url.strip().partition("://")[0].lower()


def _service(url: str) -> Any:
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
