"""The [validation] section: the technique, and where its fits run."""

import re
from datetime import timedelta
from typing import Any, Literal

from pydantic import Field, field_serializer, field_validator

from truegauge.config.section import SettingsSection, parse_duration, write_duration
from truegauge.errors import InputError, unknown_name

# Each technique's settings and their defaults, in the order of its label: repeated_kfold(10x10).
TECHNIQUE_SETTINGS: dict[str, dict[str, float]] = {
    "auto": {},
    "holdout": {"train_share": 0.7},
    "repeated_holdout": {"train_share": 0.7, "repeats": 100},
    "kfold": {"folds": 10},
    "repeated_kfold": {"folds": 10, "repeats": 10},
    "leave_one_out": {},
    "jackknife": {},
    "bootstrap_ordinary": {"repeats": 100},
    "bootstrap_optimism": {"repeats": 100},
    "bootstrap_oos": {"repeats": 100},
    "bootstrap_632": {"repeats": 100},
    "bootstrap_632plus": {"repeats": 100},
    "rolling": {"folds": 10, "train_share": 0.5},
}
_NUMBER = r"\d*\.?\d+"


class ValidationSettings(SettingsSection):
    technique: str = "auto"  # a name, or a label such as holdout(0.7)
    folds: int | None = Field(None, ge=2)
    repeats: int | None = Field(None, ge=1, le=100_000)
    train_share: float | None = Field(None, gt=0, lt=1)
    gap: int | timedelta = 0  # rows, or a length of time
    pooling: Literal["resample", "row"] = "resample"
    n_jobs: int = Field(-1, ge=-1)
    dask: str | None = None

    @field_validator("technique")
    @classmethod
    def _known_technique(cls, label: str) -> str:
        cls.parse(**_split(label)[1])
        return label

    @field_validator("gap", mode="before")
    @classmethod
    def _rows_or_duration(cls, gap: Any) -> int | timedelta:
        if re.fullmatch(r"\d+(\.0)?", str(gap)):
            return int(float(gap))
        if not isinstance(gap, str | timedelta) or parse_duration(gap) < timedelta(0):
            raise InputError(f"{gap!r} is no gap.", 'Give 0 or more rows, or a length of time such as "7d".')
        return parse_duration(gap)

    @field_serializer("gap")
    def _write_gap(self, gap: int | timedelta) -> int | str:
        return write_duration(gap) if isinstance(gap, timedelta) else gap

    @field_validator("n_jobs")
    @classmethod
    def _some_jobs(cls, n_jobs: int) -> int:
        if n_jobs == 0:
            raise InputError("0 processes cannot fit anything.", "Give 1 or more, or -1 for all cores.")
        return n_jobs

    @property
    def numbers(self) -> dict[str, float]:
        """The settings of a bare technique, with its defaults, in the order of its label."""
        defaults = TECHNIQUE_SETTINGS[self.technique]
        return {key: getattr(self, key) or default for key, default in defaults.items()}

    def resolved(self) -> "ValidationSettings":
        """These settings with a bare technique name. The numbers of a label win over separate ones."""
        name, numbers = _split(self.technique)
        return self if name == self.technique else self.updated(technique=name, **numbers)


def _split(label: str) -> tuple[str, dict[str, float]]:
    name, bracket, rest = label.partition("(")
    if name not in TECHNIQUE_SETTINGS:
        raise unknown_name("technique", name, TECHNIQUE_SETTINGS)
    keys, numbers = TECHNIQUE_SETTINGS[name], re.findall(_NUMBER, rest)
    if bracket and (len(numbers) > len(keys) or not re.fullmatch(rf"{_NUMBER}(x{_NUMBER})*\)", rest)):
        raise InputError(
            f"Cannot read the technique {label!r}.", f"Write it like {technique_label(name, keys)!r}."
        )
    return name, {key: float(number) for key, number in zip(keys, numbers, strict=False)}


def technique_label(name: str, numbers: dict[str, float]) -> str:
    return f"{name}({'x'.join(f'{number:g}' for number in numbers.values())})" if numbers else name
