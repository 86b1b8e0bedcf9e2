"""Whose turn it is: the task that a free worker takes next."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, and_, exists, false, func, or_, select

from jointpls_app.store.backend import Backend
from jointpls_app.store.database.tables import jobs, tasks, users
from jointpls_app.store.queue.workers import Pool, of_other_code

# Not at once: two large jobs would then swap after every piece, and each run on one core.
PATIENT_LEASES = 10


def next_task(backend: Backend, pool: Pool) -> str | None:
    """The oldest task of the user with the fewest running; of equals, the one served longest ago.

    It is only a choice: another worker may claim it first.
    """
    with backend.database.engine.connect() as connection:
        own, fits = tasks.c.user_id == users.c.id, has_room(connection, pool)
        ours = ~left_to_other_code(connection, backend.database.now)
        if connection.scalar(select(_crowded_out(backend, pool, ours & ~fits))):
            fits = tasks.c.memory_bytes <= own_share(pool)
        oldest = (
            select(tasks.c.id)
            .where(own, tasks.c.state == "queued", tasks.c.due_at <= backend.database.now)
            .where(ours, fits)
            .order_by(tasks.c.due_at, tasks.c.id)
            .limit(1)
            .scalar_subquery()
        )
        running = select(func.count()).where(own, tasks.c.state == "running").scalar_subquery()
        turns = select(oldest).select_from(users).where(oldest.is_not(None))
        order = running, func.coalesce(users.c.served_at, 0), oldest
        return connection.scalar(turns.order_by(*order).limit(1))


def left_to_other_code(connection: Connection, now: ColumnElement[Any]) -> ColumnElement[bool]:
    """The tasks of jobs that a pool of another version has begun and can finish.

    Were they taken, two versions would restart each other's jobs for as long as both ran.
    """
    left = []
    for pool in connection.execute(of_other_code(now)):
        theirs = [tasks.c.job_id.is_not(None), tasks.c.memory_bytes <= pool.memory_bytes]
        # A pool that records no version checks none and would misread our parts, so it gets all.
        if pool.code_version:
            begun = select(jobs.c.id).filter_by(code_version=pool.code_version, finished_at=None)
            theirs.append(tasks.c.job_id.in_(begun))
        left.append(and_(*theirs))
    return or_(false(), *left)


def _crowded_out(backend: Backend, pool: Pool, unfit: ColumnElement[bool]) -> ColumnElement[bool]:
    """Whether a user has long had no turn for lack of room, which overlapping tasks never leave."""
    long_ago = backend.database.now - PATIENT_LEASES * backend.settings.lease_seconds
    at_work = select(tasks.c.user_id).filter_by(state="running").correlate(None)
    unserved = select(users.c.id).where(
        func.coalesce(users.c.served_at, 0) < long_ago, users.c.id.not_in(at_work)
    )
    waiting = tasks.c.user_id.in_(unserved), tasks.c.state == "queued", tasks.c.due_at < long_ago
    return exists().where(*waiting, tasks.c.memory_bytes <= pool.memory_bytes, unfit)


def own_share(pool: Pool) -> int:
    return pool.memory_bytes // pool.processes


def has_room(connection: Connection, pool: Pool) -> ColumnElement[bool]:
    """Which tasks a pool can start now.

    One within a process's own share of the memory always can. Larger ones must fit together,
    and the pieces of one job count once because they map the same files.
    """
    running = select(tasks.c.job_id, tasks.c.memory_bytes).filter_by(state="running")
    large = running.where(tasks.c.pool_id == pool.id, tasks.c.memory_bytes > own_share(pool))
    held = {row.job_id: row.memory_bytes for row in connection.execute(large)}
    room = max(own_share(pool), pool.memory_bytes - sum(held.values()))
    return or_(tasks.c.memory_bytes <= room, *(tasks.c.job_id == job_id for job_id in held))
