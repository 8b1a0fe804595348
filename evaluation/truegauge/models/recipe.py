"""All that is needed to fit a model again."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from truegauge.models.band import Band


class Recipe(BaseModel):
    """Stored as JSON with every registered model."""

    model_config = ConfigDict(frozen=True)

    candidate: str  # a built-in name or an import path
    params: dict[str, Any] = Field(default_factory=dict)
    columns: tuple[str, ...] = ()  # the spare columns that it takes, beside the plain features
    trains: bool = False  # the candidate is a training function
    by_label: bool = False  # the keys of settings such as `class_weight` are labels, and not class positions
    members: tuple["Recipe", ...] = ()  # of a blend
    in_time: bool = False  # its rows are in time order, and it predicts later ones
    marks_blanks: bool = True  # a number's blanks get a feature of their own
    floor: float | None = None  # it predicts no less
    # It learns this quantile, and not the mean. Stored digests know no such key.
    quantile: float | None = Field(None, exclude_if=lambda value: value is None)
    band: Band | None = None
    seed: int = 0
    calibration: Literal["sigmoid", "isotonic"] | None = None
    threshold: float | None = None  # predict the positive class at this probability or above
    code: str | None = None  # the frozen package that holds the user's modules
    # An object handed to `truegauge.select`, which has no import path and is never stored.
    estimator: Any = Field(None, exclude=True, repr=False)
