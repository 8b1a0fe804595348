"""Text for the places that MLflow and Prefect show as Markdown."""

import re
import textwrap
from collections.abc import Iterable

from truegauge_tasks.secrets import printable, without_secrets

_WIDTH = 72  # a code block does not wrap by itself, and MLflow's panels are narrow
_INDENT = "    "
_LAST_LINE = "(truegauge rewrites the lines above, and keeps what you add below.)"
_QUOTED = re.compile(r"""(?<!\w)(['"]).+?\1(?!\w)""")
_OURS = re.compile(rf"(?m)(^({_INDENT}.*)?\r?\n)*{_INDENT}{re.escape(_LAST_LINE)}")


def code_block(paragraphs: Iterable[str]) -> str:
    """Users' text is inert in it."""
    return textwrap.indent("\n\n".join(_wrapped(each) for each in paragraphs if each), _INDENT)


def _wrapped(paragraph: str) -> str:
    """A quoted cell stays on one line, where `forget` can find it."""
    plain = printable(" ".join(without_secrets(paragraph).split()))
    glued = _QUOTED.sub(lambda found: found[0].replace(" ", "\0"), plain)
    return textwrap.fill(glued, _WIDTH, break_long_words=False, break_on_hyphens=False).replace("\0", " ")


def rewritten(description: str | None, paragraphs: Iterable[str]) -> str:
    """A description with these paragraphs in place of the last ones. What people wrote in it stays."""
    theirs = _OURS.sub("", description or "", count=1).strip("\r\n")
    return f"{code_block([*paragraphs, _LAST_LINE])}\n\n{theirs}".rstrip()
