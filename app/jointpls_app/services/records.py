"""What datasets and jobs have in common: an owner, a place in a list, and times."""

import re
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, RowMapping, Table, select, union_all

from jointpls.io.versions import Format
from jointpls.notices import quoted
from jointpls_app.schemas.views import Paging
from jointpls_app.services.errors import NotFound
from jointpls_app.store.backend import Backend
from jointpls_app.store.database.tables import datasets, jobs

View = dict[str, Any]

# Checked before any query, because Postgres refuses a NUL even to compare it.
ID = re.compile("[0-9a-f]{1,32}")


def owned(connection: Connection, table: Table, user_id: str, record_id: str) -> RowMapping:
    """The user's own dataset or job. Another's cannot be told from one that never existed."""
    query = select(table).filter_by(id=record_id, user_id=user_id)
    if ID.fullmatch(record_id) and (row := connection.execute(query).mappings().first()):
        return row
    noun = table.name.removesuffix("s")
    raise NotFound(f"{noun}_not_found", f"You have no {noun} with the id {quoted(record_id)}.")


def fetch(backend: Backend, table: Table, user_id: str, record_id: str) -> RowMapping:
    with backend.database.engine.connect() as connection:
        return owned(connection, table, user_id, record_id)


def page(
    backend: Backend, table: Table, user_id: str, paging: Paging, view: Callable[[RowMapping], View]
) -> View:
    query = select(table).filter_by(user_id=user_id).order_by(table.c.id.desc())
    if paging.cursor:
        query = query.where(table.c.id < paging.cursor)
    rows = backend.database.read(query.limit(paging.limit + 1))
    items = [view(row) for row in rows[: paging.limit]]
    return {"items": items, "next_cursor": items[-1]["id"] if len(rows) > len(items) else None}


def unfinished(backend: Backend, ids: Collection[str]) -> set[str]:
    """Those of these datasets and jobs that exist and have not ended."""
    valid = [record_id for record_id in ids if ID.fullmatch(record_id)]
    queries = [
        select(table.c.id).where(table.c.id.in_(valid), table.c.finished_at.is_(None))
        for table in (datasets, jobs)
    ]
    return {row["id"] for row in backend.database.read(union_all(*queries))}


def shown_spec(row: RowMapping, stored_as: Format[View]) -> View:
    """For a page: in today's terms, but neither validated nor refused as newer."""
    return stored_as.upgraded(row["spec"], min(row["spec_version"], stored_as.version))


def columns(row: RowMapping, *names: str) -> View:
    """Columns as they are stored, but for moments, which become dates."""
    return {
        name: datetime.fromtimestamp(row[name], UTC)
        if name.endswith("_at") and row[name] is not None
        else row[name]
        for name in names
    }
