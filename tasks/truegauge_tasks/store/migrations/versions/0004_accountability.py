"""Who acted and why, the chance that a row gets its label, and the rows that were erased.

Remembered safeguards are a fact, and a version's interpreter is in its record, so they need no column.
"""

import json
from collections import Counter

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_facts = sa.table("facts", sa.column("name", sa.Text), sa.column("value", sa.JSON))
_actions = sa.table(
    "actions", *map(sa.column, ("id", "version")), sa.column("kind", sa.Text), sa.column("reason", sa.Text)
)
_sources = sa.table("sources", *map(sa.column, ("role", "name", "rows", "fingerprint")))
_batches = sa.table("batches", *map(sa.column, ("start", "stop", "source")), sa.column("files", sa.JSON))
_RETRAIN_KINDS = ("retrain", "failed", "promote", "adopt", "rollback", "reject", "wait", "hold", "trial")


def upgrade() -> None:
    op.add_column("actions", sa.Column("actor", sa.Text))
    op.add_column("actions", sa.Column("note", sa.Text))
    op.add_column("actions", sa.Column("harmless", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("rows", sa.Column("label_chance", sa.Double))
    op.add_column("rows", sa.Column("asked", sa.Boolean))
    op.create_table(
        "draws",
        sa.Column("position", sa.BigInteger, primary_key=True),
        sa.Column("draw", sa.Integer, primary_key=True),
        sa.Column("share", sa.Double),
        sa.Column("ticket", sa.Text, index=True),
    )
    op.add_column("sources", sa.Column("unfinished", sa.JSON))
    op.create_table("erased", sa.Column("digest", sa.Text, primary_key=True, nullable=False))
    op.create_index("ix_windows_measured", "windows", ["measured"])
    op.drop_index("ix_rows_id", "rows")
    for name, column, wanted in (
        ("ix_rows_id", "id", sa.text("id IS NOT NULL")),
        ("ix_rows_unlabelled", "position", sa.text("label IS NULL")),
        ("ix_rows_by_chance", "position", sa.text("label_chance IS NOT NULL")),
    ):
        op.create_index(name, "rows", [column], sqlite_where=wanted, postgresql_where=wanted)

    db = op.get_bind()
    _read_again_where_rows_were_passed_over(db)
    _remember_the_promotion_mode(db)
    facts = {fact.name: fact.value for fact in db.execute(sa.select(_facts))}
    changed = {}
    if "inspector" in facts:  # it was JSON inside a JSON text
        changed["inspector"] = json.loads(facts["inspector"])
    retrains = sa.select(_actions).where(_actions.c.kind.in_(_RETRAIN_KINDS))
    latest = db.execute(retrains.order_by(_actions.c.id.desc()).limit(1)).first()
    if latest is not None and latest.kind == "failed":  # only the record of actions knew that
        changed["policy"] = facts["policy"] | {"failure": latest.reason}
    for name, value in changed.items():
        db.execute(_facts.update().where(_facts.c.name == name).values(value=value))


def _remember_the_promotion_mode(db: sa.Connection) -> None:
    """That of the latest challenger to be held or tried, unless a newer version has been promoted since.

    The record tells nothing sure of the other safeguards, so the first project file to run sets them.
    """
    admitted = sa.select(_actions).where(_actions.c.kind.in_(("hold", "trial")))
    latest = db.execute(admitted.order_by(_actions.c.id.desc()).limit(1)).first()
    promoted = db.scalar(sa.select(sa.func.max(_actions.c.version)).where(_actions.c.kind == "promote"))
    if latest is None or latest.version < (promoted or 0):
        return
    trial = "split" if "starts a split trial" in latest.reason else "shadow"
    mode = "manual" if latest.kind == "hold" else trial
    db.execute(_facts.insert().values(name="safeguards", value={"promotion.mode": mode}))


def _read_again_where_rows_were_passed_over(db: sa.Connection) -> None:
    """Earlier formats took a row for a repeat by its id alone. The next run compares its cells too."""
    scored = Counter[str]()
    for batch in db.execute(sa.select(_batches)):
        scored.update(dict(batch.files or [(batch.source, batch.stop - batch.start)]))
    of_rows = _sources.c.role == "rows"
    for source in db.execute(sa.select(_sources).where(of_rows)).all():
        if source.rows > scored[source.name]:
            db.execute(
                _sources.update().where(of_rows, _sources.c.name == source.name).values(fingerprint=None)
            )
