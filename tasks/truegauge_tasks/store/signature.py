"""Who acts, and why. Every action that a command or a scheduled run records is signed with this."""

import getpass
import os
from typing import NamedTuple

from truegauge_tasks.secrets import printable, without_secrets


class Signature(NamedTuple):
    actor: str
    note: str | None = None


def sign(note: str = "", deployment: str | None = None) -> Signature:
    actor = os.environ.get("TRUEGAUGE_ACTOR", "").strip() or deployment or _system_user()
    return Signature(_storable(actor), _storable(without_secrets(note)) or None)


def _system_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"user {os.getuid()}"


def _storable(text: str) -> str:
    """A shell may pass bytes that are no UTF-8."""
    return printable(text.strip().encode(errors="replace").decode())
