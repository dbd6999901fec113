"""The tables. A change here needs a migration, and `FORMATS` needs its revision.

The log is the record. `versions` holds the texts that it names by hash; `states` and `wordings` hold what follows
from it, so that nobody has to replay it. `verify` checks all three against it.
"""

from sqlalchemy import Boolean, Column, ForeignKeyConstraint, Index, Integer, MetaData, Table, Text, text

FORMATS = ("0001",)
"""Every Alembic revision, oldest first. They are listed so that an up-to-date registry opens without Alembic."""

metadata = MetaData()

# One row. Its copy of the log's head shows a cut log, and is all that a serving replica polls.
root = Table(
    "root",
    metadata,
    Column("patient_key", Text, primary_key=True),
    Column("head_seq", Integer, nullable=False),
    Column("head_hash", Text, nullable=False),
)

log = Table(
    "log",
    metadata,
    Column("seq", Integer, primary_key=True, autoincrement=False),
    Column("at", Text, nullable=False),
    Column("actor", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("task", Text),
    Column("version", Integer),
    Column("reason", Text),
    Column("facts", Text, nullable=False),
    Column("previous", Text, nullable=False),
    Column("hash", Text, nullable=False),
    Index("log_by_task", "task", "version"),
)

versions = Table(
    "versions",
    metadata,
    Column("task", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("entry", Integer, nullable=False),
    Column("card", Text, nullable=False),
    Column("lineage", Text, nullable=False),
)

states = Table(
    "states",
    metadata,
    Column("task", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("state", Text, nullable=False),
    Column("entry", Integer, nullable=False),
    ForeignKeyConstraint(["task", "number"], ["versions.task", "versions.number"], name="state_of_a_version"),
    Index(
        "one_live_version",
        "task",
        unique=True,
        sqlite_where=text("state = 'live'"),
        postgresql_where=text("state = 'live'"),
    ),
)

# Every wording that has been live, with the task that has it or had it last.
wordings = Table(
    "wordings",
    metadata,
    Column("input", Text, primary_key=True),
    Column("wording", Text, primary_key=True),
    Column("task", Text, nullable=False),
    Column("live", Boolean, nullable=False),
    Column("entry", Integer, nullable=False),
    Index("wordings_by_task", "task"),
)
