"""What one user may take up. Checked inside `Backend.change`, two requests cannot both slip in."""

from typing import NamedTuple

from sqlalchemy import Connection, func, select

from jointpls_app.services.errors import TooLarge, TooMany
from jointpls_app.settings import Settings
from jointpls_app.store.database.tables import datasets, jobs


class QuotaUse(NamedTuple):
    unfinished_jobs: int
    stored_bytes: int  # uploads, their readings, and results


def usage(connection: Connection, user_id: str) -> QuotaUse:
    """One query, which reads only indexes."""
    parts = (
        select(func.count()).where(jobs.c.user_id == user_id, jobs.c.finished_at.is_(None)),
        select(func.sum(datasets.c.size_bytes + datasets.c.blob_bytes)).filter_by(user_id=user_id),
        select(func.sum(jobs.c.blob_bytes)).filter_by(user_id=user_id),
    )
    row = connection.execute(select(*(part.scalar_subquery() for part in parts))).one()
    unfinished, in_datasets, in_results = (int(value or 0) for value in row)
    return QuotaUse(unfinished, in_datasets + in_results)


def upload_limit(settings: Settings, connection: Connection, user_id: str) -> tuple[int, TooLarge]:
    """The most bytes that this user can upload now, and the refusal of more."""
    stored = usage(connection, user_id).stored_bytes
    if (room := settings.max_stored_bytes - stored) < settings.max_upload_bytes:
        return room, _no_room(settings, stored, "this file")
    return settings.max_upload_bytes, TooLarge(
        "upload_too_large",
        f"An upload may have {settings.max_upload_bytes:,} bytes. "
        "The operator can raise JOINTPLS_MAX_UPLOAD_BYTES.",
    )


def check_job(settings: Settings, connection: Connection, user_id: str) -> None:
    used = usage(connection, user_id)
    if used.stored_bytes >= settings.max_stored_bytes:
        raise _no_room(settings, used.stored_bytes, "results")
    if used.unfinished_jobs >= settings.max_unfinished_jobs:
        raise TooMany(
            "too_many_jobs",
            f"A user may have {settings.max_unfinished_jobs:,} jobs queued or running, and you "
            f"have {used.unfinished_jobs:,}. Wait for some to end, or cancel some. "
            "The operator can raise JOINTPLS_MAX_UNFINISHED_JOBS.",
        )


def _no_room(settings: Settings, stored: int, what: str) -> TooLarge:
    return TooLarge(
        "storage_limit_reached",
        f"A user may store {settings.max_stored_bytes:,} bytes. You store {stored:,}, which "
        f"leaves no room for {what}. Delete datasets or jobs. "
        "The operator can raise JOINTPLS_MAX_STORED_BYTES.",
    )
