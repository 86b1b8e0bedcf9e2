from contextlib import ExitStack, closing
from functools import partial

from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import event, inspect, select

from jointpls_app.store.backend import Backend
from jointpls_app.store.blobs import pairing
from jointpls_app.store.database.schema import migrate
from jointpls_app.store.database.tables import storage
from tests.app.queueing import at_once


def test_the_migrations_match_the_tables(backend):
    with backend.database.engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"compare_server_default": True})
        assert compare_metadata(context, storage.metadata) == []
        # Alembic does not compare these.
        checks = inspect(connection).get_check_constraints("tasks")
    assert [check["name"] for check in checks] == ["ck_tasks_one_subject"]


def test_processes_that_start_together_on_an_empty_database_all_succeed(deployment):
    started = [deployment.start("token", "create", "ada")[0] for _ in range(3)]
    assert [process.wait() for process in started] == [0, 0, 0], deployment.log()


def test_concurrent_starts_migrate_once_and_agree_on_the_storage(deployment):
    statements = []

    def start(backend):
        engine = backend.database.engine
        event.listen(engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
        migrate(backend.database)
        return pairing.confirm(backend).id

    with ExitStack() as stack:
        backends = [stack.enter_context(closing(Backend(deployment.settings()))) for _ in range(4)]
        labels = at_once(*[partial(start, backend) for backend in backends])
        [row] = backends[0].database.read(select(storage))
    assert labels == [row["id"]] * 4
    assert sum("CREATE TABLE users" in statement for statement in statements) == 1
