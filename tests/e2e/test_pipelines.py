"""The examples for pipelines, and `jointpls run`, against a service that is killed as they wait."""

import os
import shutil
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from jointpls_app.services import tokens
from jointpls_app.store.backend import Backend
from tests import small_study
from tests.service_harness import JOINTPLS, Service, environment, eventually

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples" / "pipelines"
FILES = ["data/a b/x.csv", "data/a b/y.csv"]
ARCHIVE = "archives/a b.zip"
# The command, and another that succeeds if all it needs is installed.
PIPELINES = {
    "curl": ([EXAMPLES / "fit.sh", *FILES, ARCHIVE], ["which", "curl", "jq", "shasum"]),
    "python": ([sys.executable, EXAMPLES / "fit.py", *FILES, ARCHIVE], ["true"]),
    "r": (
        ["Rscript", EXAMPLES / "fit.R", *FILES, ARCHIVE],
        ["Rscript", "-e", "find.package(c('httr2', 'jsonlite'))"],
    ),
    "snakemake": (
        [sys.executable, "-m", "snakemake", "--cores", "1", "--snakefile", EXAMPLES / "Snakefile"],
        [sys.executable, "-c", "import importlib.metadata as m; m.version('snakemake')"],
    ),
}


@pytest.fixture(params=PIPELINES)
def command(request):
    command, probe = PIPELINES[request.param]
    if not shutil.which(probe[0]) or subprocess.run(probe, capture_output=True).returncode:
        lacking = pytest.fail if os.environ.get("CI") else pytest.skip
        lacking(f"The {request.param} example needs the programs listed in docs/pipelines.md.")
    return command


@pytest.fixture
def start(tmp_path):
    """Start a command beside the study's files, as a user of a service."""
    processes = []

    def start(command, service, x=small_study.X):
        for path in (FILES[0], ARCHIVE):
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / FILES[0]).write_bytes(x)
        (tmp_path / FILES[1]).write_bytes(small_study.Y)
        settings = environment(url=service.url, token=service.token)
        settings |= {"no_proxy": "127.0.0.1", "XDG_CACHE_HOME": str(tmp_path / "cache")}
        processes.append(
            subprocess.Popen(command, cwd=tmp_path, env=settings, stderr=subprocess.PIPE, text=True)
        )
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


def listed(service, what):
    return service.client.get(f"/{what}").json()["items"]


def run_across_a_restart(deployment, start, command):
    first = deployment.serve(workers=0)
    process = start(command, first)
    eventually(lambda: listed(first, "jobs") or process.poll() is not None)
    first.process.kill()
    first.process.wait()
    deployment.start("serve", "--port", urlsplit(first.url).port, "--workers", 1)
    complaints = process.communicate(timeout=120)[1]
    assert process.returncode == 0, complaints
    (job,) = listed(first, "jobs")
    return first, job


def test_an_example_outlasts_a_restart_and_a_rerun_reuses_its_job(
    deployment, start, command, tmp_path
):
    service, job = run_across_a_restart(deployment, start, command)
    (tmp_path / ARCHIVE).unlink()
    shutil.rmtree(tmp_path / "results", ignore_errors=True)
    again = start(command, service)
    complaints = again.communicate(timeout=120)[1]
    assert again.returncode == 0, complaints
    assert (listed(service, "jobs"), listed(service, "datasets")) == ([job], [])
    with zipfile.ZipFile(tmp_path / ARCHIVE) as archive:
        assert archive.read("x_loadings.csv").decode() == service.file(job, "x_loadings.csv")


def test_an_example_fails_with_the_reason(service, start, command, tmp_path, request):
    with closing(Backend(service.deployment.settings())) as backend:
        token = tokens.create(backend, request.node.name)
    user = Service(service.url, token, service.deployment, service.process)
    stranger = Service(service.url, "wrong", service.deployment, service.process)
    for who, reason in [(user, "oops"), (stranger, "This token is not known")]:
        process = start(command, who, small_study.BROKEN)
        assert reason in process.communicate(timeout=120)[1]
        assert process.returncode == 1
    assert listed(user, "jobs") == listed(user, "datasets") == []
    assert not (tmp_path / ARCHIVE).exists()


def test_the_command_line_outlasts_a_restart(deployment, start, tmp_path):
    command = [JOINTPLS, "run", "--x", FILES[0], "--y", FILES[1], "--out", "out"]
    service, job = run_across_a_restart(deployment, start, command)
    assert (tmp_path / "out/x_loadings.csv").read_text() == service.file(job, "x_loadings.csv")
