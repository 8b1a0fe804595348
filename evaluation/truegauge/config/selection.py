"""The [selection] and [search] sections: who competes, and how the winner is chosen."""

from typing import Literal

from pydantic import Field

from truegauge.config.section import Section


class SelectionSettings(Section):
    metric: str | None = None
    candidates: tuple[str, ...] | None = None
    seed: int = Field(0, ge=0)
    minimum_score: float | None = None
    trusted_types: tuple[str, ...] = ()


class SearchSettings(Section):
    method: Literal["off", "grid", "random", "smart"] = "off"
    trials: int | None = Field(None, ge=1)
    seconds: float | None = Field(None, gt=0)
