"""Every model of the zoo answers here as it does at home, or is refused with the cause. None differs."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from support import zoo
from support.foreign import old_python
from truegauge.config.project import Settings
from truegauge.data.table import Table
from truegauge.errors import InputError
from truegauge.models.adoption import Hints, with_hints
from truegauge.models.foreign import Contract, Foreign, contract_of
from truegauge.models.predictor import checked_score
from truegauge_tasks.sources.read import read_table
from truegauge_tasks.tracking.archives import zipped
from truegauge_tasks.tracking.loading import Hosts
from truegauge_tasks.versions.foreign import ExampleRows, as_predictor

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=["ours", "old"])
def environment(request, tmp_path_factory):
    """The zoo's folder, the interpreter that made it, and the one worker that runs it."""
    python, folder = old_python() if request.param == "old" else None, tmp_path_factory.mktemp("zoo")
    # With -P, the modules beside the script hide no library of the same name.
    subprocess.run([python or sys.executable, "-P", zoo.__file__, folder], check=True, cwd=folder)
    hosts = Hosts(folder, seconds=120)
    yield folder, python, hosts
    hosts.close()


def adopted(entry, environment, reference, expect=None):
    folder, python, hosts = environment
    settings = Settings.parse(data={"target": entry.target})
    loaded = hosts.get(zipped(folder / entry.name / "model"), python)
    rows = read_table(f"{entry.name}/{reference}", settings.data, folder=folder)
    examples = ExampleRows(rows, file=folder / entry.name / reference)
    contract = with_hints(contract_of(loaded), Hints(entry.features))
    model = as_predictor(loaded, contract, examples, [rows], settings, expect=expect)
    return Foreign(model.schema, Contract.model_validate_json(model.contract.model_dump_json()), loaded)


def assert_answers_as_at_home(model, folder):
    home = pd.read_parquet(folder / "new.parquet").filter(regex="^home").to_numpy()
    for file in ("new.csv", "new.parquet"):
        table = Table.of(read_table(file, Settings().data, folder=folder), model.schema)
        for rows in (slice(None), slice(1)):  # a row's answer does not hang on the others
            outputs = checked_score(model, table.take(rows)).outputs[:, -home.shape[1] :]
            np.testing.assert_allclose(outputs, home[rows], rtol=0, atol=1e-9, err_msg=file)


def test_the_zoo(environment):
    """One test, so that the zoo is built once however the tests are shared out."""
    refused, failures = [], {}
    for entry in zoo.ZOO:
        for reference in ("reference.csv", "reference.parquet"):
            try:
                try:
                    model = adopted(entry, environment, reference)
                except InputError as error:
                    assert any(repr(name) in error.problem for name in entry.unsure_of), error
                    refused.append((entry.name, reference))
                    model = adopted(entry, environment, reference, expect="home")
                assert_answers_as_at_home(model, environment[0] / entry.name)
            except Exception as error:  # all are reported together
                failures[entry.name, reference] = error
    print(f"Of {2 * len(zoo.ZOO)} adoptions, these needed --expect: {refused}")
    assert not failures, "\n".join(f"{case}: {error!r}" for case, error in failures.items())
