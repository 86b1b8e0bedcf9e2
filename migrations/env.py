"""Alembic's entry point. `app.store.schema.migrate` supplies the connection and its lock."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
with context.begin_transaction():
    context.run_migrations()
