"""The study's ranks, with 95% intervals from a bootstrap over its repetitions.

A technique's interval leaves out the places of those that are clearly better or clearly worse.
Percentiles of resampled ranks would be too narrow where techniques are nearly tied.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from truegauge.arrays import Floats, Ints
from truegauge.auditing.repetitions import Repetition
from truegauge.auditing.tally import relative

ROUNDS = 1_000


def resampled(repetitions: Sequence[Repetition], rounds: int = ROUNDS) -> dict[str, Floats]:
    """One case's "bias" and "variance", with a row for each of `tally`'s and a column for each round.

    Cases with equally many repetitions get the same draws, since candidates share their samples.
    """
    count = len(repetitions)
    times_drawn = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), size=rounds)
    truth = np.array([each.truth for each in repetitions])[:, :, None]
    values = np.array([each.estimates for each in repetitions])[..., 0].transpose(0, 2, 1)
    defined = np.isfinite(truth) & np.isfinite(values)

    def total(terms: Floats) -> Floats:
        return np.where(defined, terms, 0).reshape(count, -1).T @ times_drawn.T

    with np.errstate(invalid="ignore", divide="ignore"):
        size = total(np.ones(values.shape))
        squares = np.maximum(total(values**2) - total(values) ** 2 / size, 0)
        return {"bias": total(np.abs(values - truth)) / size, "variance": squares / (size - 1)}


def rank_intervals(results: pd.DataFrame, quantity: str, draws: Floats) -> pd.DataFrame:
    """Each technique's `rank` by `relative`, with its `low` and `high`. `draws` has the rows of `results`."""
    judged = results[quantity].notna().to_numpy()
    multiples = relative(results, quantity)
    redrawn = [
        relative(results.assign(**{quantity: np.where(judged, draw, np.nan)}), quantity) for draw in draws.T
    ]
    ranks = ranks_with_limits(np.log(multiples.to_numpy()), np.log(redrawn))
    return pd.DataFrame(ranks, multiples.index, ["rank", "low", "high"])


def ranks_with_limits(scores: Floats, redrawn: Floats) -> Ints:
    """A row for each score, the least being 1: its rank, and the lowest and highest that it may have."""
    rows = []
    for own in range(len(scores)):
        gaps = np.delete(scores[own] - scores, own)
        errors = np.delete(redrawn[:, [own]] - redrawn, own, axis=1) - gaps
        spread = np.maximum(errors.std(axis=0), np.finfo(float).eps)
        # Wide enough for all of this score's comparisons at once.
        margins = np.quantile((np.abs(errors) / spread).max(axis=1), 0.95) * spread
        clearly_better, clearly_worse = (gaps > margins).sum(), (gaps < -margins).sum()
        rows.append([1 + (gaps > 0).sum(), 1 + clearly_better, len(scores) - clearly_worse])
    return np.array(rows)


def draw_ranks(ranks: Mapping[str, Mapping[str, pd.DataFrame]]) -> Figure:
    """A panel for each of four parts of the study, from its `rank_intervals` by bias and by variance."""
    figure = Figure(figsize=(10.5, 8), layout="constrained")
    panels = figure.subplots(2, 2, height_ratios=(3, 2.1)).flat
    for axes, (title, by_quantity) in zip(panels, ranks.items(), strict=True):
        order = by_quantity["bias"].sort_values("rank").index
        for quantity, offset, marker in (("bias", -0.17, "o"), ("variance", 0.17, "s")):
            rank, low, high = by_quantity[quantity].loc[order].to_numpy().T
            rows = np.arange(len(order)) + offset
            axes.errorbar(rank, rows, xerr=(rank - low, high - rank), fmt=marker, ms=5, label=quantity)
        axes.set_yticks(range(len(order)), order)
        axes.set(xticks=range(1, len(order) + 1), xlabel="Rank (1 is best)", ylim=(len(order) - 0.5, -0.5))
        axes.set_title(title, fontsize=9, fontweight="bold", loc="right")
        axes.grid(axis="x", alpha=0.3)
        for row in range(0, len(order), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="0.95", zorder=0)
    labels = ["Rank by bias, with its 95% interval", "Rank by variance, with its 95% interval"]
    figure.legend(figure.axes[0].containers, labels, loc="outside upper center", ncols=2, frameon=False)
    return figure
