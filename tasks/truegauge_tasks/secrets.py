"""Keeping secrets out of messages and records."""

import os
import re
from urllib.parse import unquote

# A password may hold any character, so it runs to the last @.
_PASSWORD = re.compile(r"://[^:/@]*:(.*)@|://([^:/@]+)@", re.DOTALL)
_PARAMETER = re.compile(r"[?&;][\w.-]+=([^&]*)")
_URL = re.compile(r"://\S+")
_SECRET_NAME = re.compile(r"(PASSWORD|SECRET|TOKEN|_KEY|AUTH_STRING)$")
_SHORTEST_PARAMETER, _SHORTEST_VARIABLE = 4, 6
_LONGEST_DETAIL = 300

# The environment variables that a project file has read. Any of them may hold a secret.
variables_read: set[str] = set()


def redact(url: str) -> str:
    """The URL without its password, token or parameter values. Sources are stored under this name."""
    if "://" not in url:
        return url
    url = _PASSWORD.sub(lambda match: _hide(match, match.lastindex or 0), url)
    return _PARAMETER.sub(lambda match: _hide(match, 1), url)


def without_secrets(text: str) -> str:
    """The text with every URL redacted, and secrets from the environment replaced by their names."""
    names = [name for name in os.environ if name in variables_read or _SECRET_NAME.search(name)]
    for name in sorted(names, key=lambda name: -len(os.environ[name])):
        if len(os.environ[name]) >= _SHORTEST_VARIABLE:
            text = text.replace(os.environ[name], f"${{{name}}}")
    text = _URL.sub(lambda url: redact(url[0]), text)
    return re.sub(r"(://[^\s?]*\?)[^\s=]+(?!\S)", r"\1***", text)  # a query that is a bare token


def detail(error: object, url: str = "") -> str:
    """One short line on another library's error, safe to log. It may quote pieces of the `url`."""
    text = str(error).strip() or type(error).__name__
    if "://" in url:
        text = _without_pieces(text.partition("\n")[0], url)
    return " ".join(without_secrets(text).split())[:_LONGEST_DETAIL]


def _without_pieces(text: str, url: str) -> str:
    passwords = [secret for groups in _PASSWORD.findall(url) for secret in groups if secret]
    # A parser that trips over an unescaped character quotes the pieces around it.
    pieces = [piece for secret in passwords for piece in re.split(r"[@:/?#]", secret) if piece]
    parameters = [value for value in _PARAMETER.findall(url) if len(value) >= _SHORTEST_PARAMETER]
    for secret in sorted({*passwords, *pieces, *parameters}, key=len, reverse=True):
        for spelling in (secret, unquote(secret)):
            pattern = re.escape(spelling)
            if len(spelling) < _SHORTEST_PARAMETER:
                pattern = rf"\b{pattern}\b"
            text = re.sub(pattern, "***", text, flags=re.IGNORECASE)
    return text


def _hide(match: re.Match[str], group: int) -> str:
    before, after = (
        match.string[match.start() : match.start(group)],
        match.string[match.end(group) : match.end()],
    )
    return f"{before}***{after}"
