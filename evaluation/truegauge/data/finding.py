"""Something that the user should know about their data or model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    code: str  # stable: scripts match on it
    message: str  # what was seen, with its evidence
    next_step: str
    blocks_promotion: bool = False
