"""The log, the versions, their states and their wordings."""

import hashlib
import secrets

from alembic import op
from sqlalchemy import Boolean, Column, ForeignKeyConstraint, Integer, Text, text

revision = "0001"
down_revision = None


def upgrade() -> None:
    root = op.create_table(
        "root",
        Column("patient_key", Text, primary_key=True),
        Column("head_seq", Integer, nullable=False),
        Column("head_hash", Text, nullable=False),
    )
    key = secrets.token_hex(32)
    op.bulk_insert(root, [{"patient_key": key, "head_seq": 0, "head_hash": hashlib.sha256(key.encode()).hexdigest()}])

    op.create_table(
        "log",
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
    )
    op.create_index("log_by_task", "log", ["task", "version"])

    op.create_table(
        "versions",
        Column("task", Text, primary_key=True),
        Column("number", Integer, primary_key=True),
        Column("entry", Integer, nullable=False),
        Column("card", Text, nullable=False),
        Column("lineage", Text, nullable=False),
    )

    op.create_table(
        "states",
        Column("task", Text, primary_key=True),
        Column("number", Integer, primary_key=True),
        Column("state", Text, nullable=False),
        Column("entry", Integer, nullable=False),
        ForeignKeyConstraint(["task", "number"], ["versions.task", "versions.number"], name="state_of_a_version"),
    )
    live = text("state = 'live'")
    op.create_index("one_live_version", "states", ["task"], unique=True, sqlite_where=live, postgresql_where=live)

    op.create_table(
        "wordings",
        Column("input", Text, primary_key=True),
        Column("wording", Text, primary_key=True),
        Column("task", Text, nullable=False),
        Column("live", Boolean, nullable=False),
        Column("entry", Integer, nullable=False),
    )
    op.create_index("wordings_by_task", "wordings", ["task"])

    _make_append_only("log", "versions")


def _make_append_only(*tables: str) -> None:
    """This stops a slip of the hand. The chain of hashes is what shows a deliberate change."""
    if op.get_bind().dialect.name == "postgresql":
        op.execute(
            "CREATE OR REPLACE FUNCTION pathcamp_append_only() RETURNS trigger LANGUAGE plpgsql"
            " AS $$ BEGIN RAISE 'this table is append-only'; END $$"
        )
        for table in tables:
            op.execute(
                f"CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {table}"
                " EXECUTE FUNCTION pathcamp_append_only()"
            )
    else:
        for table in tables:
            for change in ("update", "delete"):
                op.execute(
                    f"CREATE TRIGGER {table}_no_{change} BEFORE {change} ON {table}"
                    " BEGIN SELECT RAISE(ABORT, 'this table is append-only'); END"
                )
