"""A Parquet file whose columns are all text is no CSV: its digits are text to the team's model."""

import mlflow
import pandas as pd

from truegauge.config.project import Settings
from truegauge.data.table import Table
from truegauge.models.adoption import Hints, with_hints
from truegauge.models.foreign import contract_of
from truegauge_tasks.sources.read import read_table
from truegauge_tasks.tracking.archives import zipped
from truegauge_tasks.tracking.loading import Hosts
from truegauge_tasks.versions.foreign import ExampleRows, as_predictor


def test_codes_stay_text(tmp_path):
    def rule(model_input):
        return model_input["store"].isin(["20"]).map({True: "yes", False: "no"}).to_numpy()

    home = pd.DataFrame({"store": ["10", "20", "30"] * 20, "y": ["no", "yes", "no"] * 20})
    home.to_parquet(tmp_path / "rows.parquet")
    mlflow.pyfunc.save_model(tmp_path / "model", python_model=rule, pip_requirements=[])
    settings = Settings.parse(data={"target": "y"})
    rows = read_table("rows.parquet", settings.data, folder=tmp_path)
    loaded = Hosts(tmp_path, seconds=120).get(zipped(tmp_path / "model"), None)
    contract = with_hints(contract_of(loaded), Hints(("store",)))
    examples = ExampleRows(rows, file=tmp_path / "rows.parquet")
    model = as_predictor(loaded, contract, examples, [rows], settings)
    predicted = model.score(Table.of(rows, model.schema)).predicted
    assert [model.schema.classes[each] for each in predicted] == home["y"].tolist()
