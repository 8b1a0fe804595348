"""The result of an audit."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from truegauge.auditing.design import AuditDesign, keeps_time_order
from truegauge.auditing.repetitions import Finished
from truegauge.auditing.tally import overall, tally
from truegauge.result import Result
from truegauge.wording import counted, enumerated, percent

RANKING_HEADER = (
    "Technique", "Bias rank", "Bias", "Variance rank", "Variance", "Coverage", "Fits", "Undefined",
)  # fmt: skip
_AS_GOOD = 1.05  # of the least bias
_LEAST_SHARE_RANKED = 0.75
_ENOUGH_REPETITIONS = 20
_LEAST_COVERAGE = 0.8
_SCORE_TRAINING_ROWS = ("bootstrap_ordinary", "bootstrap_optimism", "bootstrap_632", "jackknife")


@dataclass(frozen=True, repr=False, eq=False)
class Audit(Result):
    """The result of `audit`: the `ranking` of the techniques, and the `recommended` one."""

    results: pd.DataFrame  # a row for each data set, sample size, candidate, metric and technique
    ranking: pd.DataFrame  # a row for each technique, over all of those
    recommended: str | None  # a label for `technique`; None when nothing could be ranked
    notes: tuple[str, ...]
    _timed: bool = False  # then only techniques that test on later rows are recommended

    @property
    def summary(self) -> str:
        if self.recommended is None:
            return f"No technique can be recommended: {self.results['reason'].mode()[0].rstrip('.')}."
        eligible = _eligible(self.ranking, self._timed)
        best = eligible.loc[self.recommended]
        tied = int((eligible["bias_rank"] == best["bias_rank"]).sum()) - 1
        merit = "it comes closest to the truth"
        if best["relative_bias"] > eligible["relative_bias"].min():
            merit = "it is the steadiest of the techniques that come closest to the truth"
        elif tied:
            merit += f", though {counted(tied, 'other technique')} cannot be told from it"
        if self._timed:
            merit = f"among those that test on later rows, {merit}"
        tables = self.results["dataset"].nunique()
        data = "this data" if tables == 1 else f"these {tables} data sets"
        candidates = enumerated(self.results["candidate"].unique())
        return (
            f'Set technique = "{self.recommended}" under [validation]: for {candidates} on {data}, {merit}.'
        )

    def to_frame(self) -> pd.DataFrame:
        """A row for each technique, the least biased first.

        Example:
            >>> import truegauge as tg
            >>> from sklearn.datasets import load_breast_cancer
            >>> X, y = load_breast_cancer(return_X_y=True)
            >>> design = {"techniques": ["holdout", "bootstrap_oos(20)"], "rows": 100, "repetitions": 10}
            >>> audit = tg.audit(X, y, candidates=["naive_bayes"], **design)
            >>> audit.to_frame()["fits"].to_dict()
            {'bootstrap_oos(20)': 20, 'holdout(0.7)': 1}
        """
        return self.ranking

    def to_dict(self) -> dict[str, Any]:
        """The recommendation, the ranking and every result as plain values, ready for JSON.

        Example:
            >>> import truegauge as tg
            >>> from sklearn.datasets import load_breast_cancer
            >>> X, y = load_breast_cancer(return_X_y=True)
            >>> design = {"techniques": ["holdout", "bootstrap_oos(20)"], "rows": 100, "repetitions": 10}
            >>> audit = tg.audit(X, y, candidates=["naive_bayes"], **design)
            >>> len(audit.to_dict()["ranking"])
            2
        """
        return {
            "recommended": self.recommended,
            "summary": self.summary,
            "notes": list(self.notes),
            "ranking": _records(self.ranking.reset_index()),
            "results": _records(self.results),
        }


def conclude(design: AuditDesign, finished: Finished) -> Audit:
    results = pd.concat([tally(case, finished[case]) for case in design.cases], ignore_index=True)
    ranking = overall(results)
    timed = any(case.dataset.times is not None for case in design.cases)
    recommended, notes = _recommend(results, _eligible(ranking, timed)), []
    if recommended and (coverage := ranking.loc[recommended, "coverage"]) < _LEAST_COVERAGE:
        notes.append(f"The 95% intervals of {recommended} held the truth in only {coverage:.0%} of samples.")
    if recommended and recommended.startswith(_SCORE_TRAINING_ROWS):
        notes.append(
            f"{recommended} partly scores a model on its own training rows, which flatters one that can "
            "memorise them, such as a forest. Rely on it only for the candidates audited here."
        )
    if recommended and results["repetitions"].min() < _ENOUGH_REPETITIONS:
        fewest = int(results["repetitions"].min())
        notes.append(f"With {fewest} repetitions the ranking is rough, and another seed may change it.")
    if unranked := int(results["bias_rank"].isna().sum()):
        notes.append(f"{unranked:,} of {len(results):,} results were mostly undefined, and are not ranked.")
    if failed := int(results["failed_fits"].max()):
        notes.append(f"Fits failed, up to {failed:,} for one technique. Its estimates use the other fits.")
    return Audit(results, ranking, recommended, (*notes, *design.notes), timed)


def _eligible(ranking: pd.DataFrame, timed: bool) -> pd.DataFrame:
    return ranking.loc[list(filter(keeps_time_order, ranking.index))] if timed else ranking


def _recommend(results: pd.DataFrame, ranking: pd.DataFrame) -> str | None:
    """The steadiest of the least biased. Steadiness alone is no merit: a constant is steady."""
    ranked = results.groupby("technique")["bias_rank"].count()[ranking.index]
    if not ranked.any():
        return None
    usable = ranking[ranked >= _LEAST_SHARE_RANKED * ranked.max()]
    top = usable[usable["bias_rank"] == usable["bias_rank"].min()]
    close = top[top["relative_bias"] <= _AS_GOOD * top["relative_bias"].min()]
    return str(close.sort_values(["relative_variance", "fits"]).index[0])


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    defined = table.notna() & table.ne("")
    records: list[dict[str, Any]] = table.astype(object).where(defined, None).to_dict("records")
    return records


def ranking_rows(audit: Audit) -> list[list[str]]:
    """The ranking as text, under RANKING_HEADER."""
    return [
        [
            row.Index,
            rank_text(row.bias_rank),
            _multiple(row.relative_bias),
            rank_text(row.variance_rank),
            _multiple(row.relative_variance),
            percent(row.coverage, 0),
            f"{row.fits:,}",
            f"{row.undefined_share:.1%}",
        ]
        for row in audit.ranking.itertuples()
    ]


def rank_text(rank: int | None) -> str:
    return "unranked" if pd.isna(rank) else str(rank)


def _multiple(ratio: float) -> str:
    return "undefined" if pd.isna(ratio) else f"{ratio:.2f}x"
