"""Keeping secrets and escape codes out of messages and records."""

import os
import re
from urllib.parse import quote, unquote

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
    return without_credentials(_without_variables(url)) if "://" in url else url


def without_credentials(url: str) -> str:
    url = _PASSWORD.sub(lambda match: _hide(match, match.lastindex or 0), url)
    return _PARAMETER.sub(lambda match: _hide(match, 1), url)


def without_secrets(text: str) -> str:
    """The text with every URL redacted, and secrets from the environment replaced by their names."""
    text = _URL.sub(lambda url: without_credentials(url[0]), _without_variables(text))
    return re.sub(r"(://[^\s?]*\?)[^\s=]+(?!\S)", r"\1***", text)  # a query that is a bare token


def _without_variables(text: str) -> str:
    names = [name for name in os.environ if name in variables_read or _SECRET_NAME.search(name)]
    secrets = {part: name for name in names for part in _telling_parts(os.environ[name])}
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_VARIABLE:
            text = text.replace(secret, f"${{{secrets[secret]}}}")
    return text


def _telling_parts(value: str) -> set[str]:
    """The value in each spelling. Of a URL, also the folder that its files are named by, and its path."""
    parts = {value}
    if "://" in value:
        folder = re.sub(r"/[^/]*[*\[].*", "", value.partition("?")[0]).rstrip("/")
        parts |= {
            folder,
            folder.partition("://")[2].partition("/")[2] if re.search("://.*/.*/", value) else "",
        }
    return {spell(part) for part in parts for spell in (str, unquote, quote)}


def printable(text: str) -> str:
    """With escape codes as text, so that a column's name cannot steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda code: f"\\x{ord(code[0]):02x}", text)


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
    if _without_variables(url) != url:  # then any folder in its path may be a token
        parameters += [part for part in re.split(r"[/?]", url)[3:] if len(part) >= _SHORTEST_VARIABLE]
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
