"""A wrong, empty, older or copied database removes nothing from a storage."""

from contextlib import closing

import pytest
from sqlalchemy import delete, select, update

from jointpls_app.services import tokens
from jointpls_app.store.backend import Backend
from jointpls_app.store.blobs import pairing
from jointpls_app.store.blobs.storage import LABEL_FILE, upload_key
from jointpls_app.store.database.schema import migrate
from jointpls_app.store.database.tables import datasets, new_id
from jointpls_app.store.database.tables import storage as storage_row
from jointpls_app.store.database.tables import strays as known_strays
from tests.app.queueing import at_once
from tests.storage.acting import (
    execute,
    folder_only,
    put,
    ready_dataset,
    sweep_now,
    upload,
)


def test_an_empty_or_another_database_is_refused(backend, user, deployment, tmp_path):
    ready_dataset(backend, user)
    before, wrong = backend.blobs.sizes(), f"sqlite:///{tmp_path}/wrong.db"
    with closing(Backend(deployment.settings(database_url=wrong))) as other:
        migrate(other.database)
        with pytest.raises(pairing.WrongStorage, match="belongs to another database"):
            sweep_now(other)
    assert backend.blobs.sizes() == before


@folder_only
def test_a_service_does_not_start_on_a_storage_that_is_not_its_own(backend, deployment, tmp_path):
    refused = deployment.command("serve", "--port", 0, "--workers", 0, storage_url=tmp_path)
    assert refused.returncode == 1
    assert f"The storage has no {LABEL_FILE}" in refused.stderr
    assert list(tmp_path.iterdir()) == []


@folder_only
@pytest.mark.parametrize(
    ("label", "message"),
    [(b"", "damaged"), (b'{"format_version": 2, "id": "", "generation": 0}', "newer jointpls")],
)
def test_a_label_that_cannot_be_trusted_is_refused(backend, label, message):
    backend.blobs.write_label(label)
    with pytest.raises(pairing.WrongStorage, match=message):
        sweep_now(backend)


def test_what_a_restored_database_does_not_know_is_kept_until_released(backend, user, caplog):
    [backed_up] = backend.database.read(select(storage_row))
    ready_dataset(backend, user)
    pairing.stamp(backend)
    later = set(backend.blobs.sizes())
    execute(backend, delete(datasets))
    execute(backend, update(storage_row).values(backed_up))

    sweep_now(backend)
    assert "older than its storage, which holds 2 blobs" in caplog.text
    put(backend.blobs, upload_key(new_id()))
    sweep_now(backend)
    sweep_now(backend)
    assert set(backend.blobs.sizes()) == later
    execute(backend, delete(known_strays))
    sweep_now(backend)
    assert not later & set(backend.blobs.sizes())


@folder_only
def test_a_copy_of_the_database_and_the_original_spare_each_other(backend, deployment, tmp_path):
    [row] = backend.database.read(select(storage_row))
    settings = deployment.settings(database_url=f"sqlite:///{tmp_path}/copy.db")
    with closing(Backend(settings)) as copy:
        migrate(copy.database)
        execute(copy, update(storage_row).values(row))
        for _ in range(2):
            for one, other in ((backend, copy), (copy, backend)):
                user = tokens.authenticate(one, tokens.create(one, "ada"))
                upload(one, user)
                pairing.stamp(one)
                sweep_now(other)
    assert len(backend.blobs.sizes()) == 4


@folder_only
def test_a_new_database_keeps_the_blobs_of_an_unlabelled_storage(backend, deployment, tmp_path):
    put(backend.blobs, key := upload_key(new_id()))
    (backend.settings.storage_folder / LABEL_FILE).unlink()
    with closing(Backend(deployment.settings(database_url=f"sqlite:///{tmp_path}/new.db"))) as new:
        migrate(new.database)
        sweep_now(new)
    assert key in backend.blobs.sizes()


@folder_only
def test_stamps_at_the_same_time_are_not_taken_for_a_restore(backend):
    put(backend.blobs, upload_key(new_id()))
    at_once(*[lambda: [pairing.stamp(backend) for _ in range(5)]] * 4)
    assert backend.database.read(select(known_strays)) == []
