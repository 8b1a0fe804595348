"""Failures that are not the user's input, and what may be said of them."""

import os
import re

_LONGEST_DETAIL = 300
_SHORTEST_SECRET = 6
_SECRET_NAME = re.compile(r"(PASSWORD|SECRET|TOKEN|_KEY|AUTH_STRING)$")

# The environment variables that a project file has read. Any of them may hold a secret.
variables_read: set[str] = set()


class Unavailable(RuntimeError):
    """A database or server cannot do its part now. The same command will work once it can."""


class Unloadable(Unavailable):
    """A stored model that can neither be loaded nor made again."""


def without_secrets(text: str) -> str:
    """The text with the credentials and query of every URL hidden, and secrets replaced by their names."""
    names = [name for name in os.environ if name in variables_read or _SECRET_NAME.search(name)]
    for name in sorted(names, key=lambda name: -len(os.environ[name])):
        if len(os.environ[name]) >= _SHORTEST_SECRET:
            text = text.replace(os.environ[name], f"${{{name}}}")
    text = re.sub(r"(?<=://)\S*@", "***@", text)
    return re.sub(r"(://[^\s?]*\?)\S+", r"\1***", text)


def detail(error: BaseException) -> str:
    """One short line on another library's error, safe to log."""
    return " ".join(without_secrets(str(error) or type(error).__name__).split())[:_LONGEST_DETAIL]
