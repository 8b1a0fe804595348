"""Failures that are not the user's input, and what may be said of them."""

import re

_LONGEST_DETAIL = 300


class Unavailable(RuntimeError):
    """A database or server cannot do its part now. The same command will work once it can."""


def without_secrets(text: str) -> str:
    """The text with the credentials and query of every URL in it hidden."""
    text = re.sub(r"(?<=://)\S*@", "***@", text)
    return re.sub(r"(://[^\s?]*\?)\S+", r"\1***", text)


def detail(error: BaseException) -> str:
    """One short line on another library's error, safe to log."""
    return " ".join(without_secrets(str(error) or type(error).__name__).split())[:_LONGEST_DETAIL]
