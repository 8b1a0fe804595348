"""Settings that make the tests quicker and change no result."""

import gc
import os
import sqlite3
from functools import cache
from pathlib import Path

import certifi
import sqlalchemy as sa


@sa.event.listens_for(sa.Engine, "connect")
def _skip_syncing(connection, _):
    """Only a power cut needs it. What a killed process has committed stays either way."""
    if isinstance(connection, sqlite3.Connection):
        connection.execute("PRAGMA synchronous = OFF")


def spare_the_collector():
    """As the command line does: the libraries' millions of objects are never garbage."""
    gc.freeze()
    gc.set_threshold(100_000)


def start_programs_quickly():
    startup = Path(__file__).with_name("startup")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(startup), os.environ.get("PYTHONPATH")]))


def trust_one_authority(folder):
    """Every Prefect client loads its certificates anew, even for plain HTTP, and a run makes a dozen."""
    first, end, _ = certifi.contents().partition("-----END CERTIFICATE-----")
    file = Path(folder, "authority.pem")
    file.write_text(first + end)
    os.environ["PREFECT_API_SSL_CERT_FILE"] = str(file)


def read_mlflows_migrations_once():
    """It would load them all again for each database, to learn which is the latest."""
    from mlflow.store.db import utils

    utils._get_latest_schema_revision = cache(utils._get_latest_schema_revision)
    utils._get_latest_schema_revision()
