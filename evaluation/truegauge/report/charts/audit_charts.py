"""Charts of an audit."""

from typing import get_args

import numpy as np
import pandas as pd

from truegauge.auditing.outcome import Audit
from truegauge.auditing.scott_knott import Node, Ranking
from truegauge.report.charts.marks import (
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
    Mark,
    Shape,
    Strokes,
    short,
)
from truegauge.report.page import Cell, Heatmap

_FAMILIES = {"holdout": RED, "kfold": GREEN, "bootstrap": BLUE, "rolling": PURPLE}
_SHAPES = get_args(Shape)


def bias_against_variance(audit: Audit) -> Chart:
    marks: list[Mark] = []
    hints = []
    used: list[str] = []
    for technique, row in audit.ranking.dropna(subset="relative_bias").iterrows():
        colour = next((colour for family, colour in _FAMILIES.items() if family in technique), ORANGE)
        shape = _SHAPES[used.count(colour) % len(_SHAPES)]
        used.append(colour)
        bias, variance = row["relative_bias"], row["relative_variance"]
        marks.append(Dots(bias, variance, colour, technique, shape, size=10))
        hints.append(Hint(f"{technique}\nbias {bias:.2f}, variance {variance:.2f}", bias, variance))
        if technique == audit.recommended:
            marks.append(Dots(bias, variance, INK, size=22, hollow=True))
    across, up = Axis("Bias, as a multiple of the least"), Axis("Variance, as a multiple of the least", "log")
    return Chart(across, up, marks, hints, height=320)


def tree(ranking: Ranking) -> Chart:
    """The splits from right to left, with a leaf for each technique."""
    names, leaves = ranking.tree.names, _depth(ranking.tree) + 0.6
    marks: list[Mark] = []
    forks = []

    def draw(node: Node, depth: int) -> float:
        if node.parts:
            branches, reach = [draw(part, depth + 1) for part in node.parts], depth + 1.0
        else:
            branches, reach = [names.index(name) for name in node.names], leaves
        colour = GREY if node.parts else _rank_colour(ranking.ranks[node.names[0]])
        marks.append(Strokes((depth, reach), (branches, branches), colour, width=2))
        marks.append(Strokes((depth, depth), (min(branches), max(branches)), colour, width=2))
        middle = (min(branches) + max(branches)) / 2
        if node.parts:
            marks.append(Dots(depth, middle, GREY, size=7))
            p_value = "p < 0.001" if node.p_value < 0.001 else f"p = {node.p_value:.3f}"
            forks.append(Hint(f"This split has {p_value}", depth, middle))
        return middle

    draw(ranking.tree, 0)
    rows = [f"{ranking.ranks[name]}:\N{NO-BREAK SPACE}{name}" for name in names]
    hints = [Hint(f"{name}\nrank {ranking.ranks[name]}", y=at) for at, name in enumerate(names)]
    return Chart(Axis(limits=(leaves, -0.2), ticks=()), Axis(rows=rows), marks, hints + forks)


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
    return Heatmap(list(table.index), [short(name, 20) for name in table.columns], cells, RED)
