"""What it takes to compare a request with the first one under its Idempotency-Key."""

import hashlib
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

COMPANIONS = ("bim", "fam")

datasets = sa.table(
    "datasets",
    sa.column("id"),
    sa.column("sha256"),
    sa.column("spec", sa.JSON),
    sa.column("companion_checksums", sa.JSON),
)
jobs = sa.table(
    "jobs",
    sa.column("id"),
    sa.column("idempotency_key"),
    sa.column("spec", sa.JSON),
    sa.column("summary", sa.JSON),
    sa.column("sources", sa.JSON),
)
job_inputs = sa.table("job_inputs", sa.column("job_id"), sa.column("dataset_id"))


def upgrade() -> None:
    op.add_column("datasets", sa.Column("companion_checksums", sa.JSON))
    op.add_column("jobs", sa.Column("sources", sa.JSON))
    execute = op.get_bind().execute
    uploads = {row.id: row for row in execute(sa.select(datasets))}
    sources = {}
    for row in uploads.values():
        companions = {
            name: uploads[row.spec[name]].sha256
            for name in COMPANIONS
            if row.spec.get(name) in uploads
        }
        if companions:
            execute(datasets.update().filter_by(id=row.id).values(companion_checksums=companions))
        options = row.spec.keys() - {"filename", *COMPANIONS}
        reading = {name: row.spec[name] for name in options if row.spec[name] is not None}
        sources[row.id] = {"sha256": row.sha256, **reading, **companions}

    keyed = sa.select(jobs.c.id).where(jobs.c.idempotency_key.is_not(None))
    # One key may be the hash of another, and must then make way for it first.
    keyed = keyed.order_by(sa.func.length(jobs.c.idempotency_key) != 64)
    for job_id in execute(keyed).scalars().all():
        job = execute(sa.select(jobs).filter_by(id=job_id)).one()
        # Results remember the checksums of datasets that have been deleted.
        checksums = (job.summary or {}).get("provenance", {}).get("inputs", {})
        known = {_at(job.spec, field): {"sha256": each} for field, each in checksums.items()}
        inputs = execute(sa.select(job_inputs.c.dataset_id).filter_by(job_id=job_id)).scalars()
        known |= {each: sources[each] for each in inputs}
        key = hashlib.sha256(job.idempotency_key.encode()).hexdigest()
        execute(jobs.update().filter_by(id=job_id).values(idempotency_key=key, sources=known))


def _at(request: Any, field: str) -> str:
    """The id under a dotted path. A list of levels stands for its first."""
    for part in field.split("."):
        request = request[int(part) if isinstance(request, list) else part]
    return request[0] if isinstance(request, list) else request
