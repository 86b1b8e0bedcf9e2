"""In SQLite, move all that users gave into overflow pages, of which a deletion leaves no copy."""

from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    connection = op.get_bind()
    if connection.dialect.name != "sqlite":
        return
    padding = " " * connection.exec_driver_sql("PRAGMA page_size").scalar_one()
    for table in ("datasets", "jobs"):
        if connection.exec_driver_sql(f"UPDATE {table} SET spec = ? || spec", (padding,)).rowcount:
            # The rows have left copies by now. This asks for a VACUUM, once the transaction ends.
            connection.exec_driver_sql("PRAGMA user_version = 1")
