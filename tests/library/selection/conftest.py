from importlib import import_module

import pytest


@pytest.fixture
def chosen_on(monkeypatch):
    """The rows of each contest that is run."""
    module, datasets = import_module("truegauge.selection.select"), []
    search = module.search

    def noting(contest, *args):
        datasets.append(contest.dataset)
        search(contest, *args)

    monkeypatch.setattr(module, "search", noting)
    return datasets
