"""The [data] section: where the table is, how to read it, and the roles of its columns."""

from typing import Literal

from truegauge.config.section import Section


class DataSettings(Section):
    source: str | None = None
    query: str | None = None

    target: str | None = None
    positive: str | None = None
    task: Literal["binary", "multiclass", "regression"] | None = None
    id: str | None = None
    time: str | tuple[str, ...] | None = None
    group: str | None = None
    weight: str | None = None
    ignore: tuple[str, ...] = ()
    segments: tuple[str, ...] = ()

    encoding: str = "utf-8-sig"
    header: bool = True
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    date_format: str | None = None
    sheet: str | None = None
