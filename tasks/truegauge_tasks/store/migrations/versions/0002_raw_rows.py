"""Rows as they came, and training rows in parts.

Format 0001 kept rows as one champion typed them. They get their own column names back, which makes them
rows as they might have come. What needs a model or a source file is left to format_0001.py.
"""

import hashlib
import io
from typing import Any

import pandas as pd
import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

Json = dict[str, Any]

_CELLS_PER_PART = 500_000
_NOTATION = {"decimal": ".", "decimal_is_set": True, "missing": []}

_facts = sa.table("facts", sa.column("name", sa.Text), sa.column("value", sa.JSON))
_rows = sa.table("rows", sa.column("label", sa.Text))
_early_labels = sa.table("early_labels", sa.column("label", sa.Text))
_blobs = sa.table("blobs", sa.column("digest", sa.Text), sa.column("content", sa.LargeBinary))
_batches = sa.table(
    "batches",
    sa.column("start", sa.BigInteger),
    sa.column("champion", sa.Integer),
    sa.column("content", sa.LargeBinary),
    sa.column("notation", sa.JSON),
)
_predictions = sa.table(
    "predictions",
    sa.column("start", sa.BigInteger),
    sa.column("version", sa.Integer),
    sa.column("content", sa.LargeBinary),
)
_models = sa.table(
    "models",
    sa.column("key", sa.Text),
    sa.column("version", sa.Integer),
    sa.column("record", sa.JSON),
    sa.column("training_rows", sa.LargeBinary),
)


def upgrade() -> None:
    db = op.get_bind()
    _add_tables()
    db.execute(sa.text("UPDATE sources SET format_0001 = 'null' WHERE format_0001 IS NULL"))
    state = _fact(db, "policy")
    _move_training_rows(db)
    _add_logged_model(db, state)
    schemas = {
        row.version: row.record["columns"]
        for row in db.execute(sa.select(_models.c.version, _models.c.record))
    }
    _restore_batches(db, schemas)
    latest = db.scalar(sa.select(_batches.c.champion).order_by(_batches.c.start.desc()).limit(1))
    if latest is None and state and state["champion"]:
        latest = state["champion"]["version"]
    if latest in schemas and schemas[latest]["rule"]:
        _name_verdicts(db, schemas[latest]["rule"])
    if state:
        db.execute(_facts.update().where(_facts.c.name == "policy").values(value=_new_state(state)))
    db.execute(_facts.delete().where(_facts.c.name.in_(["serving", "elsewhere"])))
    with op.batch_alter_table("models") as models:
        models.drop_column("training_rows")


def _required(name: str, kind: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, **options)


def _add_tables() -> None:
    op.alter_column("sources", "digest", new_column_name="format_0001")
    for name, kind in (
        ("key_columns", sa.JSON),
        ("cursor", sa.JSON),
        ("rows_seen", sa.LargeBinary),
        ("labels_seen", sa.LargeBinary),
    ):
        op.add_column("sources", sa.Column(name, kind))
    op.add_column("batches", sa.Column("source", sa.Text))
    op.add_column("batches", sa.Column("notation", sa.JSON))
    op.create_table(
        "blobs", _required("digest", sa.Text, primary_key=True), _required("content", sa.LargeBinary)
    )
    op.create_table(
        "samples", _required("name", sa.Text, primary_key=True), _required("content", sa.LargeBinary)
    )
    op.create_table(
        "quarantine",
        _required("role", sa.Text, primary_key=True),
        _required("source", sa.Text, primary_key=True),
        _required("key", sa.Text, primary_key=True),
        sa.Column("row_key", sa.Text),
        _required("line", sa.BigInteger),
        _required("arrived", sa.Double),
        _required("reason", sa.Text),
        _required("cells", sa.JSON),
    )
    op.create_table(
        "exclusions",
        _required("id", sa.Integer, primary_key=True),
        _required("start", sa.BigInteger),
        _required("stop", sa.BigInteger),
        _required("cause", sa.Text),
        sa.Column("feature", sa.Text),
    )


def _fact(db: sa.Connection, name: str) -> Any:
    return db.scalar(sa.select(_facts.c.value).where(_facts.c.name == name))


def _move_training_rows(db: sa.Connection) -> None:
    records = {row.key: row.record for row in db.execute(sa.select(_models.c.key, _models.c.record))}

    def training_rows(key: str) -> pd.DataFrame | None:
        content = db.scalar(sa.select(_models.c.training_rows).where(_models.c.key == key))
        return None if content is None else _unpack(content)

    histories: dict[tuple[str, int], list[str]] = {}
    for key, record in records.items():
        holder, count = record["history"]
        if (holder, count) not in histories:
            held = training_rows(holder)
            histories[holder, count] = []
            if held is not None and count:
                histories[holder, count] = _put(db, _as_history(held[:count], records[holder]["columns"]))
        learned = training_rows(key)
        # A draft's gate may have compared recipes, and not models. It meets the champion anew.
        offer = record["offer"] | {"gate": None}
        changes = {
            "history": histories[holder, count],
            "learned": [] if learned is None else _put(db, learned),
        }
        new = record | changes | {"offer": offer, "format": 1}
        db.execute(_models.update().where(_models.c.key == key).values(record=new))


def _add_logged_model(db: sa.Connection, state: Json | None) -> None:
    known = _fact(db, "elsewhere")
    if known is not None:
        card = {
            "metric": state["champion"]["card"]["metric"] if state and state["champion"] else "",
            "external": True,
        }
        record = {"key": "logged", "columns": known["schema"], "offer": {"card": card}}
        record |= {"prediction": "", "probabilities": known["probabilities"]}
        db.execute(_models.insert().values(key="logged", version=0, record=record))


def _restore_batches(db: sa.Connection, schemas: dict[int, Json]) -> None:
    for start, champion in db.execute(sa.select(_batches.c.start, _batches.c.champion)).all():
        this = _batches.c.start == start
        typed = _unpack(db.execute(sa.select(_batches.c.content).where(this)).scalar_one())
        content = _pack(_as_cells(typed, schemas[champion]))
        db.execute(_batches.update().where(this).values(content=content, notation=_NOTATION))


def _as_cells(typed: pd.DataFrame, schema: Json) -> pd.DataFrame:
    cells = {
        schema[role]: typed[stored]
        for role, stored in (("id", "ids"), ("group", "groups"), ("weight", "weights"))
        if stored in typed
    }
    for prefix in ("extra:", "x:"):
        cells |= {name.removeprefix(prefix): typed[name] for name in typed if name.startswith(prefix)}
    if "times" in typed:
        cells[" time"] = typed["times"]
    # The target's place is kept, so that a batch with no other column still has its rows.
    return pd.DataFrame({schema["target"]: pd.Series(index=typed.index, dtype="str")} | cells)


def _as_history(typed: pd.DataFrame, schema: Json) -> pd.DataFrame:
    labels = typed["label"] if "label" in typed else [repr(number) for number in typed["y"].tolist()]
    return _as_cells(typed, schema).assign(**{" label": labels})


def _name_verdicts(db: sa.Connection, rule: str) -> None:
    """Under a rule such as >5, labels were stored as 0 and 1. Now those would be numbers to judge."""
    verdicts = {"0": f"not {rule}", "1": rule}
    for table in (_rows, _early_labels):
        for old, new in verdicts.items():
            db.execute(table.update().where(table.c.label == old).values(label=new))
    for start, version in db.execute(sa.select(_predictions.c.start, _predictions.c.version)).all():
        this = _predictions.c.start == start, _predictions.c.version == version
        predictions = _unpack(db.execute(sa.select(_predictions.c.content).where(*this)).scalar_one())
        predictions = predictions.rename(columns={f"p:{old}": f"p:{new}" for old, new in verdicts.items()})
        predictions["predicted"] = predictions["predicted"].replace(verdicts)
        db.execute(_predictions.update().where(*this).values(content=_pack(predictions)))


def _new_state(state: Json) -> Json:
    for role in ("champion", "challenger", "previous"):
        if model := state[role]:
            model["card"]["external"] = model["version"] == 0
            model["provisional"] = model["card"]["through"] > 0 and model["card"]["refreshes"] is None
    return state


def _put(db: sa.Connection, frame: pd.DataFrame) -> list[str]:
    digests, size = [], max(_CELLS_PER_PART // frame.shape[1], 1)
    for start in range(0, len(frame), size):
        content = _pack(frame.iloc[start : start + size])
        digests.append(hashlib.sha256(content).hexdigest()[:32])
        if db.scalar(sa.select(_blobs.c.digest).where(_blobs.c.digest == digests[-1])) is None:
            db.execute(_blobs.insert().values(digest=digests[-1], content=content))
    return digests


def _pack(frame: pd.DataFrame) -> bytes:
    return bytes(frame.to_parquet(index=False, compression="zstd"))


def _unpack(content: bytes) -> pd.DataFrame:
    return pd.read_parquet(io.BytesIO(content))
