"""How many classes a sheet's columns have, for estimating memory. Unknown in older sheets."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("datasets", sa.Column("class_counts", sa.JSON))
