"""Sources that are read in parts or under a new name, and batches that hold several files."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("sources", sa.Column("progress", sa.JSON))
    op.add_column("sources", sa.Column("key_prefix", sa.Text))
    op.add_column("sources", sa.Column("address", sa.Text))
    op.add_column("batches", sa.Column("files", sa.JSON))
    op.create_table(
        "source_parts",
        sa.Column("role", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("part", sa.Integer, primary_key=True),
        sa.Column("rows_seen", sa.LargeBinary),
        sa.Column("labels_seen", sa.LargeBinary),
    )
