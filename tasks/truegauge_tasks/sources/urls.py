"""Keeping the secrets of a URL out of messages."""

import re
from urllib.parse import unquote

# A password may hold any character, so it runs to the last @.
_PASSWORD = re.compile(r"://[^:/@]*:(.*)@|://([^:/@]+)@", re.DOTALL)
_PARAMETER = re.compile(r"[?&;][\w.-]+=([^&]*)")
_SHORTEST_SECRET = 4


def redact(url: str) -> str:
    """The URL without its password, token or parameter values."""
    if "://" not in url:
        return url
    url = _PASSWORD.sub(lambda match: _hide(match, match.lastindex or 0), url)
    return _PARAMETER.sub(lambda match: _hide(match, 1), url)


def scrub(message: object, url: str) -> str:
    """The first line of a library's message, without any piece of the URL's secrets."""
    text = str(message).strip().partition("\n")[0]
    if "://" not in url:
        return text
    passwords = [secret for groups in _PASSWORD.findall(url) for secret in groups if secret]
    # A parser that trips over an unescaped character quotes the pieces around it.
    pieces = [piece for secret in passwords for piece in re.split(r"[@:/?#]", secret) if piece]
    parameters = [value for value in _PARAMETER.findall(url) if len(value) >= _SHORTEST_SECRET]
    for secret in sorted({*passwords, *pieces, *parameters}, key=len, reverse=True):
        for spelling in (secret, unquote(secret)):
            whole = (
                re.escape(spelling) if len(spelling) >= _SHORTEST_SECRET else rf"\b{re.escape(spelling)}\b"
            )
            text = re.sub(whole, "***", text, flags=re.IGNORECASE)
    return text


def _hide(match: re.Match[str], group: int) -> str:
    return (
        match.string[match.start() : match.start(group)]
        + "***"
        + match.string[match.end(group) : match.end()]
    )
