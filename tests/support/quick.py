"""Settings that make a test process quicker and change no result."""

import gc
import sqlite3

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
