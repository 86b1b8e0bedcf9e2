"""The id that ties the storage to this database, and the sweeper's memory."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    storage = op.create_table(
        "storage",
        sa.Column("id", sa.String(32), nullable=False),
        sa.Column("generation", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_storage"),
    )
    op.bulk_insert(storage, [{"id": secrets.token_hex(16), "generation": 0}])
    op.create_table(
        "strays",
        sa.Column("blob_key", sa.String(255), nullable=False),
        sa.Column("size_bytes", sa.BigInteger, nullable=False),
        sa.Column("seen_at", sa.Double, nullable=False),
        sa.Column("kept", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("blob_key", name="pk_strays"),
    )
