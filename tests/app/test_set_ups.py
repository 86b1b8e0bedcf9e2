"""Machines and servers that are set up otherwise than usual."""

import ipaddress
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psycopg
import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from kombu.exceptions import OperationalError
from sqlalchemy import event

from jointpls import machine
from jointpls.request.spec import JobSpec
from jointpls_app.services import jobs, tokens
from jointpls_app.store.backend import Backend
from jointpls_app.store.blobs import pairing
from jointpls_app.store.database.schema import migrate
from jointpls_app.store.queue import workers
from jointpls_worker.cores import Cores
from jointpls_worker.tasks import drain
from tests import small_study
from tests.app.queueing import upload
from tests.servers import Postgres, Redis, free_port
from tests.service_harness import Deployment
from tests.storage.s3_server import deaf_endpoint

ROOT = Path(__file__).parents[2]
V1 = "4:memory:/docker/abc\n3:cpuacct,cpu:/docker/abc\n2:cpuset:/\n0::/"


@pytest.fixture
def control_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))

    def write(own, files):
        for name, text in (files | {"own": own}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/slurm/job/step", {"slurm/job/memory.max": "5000", "slurm/memory.max": "max"}),
        (V1, {"memory/memory.limit_in_bytes": "5000"}),
    ],
)
def test_a_control_groups_memory_limit_is_found_at_any_level(control_groups, own, files):
    assert machine.available_memory() > 5000
    control_groups(own, files)
    assert machine.available_memory() == 5000


@pytest.mark.parametrize(
    ("own", "files", "cores"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/slice/unit", {"slice/cpu.max": "50000 100000", "slice/unit/cpu.max": "max 1000"}, 1),
        (V1, {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2),
        (V1, {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_a_control_groups_cpu_limit_sets_the_workers(control_groups, own, files, cores):
    control_groups(own, files)
    assert machine.available_cores() == cores


def test_a_job_needs_nothing_that_sqlite_3_26_lacks(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3.dbapi2, "sqlite_version_info", (3, 26, 0))
    statements = []
    with closing(Backend(Deployment(tmp_path, embedded=True).settings())) as backend:
        engine = backend.database.engine
        event.listen(engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
        migrate(backend.database)
        pairing.confirm(backend)
        user = tokens.authenticate(backend, tokens.create(backend, "ada"))
        blocks = {"x": upload(backend, user), "y": upload(backend, user, small_study.Y)}
        spec = JobSpec(**blocks, **small_study.SETTINGS, cv=False, bootstraps=2000)
        job = jobs.submit(backend, user, spec, "key")["id"]
        drain(backend, "w", workers.Pool("pool", 1, 10**12), Cores(1))
        assert jobs.get(backend, user, job)["state"] == "succeeded"
        jobs.delete(backend, user, job)
    newer = ("RETURNING", "NULLS FIRST", "NULLS LAST", " FILTER (", "DROP COLUMN", "->")
    assert [each for each in statements if any(words in each for words in newer)] == []


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_postgres_may_have_any_encoding(encoding, tmp_path):
    name = "β-Müller 数据 🧬"
    with closing(Postgres()) as postgres, closing(Deployment(tmp_path, embedded=True)) as site:
        with psycopg.connect(postgres.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE lab TEMPLATE template0 ENCODING {encoding}")
        service = site.serve(database_url=f"{postgres.url.rpartition('/')[0]}/lab")
        x = service.upload(small_study.X.replace(b"cg0,", f"{name},".encode()), "matrix")
        job = service.run(**small_study.upload(service) | {"x": x, "name": name})
        assert (job["state"], job["spec"]["name"]) == ("succeeded", name)
        assert service.dataset(x)["preview"][0][1] == name


def self_signed(folder):
    """A certificate for 127.0.0.1, and its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=test")
    address = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    certificate = (
        x509.CertificateBuilder(
            name, name, key.public_key(), 1, now - timedelta(days=1), now + timedelta(days=1)
        )
        .add_extension(x509.SubjectAlternativeName([address]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (folder / "cert.pem").write_bytes(certificate.public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    )
    return folder / "cert.pem", folder / "key.pem"


@pytest.mark.slow
def test_rediss_verifies_the_certificate_and_the_host(tmp_path):
    (certificate, key), port = self_signed(tmp_path), free_port()
    files = ["--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no"]
    site = Deployment(tmp_path, embedded=True)

    def check(address):
        with closing(Backend(site.settings(broker_url=f"rediss://{address}"))) as backend:
            backend.broker.check()

    with closing(Redis("--tls-port", port, *files)), closing(site):
        trusted = f"{port}/0?ssl_ca_certs={certificate}"
        with pytest.raises(OperationalError, match=r"certificate verify failed: self.signed"):
            check(f"127.0.0.1:{port}/0")
        with pytest.raises(OperationalError, match="Hostname mismatch"):
            check(f"localhost:{trusted}")
        check(f"127.0.0.1:{port}/0?ssl_cert_reqs=none")
        service = site.serve(broker_url=f"rediss://127.0.0.1:{trusted}")
        assert service.run(**small_study.upload(service))["state"] == "succeeded"


def test_composes_health_check_does_not_go_through_a_proxy(service):
    compose = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
    *_, flag, program = compose["services"]["api"]["healthcheck"]["test"]
    reserved, deaf = deaf_endpoint()

    def status(url):
        command = [sys.executable, flag, program.replace("127.0.0.1:8000", url[len("http://") :])]
        proxy = {"HTTP_PROXY": deaf, "http_proxy": deaf}
        return subprocess.run(command, env=proxy, capture_output=True).returncode

    with reserved:
        assert (status(service.url), status(deaf)) == (0, 1)
