"""Charts of an audit."""

import numpy as np
import pandas as pd
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from truegauge.auditing.outcome import Audit
from truegauge.auditing.scott_knott import Node, Ranking
from truegauge.report import style

_FAMILIES = {"holdout": style.RED, "kfold": style.GREEN, "bootstrap": style.BLUE, "rolling": style.PURPLE}
_MARKERS = "os^DvP<X>"
_MOST_WITH_FIGURES = 20


def bias_against_variance(audit: Audit) -> Figure:
    figure, axes = style.figure(height=4.6)
    ranked = audit.ranking.dropna(subset="relative_bias")
    used: list[str] = []
    for technique, row in ranked.iterrows():
        colour = next((colour for family, colour in _FAMILIES.items() if family in technique), style.ORANGE)
        marker = _MARKERS[used.count(colour) % len(_MARKERS)]
        used.append(colour)
        point = row["relative_bias"], row["relative_variance"]
        axes.scatter(*point, color=colour, marker=marker, s=60, edgecolor="white", zorder=3, label=technique)
        if technique == audit.recommended:
            axes.scatter(*point, s=280, facecolor="none", edgecolor=style.INK)
    axes.set(xlabel="Bias, as a multiple of the least", ylabel="Variance, as a multiple of the least")
    if len(ranked):
        axes.set_yscale("log")
        _plain_multiples(axes.yaxis)
        style.legend(axes, loc="upper left", bbox_to_anchor=(1.01, 1))
    return figure


def _plain_multiples(axis: Axis) -> None:
    axis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 5, 7)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.3g}"))
    axis.set_minor_locator(NullLocator())


def tree(ranking: Ranking) -> Figure:
    """The splits from left to right, with a leaf for each technique."""
    names = ranking.tree.names
    figure, axes = style.figure(width=style.HALF, height=style.rows_height(len(names)) - 0.6)
    end = _depth(ranking.tree) + 0.6

    def draw(node: Node, depth: int) -> float:
        if node.parts:
            branches, reach = [draw(part, depth + 1) for part in node.parts], depth + 1.0
        else:
            branches, reach = [names.index(name) for name in node.names], end
        colour = style.GREY if node.parts else _rank_colour(ranking.ranks[node.names[0]])
        axes.hlines(branches, depth, reach, color=colour, linewidth=1.4)
        axes.vlines(depth, min(branches), max(branches), color=colour, linewidth=1.4)
        middle = (min(branches) + max(branches)) / 2
        if node.parts:
            p_value = "p<0.001" if node.p_value < 0.001 else f"p={node.p_value:.3f}"
            axes.text(depth + 0.06, middle, p_value, fontsize=7, color=style.GREY, va="center")
        return middle

    draw(ranking.tree, 0)
    style.name_rows(axes, [f"{ranking.ranks[name]}  {name}" for name in names])
    axes.yaxis.tick_right()
    axes.tick_params(length=0)
    axes.set(xticks=[], xlim=(-0.1, end))
    axes.grid(visible=False)
    axes.spines[:].set_visible(False)
    return figure


def _depth(node: Node) -> int:
    return 1 + max(map(_depth, node.parts)) if node.parts else 0


def _rank_colour(rank: int) -> str:
    return style.COLOURS[(rank - 1) % len(style.COLOURS)]


def multiples(table: pd.DataFrame) -> Figure:
    """A row for each technique, shaded by how far it is from the best of each column."""
    values, labels = table.to_numpy(float), [style.short(name, 20) for name in table.columns]
    narrow = len(labels) <= 3
    crowded = len(labels) * max(map(len, labels)) > (30 if narrow else 100)
    height = style.rows_height(len(table)) + (0.5 if crowded else -0.6)
    figure, axes = style.figure(width=style.HALF if narrow else style.WIDE, height=height)
    axes.imshow(values.clip(max=2), cmap="Oranges", vmin=1, vmax=2.6, aspect="auto", interpolation="none")
    for (row, column), value in np.ndenumerate(values) if len(labels) <= _MOST_WITH_FIGURES else ():
        text = "–" if np.isnan(value) else f"{value:.2f}"
        axes.text(column, row, text, fontsize=8, color=style.INK, ha="center", va="center")
    axes.set_yticks(range(len(table)), table.index)
    axes.set_xticks(range(len(labels)), labels, rotation=90 if crowded else 0)
    axes.xaxis.tick_top()
    axes.tick_params(length=0)
    axes.grid(visible=False)
    axes.spines[:].set_visible(False)
    return figure
