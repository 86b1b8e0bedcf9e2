"""A service on a real file system of a few megabytes, which fills up or turns read-only."""

import shlex
import shutil
import signal
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import pytest

from tests import service_harness, small_study
from tests.service_harness import Deployment, eventually
from tests.storage.acting import everything, files_holding, stop

pytestmark = pytest.mark.slow


class Disk:
    """A tmpfs in a namespace of its own, which commands enter and the test sees from outside."""

    def __init__(self, mount_point, holder):
        self.mount_point = mount_point
        self.outside = Path(f"/proc/{holder}/root{mount_point}")
        self.enter = [
            "nsenter",
            f"--target={holder}",
            "--user",
            "--mount",
            "--preserve-credentials",
        ]

    def fill(self, leaving=0):
        with (self.outside / "filler").open("ab", buffering=0) as filler:
            with suppress(OSError):
                while True:
                    filler.write(bytes(2**16))
            filler.truncate(filler.tell() - leaving)

    def free(self):
        (self.outside / "filler").unlink()

    def remount(self, options):
        """It is refused while a file is open for writing."""
        command = [*self.enter, "mount", "-o", f"remount,{options}", self.mount_point]
        eventually(lambda: subprocess.run(command).returncode == 0)


@pytest.fixture
def disk(tmp_path, monkeypatch):
    (mount_point := tmp_path / "disk").mkdir()
    holding = 'mount -t tmpfs -o size=4m none "$0" && echo mounted && exec cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", holding, mount_point]
    if not shutil.which("unshare"):
        pytest.skip("There is no unshare here.")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("Users cannot mount a file system of their own here.")
        disk, wrapper = Disk(mount_point, holder.pid), tmp_path / "jointpls"
        inside = shlex.join([*disk.enter, service_harness.JOINTPLS])
        wrapper.write_text(f'#!/bin/sh\nexec {inside} "$@"\n')
        wrapper.chmod(0o700)
        monkeypatch.setattr(service_harness, "JOINTPLS", str(wrapper))
        yield disk


@pytest.fixture
def site(disk, tmp_path):
    with closing(Deployment(tmp_path, embedded=True)) as deployment:
        yield deployment


@pytest.fixture
def home(site, disk):
    """Puts the whole home on the disk, and gives it as seen from outside."""
    site.values["home"] = disk.mount_point / "home"
    return disk.outside / "home"


def code_of(response):
    return response.status_code, response.json()["code"]


def stored(disk):
    return set(disk.outside.glob("*/*/*/*"))


def test_a_full_disk_leaves_no_partial_dataset_or_result(site, disk):
    service = site.serve(storage_url=disk.mount_point)
    spec = small_study.upload(service)
    assert service.run(**spec)["state"] == "succeeded"
    files, readable = stored(disk), everything(service)

    refusal = service.client.post("/datasets?kind=matrix", content=bytes(5 * 2**20))
    assert (refusal.status_code, refusal.json()["code"]) == (507, "storage_full")
    assert (stored(disk), everything(service)) == (files, readable)

    # Two bytes of text become eight: the upload fits, and its reading does not.
    lines = ["id," + ",".join(f"f{n}" for n in range(1000))]
    lines += [f"s{n}" + ",1" * 1000 for n in range(600)]
    swollen = service.dataset(service.upload("\n".join(lines).encode(), "matrix"))
    assert (swollen["state"], swollen["error"]["code"]) == ("failed", "storage_full")
    assert [path.name for path in stored(disk) - files] == ["upload"]
    assert service.client.delete(f"/datasets/{swollen['id']}").status_code == 204

    disk.fill()
    job = service.run(**spec)
    assert (job["state"], job["error"]["code"], job["files"]) == ("failed", "storage_full", None)
    eventually(lambda: stored(disk) == files)
    assert readable.items() <= everything(service).items()

    disk.free()
    assert service.run(**spec)["state"] == "succeeded"


def test_on_a_full_home_everything_can_be_cancelled_and_deleted_across_restarts(site, disk, home):
    service = site.serve()
    spec = small_study.upload(service)
    done = service.run(**spec, name="SECRET")
    tiny = [service.dataset(service.upload(b"", "matrix"))["id"] for _ in range(12)]
    stop(service)
    service = site.serve(workers=0)
    queued = service.submit(**spec)

    def delete(path):
        disk.fill()
        assert service.client.delete(path).status_code == 204, site.log()

    for each in tiny[2:]:
        delete(f"/datasets/{each}")
    disk.fill()
    assert code_of(service.client.post("/jobs", json=spec)) == (507, "storage_full")
    assert code_of(service.client.post("/datasets?kind=matrix", content=b"1"))[0] == 507
    assert service.client.post(f"/jobs/{queued['id']}/cancel").json()["state"] == "cancelled"

    for ending, each in ((signal.SIGTERM, tiny[0]), (signal.SIGKILL, tiny[1])):
        service.process.send_signal(ending)
        service.process.wait()
        disk.fill()
        service = site.serve(token=f"new-{each}")
        assert service.file(done, "x_scores.csv")
        delete(f"/datasets/{each}")
    delete(f"/jobs/{done['id']}")
    assert files_holding(home, b"SECRET") == []
    disk.free()
    assert service.run(**spec)["state"] == "succeeded"
    assert "Traceback" not in site.log()


def test_with_its_reserve_gone_a_deletion_takes_the_room_of_its_own_files(site, disk, home):
    service = site.serve(workers=0)
    first, large = (service.upload(bytes(500_000), "matrix") for _ in range(2))
    assert service.client.delete(f"/datasets/{first}").status_code == 204
    (home / "jointpls.reserve").unlink(missing_ok=True)
    disk.fill()
    assert service.client.delete(f"/datasets/{large}").status_code == 204
    assert (home / "jointpls.reserve").stat().st_size == 2**22 / 16


def test_queued_jobs_end_on_a_full_home_and_old_ones_expire(site, disk, home):
    service = site.serve()
    spec = small_study.upload(service)
    assert service.run(**spec)["state"] == "succeeded"
    stop(service)
    service = site.serve(workers=0)
    queued = [service.submit(**spec) for _ in range(3)]
    stop(service)
    for message in home.glob("spool/*/*"):
        message.unlink()
    disk.fill()
    service = site.serve()
    assert [service.wait(job)["error"]["code"] for job in queued] == ["storage_full"] * 3
    stop(service)
    disk.fill()
    site.serve(workers=0, retention_days=1e-9)
    eventually(lambda: not list(home.glob("blobs/*/*")))


def test_wherever_the_room_ends_a_job_in_pieces_says_so(site, disk):
    service = site.serve(storage_url=disk.mount_point)
    spec = small_study.upload(service) | {"cv": False, "permutations": 0, "bootstraps": 3000}
    assert [service.dataset(spec[block])["state"] for block in "xy"] == ["ready", "ready"]
    errors = []
    for pages in range(1, 200):
        disk.fill(leaving=4096 * pages)
        if not (error := service.run(**spec)["error"]):
            break
        errors.append(error["code"])
        eventually(lambda: not list(disk.outside.glob("jobs/*/*")))
    assert set(errors) == {"storage_full"}, site.log()
    assert not error


def test_storage_that_turns_read_only_delays_jobs_and_fails_none(site, disk):
    service = site.serve(workers=0, storage_url=disk.mount_point)
    job = service.submit(**small_study.upload(service))
    spare = service.upload(small_study.Y, "matrix")
    disk.remount("ro")
    site.start("worker", "--workers", 1, storage_url=disk.mount_point)
    eventually(lambda: "Waiting out an outage" in site.log() or "failed" in site.log())
    assert service.client.get(f"/jobs/{job['id']}").json()["error"] is None
    assert service.readiness() == "Not answering: storage."
    assert code_of(service.client.post("/datasets?kind=matrix", content=b"1")) == (503, "not_ready")
    assert service.client.delete(f"/datasets/{spare}").status_code == 204
    disk.remount("rw")
    assert service.wait(job)["state"] == "succeeded"
    assert service.readiness() == "ready"
    assert "Traceback" not in site.log()
