"""Getting over a database's clock that was set back, which leaves stored times in the future."""

from sqlalchemy import and_, case, func, or_, select, update

from jointpls_app.store.backend import Backend, with_spare_room
from jointpls_app.store.database.tables import tasks, users, workers

SLACK_SECONDS = 1.0


@with_spare_room
def pull_back_future_times(backend: Backend) -> None:
    """Otherwise tasks would wait, and dead workers count as live, until the clock caught up."""
    database = backend.database
    now, future = database.now, database.now + SLACK_SECONDS
    pool_lease = workers.c.due_at - workers.c.seen_at
    # Another machine may give longer leases than this one.
    (longest,) = database.read(select(func.max(pool_lease).label("lease")))
    lease = max(backend.settings.lease_seconds, longest["lease"] or 0)

    # A lease, or the pause after an outage, is all that may lie ahead.
    is_waiting = and_(tasks.c.state == "queued", tasks.c.stalled_at.is_(None))
    ahead = case((is_waiting, 0.0), else_=lease)
    in_line = tasks.c.state.in_(["queued", "running"])
    stranded = in_line, tasks.c.due_at > future, tasks.c.due_at > future + ahead
    for row in database.read(select(tasks.c.user_id).where(*stranded).distinct()):
        with database.write(row["user_id"]) as connection:
            theirs = update(tasks).filter_by(user_id=row["user_id"]).where(*stranded)
            connection.execute(theirs.values(due_at=now + ahead))

    early = or_(workers.c.seen_at > future, workers.c.joined_at > future)
    if database.read(select(workers.c.id).where(early)):
        with database.write() as connection:
            times = {"joined_at": now, "seen_at": now, "due_at": now + pool_lease}
            connection.execute(update(workers).where(early).values(times))

    for row in database.read(select(users.c.id).where(users.c.served_at > future)):
        with database.write(row["id"]) as connection:
            connection.execute(update(users).filter_by(id=row["id"]).values(served_at=now))
