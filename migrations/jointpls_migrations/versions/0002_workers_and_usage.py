"""Worker pools, stored sizes, and what fair and memory-aware claims need."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "workers",
        sa.Column("id", sa.String(32), nullable=False),
        sa.Column("processes", sa.Integer, nullable=False),
        sa.Column("memory_bytes", sa.BigInteger, nullable=False),
        sa.Column("joined_at", sa.Double, nullable=False),
        sa.Column("seen_at", sa.Double, nullable=False),
        sa.Column("due_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_workers"),
    )
    op.add_column("users", sa.Column("served_at", sa.Double))
    op.add_column("datasets", _bytes("blob_bytes"))
    op.add_column("jobs", _bytes("blob_bytes"))
    op.add_column("tasks", _bytes("memory_bytes"))
    op.add_column("tasks", sa.Column("pool_id", sa.String(32)))
    op.add_column("tasks", sa.Column("stalled_at", sa.Double))
    op.create_index("ix_datasets_usage", "datasets", ["user_id", "size_bytes", "blob_bytes"])
    op.create_index("ix_jobs_usage", "jobs", ["user_id", "finished_at", "blob_bytes"])
    op.create_index("ix_tasks_user_id_state_due_at", "tasks", ["user_id", "state", "due_at"])


def _bytes(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger, nullable=False, server_default="0")
