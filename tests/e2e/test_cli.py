"""The `jointpls` command, run as a user runs it."""

import json
import os
import pty
import signal
import subprocess
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

import numpy as np
import psutil
import pytest

from jointpls import load
from jointpls.machine import available_cores
from tests import small_study
from tests.library.analyses.lab import X, columns_csv
from tests.service_harness import JOINTPLS, environment, eventually, has_ended, jointpls

FLAGS = "--components 1 --x-orthogonal 0 --y-orthogonal 0 --keep-x 1 --keep-y all --out results"
RUN = ["run", "--x", "x.csv", "--y", "y.csv", *FLAGS.split()]


def run_with(flag, value):
    place = RUN.index(flag) + 1
    return [*RUN[:place], value, *RUN[place + 1 :]]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The current folder, with the study's files. Temporary files go to its tmp/."""
    files = {"x.csv": small_study.X, "y.csv": small_study.Y, "genes.csv": small_study.GROUPS}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_version():
    assert jointpls("--version").stdout == f"jointpls {version('jointpls')}\n"


def test_run_needs_no_service_and_touches_none_of_the_users(folder):
    for package in ("app", "worker", "engine"):
        (folder / package).mkdir()
        (folder / package / "__init__.py").write_text("raise SystemExit('the wrong package')")
    done = jointpls(
        *RUN,
        "--x-groups=genes.csv",
        home=folder / "home",
        database_url=f"sqlite:///{folder}/mine.db",
        storage_url=folder / "my-blobs",
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "go2pls on 20 samples" in done.stdout
    assert (folder / "results/gene_lists/x_comp1.txt").read_text() == "GENE0\n"
    assert json.loads((folder / "results/summary.json").read_text())["verdict"] in done.stdout
    assert not [name for name in ("home", "mine.db", "my-blobs") if (folder / name).exists()]
    assert list((folder / "tmp").iterdir()) == []


def test_a_rerun_on_a_service_leaves_no_stale_result(folder, service):
    remote = {"url": service.url, "token": service.token}
    assert jointpls(*run_with("--components", 2), **remote).returncode == 0
    assert (folder / "results/gene_lists/x_comp2.txt").exists()
    (folder / "results/notes.txt").write_text("mine")
    assert jointpls(*RUN, "--name", "rerun", **remote).returncode == 0
    job = service.client.get("/jobs?limit=1").json()["items"][0]
    assert job["spec"]["name"] == "rerun"
    files = [path for path in (folder / "results").rglob("[!.]*") if path.is_file()]
    assert {str(p.relative_to(folder / "results")) for p in files} == {*job["files"], "notes.txt"}


def test_a_run_keeps_its_inputs_and_the_edited_files_among_earlier_results(folder, service):
    remote, results = {"url": service.url, "token": service.token}, folder / "results"
    check = "run --check-only --x x.csv --y y.csv --out results"
    assert jointpls(*check.split(), **remote).returncode == 0
    prepared = (results / "x_prepared.csv").read_bytes()
    (results / "y_prepared.csv").write_text("edited")
    done = jointpls(*run_with("--x", "results/x_prepared.csv"), **remote)
    assert done.returncode == 0, done.stderr
    assert (results / "x_prepared.csv").read_bytes() == prepared
    assert (results / "y_prepared.csv").read_text() == "edited"
    assert (results / "x_loadings.csv").exists()
    assert '"x_prepared.csv", "y_prepared.csv"' in done.stderr


def test_a_class_outcome_is_fitted_explained_and_predicted(folder, service):
    ill = X.values[:, 0] > np.median(X.values[:, 0])
    (folder / "x.csv").write_bytes(bytes(X))
    (folder / "s.csv").write_bytes(columns_csv(sample=X.rows, status=np.where(ill, "ill", "well")))
    remote = {"url": service.url, "token": service.token}
    flags = "--samples s.csv --outcome status --components 1 --keep-x 1 --no-cv --out fit"
    fitted = jointpls("run", "--x", "x.csv", *flags.split(), **remote)
    (gene,) = (folder / "fit/gene_lists/x_comp1_up.txt").read_text().split()
    values = X.values[:, X.columns.index(gene)]
    up, down = ("ill", "well") if values[ill].mean() > values[~ill].mean() else ("well", "ill")
    assert f"up genes rise with {up}; down genes rise with {down}" in fitted.stdout

    flags = f"--kind predict --model {fitted.stdout.split()[-1]} --x x.csv --out new"
    assert "Predicted 30 samples" in jointpls("run", *flags.split(), **remote).stdout
    assert (folder / "new/predictions.csv").read_text().startswith("sample,status,")
    assert "set JOINTPLS_URL" in jointpls("run", *flags.split()).stderr
    here = jointpls("run", "--model", "fit", "--x", "x.csv", "--out", "here")
    assert "Predicted 30 samples" in here.stdout, here.stderr
    predictions = [(folder / each / "predictions.csv").read_text() for each in ("here", "new")]
    assert predictions[0] == predictions[1]


def test_results_that_would_overwrite_a_file_of_the_users_are_kept_in_a_zip(folder):
    (folder / "results").mkdir()
    (folder / "results/x_loadings.csv").write_text("mine")
    done = jointpls(*RUN)
    (archive,) = Path("results").glob("*.zip")
    assert done.returncode == 1
    assert f"The results are in {archive}." in done.stderr
    assert (folder / "results/x_loadings.csv").read_text() == "mine"
    assert "x_loadings" in load(archive).tables


def test_rpkm_takes_its_lengths_from_the_output_of_featurecounts(folder, service):
    (folder / "counts.txt").write_text(
        "# Program:featureCounts\nGeneid\tChr\tStart\tEnd\tStrand\tLength\ta.bam\tb.bam\tc.bam\n"
        "g1\t1\t1\t900\t+\t500\t1\t2\t3\ng2\t1\t1\t9000\t-\t2000\t3\t2\t1\n"
    )
    step = "counts:unit=rpkm,tmm=false,log=false,lengths=counts.txt"
    flags = f"--check-only --x counts.txt --x-prepare {step} --out results"
    done = jointpls("run", *flags.split(), url=service.url, token=service.token)
    assert "Checked 3 samples" in done.stdout, done.stderr
    rpkm = np.loadtxt(folder / "results/x_prepared.csv", delimiter=",", skiprows=1, usecols=(1, 2))
    assert rpkm[0] == pytest.approx([1e6 / 4 / 0.5, 3e6 / 4 / 2])


def test_a_failed_run_gives_the_cause_as_plain_text(folder, service):
    name = "[bold]\x1b[2Jx.csv"
    (folder / name).write_bytes(small_study.BROKEN)
    done = jointpls(*run_with("--x", name), url=service.url, token=service.token)
    assert (done.returncode, done.stdout) == (1, "")
    assert "[bold]" in done.stderr
    assert "oops" in done.stderr
    assert "\x1b" not in done.stderr
    assert not (folder / "results").exists()
    refused = jointpls(*RUN, url=service.url, token="wrong")
    assert refused.returncode == 1
    assert refused.stderr.startswith("Error: This token is not known")


def test_a_terminal_shows_progress(folder, service):
    screen, terminal = pty.openpty()
    settings = environment(url=service.url, token=service.token) | {"TERM": "xterm"}
    with subprocess.Popen([JOINTPLS, *RUN], env=settings, stdout=terminal, stderr=terminal) as run:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # How Linux says that the other end has closed.
            while part := os.read(screen, 4096):
                shown += part
        os.close(screen)
    assert run.returncode == 0
    assert b"uploading x.csv" in shown
    assert b"Wrote" in shown


each_ending = pytest.mark.parametrize(
    ("ending", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]
)


@contextmanager
def ended_run(arguments, ending, status):
    """A run that gets this signal at the end of the block, and must then go quietly."""
    run = psutil.Popen(
        [JOINTPLS, *arguments],
        env=environment(),
        stderr=subprocess.PIPE,
        # A test run in the background would hand down a SIGINT that is ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        yield run
    finally:
        run.send_signal(ending)
    assert run.communicate(timeout=60)[1] == b""
    assert run.returncode == status


@each_ending
def test_a_run_that_is_ended_as_it_reads_leaves_no_data(folder, ending, status):
    # With nothing coming through this pipe, the run cannot get past its second input.
    os.mkfifo(folder / "slow.csv")
    pipe = (folder / "slow.csv").open("r+b", 0)
    with pipe, ended_run(run_with("--y", "slow.csv"), ending, status):
        (copy,) = eventually(lambda: list(folder.glob("tmp/*/piped")))
    # A process that is killed cannot remove what it was reading just then.
    unfinished = {copy, copy.parent} if ending == signal.SIGKILL else set()
    assert set((folder / "tmp").rglob("*")) == unfinished


@each_ending
@pytest.mark.skipif(available_cores() < 2, reason="With one core, a run has no helpers.")
def test_a_run_that_is_ended_as_it_computes_leaves_no_process_and_no_data(folder, ending, status):
    with ended_run([*RUN, "--bootstraps=10000", "--workers=2"], ending, status) as run:
        children = eventually(lambda: (found := run.children(recursive=True))[1:] and found)
    assert len(children) == 2
    eventually(lambda: all(map(has_ended, children)))
    assert list((folder / "tmp").iterdir()) == []


def test_tokens_are_created_listed_and_revoked(deployment):
    service = deployment.serve(workers=0)
    (token,) = deployment.command("token", "create", "ada").stdout.split()
    as_ada = {"Authorization": f"Bearer {token}"}
    assert service.client.get("/jobs", headers=as_ada).status_code == 200
    listing = deployment.command("token", "list").stdout
    assert token not in listing
    token_id, *_, state, name = listing.splitlines()[-1].split()
    assert (state, name) == ("active", "ada")
    assert deployment.command("token", "revoke", token_id).returncode == 0
    assert service.client.get("/jobs", headers=as_ada).status_code == 401
    assert service.client.get("/jobs").status_code == 200


def test_serve_makes_up_a_first_token_and_says_where_it_is(deployment):
    service = deployment.serve(workers=0, token=None)
    assert service.client.get("/jobs").status_code == 200
    assert f"cat {deployment.home}/token" in deployment.log()
    assert service.token not in deployment.log()
    taken = deployment.command("serve", "--port", service.url.rsplit(":", 1)[1])
    assert taken.returncode == 1
    assert "Choose another with --host or --port" in taken.stderr


def test_run_finds_the_companions_of_a_pgen(folder):
    plink = Path(__file__).parents[1] / "data/faults/formats/plink"
    files = ["--x", plink / "pg.pgen", "--samples", plink / "trait.csv"]
    done = jointpls(
        "run", "--kind", "association", *files, "--outcome", "trait", "--out", "results"
    )
    assert done.returncode == 0, done.stderr
    assert (folder / "results/asset.csv").read_text().splitlines()[1].endswith(",1,1000,G,A")
