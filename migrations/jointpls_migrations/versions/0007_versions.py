"""The versions of stored requests, and of the code that writes a job's parts."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    for table in ("datasets", "jobs"):
        op.add_column(
            table, sa.Column("spec_version", sa.Integer, nullable=False, server_default="1")
        )
    for table in ("jobs", "workers"):
        op.add_column(table, sa.Column("code_version", sa.String(128)))
