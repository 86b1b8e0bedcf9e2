"""Users, tokens, datasets, jobs and tasks."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "users",
        sa.Column("id", sa.String(32), nullable=False),
        sa.Column("name", sa.String(100), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_users"),
        sa.UniqueConstraint("name", name="uq_users_name"),
    )
    op.create_table(
        "tokens",
        *_owned("tokens"),
        sa.Column("sha256", sa.String(64), nullable=False),
        sa.Column("from_settings", sa.Boolean, nullable=False),
        sa.Column("revoked_at", sa.Double),
        sa.UniqueConstraint("sha256", name="uq_tokens_sha256"),
    )
    op.create_table(
        "datasets",
        *_owned("datasets"),
        sa.Column("state", sa.String(16), nullable=False),
        sa.Column("spec", sa.JSON, nullable=False),
        sa.Column("sha256", sa.String(64), nullable=False),
        sa.Column("size_bytes", sa.BigInteger, nullable=False),
        sa.Column("shape", sa.JSON),
        sa.Column("preview", sa.JSON),
        sa.Column("warnings", sa.JSON, nullable=False),
        sa.Column("error", sa.JSON),
        sa.Column("blob_key", sa.String(255)),
        sa.Column("finished_at", sa.Double),
        sa.Index("ix_datasets_user_id_id", "user_id", "id"),
    )
    op.create_table(
        "jobs",
        *_owned("jobs"),
        sa.Column("idempotency_key", sa.String(255)),
        sa.Column("state", sa.String(16), nullable=False),
        sa.Column("spec", sa.JSON, nullable=False),
        sa.Column("progress", sa.JSON, nullable=False),
        sa.Column("warnings", sa.JSON, nullable=False),
        sa.Column("error", sa.JSON),
        sa.Column("summary", sa.JSON),
        sa.Column("files", sa.JSON),
        sa.Column("parts", sa.JSON),
        sa.Column("blob_key", sa.String(255)),
        sa.Column("started_at", sa.Double),
        sa.Column("finished_at", sa.Double),
        sa.UniqueConstraint("user_id", "idempotency_key", name="uq_jobs_user_id_idempotency_key"),
        sa.Index("ix_jobs_user_id_id", "user_id", "id"),
    )
    op.create_table(
        "job_inputs",
        _part_of("job_inputs", "job", nullable=False),
        _part_of("job_inputs", "dataset", nullable=False),
        sa.PrimaryKeyConstraint("job_id", "dataset_id", name="pk_job_inputs"),
        sa.Index("ix_job_inputs_dataset_id", "dataset_id"),
    )
    op.create_table(
        "tasks",
        *_owned("tasks"),
        _part_of("tasks", "dataset", nullable=True),
        _part_of("tasks", "job", nullable=True),
        sa.Column("stage", sa.String(32), nullable=False),
        sa.Column("piece", sa.Integer),
        sa.Column("size", sa.Integer),
        sa.Column("state", sa.String(16), nullable=False),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("losses", sa.Integer, nullable=False),
        sa.Column("worker", sa.String(64)),
        sa.Column("due_at", sa.Double, nullable=False),
        sa.CheckConstraint("(dataset_id IS NULL) <> (job_id IS NULL)", name="ck_tasks_one_subject"),
        sa.Index("ix_tasks_dataset_id", "dataset_id"),
        sa.Index("ix_tasks_job_id", "job_id"),
        sa.Index("ix_tasks_state_due_at", "state", "due_at"),
    )


def _owned(table: str) -> list[sa.schema.SchemaItem]:
    user = sa.ForeignKey("users.id", name=f"fk_{table}_user_id")
    return [
        sa.Column("id", sa.String(32), nullable=False),
        sa.Column("user_id", sa.String(32), user, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("id", name=f"pk_{table}"),
    ]


def _part_of(table: str, whole: str, *, nullable: bool) -> sa.Column[str]:
    key = sa.ForeignKey(f"{whole}s.id", name=f"fk_{table}_{whole}_id", ondelete="CASCADE")
    return sa.Column(f"{whole}_id", sa.String(32), key, nullable=nullable)
