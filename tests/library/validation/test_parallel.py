"""Processes and clusters change the time, never the result."""

import os
import socket

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.tree import ExtraTreeClassifier

import truegauge as tg
from truegauge.validation import parallel

X, Y = make_classification(300, random_state=0)


def test_a_tiny_job_starts_no_pool(monkeypatch):
    monkeypatch.delattr(parallel, "Parallel")
    assert tg.validate(ExtraTreeClassifier(), X, Y, technique="kfold(3)", n_jobs=-1).failed == 0


@pytest.mark.slow
def test_an_unseeded_model_gives_one_result_at_any_n_jobs():
    one, two = (
        tg.validate(ExtraTreeClassifier(), X, Y, technique="bootstrap_optimism(8)", n_jobs=n_jobs)
        for n_jobs in (1, 2)
    )
    assert one.to_dict() == two.to_dict()


@pytest.mark.slow
def test_a_dask_cluster_survives_the_death_of_a_worker(tmp_path):
    from distributed import LocalCluster

    class Mortal(ExtraTreeClassifier):
        def fit(self, X, y):
            with (tmp_path / "fits").open("a") as log:
                print(os.getpid(), file=log)
            if len((tmp_path / "fits").read_text().split()) > 6:
                try:
                    (tmp_path / "died").touch(exist_ok=False)
                    os._exit(1)
                except FileExistsError:
                    pass
            return super().fit(X, y)

    Mortal.__module__ = "__main__"  # so that it travels by value
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        local_directory=tmp_path,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        **options,
    ) as cluster:
        result = tg.validate(Mortal(), X, Y, technique="bootstrap_oos(30)", dask=cluster.scheduler_address)

    processes = set((tmp_path / "fits").read_text().split())
    assert (tmp_path / "died").exists()
    assert len(processes) >= 2
    assert str(os.getpid()) not in processes
    assert result.failed == 0
    expected = tg.validate(ExtraTreeClassifier(), X, Y, technique="bootstrap_oos(30)")
    np.testing.assert_array_equal(result.scores["roc_auc"], expected.scores["roc_auc"])


@pytest.mark.slow
def test_a_missing_scheduler_is_an_input_error(monkeypatch):
    monkeypatch.setattr(parallel, "_SECONDS_TO_CONNECT", 0.5)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(tg.InputError, match="No Dask scheduler"):
            tg.validate(ExtraTreeClassifier(), X, Y, dask=f"tcp://127.0.0.1:{reserved.getsockname()[1]}")


def test_a_tls_address_without_certificates_is_refused_in_words():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(tg.InputError, match=r"Dask cannot connect.*TLS"):
            tg.validate(ExtraTreeClassifier(), X, Y, dask=f"tls://127.0.0.1:{reserved.getsockname()[1]}")
