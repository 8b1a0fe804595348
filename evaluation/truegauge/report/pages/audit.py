"""The page that `audit` writes, with its charts: the recommendation first, then the ranks behind it."""

from datetime import datetime
from typing import get_args

import numpy as np
import pandas as pd

from truegauge.auditing.outcome import RANKING_HEADER, Audit, rank_text, ranking_rows
from truegauge.auditing.scott_knott import Node, Ranking
from truegauge.auditing.tally import rank_the_ranks, relative
from truegauge.report.charts.layers import (
    BLUE,
    COLOURS,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PURPLE,
    RED,
    Axis,
    Chart,
    Dots,
    Hint,
    Layer,
    Shape,
    Strokes,
    short_apart,
)
from truegauge.report.page import Block, Cell, Headline, Heatmap, Picture, Section, Snippet, TextTable, page
from truegauge.wording import number, percent

_MOST_DETAILED = 2_000  # rows; the JSON has them all
_TERMS = (
    "Bias is the mean absolute gap between a technique's estimate and the score on unseen rows. Variance is "
    "that of the estimates from sample to sample. Both are shown as multiples of the least, and techniques "
    "that share a rank cannot be told apart. Coverage is how often the 95% interval held the unseen score. "
    "Fits are the cost of one estimate."
)
_EPV = (
    "EPV, or events per variable, gives a sample's size: how many rows of the rarer class it has for each "
    "feature. The lower it is, the harder a model is to validate."
)

_FAMILIES = {"holdout": RED, "kfold": GREEN, "bootstrap": BLUE, "rolling": PURPLE}
_SHAPES = get_args(Shape)


def audit_page(audit: Audit, *, name: str, now: datetime | None = None) -> str:
    advice: list[Block] = []
    if audit.recommended:
        setting = f'[validation]\ntechnique = "{audit.recommended}"'
        advice = ["For the project file:", Snippet(setting)]
    if audit.results["epv"].notna().any():
        advice.append(_EPV)
    sections = [
        Section("Recommendation", advice),
        Section("Ranks", _ranks(audit) if audit.recommended else []),
        Section("Bias in parts", _parts(audit) if audit.recommended else []),
        Section("Undefined and failed", _undefined(audit.results)),
        Section("All results", _details(audit.results)),
    ]
    return page(
        f"Audit of validation for {name}", _verdict(audit), sections, now=now, facts=_facts(audit.results)
    )


def _verdict(audit: Audit) -> Headline:
    caveats = " ".join(audit.notes)
    if not audit.recommended:
        return Headline(audit.summary, "Try larger samples, or another metric.", "bad", caveats)
    step = "Copy the lines below into the project file."
    return Headline(audit.summary, step, "warning" if caveats else "good", caveats)


def _sizes(results: pd.DataFrame) -> pd.Series:
    by_epv = results["epv"].map("EPV {:g}".format)
    return by_epv.where(results["epv"].notna(), results["rows"].map("{:,} rows".format))


def _facts(results: pd.DataFrame) -> dict[str, str]:
    def span(column: str) -> str:
        return " to ".join(f"{value:,}" for value in sorted({results[column].min(), results[column].max()}))

    rows = f"\nevents per variable; {span('rows')} rows" if results["epv"].notna().any() else ""
    facts = {
        "Samples": ", ".join(_sizes(results).unique()) + rows,
        "Repetitions": span("repetitions"),
        "Techniques": str(results["technique"].nunique()),
        "Candidates": str(results["candidate"].nunique()),
        "Metrics": str(results["metric"].nunique()),
    }
    tables = results["dataset"].nunique()
    return facts | ({"Data sets": str(tables)} if tables > 1 else {})


def _ranks(audit: Audit) -> list[Block]:
    by_bias, by_variance = (rank_the_ranks(audit.results, each) for each in ("bias", "variance"))
    return [
        TextTable(
            RANKING_HEADER, ranking_rows(audit), strong=[audit.ranking.index.get_loc(audit.recommended)]
        ),
        _TERMS,
        Picture(
            bias_against_variance(audit),
            "Bias against variance",
            "Lower left is best. The ring marks the recommendation."
            + (" Only holdout and rolling respect time." if audit._timed else ""),
        ),
        Picture(
            tree(by_bias),
            "Groups by bias",
            "Numbers are ranks. Each fork is a significant Scott-Knott split.",
            half=True,
        ),
        Picture(
            tree(by_variance),
            "Groups by variance",
            "Neighbours that barely differ share a rank.",
            half=True,
        ),
    ]


def _parts(audit: Audit) -> list[Block]:
    results = audit.results
    parts = {
        "metric": results["metric"],
        "candidate": results["candidate"],
        "sample size": _sizes(results),
        "data set": results["dataset"],
    }
    blocks: list[Block] = []
    for title, labels in parts.items():
        if labels.nunique() > 1:
            columns = {label: relative(part, "bias") for label, part in results.groupby(labels, sort=False)}
            grid = multiples(pd.DataFrame(columns).loc[audit.ranking.index])
            blocks.append(
                Picture(
                    grid, f"By {title}", "As a multiple of the least in each column.", half=len(columns) <= 3
                )
            )
    return blocks


def _undefined(results: pd.DataFrame) -> list[Block]:
    troubled = results[(results["undefined"] > 0) | (results["failed_fits"] > 0)]
    if troubled.empty:
        return ["Every estimate was defined, and no fit failed."]
    keys = ["candidate", "metric", "technique"]
    totals = results.groupby(keys)["repetitions"].sum()
    rows = [
        [
            *key,
            f"{part['undefined'].sum():,} of {totals[key]:,}",
            f"{part['failed_fits'].sum():,}",
            part.loc[part["undefined"].idxmax(), "reason"],
        ]
        for key, part in troubled.groupby(keys, sort=False)
    ]
    header = ["Candidate", "Metric", "Technique", "Undefined", "Failed fits", "Commonest reason"]
    return [
        f"{results['undefined'].sum():,} of {results['repetitions'].sum():,} estimates, or their truths, "
        "were undefined. They are left out, and a technique is not ranked where most of its estimates are.",
        TextTable(header, rows, folded="Which, and why" if len(rows) > 8 else None),
    ]


def _details(results: pd.DataFrame) -> list[Block]:
    if len(results) > _MOST_DETAILED:
        return [f"The {len(results):,} results are too many for a page. Run again with --json to get them."]
    header = [
        "Technique", "Bias\n± standard error", "Rank", "Variance", "Rank",
        "Signed bias\nestimate − truth", "Coverage", "Undefined",
    ]  # fmt: skip
    blocks: list[Block] = []
    for key, part in results.groupby(["dataset", _sizes(results), "candidate", "metric"], sort=False):
        rows = [
            [
                row.technique,
                number(row.bias) + ("" if pd.isna(row.bias) else f" ± {row.bias_standard_error:.2g}"),
                rank_text(row.bias_rank),
                number(row.variance),
                rank_text(row.variance_rank),
                number(row.signed_bias),
                percent(row.coverage, 0),
                f"{row.undefined:,} of {row.repetitions:,}",
            ]
            for row in part.sort_values("bias").itertuples()
        ]
        blocks.append(TextTable(header, rows, folded=", ".join(filter(None, key))))
    return blocks


def bias_against_variance(audit: Audit) -> Chart:
    layers: list[Layer] = []
    hints = []
    used: list[str] = []
    for technique, row in audit.ranking.dropna(subset="relative_bias").iterrows():
        colour = next((colour for family, colour in _FAMILIES.items() if family in technique), ORANGE)
        shape = _SHAPES[used.count(colour) % len(_SHAPES)]
        used.append(colour)
        bias, variance = row["relative_bias"], row["relative_variance"]
        layers.append(Dots(bias, variance, colour, technique, shape, size=10))
        hints.append(Hint(f"{technique}\nbias {bias:.2f}, variance {variance:.2f}", bias, variance))
        if technique == audit.recommended:
            layers.append(Dots(bias, variance, INK, size=22, hollow=True))
    across = Axis("Bias, as a multiple of the least", holds=(1, 1.5))
    up = Axis("Variance, as a multiple of the least", "log", holds=(1, 2))
    return Chart(across, up, layers, hints, height=320)


def tree(ranking: Ranking) -> Chart:
    """The splits from right to left, with a leaf for each technique."""
    names, leaves = ranking.tree.names, _depth(ranking.tree) + 0.6
    layers: list[Layer] = []
    forks = []

    def draw(node: Node, depth: int) -> float:
        if node.parts:
            branches, reach = [draw(part, depth + 1) for part in node.parts], depth + 1.0
        else:
            branches, reach = [names.index(name) for name in node.names], leaves
        colour = GREY if node.parts else _rank_colour(ranking.ranks[node.names[0]])
        layers.append(Strokes((depth, reach), (branches, branches), colour, width=2))
        layers.append(Strokes((depth, depth), (min(branches), max(branches)), colour, width=2))
        middle = (min(branches) + max(branches)) / 2
        if node.parts:
            layers.append(Dots(depth, middle, GREY, size=7))
            p_value = "p < 0.001" if node.p_value < 0.001 else f"p = {node.p_value:.3f}"
            forks.append(Hint(f"This split has {p_value}", depth, middle))
        return middle

    draw(ranking.tree, 0)
    rows = [f"{ranking.ranks[name]}:\N{NO-BREAK SPACE}{name}" for name in names]
    hints = [Hint(f"{name}\nrank {ranking.ranks[name]}", y=at) for at, name in enumerate(names)]
    return Chart(Axis(limits=(leaves, -0.2), ticks=()), Axis(rows=rows), layers, hints + forks)


def _depth(node: Node) -> int:
    return 1 + max(map(_depth, node.parts)) if node.parts else 0


def _rank_colour(rank: int) -> str:
    return COLOURS[(rank - 1) % len(COLOURS)]


def multiples(table: pd.DataFrame) -> Heatmap:
    """A row for each technique, shaded by how far it is from the best of each column."""

    def cell(technique: str, column: str) -> Cell:
        value = table.loc[technique, column]
        if np.isnan(value):
            return Cell("–", f"{technique}, {column}\nnot ranked", 0)
        return Cell(f"{value:.2f}", f"{technique}, {column}\n{value:.2f} times the least", min(value - 1, 1))

    cells = [[cell(technique, column) for column in table.columns] for technique in table.index]
    return Heatmap(list(table.index), short_apart(list(table.columns), 20), cells, RED)
