"""Our tables. A change here needs a migration. Times are seconds since 1970."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    false,
)

metadata = MetaData()

# SQLite keeps a table in the order of its key only when that key is spelled INTEGER.
Position = BigInteger().with_variant(Integer, "sqlite")

# Single values, such as the state of the policy.
facts = Table(
    "facts",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", JSON, nullable=False),
)

# How far each file or query has been read.
sources = Table(
    "sources",
    metadata,
    Column("role", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("fingerprint", Text),
    Column("rows", BigInteger, nullable=False),
    Column("edition", Integer, nullable=False),
    Column("key_columns", JSON),
    Column("format_0001", Text),
    Column("cursor", JSON),
    Column("rows_seen", LargeBinary),  # a hash of each row that it last held, in order
    Column("labels_seen", LargeBinary),  # and of each key with its label
    Column("progress", JSON),
    Column("key_prefix", Text),
    Column("address", Text),
    Column("unfinished", JSON),  # the line and key of a last row that was taken without its line break
)

# Those hashes for the later parts of a large source.
source_parts = Table(
    "source_parts",
    metadata,
    Column("role", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("part", Integer, primary_key=True),
    Column("rows_seen", LargeBinary),
    Column("labels_seen", LargeBinary),
)

# Every production row ever scored, numbered from 0 in the order of prediction.
rows = Table(
    "rows",
    metadata,
    Column("position", Position, primary_key=True, autoincrement=False),
    Column("key", Text, nullable=False, unique=True),
    Column("id", Text),  # what a label may name, where that is not the whole key
    Column("label", Text),  # as it came
    Column("label_chance", Double),  # that it would get one; empty where that is certain or unknown
    Column("asked", Boolean),  # by `sample`; empty if no draw stands for it
)
# Each of these holds only the rows that it is asked for, so most rows cost it nothing.
for _name, _column, _wanted in (
    ("ix_rows_id", rows.c.id, rows.c.id.is_not(None)),
    ("ix_rows_unlabelled", rows.c.position, rows.c.label.is_(None)),
    ("ix_rows_by_chance", rows.c.position, rows.c.label_chance.is_not(None)),
):
    Index(_name, _column, sqlite_where=_wanted, postgresql_where=_wanted)

# Each round of `sample`, for every row that it could have chosen.
draws = Table(
    "draws",
    metadata,
    Column("position", BigInteger, primary_key=True),
    Column("draw", Integer, primary_key=True),
    Column("share", Double),  # what it added to the chance of being asked for; empty once all are labelled
    Column("ticket", Text, index=True),  # its name on the sheet, if it was chosen
)

# A keyed digest of each id that was erased, so that its rows are not taken in again.
erased = Table("erased", metadata, Column("digest", Text, primary_key=True))

# Labels that came before their rows.
early_labels = Table(
    "early_labels",
    metadata,
    Column("key", Text, primary_key=True),
    Column("label", Text, nullable=False),
)

# The rows from start up to stop as they came, as Parquet.
batches = Table(
    "batches",
    metadata,
    Column("start", Position, primary_key=True, autoincrement=False),
    Column("stop", BigInteger, nullable=False, index=True),
    Column("arrived", Double, nullable=False),
    Column("champion", Integer, nullable=False),
    Column("content", LargeBinary, nullable=False),
    Column("source", Text),  # empty for rows from format 0001
    Column("notation", JSON),
    Column("files", JSON),  # where several share it: each one's name and number of rows
)

# Rows and labels that could not be read, until they are corrected.
quarantine = Table(
    "quarantine",
    metadata,
    Column("role", Text, primary_key=True),
    Column("source", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("row_key", Text),  # the key that it would have in `rows`, where its id could be read
    Column("line", BigInteger, nullable=False),
    Column("arrived", Double, nullable=False),
    Column("reason", Text, nullable=False),
    Column("cells", JSON, nullable=False),
)

# Stretches of rows that feed no training, gate or baseline.
exclusions = Table(
    "exclusions",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("start", BigInteger, nullable=False),
    Column("stop", BigInteger, nullable=False),
    Column("cause", Text, nullable=False),
    Column("feature", Text),
)

# What one model said of one batch, as Parquet.
predictions = Table(
    "predictions",
    metadata,
    Column("start", BigInteger, primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

windows = Table(
    "windows",
    metadata,
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("start", BigInteger, nullable=False),
    Column("stop", BigInteger, nullable=False, index=True),
    Column("measured", Double, nullable=False, index=True),
    Column("stale", Boolean, nullable=False, index=True),  # a label has changed since
    Column("logged", Boolean, nullable=False, index=True),  # MLflow has it
    Column("baseline", Double),
    Column("alarm", Boolean, nullable=False),
    Column("scores", JSON, nullable=False),  # by model version, then by metric
    Column("record", JSON, nullable=False),
)

models = Table(
    "models",
    metadata,
    Column("key", Text, primary_key=True),
    Column("version", Integer, unique=True),  # empty until MLflow has registered it
    Column("record", JSON, nullable=False),
    Column("file", LargeBinary),
)

# Parts of models' rows and code. Versions share those that are equal.
blobs = Table(
    "blobs",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

# What the latest estimate or cause was worked out from. Any of it can be gathered again.
samples = Table(
    "samples",
    metadata,
    Column("name", Text, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

# The record of decisions. Each is written before it is carried out.
actions = Table(
    "actions",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("at", Double, nullable=False),
    Column("after_window", Integer, nullable=False),
    Column("kind", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("version", Integer),
    Column("done", Boolean, nullable=False, index=True),
    Column("alert_due", Boolean, nullable=False, index=True),
    Column("delivered", JSON, nullable=False),
    Column("actor", Text),
    Column("note", Text),
    Column("harmless", Boolean, nullable=False, server_default=false()),  # it is only news, whatever its kind
)
