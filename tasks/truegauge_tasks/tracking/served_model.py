"""The model as MLflow serves it. This file is copied into each version, and runs without truegauge."""

import json
from importlib import import_module
from pathlib import Path
from typing import Any

import mlflow
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.protos.databricks_pb2 import BAD_REQUEST
from mlflow.pyfunc.model import PythonModel


class Refused(MlflowException, ValueError):
    """MLflow's server tells a client the message of its own errors only."""


class ServedModel(PythonModel):
    def load_context(self, context: Any) -> None:
        description = json.loads(Path(context.artifacts["description.json"]).read_text())
        self.scoring = import_module(description["scoring"])
        if "contract" in description:
            self.model = self.scoring.restore_adopted(mlflow, context.artifacts["model"], description)
        else:
            self.model = self.scoring.restore(Path(context.artifacts["model"]).read_bytes(), description)

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        try:
            return self.scoring.serve(self.model, model_input)
        except ValueError as error:
            raise Refused(str(error), BAD_REQUEST) from error


set_model(ServedModel())
