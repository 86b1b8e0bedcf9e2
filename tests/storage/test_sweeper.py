"""What the sweeper removes, and all that it must not."""

import threading
from contextlib import ExitStack, closing

import httpx
import pytest
from sqlalchemy import select, update

from jointpls.request.datasets import DatasetSpec
from jointpls_app.services import datasets as dataset_service
from jointpls_app.services import jobs as job_service
from jointpls_app.store.backend import Backend
from jointpls_app.store.blobs import retention, strays, sweeper
from jointpls_app.store.blobs.storage import upload_key
from jointpls_app.store.database.tables import datasets, jobs, new_id
from jointpls_app.store.database.tables import strays as known_strays
from jointpls_app.store.queue import attempts
from tests.app.queueing import at_once
from tests.service_harness import eventually
from tests.storage.acting import (
    begin,
    execute,
    files_holding,
    finish,
    folder_only,
    put,
    ready_dataset,
    submit,
    sweep_now,
    upload,
)


def an_hour_passes(backend):
    earlier = known_strays.c.seen_at - sweeper.GRACE_SECONDS
    execute(backend, update(known_strays).values(seen_at=earlier))


def ids(backend, table):
    return {row["id"] for row in backend.database.read(select(table.c.id))}


def test_strays_go_after_the_grace_and_all_else_stays(backend, user):
    x = ready_dataset(backend, user)
    succeeded = submit(backend, user, x=x, y=x)
    finish(backend)
    submit(backend, user, x=x, y=x)
    assert attempts.suspend(backend, begin(backend))  # A part, which its job still needs.
    begin(backend)  # Sealed, with its commit still to come.
    wanted = set(backend.blobs.sizes())
    assert len(wanted) == 5

    put(backend.blobs, upload_key(new_id()))
    put(backend.blobs, f"datasets/{x}/{new_id()}-1")
    put(backend.blobs, f"jobs/{new_id()}/{new_id()}-1")
    put(backend.blobs, part := f"jobs/{succeeded}/{new_id()}-1")
    execute(backend, update(jobs).filter_by(id=succeeded).values(parts=[part]))
    sweeper.sweep(backend)
    assert len(backend.blobs.sizes()) == 9
    an_hour_passes(backend)
    at_once(*[lambda: sweeper.sweep(backend)] * 3)
    sweep_now(backend)  # The folders that those have left empty.
    assert set(backend.blobs.sizes()) == wanted
    sweep_now(backend)
    assert backend.database.read(select(known_strays)) == []


def test_an_upload_is_safe_however_slow_and_so_is_its_commit(backend, user, monkeypatch):
    slow = dataset_service.Upload(backend, user, DatasetSpec(kind="matrix"))
    slow.write(b"sample,a\n")
    sweep_now(backend)
    an_hour_passes(backend)
    seal = backend.blobs.seal

    def seal_then_sweep(key):
        size = seal(key)
        sweeper.sweep(backend)
        return size

    monkeypatch.setattr(backend.blobs, "seal", seal_then_sweep)
    key = upload_key(slow.commit()["id"])
    an_hour_passes(backend)
    sweeper.sweep(backend)
    assert backend.blobs.sizes() == {key: 9}


@pytest.mark.slow
def test_an_upload_whose_api_was_killed_is_swept_up(backend, deployment, storage):
    service, home = deployment.serve(workers=0), deployment.home

    def sweep_everywhere():
        sweep_now(backend)
        if storage == "s3":
            sweeper.sweep_cache(backend, sweeper.sweep_cache(backend, set()))

    def body():
        yield b"patient 17" * 2**18
        eventually(lambda: files_holding(home, b"patient 17"))
        sweep_everywhere()
        assert files_holding(home, b"patient 17")
        service.process.kill()
        service.process.wait()

    with pytest.raises(httpx.TransportError):
        service.client.post("/datasets?kind=matrix", content=body())
    sweep_everywhere()
    assert (ids(backend, datasets), files_holding(home, b"patient 17")) == (set(), [])


@folder_only
def test_an_upload_whose_lock_cannot_be_seen_is_safe_while_it_grows(backend):
    put(backend.blobs, key := upload_key(new_id()))
    sweeper.sweep(backend)
    an_hour_passes(backend)
    with backend.blobs.open(key) as folder:
        (folder / "file").write_bytes(b"some more bytes")
    sweeper.sweep(backend)
    assert key in backend.blobs.sizes()


@folder_only
def test_files_that_are_not_ours_stay(backend):
    root = backend.settings.storage_folder
    theirs = [root / path for path in ("notes", "datasets/notes", "jobs/2024/run/notes")]
    for path in theirs:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("Not ours.")
    sweep_now(backend)
    assert all(path.exists() for path in theirs)


@folder_only
def test_retention_spares_what_is_young_or_needed(backend, user):
    old, needed, bim = (ready_dataset(backend, user) for _ in range(3))
    old_job, model = [submit(backend, user, x=old, y=old) for _ in range(2)]
    finish(backend)
    finish(backend)
    young = ready_dataset(backend, user)
    waiting = submit(backend, user, kind="predict", model=model, x=needed)
    bed = upload(backend, user)
    execute(backend, update(datasets).filter_by(id=bed).values(spec={"bim": bim}))
    for table in (datasets, jobs):
        aged = {name: table.c[name] - 3 * 86400 for name in ("created_at", "finished_at")}
        execute(backend, update(table).where(table.c.id != young).values(aged))

    retention.apply(backend)
    assert (len(ids(backend, datasets)), len(ids(backend, jobs))) == (5, 3)
    backend.settings.retention_days = 2
    stop = threading.Event()
    thread = threading.Thread(target=sweeper.run, args=(backend, stop))
    thread.start()
    try:
        eventually(lambda: old not in ids(backend, datasets))
    finally:
        stop.set()
        thread.join()
    assert ids(backend, datasets) == {needed, bim, bed, young}
    assert ids(backend, jobs) == {model, waiting}
    assert not [key for key in backend.blobs.sizes() if old in key or old_job in key]


@pytest.mark.parametrize("storage", ["s3"], indirect=True)
def test_a_cache_drops_what_another_machine_has_deleted(backend, user, deployment, tmp_path):
    gone, stays = upload(backend, user, b"patient 17"), upload(backend, user, b"patient 18")
    settings = deployment.settings(
        home=tmp_path, database_url=backend.database.engine.url.render_as_string(False)
    )
    with closing(Backend(settings)) as far, ExitStack() as stack:
        held = [stack.enter_context(far.blobs.open(upload_key(each))) for each in (gone, stays)]
        (far.blobs.create(upload_key(new_id())) / "upload").write_bytes(b"patient 19")
        dataset_service.delete(backend, user, gone)
        assert files_holding(backend.settings.home, b"patient 17") == []
        assert sweeper.sweep_cache(far, sweeper.sweep_cache(far, set())) == set()
        assert not held[0].exists()
        left = [path.read_bytes() for path in files_holding(tmp_path, b"patient")]
        assert sorted(left) == [b"patient 18", b"patient 19"]


@pytest.mark.parametrize("storage", ["s3"], indirect=True)
def test_parts_that_an_outage_kept_from_deletion_are_swept_later(backend, user, s3):
    x = ready_dataset(backend, user)
    job = submit(backend, user, x=x, y=x)
    assert attempts.suspend(backend, part := begin(backend))
    s3.refuses = lambda method, path: True
    assert job_service.cancel(backend, user, job)["state"] == "cancelled"
    s3.refuses = lambda method, path: False
    assert list(strays.survey(backend)) == [part.blob_key]
    sweep_now(backend)
    assert part.blob_key not in backend.blobs.sizes()
