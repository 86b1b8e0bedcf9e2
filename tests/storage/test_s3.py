"""Blobs in S3, and the cache that each machine keeps of them."""

import multiprocessing
import os
import signal
import threading
import traceback
from contextlib import ExitStack
from datetime import timedelta

import obstore
import psutil
import pytest

from jointpls_app.store import folders
from jointpls_app.store.blobs import s3 as s3_module
from jointpls_app.store.blobs.cache import Cache
from jointpls_app.store.blobs.s3 import PART_BYTES, S3Blobs
from jointpls_app.store.blobs.storage import FilesMissing, StorageUnavailable
from jointpls_app.store.database.tables import new_id
from tests.app.queueing import at_once
from tests.storage.acting import contents, files_holding, put
from tests.storage.s3_server import KEY_ID, SECRET, deaf_endpoint


@pytest.fixture
def machine(s3, tmp_path):
    return lambda name, limit=2**30: S3Blobs(s3.url, tmp_path / name, limit)


def new_key():
    return f"jobs/{new_id()}/a"


def test_a_blob_sealed_on_one_machine_opens_on_another(machine):
    here, key = machine("here"), new_key()
    files = {"large.npy": os.urandom(PART_BYTES + 5), "empty": b"", "cv0.x.y.npy": b"small"}
    folder = here.create(key)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    assert here.seal(key) == PART_BYTES + 10
    assert contents(machine("there"), key) == files
    assert here.sizes() == {key: PART_BYTES + 10}


def test_cached_parts_cost_no_request_and_one_open_file_for_all(machine, s3, monkeypatch):
    here, there, job = machine("here"), machine("there"), f"jobs/{new_id()}"
    keys = [f"{job}/{number}" for number in range(20)]
    for key in keys:
        put(here, key)
        contents(there, key)
    s3.requests.clear()
    locks, lock = [], folders.lock
    monkeypatch.setattr(folders, "lock", lambda at, **how: locks.append(at) or lock(at, **how))
    with ExitStack() as held:
        machines = here, machine("there")
        parts = [held.enter_context(each.open(key)) for each in machines for key in keys]
        assert all((part / "file").exists() for part in parts)
        assert len(locks) == 2
    assert s3.requests == []
    here.delete(*keys[1:])
    assert len(s3.requests) == 2
    assert list(here.sizes()) == list(here.cache.sizes()) == keys[:1]


def test_deleting_a_blob_spares_one_whose_key_begins_alike(machine):
    here, key = machine("here"), new_key()
    put(here, f"{key}-1")
    put(here, f"{key}-10")
    here.delete(f"{key}-1")
    assert list(here.sizes()) == [f"{key}-10"]


def test_those_who_miss_a_blob_together_download_it_once(machine, s3):
    put(machine("here"), key := new_key())
    processes = [machine("there") for _ in range(6)]
    s3.requests.clear()
    read = at_once(*[lambda each=each: contents(each, key)["file"] for each in processes])
    assert read == [b"some bytes"] * 6
    assert len(s3.requests) == 2
    assert list(processes[0].cache.sizes()) == [key]


def die_while_downloading(root, key):
    def download(folder):
        (folder / "file").write_bytes(b"so")
        (folder / "other").write_bytes(b"")
        os.kill(os.getpid(), signal.SIGKILL)

    with Cache(root, 100).open(key, download):
        pass


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_download_that_was_killed_is_never_taken_for_the_blob(request, tmp_path):
    key, fork = new_key(), multiprocessing.get_context("fork")
    process = fork.Process(target=die_while_downloading, args=(tmp_path / "there", key))
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    machine = request.getfixturevalue("machine")
    put(machine("here"), key)
    assert contents(machine("there"), key) == {"file": b"some bytes"}


def test_the_least_recently_used_blobs_make_room(machine):
    here, there, keys = machine("here", 350), machine("there", 350), [new_key() for _ in range(5)]
    for key in keys:
        put(here, key, bytes(100))
    assert len(here.cache.sizes()) == 3
    for age, number in enumerate((0, 1, 2, 0, 3)):
        with there.open(keys[number]) as folder:
            assert folder.stat().st_mtime > 100
            os.utime(folder, (age, age))
    assert there.cache.sizes().keys() == {keys[0], keys[2], keys[3]}


def test_a_blob_stays_while_it_is_read_or_written(machine):
    here, reader, other = machine("here"), machine("there", 1), machine("there", 1)
    read, later, written = new_key(), new_key(), new_key()
    put(here, read)
    put(here, later)
    with reader.open(read) as folder:
        (reader.create(written) / "file").write_bytes(b"half")
        contents(other, later)
        other.cache.trim()
        assert folder.joinpath("file").read_bytes() == b"some bytes"
        assert reader.seal(written) == 4
    other.cache.trim()
    assert other.cache.sizes() == {}


def test_readers_get_whole_blobs_from_a_cache_that_is_far_too_small(tmp_path):
    keys, open_before = [new_key() for _ in range(3)], psutil.Process().num_fds()

    def download(folder):
        for name in "abc":
            (folder / name).write_text(name)

    def read():
        cache = Cache(tmp_path, 1)
        for key in keys * 30:
            with cache.open(key, download) as folder:
                cache.trim()
                assert "".join(path.read_text() for path in sorted(folder.iterdir())) == "abc"

    at_once(read, read, read, read)
    assert psutil.Process().num_fds() <= open_before + 2


def test_an_outage_is_named_without_keys_and_leaves_nothing_half_done(machine, s3, tmp_path):
    here, there, key = machine("here"), machine("there"), new_key()
    put(here, key)
    s3.refuses = lambda method, path: True
    for call in (
        lambda: put(here, new_key()),
        lambda: contents(there, key),
        lambda: there.delete(new_key()),
        there.check,
        there.sizes,
        there.read_label,
    ):
        with pytest.raises(StorageUnavailable, match="answered 403 AccessDenied") as raised:
            call()
        shown = "".join(traceback.format_exception(raised.value))
        assert not [each for each in (KEY_ID, SECRET, s3.endpoint) if each in shown]
    s3.refuses = lambda method, path: path.endswith("/file")
    with pytest.raises(StorageUnavailable):
        contents(there, key)
    assert files_holding(tmp_path / "there", b"") == []
    s3.refuses = lambda method, path: False
    assert contents(there, key)["file"] == b"some bytes"


def test_a_server_that_is_down_or_lacks_the_bucket_is_an_outage(machine, s3, tmp_path, monkeypatch):
    with pytest.raises(StorageUnavailable, match="404 NoSuchBucket"):
        S3Blobs("s3://no-such-bucket", tmp_path, 1).read_label()
    reserved, endpoint = deaf_endpoint()
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    with reserved, pytest.raises(StorageUnavailable, match="cannot be reached"):
        contents(machine("here"), new_key())


def test_without_keys_nothing_is_asked_of_anyone(machine, s3, monkeypatch):
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    s3.requests.clear()
    with pytest.raises(StorageUnavailable, match="needs AWS_ACCESS_KEY_ID and AWS_SECRET"):
        machine("here")
    assert s3.requests == []


def test_a_blob_that_is_deleted_during_its_download_is_missing_and_no_outage(machine, s3):
    put(here := machine("here"), key := new_key())
    s3.delays = lambda method, path: method == "GET" and path.endswith("/file") and here.delete(key)
    with pytest.raises(FilesMissing):
        contents(machine("there"), key)


def test_a_bucket_that_only_reads_is_not_ready(machine, s3):
    machine("here").check()
    s3.refuses = lambda method, path: method == "PUT"
    with pytest.raises(StorageUnavailable, match="403"):
        machine("here").check()


def test_empty_variables_count_as_unset(machine, s3, monkeypatch):
    for name in ("AWS_SESSION_TOKEN", "AWS_REGION", "AWS_ENDPOINT_URL"):
        monkeypatch.setenv(name, "")
    monkeypatch.setenv("AWS_ENDPOINT", s3.endpoint)  # The client's other name for it.
    put(here := machine("here"), new_key())
    address = obstore.sign(here._bucket, "GET", "file", timedelta(minutes=1))
    assert "us-east-1" in address
    assert "Security-Token" not in address


@pytest.fixture
def hurried(monkeypatch):
    """A minute's silence passes in two seconds."""
    client = s3_module._client

    def hurried_client(url, *, silence_seconds, retries):
        return client(url, silence_seconds=max(2, silence_seconds / 30), retries=retries)

    monkeypatch.setattr(s3_module, "_client", hurried_client)
    monkeypatch.setattr(s3_module, "WATCH_SECONDS", 0.5, raising=False)


@pytest.mark.slow
@pytest.mark.usefixtures("hurried")
def test_an_upload_may_take_longer_than_a_server_may_be_silent(machine, s3):
    s3.delays = lambda method, path: path.endswith("/file") and threading.Event().wait(3)
    put(here := machine("here"), key := new_key())
    assert here.sizes() == {key: 10}
    assert sum(path.endswith("/file") for _, path in s3.requests) == 1


@pytest.mark.slow
@pytest.mark.usefixtures("hurried")
def test_an_upload_to_a_server_that_hangs_is_an_outage(machine, s3):
    thawed = threading.Event()
    s3.delays = lambda method, path: thawed.wait()
    try:
        with pytest.raises(StorageUnavailable, match="cannot be reached"):
            put(machine("here"), new_key())
        assert sum(path.endswith("/file") for _, path in s3.requests) == 1
    finally:
        thawed.set()
