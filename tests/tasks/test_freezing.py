"""Users' code, copied as it is now."""

import pkgutil
import subprocess
import sys
from functools import partial
from importlib import import_module

import pytest

from truegauge import InputError
from truegauge.models import learners
from truegauge.validation.parallel import run_calls
from truegauge_tasks.freezing import freeze, libraries, scoring_code

FILES = {
    "entry.py": "import numpy, team.maths\nfrom team import maths as same\n\n"
    "def answer():\n    from spare.deep import extra\n"
    "    return team.maths.twice(), same is team.maths, extra\n",
    "team/__init__.py": "from . import maths\n",
    "team/maths.py": "from pathlib import Path\nfrom typing import TYPE_CHECKING\n"
    "if TYPE_CHECKING:\n    import unused\n\n"
    "def twice():\n    return 2 * int((Path(__file__).parent / 'tables' / 'n.txt').read_text())\n",
    "team/tables/n.txt": "21",
    "team/tables/other.txt": "",
    "spare/deep.py": "extra = 1\n",
    "unused.py": "",
}


def frozen(folder, **changes):
    for name, text in (FILES | changes).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    code = freeze("entry:answer", folder)
    code.install()
    return code, import_module(f"{code.package}.entry").answer


def test_only_what_is_imported_or_named_is_copied(tmp_path):
    code, _ = frozen(tmp_path)
    assert set(code.files) == {"__init__.py", *FILES} - {"unused.py", "team/tables/other.txt"}
    assert libraries(code) - set(sys.stdlib_module_names) == {"numpy"}
    assert frozen(tmp_path, **{"unused.py": "edited = True"})[0] == code


def test_two_states_of_the_same_modules_answer_side_by_side(tmp_path):
    _, old = frozen(tmp_path)
    _, new = frozen(tmp_path, **{"team/tables/n.txt": "5", "spare/deep.py": "extra = 2\n"})
    assert (old(), new()) == ((42, True, 1), (10, True, 2))
    assert not {"entry", "team", "spare"} & set(sys.modules)


@pytest.mark.slow
def test_workers_get_code_that_was_frozen_after_they_started(tmp_path):
    assert list(run_calls([partial(abs, -1)] * 2, n_jobs=2)) == [1, 1]
    _, answer = frozen(tmp_path, **{"spare/deep.py": "extra = 3\n"})
    assert list(run_calls([answer] * 2, n_jobs=2)) == [(42, True, 3)] * 2


@pytest.mark.parametrize("candidate", ["logistic", "sklearn.tree:DecisionTreeClassifier", "nowhere:make"])
def test_libraries_are_not_copied(tmp_path, candidate):
    (tmp_path / "sklearn").mkdir()
    assert freeze(candidate, tmp_path) is None


def test_a_syntax_error_names_the_file_and_line(tmp_path):
    with pytest.raises(InputError, match=r"spare/deep\.py cannot be imported: .* line 2"):
        frozen(tmp_path, **{"spare/deep.py": "\nextra = (\n"})


def test_our_scoring_code_needs_only_what_a_version_pins():
    needed = libraries(scoring_code()) - set(sys.stdlib_module_names)
    # LightGBM is imported, and pinned, only by a model that holds its trees.
    assert needed == {"lightgbm", "numpy", "pandas", "pyarrow", "pydantic", "scipy", "sklearn", "skops"}


def test_every_learner_travels_inside_an_mlflow_model_and_no_project_file_does():
    script = "import sys, truegauge.models.serving; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert {f"{learners.__name__}.{each.name}" for each in pkgutil.iter_modules(learners.__path__)} <= set(
        loaded
    )
    assert "truegauge.config.project" not in loaded  # it needs packages that a model's environment lacks
