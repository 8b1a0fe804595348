"""Findings as notes, under titles that a person can read."""

from collections.abc import Sequence

from truegauge.data.finding import Finding
from truegauge.report.page import Block, Note

# Any other code reads well enough with spaces in it.
_TITLES = {
    "below_minimum": "Below the minimum score",
    "class_keys": "Class keys were read as labels",
    "date_column": "Dates were left out",
    "dates_as_text": "Dates were given as text",
    "few_events": "Few events for so many features",
    "id_like_column": "Row ids were left out",
    "in_sample_technique": "Tested on its training rows",
    "leak": "The target may have leaked",
    "memorises": "A candidate memorises its rows",
    "new_columns": "Columns that the champion does without",
    "no_lightgbm": "LightGBM does not load",
    "not_in_production": "Columns that production lacks",
    "not_ranked": "A candidate could not be ranked",
    "sampled_rows": "Only a sample was used",
    "shuffled_dates": "Shuffled dates may flatter the score",
    "single_holdout": "One small test set decided",
    "underfitting": "Not clearly better than a guess",
    "windows_grew": "Windows were made larger",
}


def finding_notes(findings: Sequence[Finding]) -> list[Block]:
    """Those that block a promotion come first."""
    return [
        Note(
            _TITLES.get(each.code, each.code.replace("_", " ").capitalize()),
            each.message,
            each.next_step,
            "bad" if each.blocks_promotion else "warning",
        )
        for each in sorted(findings, key=lambda finding: not finding.blocks_promotion)
    ]
