"""Names the cause of a drop, or says that it is unclear."""

from collections.abc import Sequence

import numpy as np

from truegauge.arrays import Array, Floats
from truegauge.metrics.metric import Metric
from truegauge.metrics.score import score
from truegauge.monitoring.causes.attribution import Attribution, Slice
from truegauge.monitoring.records import EXPLANATIONS, Change, Diagnosis
from truegauge.monitoring.samples import Sample, alike, together
from truegauge.wording import inflected, listed, number, shown

_MOST_ROWS = 6000  # on either side
_FEWEST_ROWS = 100
_BARS = 10

# Chosen on half of the public streams; docs/benchmarks/causes.md says how.
_MOST = 0.6  # of the drop, for an explanation to be its cause
_SEGMENT_SHARE = 0.75
_CLEAR, _SURE = 2.0, 4.0  # standard errors, for one test and for the best of many
_BEYOND_BALANCE = 6.0  # standard errors, for a segment to be named where class balance fits too
_THROUGHOUT, _ELSEWHERE = 3.0, 1.3  # for a changed relationship: in all rows, and outside any one slice
_ONE_COLUMN = 0.8  # of a change of population, for a column to be named

_RETRAIN = "retraining on recent rows should help."


def diagnose(
    metric: Metric,
    before: Sequence[Sample],
    since: Sequence[Sample],
    *,
    classes: Sequence[str] = (),
    broken: Sequence[str] = (),
    intact: int = 0,
) -> Diagnosis:
    """A drop's cause. `broken` columns moved the predictions in all windows since but the first `intact`."""
    if metric.why_no_sample:
        finding = f"No cause is sought: that works from a sample of the rows, and {metric.why_no_sample}."
        return Diagnosis(
            kind="unclear", finding=finding, next_step="Look at the drift and segments on the page."
        )
    try:
        return _diagnose(metric, before, since, classes, broken, intact)
    except Exception as error:  # a user's metric may fail in any way, and the alarm must go out
        what = "the metric's function" if metric.custom else "the calculation"
        return _unclear(f"{what} raised {type(error).__name__} on the pooled rows")


def _diagnose(
    metric: Metric,
    before: Sequence[Sample],
    since: Sequence[Sample],
    classes: Sequence[str],
    broken: Sequence[str],
    intact: int,
) -> Diagnosis:
    if broken and since[intact:]:
        found = _broken_column(metric, before, since[:intact], since[intact:], broken)
        if found.share is None or found.share >= 0.5:
            return found
        since = since[:intact]
    if min(sum(map(len, before)), sum(map(len, since))) < _FEWEST_ROWS:
        return _unclear("too few labelled rows are kept from before the drop, or since")
    windows = alike([*before, *since])
    old, new = (
        together(part).thinned(_MOST_ROWS) for part in (windows[: len(before)], windows[len(before) :])
    )
    drop = Attribution(metric, old, new)
    if not drop.drop > _CLEAR * drop.error:
        return _unclear("the labelled rows since are not clearly worse than those before")
    shares = {"population": drop.population}
    if classes:
        shares["class_balance"] = drop.balance
    segment, _ = drop.search
    rest = 1 - float(np.clip(drop.population, 0, 1))
    if segment is not None and segment.contrast > _SURE:
        shares["segment"] = segment.share * rest
    shares["relationship"] = 1 - max(*shares.values(), 0)
    found = _name(drop, classes)
    if found.share is not None:
        shares[found.kind] = found.share
    return found.but(
        shares={EXPLANATIONS[kind]: float(np.clip(share, 0, 1)) for kind, share in shares.items()}
    )


def _name(drop: Attribution, classes: Sequence[str]) -> Diagnosis:
    segment, elsewhere = drop.search
    rest = 1 - float(np.clip(drop.population, 0, 1))
    against_balance, against_population = drop.misfits() if classes else (0.0, 0.0)
    balance_fits = against_balance < against_population / 3 and against_population > _SURE**2
    only_balance = drop.balance >= _MOST and balance_fits and against_balance < _SURE**2
    contrast = _BEYOND_BALANCE if only_balance else _SURE
    enough = _MOST if elsewhere <= _ELSEWHERE else _SEGMENT_SHARE
    if segment and segment.contrast > contrast and segment.share >= enough and rest >= 0.5:
        return _segment(drop, segment, segment.share * rest)
    if drop.balance >= _MOST and balance_fits:
        return _class_balance(drop, classes)
    if drop.population >= _MOST and drop.population_moved > _SURE:
        if drop.balance < _MOST or against_population < against_balance:
            return _population(drop)
    elif min(rest, 1 - drop.balance * balance_fits) >= _MOST and rest * drop.drop > _THROUGHOUT * drop.error:
        if elsewhere > _ELSEWHERE:
            return _relationship(drop, classes, rest)
        return _unclear("similar rows now have other outcomes, but there are too few to tell if all do")
    return _unclear("no one explanation clearly accounts for most of the drop")


def _unclear(why: str) -> Diagnosis:
    return Diagnosis(
        kind="unclear",
        finding=f"The cause is unclear: {why}.",
        next_step="Look at the drift and segments on the page; it is looked for again with each window.",
    )


def _broken_column(
    metric: Metric,
    before: Sequence[Sample],
    intact: Sequence[Sample],
    since: Sequence[Sample],
    names: Sequence[str],
) -> Diagnosis:
    """The diagnosis of a broken feed, whose share is the part of the drop that came with it."""
    old, last, new = (
        score(metric, together(alike(part)).predictions).value if part else np.nan
        for part in (before, intact, since)
    )
    drop, earlier = (float(metric.shortfall(value, old)) for value in (new, last))
    share = 0.0 if intact else None
    if drop > 0:
        share = float(np.clip(1 - np.nan_to_num(earlier) / drop, 0, 1))
    part, shares = "", {}
    if share is not None:
        part = f", and {share:.0%} of the drop came with that"
        shares = {EXPLANATIONS["broken_column"]: share, "what came before it": 1 - share}
    which = f"{inflected(len(names), 'column')} {listed(names)} {inflected(len(names), 'is', 'are')}"
    return Diagnosis(
        kind="broken_column",
        column=names[0] if len(names) == 1 else None,
        finding=f"The cause is a broken feed: {which} not as before{part}.",
        next_step="Fix the data source; a retrain would only learn the fault.",
        share=share,
        shares=shares,
        measure=metric.label,
        changes=(Change(label="all rows", before=old, after=new),),
    )


def _population(drop: Attribution) -> Diagnosis:
    share, moved = min(drop.population, 1), drop.most_moved()
    column, explained = moved or (drop.outputs, 0.0)
    old, new = (drop.mix(column, late) for late in (False, True))
    name = shown(column.name) if moved else "the predictions"
    return Diagnosis(
        kind="population",
        column=column.name if explained >= _ONE_COLUMN else None,
        finding=(
            f"The cause is a different population: more rows are of kinds that the model always found hard, "
            f"which explains {share:.0%} of the drop. The mix has changed most in {name}."
        ),
        next_step=(
            "Retraining helps only if such rows were rare in training. "
            "Otherwise find better features, or accept the level."
        ),
        share=share,
        measure=f"share of rows, by {name}",
        changes=_largest(column.labels, old, new),
    )


def _class_balance(drop: Attribution, classes: Sequence[str]) -> Diagnosis:
    share, (old, new) = min(drop.balance, 1), drop.class_shares
    names = [*map(shown, classes), *["a new class"] * (len(old) - len(classes))]
    at = 1 if len(old) == 2 else int(np.abs(new - old).argmax())
    return Diagnosis(
        kind="class_balance",
        finding=(
            f"The cause is the class balance: {names[at]} went from {old[at]:.1%} to {new[at]:.1%} of the "
            f"rows, which explains {share:.0%} of the drop."
        ),
        next_step="Check that all labels still come. If so, retrain on recent rows or move the threshold.",
        share=share,
        measure="share of rows, by class",
        changes=_largest(names, old, new),
    )


def _segment(drop: Attribution, segment: Slice, share: float) -> Diagnosis:
    def change(label: str, rows: Array) -> Change:
        old, new = (
            score(drop.metric, drop.rows.predictions.take(rows & (drop.late == late))) for late in (0, 1)
        )
        return Change(label=label, before=old.value, after=new.value)

    inside, outside = change("the segment", segment.inside), change("other rows", ~segment.inside)
    there = ""
    if inside.before is not None and inside.after is not None:
        there = f" There, {drop.metric.label} went from {number(inside.before)} to {number(inside.after)}."
    return Diagnosis(
        kind="segment",
        column=segment.column,
        finding=(
            f"The cause is one segment: the {segment.inside[drop.late].mean():.0%} of rows where "
            f"{shown(segment.column)} {segment.condition} hold {share:.0%} of the drop.{there}"
        ),
        next_step=f"Find out what changed for those rows, or for their labels. If it is real, {_RETRAIN}",
        share=share,
        measure=drop.metric.label,
        changes=(inside, outside),
    )


def _relationship(drop: Attribution, classes: Sequence[str], share: float) -> Diagnosis:
    predictions, outputs = drop.rows.predictions, drop.outputs
    labels, outcome = outputs.labels, predictions.truth.astype(float)
    measure = "share of positives, by prediction" if classes else "mean outcome, by prediction"
    if predictions.n_classes > 2:
        outcome, measure = (
            (predictions.truth == predictions.predicted).astype(float),
            "share right, by predicted class",
        )
        if outputs.exact and outputs.tops is not None:
            names = dict(enumerate(classes))
            labels = [shown(names.get(int(top), "a new class")) for top in outputs.tops]
    with np.errstate(invalid="ignore"):
        old, new = (
            outputs.sums(outcome[rows], rows) / outputs.sums(np.ones(rows.sum()), rows)
            for rows in (~drop.late, drop.late)
        )
    return Diagnosis(
        kind="relationship",
        finding=(
            "The cause is a changed relationship: similar rows now have different outcomes, in more than "
            f"one segment. That explains {share:.0%} of the drop."
        ),
        next_step=f"Unless the labels are wrong, {_RETRAIN}",
        share=share,
        measure=measure,
        changes=_largest(labels, old, new),
    )


def _largest(labels: Sequence[str], old: Floats, new: Floats) -> tuple[Change, ...]:
    """The few that changed most, in their own order."""
    present = np.flatnonzero(np.nan_to_num(np.abs(old)) + np.nan_to_num(np.abs(new)) > 0)
    kept = np.sort(present[np.argsort(-np.nan_to_num(np.abs(new - old))[present])[:_BARS]])
    return tuple(Change(label=labels[at], before=old[at], after=new[at]) for at in kept.tolist())
