"""How often a planted cause of a drop is named, on shuffled public streams.

python benchmarks/causes.py [--data FOLDER] [--streams NAMES] [--runs 10] [--cache FOLDER]
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import breaks
from frozen_models import Frozen, frozen
from streams import HELD_OUT, STREAMS, TUNED_ON, add_options, table
from truegauge.metrics.registry import get_metric
from truegauge.metrics.score import score
from truegauge.monitoring.causes.cause import diagnose
from truegauge.monitoring.columns.breaks import SAMPLE_ROWS, describe
from truegauge.monitoring.columns.inspection import Broke, Inspector
from truegauge.monitoring.samples import Sample

BEFORE, SINCE = 5000, 2000  # rows, where the stream has enough
STRENGTHS = {"strong": 0.4, "weak": 0.15}  # how much further from the ideal the metric ends up
DOSES = np.linspace(0, 1, 41)[1:]
TRIES = 20  # a fault that cannot reach its strength is drawn again


def some_slice(rows: Sample, random):
    """A category or a range of one column, with 10% to 35% of the rows."""
    for _ in range(200):
        column = rows.columns[random.choice(rows.columns.columns)]
        value, other = column.iloc[random.integers(len(rows), size=2)]
        choices = [column == value]
        if column.dtype.kind == "f":
            choices += [column <= value, column > value, column.between(value, other)]
        inside = choices[random.integers(len(choices))].to_numpy()
        if 0.1 <= inside.mean() <= 0.35:
            break
    return column.name, inside


def looks_hard(rows: Sample):
    """The third of the rows that the model is least sure of, or predicts the highest numbers for."""
    hardness = (
        -rows.predictions.probabilities.max(axis=1)
        if rows.predictions.n_classes
        else rows.predictions.predicted
    )
    return hardness >= np.quantile(hardness, 2 / 3)


def favouring(pool: Sample, wanted, size: int, random):
    """Rows drawn without replacement, with up to 400 times the odds for those that are wanted."""
    luck = random.gumbel(size=len(pool))
    return lambda dose: np.sort(np.argpartition(-(luck + 6 * dose * wanted), size)[:size])


def other_outcomes(rows: Sample, inside, random):
    """Outcomes are taken from other rows, or flipped; or numbers are shifted or scaled."""
    truth, classes, luck = rows.predictions.truth, rows.predictions.n_classes, random.random(len(rows))
    way = random.choice(["borrowed", "flipped"] if classes else ["borrowed", "shifted", "scaled"])
    if way in ("shifted", "scaled"):
        step = random.choice([-1, 1]) * (2 * truth.std() if way == "shifted" else truth)
        return lambda dose: truth + inside * dose**2 * step
    other = random.permutation(truth)
    if way == "flipped":
        other = (truth + random.integers(1, classes, len(rows))) % classes
    return lambda dose: np.where(inside & (luck < dose), other, truth)


def plant(kind: str, pool: Sample, size: int, reached, random):
    """The mildest dose that reaches the strength, and the column to blame. None if none does."""
    column, inside = some_slice(pool, random) if kind in ("population", "segment") else (None, True)
    if kind in ("population", "class_balance"):
        if kind == "class_balance":
            classes = pool.predictions.n_classes
            inside = np.isin(
                pool.predictions.truth, random.choice(classes, max(classes // 5, 1), replace=False)
            )
        elif random.random() < 0.5:
            column, inside = None, looks_hard(pool)
        drawn = favouring(pool, inside, size, random)
        rows = next((drawn(dose) for dose in DOSES if reached(pool.predictions.take(drawn(dose)))), None)
        return None if rows is None else (pool.take(rows), column)
    rows = pool.take(slice(size))
    outcomes = other_outcomes(rows, inside if column is None else inside[:size], random)
    changed = (replace(rows.predictions, truth=outcomes(dose)) for dose in DOSES)
    said = next(filter(reached, changed), None)
    return None if said is None else (replace(rows, predictions=said), column)


def break_column(model: Frozen, order, size: int, reached, random):
    """A fault of breaks.py. The diagnosis is told only what the checks of the columns find."""
    rows, predictor = model.rows.take(order[-size:]), model.version.model
    fault = breaks.planted(rows.X[rows.schema.features], random.choice(breaks.KINDS), {}, random)
    if fault is None:
        return None
    rows = replace(rows, X=rows.X.assign(**fault[0]))
    if not reached(said := predictor.predict(rows)):
        return None
    sound, inspector = model.version.training.rows.X[rows.schema.features], Inspector()
    inspector.learn(sound)
    events = [event for event in inspector.inspect(fault[0], 0) if isinstance(event, Broke)]
    found = [
        describe(each, sound[-SAMPLE_ROWS:], fault[0], predictor, since="", origin="") for each in events
    ]
    column = fault[1].pop() if len(fault[1]) == 1 else None
    return Sample.of(rows, said), column, [each.column for each in found if each.matters]


def run(model: Frozen, name: str, kind: str, strength: str, random):
    everything, schema = Sample.of(model.rows, model.predictions), model.rows.schema
    # AUC does not depend on the class balance.
    wanted = "brier" if (kind, STREAMS[name].metric) == ("class_balance", "roc_auc") else STREAMS[name].metric
    metric = get_metric(wanted, schema.task)
    usual, order = (
        metric.distance(score(metric, model.predictions).value),
        random.permutation(len(everything)),
    )
    first, size = min(BEFORE, len(order) // 3), min(SINCE, len(order) // 4)
    before, pool = everything.take(order[:first]), everything.take(order[first:])

    def reached(said) -> bool:
        worse = metric.distance(score(metric, said).value) / usual - 1
        return worse >= STRENGTHS[strength] and (strength == "strong" or worse < STRENGTHS["strong"])

    for _ in range(TRIES):
        if kind == "broken_column":
            planted = break_column(model, order, size, reached, random)
        else:
            planted = plant(kind, pool, size, reached, random)
        if planted is not None:
            since, column, *broken = planted
            found = diagnose(
                metric, [before], [since], classes=schema.classes, broken=broken[0] if broken else ()
            )
            blamed = None if column is None or found.kind != kind else found.column == column
            return {"stream": name, "kind": kind, "strength": strength, "named": found.kind, "blamed": blamed}
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--cache", type=Path)
    options = parser.parse_args()
    runs = []
    for name in options.streams.split(","):
        model, random = frozen(name, options.data, options.cache, shuffle=0), np.random.default_rng(0)
        for kind in ("broken_column", "population", "class_balance", "segment", "relationship"):
            if kind != "class_balance" or model.rows.schema.classes:
                runs += [run(model, name, kind, each, random) for each in [*STRENGTHS] * options.runs]
    found = pd.DataFrame([each for each in runs if each])
    found["right"] = found.named == found.kind
    found["wrong"] = ~found.right & (found.named != "unclear")
    for half, names in {"Tuned on": TUNED_ON, "Held out": HELD_OUT}.items():
        rows = [
            [
                *(*key, len(part), f"{part.right.mean():.0%}", f"{(part.named == 'unclear').mean():.0%}"),
                f"{part.wrong.mean():.0%}",
                f"{part.blamed.dropna().astype(bool).mean():.0%}" if part.blamed.notna().any() else "",
                ", ".join(f"{stream}: {named} {n}" for (stream, named), n in mistakes.items()),
            ]
            for key, part in found[found.stream.isin(names)].groupby(["kind", "strength"], sort=False)
            for mistakes in [part[part.wrong].groupby(["stream", "named"]).size()]
        ]
        table(
            half, ["Planted", "", "Runs", "Right", "Unclear", "Wrong", "Column named", "Mistaken for"], rows
        )
    strong = found[found.strength == "strong"].groupby("stream", sort=False).right
    rows = [[name, len(right), f"{right.mean():.0%}"] for name, right in strong]
    table("Strong causes", ["Stream", "Runs", "Right"], rows)
    print(f"\nA wrong cause in {found.wrong.mean():.1%} of {len(found):,} runs.")


if __name__ == "__main__":
    main()
