"""The clock that a search is held to. The library has none of its own."""

import math
from collections.abc import Callable
from time import monotonic

from truegauge.config.project import Settings


def deadline(settings: Settings) -> Callable[[], bool]:
    """Whether the search's budget in seconds, counted from now, is spent."""
    end = monotonic() + (settings.search.seconds or math.inf)
    return lambda: monotonic() > end
