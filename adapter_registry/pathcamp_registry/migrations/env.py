"""Alembic runs this file."""

from alembic import context

# Not Alembic's usual table: MLflow keeps its own revision there, and may share the database.
context.configure(connection=context.config.attributes["connection"], version_table="pathcamp_format")
context.run_migrations()
