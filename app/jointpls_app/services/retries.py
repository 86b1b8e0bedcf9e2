"""Telling a repeated submission from another one under the same Idempotency-Key."""

import hashlib
from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, RowMapping, select

from jointpls.request.spec import JobSpec
from jointpls.request.stored import DATASET_FORMAT, job_spec
from jointpls_app.schemas.views import FieldError
from jointpls_app.services import inputs, records
from jointpls_app.services.errors import Invalid
from jointpls_app.store.database.tables import datasets, jobs


def stored_key(key: str) -> str:
    """A key may name a patient, and an index can keep a trace of what was deleted."""
    return hashlib.sha256(key.encode()).hexdigest()


def sources(connection: Connection, user_id: str, spec: JobSpec) -> dict[str, dict[str, Any]]:
    """By id, for each of the job's datasets that exists: its bytes, and how they are read."""
    ids = [each for each, _ in spec.datasets().values() if records.ID.fullmatch(each)]
    query = select(*datasets.c["id", "sha256", "spec", "spec_version", "companion_checksums"])
    found = {}
    for row in connection.execute(query.filter_by(user_id=user_id).where(datasets.c.id.in_(ids))):
        reading = _reading(row.spec | (row.companion_checksums or {}), row.spec_version)
        found[row.id] = {"sha256": row.sha256, **reading}
    return found


def _reading(spec: dict[str, Any], version: int) -> dict[str, Any]:
    """The options that were given, in today's terms and marked so, as they are stored too."""
    options = DATASET_FORMAT.upgraded(spec, version) | {"filename": None}
    given = {name: value for name, value in options.items() if value is not None}
    return given | {"spec_version": DATASET_FORMAT.version}


def first_job(connection: Connection, user_id: str, spec: JobSpec, key: str) -> RowMapping | None:
    """The job that this key has queued, if any. Refuses unless `spec` asks for the same."""
    query = select(jobs).filter_by(user_id=user_id, idempotency_key=stored_key(key))
    job = connection.execute(query).mappings().first()
    if job and (fields := _differences(job, spec, sources(connection, user_id, spec))):
        raise Invalid(
            "idempotency_key_reused",
            f"This Idempotency-Key belongs to job {job['id']}, whose request differs in "
            f"{', '.join(fields)}. Send another key, or delete that job.",
            [FieldError(field=field, message=f"{field} differs.") for field in fields[:10]],
        )
    return job


def _differences(job: RowMapping, spec: JobSpec, now: dict[str, dict[str, Any]]) -> list[str]:
    first = job_spec(job["spec"], job["spec_version"])
    old_ids, new_ids = (
        {field: each for field, (each, _) in own.datasets().items()} for own in (first, spec)
    )
    old = _without(old_ids.values(), first.model_dump(mode="json"))
    new = _without(new_ids.values(), spec.model_dump(mode="json"))
    differing = {field for field in old | new if new.get(field) != old.get(field)}
    # Blocks are fitted in their order.
    if first.blocks and spec.blocks and list(first.blocks) != list(spec.blocks):
        differing.add("blocks")
    for field in old_ids.keys() & new_ids.keys():
        known, source = job["sources"].get(old_ids[field], {}), now.get(new_ids[field])
        if old_ids[field] != new_ids[field] and not (source and _matches(known, source)):
            differing.add(inputs.spelled(spec, field.partition(".")[0]))
    return sorted(differing)


def _matches(known: dict[str, Any], source: dict[str, Any]) -> bool:
    """Of a dataset that went before its job had `sources`, at most the checksum is known."""
    if "kind" not in known:
        return known.items() <= source.items()
    spec = dict(known)
    sha256, version = spec.pop("sha256"), spec.pop("spec_version", 1)
    return source == {"sha256": sha256, **_reading(spec, version)}


def _without(ids: Collection[str], value: Any) -> Any:
    """A request, or a part of one, with one word in place of each of these ids."""
    if isinstance(value, dict):
        return {name: _without(ids, part) for name, part in value.items()}
    if isinstance(value, list):
        return [_without(ids, part) for part in value]
    return "dataset" if value in ids else value
