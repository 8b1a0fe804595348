"""The first tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _required(name: str, kind: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, **options)


def _number(name: str, kind: Any) -> sa.Column[Any]:
    return _required(name, kind, primary_key=True, autoincrement=False)


def upgrade() -> None:
    position = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    op.create_table("facts", _required("name", sa.Text, primary_key=True), _required("value", sa.JSON))
    op.create_table(
        "sources",
        _required("role", sa.Text, primary_key=True),
        _required("name", sa.Text, primary_key=True),
        sa.Column("fingerprint", sa.Text),
        _required("rows", sa.BigInteger),
        sa.Column("digest", sa.Text),
        _required("edition", sa.Integer),
    )
    op.create_table(
        "rows",
        _number("position", position),
        _required("key", sa.Text, unique=True),
        sa.Column("id", sa.Text, index=True),
        sa.Column("label", sa.Text),
    )
    op.create_table("early_labels", _required("key", sa.Text, primary_key=True), _required("label", sa.Text))
    op.create_table(
        "batches",
        _number("start", position),
        _required("stop", sa.BigInteger, index=True),
        _required("arrived", sa.Double),
        _required("champion", sa.Integer),
        _required("content", sa.LargeBinary),
    )
    op.create_table(
        "predictions",
        _number("start", sa.BigInteger),
        _number("version", sa.Integer),
        _required("content", sa.LargeBinary),
    )
    op.create_table(
        "windows",
        _number("number", sa.Integer),
        _required("start", sa.BigInteger),
        _required("stop", sa.BigInteger, index=True),
        _required("measured", sa.Double),
        _required("stale", sa.Boolean, index=True),
        _required("logged", sa.Boolean, index=True),
        sa.Column("baseline", sa.Double),
        _required("alarm", sa.Boolean),
        _required("scores", sa.JSON),
        _required("record", sa.JSON),
    )
    op.create_table(
        "models",
        _required("key", sa.Text, primary_key=True),
        sa.Column("version", sa.Integer, unique=True),
        _required("record", sa.JSON),
        sa.Column("file", sa.LargeBinary),
        sa.Column("training_rows", sa.LargeBinary),
    )
    op.create_table(
        "actions",
        _required("id", sa.Integer, primary_key=True),
        _required("at", sa.Double),
        _required("after_window", sa.Integer),
        _required("kind", sa.Text),
        _required("reason", sa.Text),
        sa.Column("version", sa.Integer),
        _required("done", sa.Boolean, index=True),
        _required("alert_due", sa.Boolean, index=True),
        _required("delivered", sa.JSON),
    )
