"""The model as MLflow serves it. This file is copied into each version, and runs without truegauge."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import skops.io
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel

_NO_NUMBER = r"|\?|-+|\.|n/?a|n\.a\.|nan|null|none|<na>|#.*"


class ServedModel(PythonModel):
    def load_context(self, context: Any) -> None:
        self.about = json.loads(Path(context.artifacts["columns.json"]).read_text())
        trusted = self.about["trusted_types"]
        self.pipeline = skops.io.load(context.artifacts["pipeline.skops"], trusted=trusted)

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        about, labels = self.about, np.array(self.about["labels"])
        X = pd.DataFrame(
            {name: self._numbers(model_input[name]) for name in about["numeric"]}
            | {name: self._category(model_input[name], known) for name, known in about["categories"].items()}
        )
        predicted = np.ravel(self.pipeline.predict(X))
        if not len(labels):
            return pd.DataFrame({"prediction": predicted.astype(float)}, X.index)
        shares = {}
        if hasattr(self.pipeline, "predict_proba"):
            probabilities = np.zeros((len(X), len(labels)))
            probabilities[:, self.pipeline.classes_] = self.pipeline.predict_proba(X)
            shares = {f"probability_{label}": probabilities[:, at] for at, label in enumerate(labels)}
            if len(labels) == 2:
                shares = {"probability": probabilities[:, 1]}
            if about["threshold"] is not None:
                predicted = probabilities[:, 1] >= about["threshold"]
        return pd.DataFrame({"prediction": labels[predicted.astype(int)], **shares}, X.index)

    def _text(self, column: pd.Series) -> pd.Series:
        text = column.astype("str").str.strip()
        return text.mask(text.str.lower().isin(["", *(mark.lower() for mark in self.about["missing"])]))

    def _numbers(self, column: pd.Series) -> pd.Series:
        if column.dtype.kind not in "biuf" or self.about["missing"]:
            text = self._text(column).str.lower().replace({"true": "1", "false": "0"})
            column = text.mask(text.str.fullmatch(_NO_NUMBER))
        return column.astype(float).replace([np.inf, -np.inf], np.nan)

    def _category(self, column: pd.Series, known: list[str]) -> pd.Series:
        text = self._text(column).str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)
        spellings = {label.casefold(): label for label in known}
        return text.str.casefold().map(spellings).astype("str").fillna(text)


set_model(ServedModel())
