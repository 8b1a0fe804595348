"""The [validation] section: the technique, and where its fits run."""

from typing import Literal

from pydantic import Field

from truegauge.config.section import Section


class ValidationSettings(Section):
    technique: str = "auto"
    folds: int | None = Field(None, ge=2)
    repeats: int | None = Field(None, ge=1)
    train_share: float | None = Field(None, gt=0, lt=1)
    gap: int = Field(0, ge=0)
    pooling: Literal["resample", "row"] = "resample"
    n_jobs: int = -1
    dask: str | None = None
