"""Rates by group, as every page shows them."""

import math

from truegauge.comparison.rates import RATES, GroupRates
from truegauge.report.page import TextTable
from truegauge.validation.intervals import Estimate
from truegauge.wording import percent

TITLE = "Rates by group"
HOW_TO_READ = (
    "The selection rate is the share of all rows that is predicted positive, the true-positive rate that of "
    "the positive rows, and the false-positive rate that of the negative ones. Intervals are 95%, and "
    "those of "
    "the gaps allow for having picked the extremes. These figures do not say whether a model is fair."
)
_MOST_UNFOLDED = 14  # groups


def rates_table(found: GroupRates, whose: str = "") -> TextTable:
    rows = [
        [value, f"{count:,}", *(_cell(found.rates[name][value], shares=True) for name in RATES)]
        for value, count in found.rows.items()
    ]
    rows.append(["Largest difference", "", *(_cell(each, shares=True) for each in found.difference.values())])
    rows.append(["Lowest over highest", "", *(_cell(each, shares=False) for each in found.ratio.values())])
    title = f"{found.column}, {whose}" if whose else found.column
    return TextTable(
        [title, "Rows", *RATES.values()],
        rows,
        strong=range(len(found.rows), len(rows)),
        folded=title if len(found.rows) > _MOST_UNFOLDED else None,
    )


def gaps_in_words(found: GroupRates, rate: str) -> str:
    cells = _cell(found.difference[rate], shares=True), _cell(found.ratio[rate], shares=False)
    return " and ".join("{} ({})".format(*cell.splitlines()) for cell in cells)


def _cell(estimate: Estimate, *, shares: bool) -> str:
    if math.isnan(estimate.value):
        return f"undefined\n{estimate.note}"
    figures = estimate.value, estimate.low, estimate.high
    return "{}\n{} to {}".format(*(percent(each, 1) if shares else f"{each:.2f}" for each in figures))
