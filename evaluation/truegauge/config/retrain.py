"""The [retrain] and [promotion] sections: when to train a challenger, and how it takes over."""

from typing import Literal

from pydantic import Field

from truegauge.config.section import Section


class RetrainSettings(Section):
    on_alarm: bool = True
    refresh: int | None = Field(None, ge=1)
    cooldown: int = Field(4, ge=0)
    history: Literal["auto", "recent", "all"] = "auto"
    recent_windows: int = Field(8, ge=1)
    trials: int = Field(20, ge=1)
    most_rows: int = Field(2_000_000, ge=1000)
    gate: bool = True
    rollback: bool = True


class PromotionSettings(Section):
    mode: Literal["automatic", "manual", "shadow", "split"] = "automatic"
    follow_alias: bool = False
