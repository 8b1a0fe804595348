"""Predictions as frames: the columns that users get, and those that are stored."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from truegauge.data.dataset import Dataset
from truegauge.data.labels import read_labels
from truegauge.data.schema import Schema
from truegauge.data.table import Table, conform
from truegauge.metrics.predictions import Predictions
from truegauge.models.model import Model
from truegauge.models.predictor import Predictor, checked_score

_SHARE = "p:"


def output_labels(schema: Schema) -> list[str] | list[int]:
    """The classes, as whole numbers where all of them are."""
    if all(re.fullmatch(r"0|-?[1-9]\d{0,17}", name) for name in schema.classes):
        return [int(name) for name in schema.classes]
    return list(schema.classes)


def probability_columns(schema: Schema) -> list[str]:
    return ["probability"] if schema.task == "binary" else [f"probability_{name}" for name in schema.classes]


def answers(predictor: Predictor, table: Table) -> pd.DataFrame:
    """What `predict` writes, and what the model answers in MLflow."""
    predictions, schema = checked_score(predictor, table), predictor.schema
    if not schema.classes:
        frame = pd.DataFrame({"prediction": predictions.predicted})
        if isinstance(predictor, Model) and predictor.recipe.band:
            frame["low"], frame["high"] = predictor.recipe.band.around(predictions.predicted)
        return frame
    frame = pd.DataFrame({"prediction": np.array(output_labels(schema))[predictions.predicted]})
    if predictions.probabilities is None or not predictor.gives_probabilities:
        return frame
    names = probability_columns(schema)
    return frame.join(pd.DataFrame(predictions.probabilities[:, -len(names) :], columns=names))


def by_name(predictions: Predictions, schema: Schema) -> pd.DataFrame:
    """Predictions by the names of their classes, which another model may order or spell differently."""
    if not schema.classes:
        return pd.DataFrame({"predicted": predictions.predicted.astype(float)})
    predicted = pd.DataFrame({"predicted": pd.array(schema.class_names, "str").take(predictions.predicted)})
    if predictions.probabilities is None:
        return predicted
    return predicted.join(
        pd.DataFrame(predictions.probabilities, columns=schema.class_names).add_prefix(_SHARE)
    )


def for_rows(named: pd.DataFrame, rows: Dataset) -> Predictions:
    """The reverse of `by_name`, with the classes, truth and weights of the rows that were predicted."""
    schema, classes = rows.schema, len(rows.schema.classes)
    if not classes:
        return rows.with_outputs(named["predicted"].to_numpy(float))
    codes, names = named["predicted"].factorize(use_na_sentinel=False)
    predicted = read_labels(names.to_numpy(object), schema)[codes]
    # A class that these rows do not have is a wrong answer.
    predicted = np.where(np.isnan(predicted), rows.y == 0, predicted).astype(np.intp)
    columns = named.columns[1:]
    if columns.empty:
        return rows.with_outputs(predicted)
    positions = read_labels(columns.str.removeprefix(_SHARE).to_numpy(object), schema)
    probabilities = named[columns].fillna(0.0).to_numpy(float) @ (positions[:, None] == np.arange(classes))
    return rows.with_outputs(predicted, probabilities)


def labelled_rows(predictor: Predictor, table: Table, schema: Schema) -> tuple[Dataset, Predictions]:
    """Those rows that have a label, typed by `schema` and in time order, and what is predicted for them."""
    rows = conform(table.cells, table.reading(schema))
    order = np.arange(len(rows)) if rows.times is None else np.argsort(rows.times, kind="stable")
    order = order[~np.isnan(rows.y[order])]
    rows = replace(rows.take(order), source_rows=order)
    rows = replace(rows, y=rows.y.astype(np.intp)) if schema.classes else rows
    return rows, for_rows(by_name(checked_score(predictor, table.take(order)), predictor.schema), rows)
