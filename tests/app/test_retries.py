"""Which requests count as the same under one Idempotency-Key."""

from contextlib import closing

import pytest
from sqlalchemy import MetaData

from jointpls.request.datasets import DatasetSpec
from jointpls.request.spec import JobSpec
from jointpls_app.services import datasets, jobs, readings
from jointpls_app.services.errors import Invalid
from jointpls_app.store.backend import Backend
from jointpls_app.store.database import schema
from tests.storage.acting import migrate_to

FILES = {name: name.encode() for name in ("bed", "bim", "fam", "y", "genes", "sets", "lengths")}


def uploaded(backend, user, filename="first", y_options=None, **changes):
    """A request with a dataset in each kind of place, and the ids of all that it uploaded."""
    ids = []

    def upload(name, kind, **options):
        spec = DatasetSpec(kind=kind, filename=filename, **options)
        ids.append(readings.store(backend, user, spec, [(FILES | changes)[name]])["id"])
        return ids[-1]

    request = {
        "x": upload("bed", "matrix", bim=upload("bim", "regions"), fam=upload("fam", "samples")),
        "y": upload("y", "matrix", **y_options or {}),
        "x_groups": [upload("genes", "groups"), upload("sets", "gene_sets")],
        "y_prepare": [{"step": "counts", "unit": "rpkm", "lengths": upload("lengths", "samples")}],
    }
    return request, ids


def submit(backend, user, request, key="key"):
    return jobs.submit(backend, user, JobSpec(**request), key)["id"]


def differences(backend, user, request, key="key"):
    with pytest.raises(Invalid) as refused:
        submit(backend, user, request, key)
    assert refused.value.code == "idempotency_key_reused"
    return [error.field for error in refused.value.errors]


def test_a_retry_gets_the_first_job_after_its_files_were_deleted_and_uploaded_again(backend, user):
    first, ids = uploaded(backend, user)
    job = submit(backend, user, first)
    jobs.cancel(backend, user, job)
    for each in reversed(ids):
        datasets.delete(backend, user, each)
    assert submit(backend, user, first) == job
    again, _ = uploaded(backend, user, filename="renamed")
    assert submit(backend, user, again | {"seed": 0, "cv": {}}) == job


def test_any_other_file_reading_or_setting_is_refused_by_name(backend, user):
    first, _ = uploaded(backend, user)
    submit(backend, user, first)
    places = {"bed": "x", "fam": "x", "y": "y", "sets": "x_groups", "lengths": "y_prepare"}
    for name, field in places.items():
        other, _ = uploaded(backend, user, **{name: b"other"})
        assert differences(backend, user, other) == [field]
    flipped, _ = uploaded(backend, user, y_options={"samples_in": "columns"})
    assert differences(backend, user, flipped) == ["y"]
    for change in (
        {"x": first["y"], "y": first["x"]},
        {"x_groups": first["x_groups"][0]},
        {"y": "unknown"},
        {"bootstraps": 7, "cv": {"folds": 3}},
    ):
        assert differences(backend, user, first | change) == [*change]
    assert len(jobs.page(backend, user, jobs.Paging())["items"]) == 1


def test_keys_from_before_the_comparison_still_find_their_jobs(deployment):
    with closing(Backend(deployment.settings())) as backend:
        migrate_to(backend, "0003")
        with backend.database.write() as connection:
            _fill(connection)
        schema.migrate(backend.database)

        def request(x=b"", **options):
            specs = DatasetSpec(kind="matrix", **options), DatasetSpec(kind="groups")
            x, genes = (readings.store(backend, "ada", spec, [x])["id"] for spec in specs)
            return {"x": x, "y": x, "x_groups": [genes, genes]}

        assert submit(backend, "ada", request(), "kept") == "a1"
        assert submit(backend, "ada", request(), "tidied") == "a2"
        for key in ("kept", "tidied"):
            assert differences(backend, "ada", request(b"other"), key) == ["x", "x_groups", "y"]
            assert differences(backend, "ada", request() | {"seed": 1}, key) == ["seed"]
        assert differences(backend, "ada", request(sheet="other"), "kept") == ["x", "y"]


def _fill(connection):
    """Two jobs on empty files: one whose datasets exist, and one whose results name their sums."""
    (metadata := MetaData()).reflect(connection)
    empty = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
    common = {"user_id": "ada", "warnings": [], "created_at": 0}

    def add(table, **values):
        connection.execute(metadata.tables[table].insert().values(values))

    add("users", id="ada", name="ada")
    provenance = {"inputs": dict.fromkeys(["x", "y", "x_groups", "x_groups.1"], empty)}
    for job, key, x, genes, summary in (
        ("a1", "kept", "b1", ["c1", "c1"], None),
        ("a2", "tidied", "b2", ["c2", "c3"], {"provenance": provenance}),
    ):
        own = {"idempotency_key": key, "spec": {"x": x, "y": x, "x_groups": genes}}
        add("jobs", id=job, state="succeeded", progress={}, summary=summary, **own, **common)
    for dataset, kind in (("b1", "matrix"), ("c1", "groups")):
        spec = DatasetSpec(kind=kind).model_dump()
        add("datasets", id=dataset, state="ready", spec=spec, sha256=empty, size_bytes=0, **common)
        add("job_inputs", job_id="a1", dataset_id=dataset)
