"""Whether a model with the user's code answers the same in a process that has only its frozen copy."""

import json
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np

import truegauge
from truegauge.data.dataset import Dataset
from truegauge.frozen import Code
from truegauge.models.model import Model
from truegauge.models.saving import Saved
from truegauge.models.serving import describe
from truegauge_tasks.freezing import holds_libraries
from truegauge_tasks.secrets import detail

_SCRIPT = """\
import json, sys
job = json.load(open("job.json"))
sys.path[:] = job["path"]
import numpy, pandas
from truegauge.data.dataset import Dataset
from truegauge.models.serving import restore
model = restore(open("model", "rb").read(), job["description"])
X = pandas.read_parquet("rows.parquet")
said = model.predict(Dataset(model.schema, X, numpy.zeros(len(X))))
numpy.save("said.npy", said.outputs)
"""
_WHAT_ESCAPES = (
    "A copy of its code cannot follow importlib.import_module, paths that count from the working folder, "
    "or globals that fitting sets."
)


def fresh_process_error(model: Model, saved: Saved, code: Code, rows: Dataset) -> str | None:
    """A sentence on what goes wrong, or None."""
    here = model.predict(rows).outputs
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        code.unpack(folder)
        rows.X.to_parquet(folder / "rows.parquet")
        (folder / "model").write_bytes(saved.file)
        description = describe(model.schema, model.recipe, saved.types, saved.pickled)
        job = {"path": [name, *_library_folders()], "description": description}
        (folder / "job.json").write_text(json.dumps(job))
        done = subprocess.run(
            [sys.executable, "-P", "-c", _SCRIPT], cwd=folder, capture_output=True, text=True
        )
        if done.returncode:
            error = detail(done.stderr.strip().rpartition("\n")[2].replace(f"{code.package}.", ""))
            return f"It fails away from the project's folder ({error}). {_WHAT_ESCAPES}"
        there = np.load(folder / "said.npy")
    if np.allclose(here, there, equal_nan=True):
        return None
    difference = np.abs(here - there).max()
    return f"It answers differently in a fresh process, by up to {difference:.3g}. {_WHAT_ESCAPES}"


def _library_folders() -> list[str]:
    standard = sysconfig.get_path("stdlib")
    folders = [
        entry for entry in sys.path if entry and (entry.startswith(standard) or holds_libraries(Path(entry)))
    ]
    return [*folders, str(Path(truegauge.__file__).parents[1])]
