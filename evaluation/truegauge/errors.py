"""The errors that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches

_MOST_OPTIONS_SHOWN = 25


class InputError(ValueError):
    """Bad data or settings. The message gives the `problem`, and then the `remedy`.

    Example:
        >>> import truegauge as tg
        >>> try:
        ...     tg.power(baseline=10, effect="5%")
        ... except tg.InputError as error:
        ...     print(error)
        The baseline is 10. Give a rate between 0 and 1, or a mean with its sd.
    """

    def __init__(self, problem: str, remedy: str = "") -> None:
        super().__init__(f"{problem} {remedy}" if remedy else problem)
        self.problem, self.remedy = problem, remedy


class ModelDown(RuntimeError):
    """A model cannot answer now, whatever the rows. They wait for it."""


def unknown_name(kind: str, name: object, options: Iterable[object]) -> InputError:
    """The error for a misspelled column, metric, setting and so on, naming the nearest valid one."""
    names = {str(option).casefold(): str(option) for option in options}
    if nearest := get_close_matches(str(name).casefold(), names, n=1):
        return InputError(f"Unknown {kind} {name!r}.", f"Did you mean {names[nearest[0]]!r}?")
    if not names:
        return InputError(f"Unknown {kind} {name!r}. There is none yet.")
    shown = ", ".join(list(names.values())[:_MOST_OPTIONS_SHOWN])
    more = ", ..." if len(names) > _MOST_OPTIONS_SHOWN else ""
    return InputError(f"Unknown {kind} {name!r}.", f"Choose from: {shown}{more}.")
