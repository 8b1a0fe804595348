"""Who acted and why, the chance that a row gets its label, and the rows that were erased.

Remembered safeguards are a fact, and a version's interpreter is in its record, so they need no column.
"""

import json

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_facts = sa.table("facts", sa.column("name", sa.Text), sa.column("value", sa.JSON))
_actions = sa.table(
    "actions", sa.column("id", sa.Integer), sa.column("kind", sa.Text), sa.column("reason", sa.Text)
)
_RETRAIN_KINDS = ("retrain", "failed", "promote", "adopt", "rollback", "reject", "wait", "hold", "trial")


def upgrade() -> None:
    op.add_column("actions", sa.Column("actor", sa.Text))
    op.add_column("actions", sa.Column("note", sa.Text))
    op.add_column("actions", sa.Column("harmless", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("rows", sa.Column("label_chance", sa.Double))
    op.create_table("erased", sa.Column("digest", sa.Text, primary_key=True, nullable=False))

    db = op.get_bind()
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
