"""What to say of a broken column, and whether it matters to the model."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from truegauge.data.schema import Schema
from truegauge.data.table import Table
from truegauge.errors import InputError
from truegauge.metrics.predictions import Predictions
from truegauge.models.predictor import Predictor
from truegauge.monitoring.columns.inspection import Broke
from truegauge.monitoring.columns.label_signs import leaking_feature, usual_skill
from truegauge.monitoring.records import LabelSigns, Record
from truegauge.wording import alike, number, shown, span

SAMPLE_ROWS = 500
_MATTERS = 0.1  # of the predictions' own spread
_EXAMPLES = 3


class Break(Record):
    """Stored as JSON for ever: add fields only with defaults."""

    column: str
    kind: str
    start: int  # its first row
    since: str  # when that row is from
    sentence: str
    matters: bool  # it moves the predictions
    of_labels: bool = False  # the column is the target


def describe(
    event: Broke, sound: pd.DataFrame, broken: pd.DataFrame, model: Predictor, *, since: str, origin: str
) -> Break:
    """`sound` and `broken` are typed rows from before and after. `origin` says when and where it began."""
    name, partner = event.column, event.partner
    if partner is not None:
        name, partner = sorted([name, partner])  # one sentence serves both
    what = _what_changed(event.kind, sound[name], broken[name], partner)
    examples = f"Before: {_examples(sound[name].dropna())}. Now: {_examples(broken[name])}."
    effect, matters = _effect(model, sound, _as_if_broken(sound, broken[name], name, partner))
    sentence = f"Column {name!r} {what}, since {origin}. {examples} {effect}"
    return Break(
        column=event.column,
        kind=event.kind,
        start=event.start,
        since=since,
        sentence=sentence,
        matters=matters,
    )


def _what_changed(kind: str, before: pd.Series, now: pd.Series, partner: str | None) -> str:
    if kind == "blank":
        return f"is blank in {_shares(before.isna(), now.isna())}"
    if kind == "swapped":
        return f"looks swapped with {partner!r}"
    if kind == "new_codes":
        return f"holds codes that it never had in {(now.notna() & ~now.isin(before)).mean():.0%} of the rows"
    if kind == "stuck" and now.notna().any():
        value = now.mode().iloc[0]
        return f"is stuck at {_cell(value)} in {_shares(before == value, now == value)}"
    factor = now[now != 0].abs().median() / before[before != 0].abs().median() if kind == "scale" else np.nan
    if factor > 0:
        times = f"{factor:,.3g} times as large" if factor > 1 else f"{1 / factor:,.3g} times smaller"
        return f"has numbers about {times}, as after a change of unit"
    return "has numbers far outside its usual range"


def _shares(before: pd.Series, now: pd.Series) -> str:
    """After an erasure, the rows that are left from before may show no difference."""
    then, since = f"{before.mean():.0%}", f"{now.mean():.0%}"
    return f"{since} of the rows" + ("" if then == since else f", against {then} before")


def _examples(column: pd.Series) -> str:
    spread = column.iloc[:: max(len(column) // 20, 1)]
    return ", ".join(map(_cell, spread.drop_duplicates()[:_EXAMPLES])) or "blank"


def _cell(value: object) -> str:
    if pd.isna(value):
        return "blank"
    return f"{value:.6g}" if isinstance(value, float) else shown(value)


def _as_if_broken(sound: pd.DataFrame, broken: pd.Series, name: str, partner: str | None) -> pd.DataFrame:
    """The same rows with the same fault, so that nothing else differs."""
    if partner is not None and sound[name].dtype == sound[partner].dtype:
        return sound.assign(**{name: sound[partner], partner: sound[name]})
    drawn = broken.sample(len(sound), replace=True, random_state=0).set_axis(sound.index)
    if drawn.dtype.kind == "f":  # numbers keep their order, as under a change of unit
        filled = drawn.notna()
        ranks = sound[name][filled].rank(method="first", na_option="bottom").to_numpy(np.intp) - 1
        drawn[filled] = np.sort(drawn[filled].to_numpy())[ranks]
    return sound.assign(**{name: drawn})


def _effect(model: Predictor, sound: pd.DataFrame, broken: pd.DataFrame) -> tuple[str, bool]:
    try:
        before, after = (model.score(Table(rows)) for rows in (sound, broken))
    except InputError:  # a model that is served elsewhere cannot be asked
        return "", True
    changed = f"{np.mean(before.predicted != after.predicted):.0%} of the predicted classes"
    if before.n_classes and before.probabilities is None:
        return f"It changes {changed}.", bool(np.mean(before.predicted != after.predicted) > _MATTERS / 5)
    old, new = before.outputs, after.outputs
    moved, spread = float(np.abs(new - old).sum(axis=1).mean()), float(old.std(axis=0).sum())
    if not before.n_classes:
        effect = f"It moves a prediction by {number(moved)} on average"
    else:
        effect = f"It moves a probability by {number(moved / 2)} on average, and changes {changed}"
    matters = moved > _MATTERS * spread
    return effect + ("." if matters else ", which is harmless."), matters


def describe_labels(fault: str, now: LabelSigns, past: Sequence[LabelSigns], schema: Schema) -> str:
    if fault == "leak":
        return (
            f"column {leaking_feature(now, past)!r} now gives them away, as if it were filled in afterwards"
        )
    if fault in ("constant", "stuck"):
        value = shown(schema.class_names[int(now.commonest)]) if schema.classes else _cell(now.commonest)
        most = 1 - min(each.variety for each in past)
        return f"{1 - now.variety:.0%} of them are {value}, where no value had more than {most:.0%} before"
    if fault in ("scale", "out_of_range"):
        how = "as after a change of unit" if fault == "scale" else "far outside their usual range"
        return (
            f"they run from {span(now.low, now.high)}, {how}. Before, it was "
            f"{span(past[-1].low, past[-1].high)}"
        )
    measure = {0: "the rank correlation", 2: "AUC"}.get(len(schema.classes), "Cohen's kappa")
    skills = now.skill or 0.0, usual_skill(past)
    new, old = alike(*((1 + each) / 2 if measure == "AUC" else each for each in skills))
    seen = {
        "reversed": "they are the reverse of what the model expects"
        if now.renamed_skill is None
        else "classes seem to have changed names",
        "noisy": "far less can be learned from them than before",
        "noise": "nothing can be learned from them, as if they were matched to the wrong rows",
    }
    return f"{seen[fault]} ({measure} is {new}, against a usual {old})"


def logged_shift(before: Predictions, after: Predictions) -> str:
    """For a model that cannot be asked again: what it said before the break, and since."""
    old, new = (number(float(predictions.outputs[:, -1].mean())) for predictions in (before, after))
    return f"The mean prediction went from {old} to {new}."


def sentences(breaks: Sequence[Break]) -> list[str]:
    return list(dict.fromkeys(each.sentence.strip() for each in breaks))
