"""A version inside MLflow. This module and all that it imports are copied into each one."""

from typing import Any

import pandas as pd

from truegauge.data.schema import Schema
from truegauge.data.table import Table
from truegauge.errors import InputError
from truegauge.estimators.inputs import LOST_BY_PANDAS
from truegauge.estimators.libraries import Hosted
from truegauge.models.foreign import Contract, Foreign
from truegauge.models.model import Model
from truegauge.models.outputs import answers
from truegauge.models.recipe import Recipe
from truegauge.models.saving import load


def describe(schema: Schema, recipe: Recipe, types: tuple[str, ...], pickled: bool) -> dict[str, Any]:
    return {
        "schema": schema.model_dump(mode="json"),
        "recipe": recipe.model_dump(mode="json", exclude={"params"}),
        "trusted_types": types,
        "pickled": pickled,
    }


def restore(file: bytes, description: dict[str, Any]) -> Model:
    pipeline = load(file, description["trusted_types"], description["pickled"])
    return Model(pipeline, Schema(**description["schema"]), Recipe(**description["recipe"]))


def restore_adopted(mlflow: Any, folder: str, description: dict[str, Any]) -> Foreign:
    schema, contract = Schema(**description["columns"]), Contract(**description["contract"])
    return Foreign(schema, contract, Hosted(mlflow, folder), description["threshold"])


def serve(model: Model | Foreign, rows: pd.DataFrame) -> pd.DataFrame:
    for name, categories in model.schema.categories.items() if isinstance(model, Model) else ():
        lost = LOST_BY_PANDAS.intersection(categories)
        if lost and rows[name].hasnans:
            raise InputError(
                f"Column {name!r} has nulls, which may be blanks or the category {min(lost)!r}.",
                "Send a blank as an empty text, and read a file with pandas.read_csv(dtype=str, "
                "keep_default_na=False).",
            )
    return answers(model, Table.of(rows, model.schema)).set_axis(rows.index)
