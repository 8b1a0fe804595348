"""The Schema of a model that was trained elsewhere, from what it tells and from any rows at hand."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from truegauge.config.data import DataSettings, as_columns
from truegauge.data.build import learn_roles
from truegauge.data.columns import match_columns, name_key
from truegauge.data.features import learn_features
from truegauge.data.labels import learn_target
from truegauge.data.numbers import decimal_mark, parse_numbers
from truegauge.data.schema import Schema, Spare
from truegauge.data.spare import learn_dates
from truegauge.data.table import find_columns
from truegauge.data.text import as_text, bad_cell, truth_spellings
from truegauge.errors import InputError, unknown_name
from truegauge.estimators.libraries import Answers
from truegauge.estimators.own_labels import places_of
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.registry import default_metric, get_metric
from truegauge.metrics.score import score
from truegauge.models.foreign import Contract
from truegauge.models.predictor import Predictor, gives_only_labels
from truegauge.models.readings import ASPECT_OF
from truegauge.wording import listed

_SURE = 3  # standard errors
_NUMBERS = ("long", "integer", "double", "float", "boolean")


class Hints(NamedTuple):
    """What a person says of a model that does not tell."""

    features: Sequence[str] = ()
    classes: Sequence[str] = ()
    probability_column: str | None = None
    read: Sequence[str] = ()  # such as postcode=text


def with_hints(contract: Contract, hints: Hints) -> Contract:
    features, classes, probability_column, _ = hints
    if features and contract.order and [*map(name_key, features)] != [*map(name_key, contract.order)]:
        raise InputError(
            f"The model names its own columns: {listed(contract.order)}.", "Leave out --features."
        )
    if not features and not contract.order:
        raise InputError(
            "The model does not name its columns.", "List them in its order with --features a,b,c."
        )
    if classes and contract.classes and len(classes) != len(contract.classes):
        raise InputError(
            f"--classes names {len(classes)}, but the model has these: {listed(contract.classes)}."
        )
    own = np.array(contract.classes)
    renamed = bool(classes) and not (len(own) and (places_of(list(classes), own) >= 0).all())
    changes = {
        "columns": contract.columns or dict.fromkeys(features),
        "order": contract.order or tuple(features),
        "classes": tuple(classes) if renamed else contract.classes,
        "renamed": renamed,
        "probability_column": probability_column,
        "probabilities": contract.probabilities or probability_column is not None,
        "stated": _stated(hints.read),
    }
    return contract.model_copy(update=changes)


def _stated(pairs: Sequence[str]) -> dict[str, tuple[str, ...]]:
    stated: dict[str, tuple[str, ...]] = {}
    for pair in pairs:
        name, _, word = pair.rpartition("=")
        if not name:
            raise InputError(f"--read has {pair!r}.", "Give COLUMN=READING, such as postcode=text.")
        if word not in ASPECT_OF:
            raise unknown_name("reading", word, ASPECT_OF)
        stated[name] = (*stated.get(name, ()), word)
    return stated


def with_answers(contract: Contract, answer: Answers) -> Contract:
    """A custom model shows only in its answers whether they are probabilities."""
    if contract.library is not None:
        return contract
    values = answer.values
    fractions = values is not None and values.dtype.kind == "f" and bool((values % 1).any())
    return contract.model_copy(update={"probabilities": answer.probabilities is not None or fractions})


def with_spelling(contract: Contract, rows: pd.DataFrame) -> Contract:
    """The columns as the rows spell them, since LightGBM turns spaces into underscores."""
    if contract.library is None:  # it is asked by the names of its signature
        return contract
    spelled = {name: name for name in contract.order} | match_columns(rows.columns, contract.order)
    columns = {spelled[name]: kind for name, kind in contract.columns.items()}
    return contract.model_copy(update={"columns": columns, "order": tuple(columns)})


def with_texts(contract: Contract, names: Iterable[str]) -> Contract:
    """With these columns as text, also where it looks like numbers."""
    found = match_columns(contract.order, names).values()
    return contract.but(columns=contract.columns | dict.fromkeys(found, "string"))


def stray_word(contract: Contract, schema: Schema, rows: pd.DataFrame) -> str | None:
    """A word among numbers makes categories of a column whose type the model does not tell."""
    untyped = [name for name in schema.categorical if not contract.columns.get(name)]
    for column in find_columns(rows, untyped, untyped).values():
        numbers, words = parse_numbers(column, schema.decimal, missing=schema.missing)
        if 0 < words.sum() < np.isfinite(numbers).sum():
            return str(bad_cell(column, words, "so its numbers were read as categories."))
    return None


def usual_metric(*predictors: Predictor) -> str:
    """The metric that decides unless the user names one."""
    if any(map(gives_only_labels, predictors)):
        return "accuracy"
    return default_metric(predictors[0].schema.task)


def guesses_classes(contract: Contract, schema: Schema) -> bool:
    """Whether its 1, or its one probability, is only taken to mean the positive class."""
    if schema.task != "binary" or schema.rule or contract.renamed or truth_spellings(schema.classes):
        return False
    if not contract.classes:
        return contract.probabilities
    return bool((places_of(contract.classes, np.array(schema.classes)) < 0).any())


def worse_than_chance(predictions: Predictions) -> bool:
    name = "balanced_accuracy" if predictions.probabilities is None else "roc_auc"
    found = score(get_metric(name), predictions)
    return found.value + _SURE * math.sqrt(found.variance) < 0.5


def check_coding(
    contract: Contract, labels: pd.Series, schema: Schema, predictions: Predictions | None
) -> None:
    """Classes that it numbers from 0 may stand for other labels. `predictions` are of labelled rows."""
    seen, own = labels.dropna().unique(), contract.classes
    numbered = len(own) > 2 and own == tuple(map(str, range(len(own))))
    if numbered and "0" not in seen and (places_of(seen, np.array(own)) < 0).any():
        raise _other_classes(own, sorted(seen))
    if predictions is not None and guesses_classes(contract, schema) and worse_than_chance(predictions):
        other, positive = schema.negatives[:1] or schema.classes[:1], schema.classes[1]
        raise InputError(
            f"The model does not name its classes, and if its 1 means {positive!r}, it is worse than chance.",
            f"Name them in its order, as in --classes {positive},{other[0]}",
        )


def learn_schema(
    contract: Contract,
    rows: pd.DataFrame | None,
    labels: pd.Series,
    settings: DataSettings,
    asked: Schema | None,
) -> Schema:
    """`asked` is the question of a project that has a model already. Without rows, the time is left open."""
    if settings.target is None:
        raise InputError("Name the column that holds the truth with `target` in [data].")
    if settings.target in contract.order:
        raise InputError(
            f"The model reads {settings.target!r}, which is the target.", "Check `target` in [data]."
        )
    if asked is None:
        target = _target(contract, labels.rename(settings.target), settings)
    else:
        target = asked.without_features()
    if (contract.regresses and target.classes) or (contract.classes and not target.classes):
        kind = "numbers" if contract.regresses else "classes"
        raise InputError(f"The model predicts {kind}, but {target.target!r} is a {target.task} target.")
    if rows is None:
        rows = pd.DataFrame({name: pd.Series(dtype="str") for name in contract.order})
        keys = {
            "id": settings.id,
            "group": settings.group,
            "weight": settings.weight,
            "naive": settings.naive,
        }
        schema = target if asked else target.model_copy(update=keys | {"time": settings.time_columns})
    else:
        present = match_columns(rows.columns, settings.named_columns)
        # Rows that only show the model's columns, as the history may, need not have production's keys.
        named = {role: as_columns(getattr(settings, role)) for role in ("id", "group", "weight", "naive")}
        absent = {role: None for role, columns in named.items() if not set(columns) <= set(present)}
        schema = learn_roles(rows, settings.model_copy(update=absent), target)
        schema = schema.model_copy(update={role: getattr(settings, role) for role in absent})
    return _with_features(schema, contract, rows, settings)


def _target(contract: Contract, labels: pd.Series, settings: DataSettings) -> Schema:
    decimal = settings.decimal or decimal_mark([labels])
    seen, own = as_text(labels, missing=settings.missing).dropna(), pd.Series(contract.classes, dtype="str")
    task = settings.task or ("regression" if contract.regresses else None)
    if task is None and len(own):
        task = "binary" if len(own) == 2 or settings.positive else "multiclass"
    if not len(seen) and not len(own):
        if task == "regression":
            return Schema(task=task, target=str(labels.name), missing=settings.missing)
        if not (contract.library or task == "binary"):
            raise InputError(
                "The model does not tell what it predicts, and no label has come.",
                'Name its classes with --classes, set task = "regression" in [data], or give labelled '
                "rows with --reference.",
            )
        own = pd.Series(["0", "1"])
    if not len(seen):
        _check_positive(contract, own, task, settings.positive)
    unseen = own[places_of(own.to_numpy(), seen.unique().to_numpy()) < 0] if len(own) else own
    if len(seen) and len(unseen) and set(own) == {str(place) for place in range(len(own))}:
        if len(own) == 2 and (seen.nunique() > 1 or settings.positive):
            unseen = own[:0]  # its 0 and 1 stand for negative and positive
        elif not seen.str.fullmatch(r"\d+").all() and not truth_spellings([*seen.unique(), "0"][:2]):
            raise _other_classes(contract.classes, seen.unique())
    known = pd.concat([seen, unseen], ignore_index=True).rename(labels.name)
    return learn_target(known, settings.updated(task=task), decimal)


def _check_positive(contract: Contract, classes: pd.Series, task: str | None, positive: str | None) -> None:
    """Before any label has come, only the model's own classes can show which is the positive one."""
    if positive:
        is_rule = positive.startswith(("<", ">", "!="))
        is_class = places_of([positive], classes.to_numpy())[0] >= 0
        if not (is_rule or is_class or truth_spellings([positive, "0"])):
            raise InputError(f"The model has no class {positive!r}.", "Name its classes with --classes.")
        return
    has_a_yes = truth_spellings(classes.tolist()) or classes.str.fullmatch(r"-?\d+").all()
    if task == "binary" and not has_a_yes:
        raise InputError(
            f"Say which of {listed(contract.classes)} is of interest, with `positive` in [data]."
        )


def _other_classes(classes: Sequence[str], labels: Sequence[str]) -> InputError:
    return InputError(
        f"The model answers with {listed(classes)}, but the labels are {listed(labels)}.",
        "Name its classes in its order with --classes.",
    )


def _with_features(schema: Schema, contract: Contract, rows: pd.DataFrame, settings: DataSettings) -> Schema:
    """Typed as training here would type them, where the model does not say otherwise."""
    frame = pd.DataFrame(find_columns(rows, contract.order, contract.order))
    kinds = dict(contract.columns)
    for names, kind in ((settings.numeric, "double"), (settings.categorical, "string")):
        kinds |= {name: kind for name in match_columns(frame.columns, names).values() if not kinds[name]}
    dates = [name for name, kind in kinds.items() if kind == "datetime"]
    texts = [name for name, kind in kinds.items() if kind == "string"]
    numbers = [name for name, kind in kinds.items() if kind in _NUMBERS or (kind is None and frame.empty)]
    reading = {"decimal": schema.decimal, "missing": schema.missing, "date_format": settings.date_format}
    found = learn_features(frame.drop(columns=dates), numeric=numbers, categorical=texts, **reading)  # type: ignore[arg-type]
    spare = [
        *found.spare,
        *(learn_dates(frame[name], settings.date_format, schema.missing) for name in dates),
    ]
    spare += [
        Spare(name=name, kind="text", reason="free_text_column")
        for name in texts
        if len(found.categories[name]) > max(20, len(frame) / 2)
    ]
    for each in spare:
        if each.problem:
            raise InputError(each.problem)
    used = tuple(each.name for each in spare)
    categories = {name: known for name, known in found.categories.items() if name not in used}
    learned = {
        "numeric": tuple(found.numeric),
        "boolean": tuple(name for name in found.numeric if name in found.boolean or kinds[name] == "boolean"),
        "categorical": tuple(categories),
        "categories": categories,
        "spare": tuple(spare),
        "used": used,
        "order": contract.order,
    }
    return schema.model_copy(update=learned)
