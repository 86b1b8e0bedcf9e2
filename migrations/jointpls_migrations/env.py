"""Alembic's entry point. The app's `schema.migrate` supplies the connection and its lock."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
with context.begin_transaction():
    context.run_migrations()
