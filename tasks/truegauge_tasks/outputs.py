"""The columns that a model gives, from `predict` and from MLflow alike."""

import re

import numpy as np
import pandas as pd

from truegauge.data.schema import Schema
from truegauge.metrics.predictions import Predictions
from truegauge.selection.model import Model


def output_labels(schema: Schema) -> list[str] | list[int]:
    """The classes, as whole numbers where all of them are."""
    if all(re.fullmatch(r"0|-?[1-9]\d{0,17}", name) for name in schema.classes):
        return [int(name) for name in schema.classes]
    return list(schema.classes)


def probability_columns(schema: Schema) -> list[str]:
    return ["probability"] if schema.task == "binary" else [f"probability_{name}" for name in schema.classes]


def output_frame(said: Predictions, model: Model) -> pd.DataFrame:
    schema = model.schema
    if not schema.classes:
        return pd.DataFrame({"prediction": said.predicted})
    frame = pd.DataFrame({"prediction": np.array(output_labels(schema))[said.predicted]})
    if said.probabilities is None or not hasattr(model.pipeline, "predict_proba"):
        return frame
    names = probability_columns(schema)
    return frame.join(pd.DataFrame(said.probabilities[:, -len(names) :], columns=names))
