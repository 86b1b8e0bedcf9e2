"""The database's tables. Change them together with a new file in migrations/versions."""

import secrets
import time
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    ColumnElement,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    String,
    Table,
    TypeDecorator,
    UniqueConstraint,
    literal_column,
)

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "ck": "ck_%(table_name)s_%(constraint_name)s",
    }
)

Id = String(32)
# Free text lives in JSON, not JSONB or TEXT, because only there can Postgres hold a NUL.
Document = JSON(none_as_null=True)
# Seconds since 1970 on the database's clock, the one clock that all machines share.
Moment = Double[float]()


class PaddedDocument(TypeDecorator[Any]):
    """JSON behind a page of spaces, so that deleting a row from SQLite erases it.

    SQLite moves the start of a row from page to page, and leaves copies that only a VACUUM would
    clear. What does not fit a page goes to overflow pages, which never move, and which
    secure_delete zeroes. So all that comes from a user belongs in this column or after it.
    """

    impl = Document
    cache_ok = True

    def bind_expression(self, document: ColumnElement[Any]) -> ColumnElement[Any]:
        spaces = literal_column("printf('%*s', (SELECT * FROM pragma_page_size), '')", String)
        return spaces.op("||")(document)


FirstDocument = Document.with_variant(PaddedDocument(), "sqlite")


def new_id() -> str:
    """An id that sorts by age, so that it can order and page a list."""
    return f"{time.time_ns() // 1000:014x}{secrets.token_hex(5)}"


users = Table(
    "users",
    metadata,
    Column("id", Id, primary_key=True),
    Column("name", String(100), nullable=False, unique=True),
    # When a worker last took one of this user's tasks. Users take turns by it.
    Column("served_at", Moment),
)

tokens = Table(
    "tokens",
    metadata,
    Column("id", Id, primary_key=True),
    Column("user_id", Id, ForeignKey("users.id"), nullable=False),
    Column("sha256", String(64), nullable=False, unique=True),
    Column("from_settings", Boolean, nullable=False),
    Column("created_at", Moment, nullable=False),
    Column("revoked_at", Moment),
)

datasets = Table(
    "datasets",
    metadata,
    Column("id", Id, primary_key=True),
    Column("user_id", Id, ForeignKey("users.id"), nullable=False),
    Column("state", String(16), nullable=False),
    Column("spec", FirstDocument, nullable=False),
    Column("sha256", String(64), nullable=False),
    Column("size_bytes", BigInteger, nullable=False),
    Column("shape", Document),
    Column("preview", Document),
    Column("warnings", Document, nullable=False),
    Column("error", Document),
    Column("blob_key", String(255)),
    Column("blob_bytes", BigInteger, nullable=False, server_default="0"),
    Column("created_at", Moment, nullable=False),
    Column("finished_at", Moment),
    # Of the files that were read with it, such as a .fam, which may be deleted before it.
    Column("companion_checksums", Document),
    Column("class_counts", Document),
    Column("spec_version", Integer, nullable=False, server_default="1"),
    Index(None, "user_id", "id"),
    Index("ix_datasets_usage", "user_id", "size_bytes", "blob_bytes"),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Id, primary_key=True),
    Column("user_id", Id, ForeignKey("users.id"), nullable=False),
    Column("idempotency_key", String(255)),  # its SHA-256
    Column("state", String(16), nullable=False),
    Column("spec", FirstDocument, nullable=False),
    Column("progress", Document, nullable=False),
    Column("warnings", Document, nullable=False),
    Column("error", Document),
    Column("summary", Document),
    Column("files", Document),
    # The keys of the blobs that its finished tasks left for its later ones.
    Column("parts", Document),
    Column("blob_key", String(255)),
    Column("blob_bytes", BigInteger, nullable=False, server_default="0"),
    Column("created_at", Moment, nullable=False),
    Column("started_at", Moment),
    Column("finished_at", Moment),
    # With a key: what each of its datasets held, to compare a later request's with.
    Column("sources", Document),
    Column("spec_version", Integer, nullable=False, server_default="1"),
    # Of the code that wrote its parts. Null if that code recorded none.
    Column("code_version", String(128)),
    UniqueConstraint("user_id", "idempotency_key"),
    Index(None, "user_id", "id"),
    Index("ix_jobs_usage", "user_id", "finished_at", "blob_bytes"),
)

job_inputs = Table(
    "job_inputs",
    metadata,
    Column("job_id", Id, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    Column(
        "dataset_id",
        Id,
        ForeignKey("datasets.id", ondelete="CASCADE"),
        primary_key=True,
        index=True,
    ),
)

# Unfinished work only: a task's row goes when it is done, or its dataset or job ends.
tasks = Table(
    "tasks",
    metadata,
    Column("id", Id, primary_key=True),
    Column("user_id", Id, ForeignKey("users.id"), nullable=False),
    Column("dataset_id", Id, ForeignKey("datasets.id", ondelete="CASCADE"), index=True),
    Column("job_id", Id, ForeignKey("jobs.id", ondelete="CASCADE"), index=True),
    Column("stage", String(32), nullable=False),
    # For one of the tasks that a stage fans out to: its number, and its share of the progress.
    Column("piece", Integer),
    Column("size", Integer),
    Column("state", String(16), nullable=False),
    # Goes up with each claim. Only the holder of the current number can write.
    Column("attempt", Integer, nullable=False),
    # Attempts that ended in a crash or in silence, as opposed to an orderly stop.
    Column("losses", Integer, nullable=False),
    # When an outage of the database or the storage first interrupted it.
    Column("stalled_at", Moment),
    # Its job's estimate. Reading a dataset streams, and counts as nothing.
    Column("memory_bytes", BigInteger, nullable=False, server_default="0"),
    Column("pool_id", Id),
    Column("worker", String(64)),
    Column("created_at", Moment, nullable=False),
    # Queued: from when it may be taken, and so its place in line. Running: the end of its lease.
    Column("due_at", Moment, nullable=False),
    CheckConstraint("(dataset_id IS NULL) <> (job_id IS NULL)", name="one_subject"),
    Index(None, "state", "due_at"),
    Index(None, "user_id", "state", "due_at"),
)

# A row for each pool of worker processes, which is usually one for each machine.
workers = Table(
    "workers",
    metadata,
    Column("id", Id, primary_key=True),
    Column("processes", Integer, nullable=False),
    Column("memory_bytes", BigInteger, nullable=False),
    Column("joined_at", Moment, nullable=False),
    Column("seen_at", Moment, nullable=False),
    # It counts as live until then.
    Column("due_at", Moment, nullable=False),
    Column("code_version", String(128)),
)

# One row, made by its migration. The storage's label repeats it.
storage = Table(
    "storage",
    metadata,
    Column("id", Id, primary_key=True),
    # 0 until the storage has been labelled. Then it rises with each stamp.
    Column("generation", BigInteger, nullable=False),
)

# Blobs that nothing named when the sweeper last looked.
strays = Table(
    "strays",
    metadata,
    Column("blob_key", String(255), primary_key=True),
    Column("size_bytes", BigInteger, nullable=False),
    Column("seen_at", Moment, nullable=False),
    # Another state of this database may name it, so it is never swept.
    Column("kept", Boolean, nullable=False),
)
