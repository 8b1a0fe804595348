"""truegauge mute"""

from truegauge.errors import InputError
from truegauge_flows.cli import output
from truegauge_flows.cli.options import Config, Json, Note, workspace


def mute(duration: str, /, *, note: Note = "", config: Config = None, json: Json = False) -> None:
    """Hold alerts back for a while. The record goes on, and they are sent afterwards.

    Example: `truegauge mute 2h --note "the warehouse is being moved"`

    Parameters
    ----------
    duration
        Such as 30m, 2h or 1d; or off.
    """
    from truegauge.config.section import parse_duration

    try:
        length = None if duration.lower() == "off" else parse_duration(duration)
    except ValueError as error:
        raise InputError(f"{error} Or write off, to end it.") from None
    work = workspace(config, note)
    from truegauge_tasks.commands import respond

    until, actions = respond.mute(work, length)
    output.actions(actions, {"until": until}, json=json)
