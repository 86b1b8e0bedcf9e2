"""What one user takes up, for the quotas."""

from typing import NamedTuple

from sqlalchemy import Connection, func, select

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
