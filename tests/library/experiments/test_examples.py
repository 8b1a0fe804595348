import doctest
from importlib import import_module

import pytest


@pytest.mark.parametrize("module", ["api", "baseline", "planning"])
def test_the_docstring_examples_run(module):
    failed, attempted = doctest.testmod(import_module(f"truegauge.experiments.{module}"))
    assert (failed, attempted > 0) == (0, True)
