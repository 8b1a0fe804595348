"""From repetitions to each technique's bias and variance, and from those to ranks."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from truegauge.arrays import Floats
from truegauge.auditing.design import Case
from truegauge.auditing.repetitions import Repetition
from truegauge.auditing.scott_knott import Ranking, rank

# Techniques are ranked against each other where all of these are the same.
_CONTEST = ["dataset", "candidate", "metric", "rows"]
_FIGURES = ("bias", "bias_standard_error", "signed_bias", "variance", "coverage")
_ROUNDING = 1e-14  # less than this counts as zero
_WIDEST_RATIO = 10  # so that no one contest outweighs the rest


def tally(case: Case, repetitions: Sequence[Repetition]) -> pd.DataFrame:
    """A row for each metric and technique."""
    truth = np.array([each.truth for each in repetitions])
    estimates = np.array([each.estimates for each in repetitions])
    fits = np.mean([each.fits for each in repetitions], axis=0).round().astype(int)
    failed = np.sum([each.failed for each in repetitions], axis=0)
    records = []
    for column, metric in enumerate(case.metrics):
        gaps = {
            technique: _Gaps.of(truth[:, column], *estimates[:, row, column].T)
            for row, technique in enumerate(case.techniques)
        }
        # A technique that is undefined more often than not would be judged on its lucky samples.
        judged = {name: each for name, each in gaps.items() if len(each) >= max(2, len(repetitions) / 2)}
        by_bias = rank({name: _on_log_scale(each.absolute) for name, each in judged.items()}).ranks
        by_variance = rank(
            {name: _on_log_scale(each.squared_deviations) for name, each in judged.items()}
        ).ranks
        for row, technique in enumerate(case.techniques):
            reasons = Counter(
                filter(None, (r.reasons.get(f"{technique} {metric.name}") for r in repetitions))
            )
            figures = gaps[technique].figures() if technique in judged else dict.fromkeys(_FIGURES, np.nan)
            records.append(
                {
                    "dataset": case.table,
                    "technique": technique,
                    "candidate": case.recipe.candidate,
                    "metric": metric.name,
                    "epv": case.size.epv or np.nan,
                    "rows": case.size.rows,
                    **figures,
                    "bias_rank": by_bias.get(technique),
                    "variance_rank": by_variance.get(technique),
                    "fits": fits[row],
                    "repetitions": len(repetitions),
                    "undefined": len(repetitions) - len(gaps[technique]),
                    "failed_fits": failed[row],
                    "reason": max(reasons, key=reasons.__getitem__, default=""),
                }
            )
    return pd.DataFrame(records).astype({"bias_rank": "Int64", "variance_rank": "Int64"})


def _on_log_scale(values: Floats) -> Floats:
    """Values whose mean is the log of the given ones' mean, and whose spread gives that log's error.

    Scott-Knott assumes equal spreads. Without this, one erratic technique hides every other difference.
    """
    mean = values.mean() + _ROUNDING
    return np.asarray(np.log(mean) + (values - values.mean()) / mean)


@dataclass(frozen=True)
class _Gaps:
    """The repetitions in which both the truth and a technique's estimate are defined."""

    truth: Floats
    value: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, truth: Floats, value: Floats, low: Floats, high: Floats) -> "_Gaps":
        defined = np.isfinite(truth) & np.isfinite(value)
        return cls(truth[defined], value[defined], low[defined], high[defined])

    def __len__(self) -> int:
        return len(self.truth)

    @property
    def absolute(self) -> Floats:
        return np.abs(self.value - self.truth)

    @property
    def squared_deviations(self) -> Floats:
        """Their mean is the variance of the estimates."""
        return np.asarray((self.value - self.value.mean()) ** 2 * len(self) / (len(self) - 1))

    def figures(self) -> dict[str, float]:
        covered = ((self.low <= self.truth) & (self.truth <= self.high))[np.isfinite(self.low)]
        figures = (
            self.absolute.mean(),
            self.absolute.std(ddof=1) / np.sqrt(len(self)),
            (self.value - self.truth).mean(),
            self.squared_deviations.mean(),
            covered.mean() if len(covered) else np.nan,
        )
        return dict(zip(_FIGURES, map(float, figures), strict=True))


def rank_the_ranks(results: pd.DataFrame, quantity: str) -> Ranking:
    """Scott-Knott ESD again, on each technique's ranks by "bias" or "variance" in all contests."""
    ranks = results.dropna(subset=f"{quantity}_rank").groupby("technique", sort=False)[f"{quantity}_rank"]
    # A lone rank has no spread to test against. Doubled, it stands as it is.
    return rank({name: np.resize(each.to_numpy(float), max(len(each), 2)) for name, each in ranks})


def log_ratios(results: pd.DataFrame, quantity: str) -> pd.Series:
    """Each result's "bias" or "variance" against the median of its contest."""
    values = results[quantity] + _ROUNDING
    ratios = values / values.groupby([results[key] for key in _CONTEST]).transform("median")
    return np.log(ratios.clip(1 / _WIDEST_RATIO, _WIDEST_RATIO))


def relative(results: pd.DataFrame, quantity: str) -> pd.Series:
    """Each technique's figure as a multiple of the best one's: a geometric mean over the contests."""
    logs = log_ratios(results, quantity).groupby(results["technique"], sort=False).mean()
    return np.exp(logs - logs.min())


def overall(results: pd.DataFrame) -> pd.DataFrame:
    """A row for each technique over all contests, the least biased first."""
    by_technique = results.groupby("technique", sort=False)
    table = pd.DataFrame(
        {
            "bias_rank": pd.Series(rank_the_ranks(results, "bias").ranks, dtype="Int64"),
            "variance_rank": pd.Series(rank_the_ranks(results, "variance").ranks, dtype="Int64"),
            "relative_bias": relative(results, "bias"),
            "relative_variance": relative(results, "variance"),
            "coverage": by_technique["coverage"].mean(),
            "fits": by_technique["fits"].mean().round().astype(int),
            "undefined_share": by_technique["undefined"].sum() / by_technique["repetitions"].sum(),
        }
    )
    return table.rename_axis("technique").sort_values(["bias_rank", "relative_bias"])
