"""The library and the command beside their peers, with no service."""

import subprocess
import sys
import tarfile
from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO
from os import environ
from pathlib import Path

import numpy as np
from sklearn.cross_decomposition import PLSRegression

import jointpls
from benchmarks import peers
from benchmarks.comparison import require_agreement
from benchmarks.report import Race
from benchmarks.rows import TWINS
from benchmarks.studies import Design, Study
from benchmarks.timing import timed
from jointpls_engine.linalg.algebra import Array
from jointpls_engine.simulation import BlockDesign

ROOT = Path(__file__).parents[1]
EXAMPLE = {
    "x": ROOT / "examples" / "methylation.csv",
    "y": ROOT / "examples" / "glycans.csv",
    "x-groups": ROOT / "examples" / "cpg_to_gene.csv",
}
FIRST_RELEASE = "ec800e1"
SMALL = Design(100, 2, BlockDesign(200, 200, 20), BlockDesign(10, 10, 10))
# A small fit is too short to time alone.
REPEATS = 100


def races(folder: Path, seed: int, *, tiny: bool, with_peers: bool) -> Iterator[Race]:
    yield _wide_fit((TWINS.tiny() if tiny else TWINS).draw(seed), with_peers)
    yield from _small_fits(SMALL.draw(seed), 1 if tiny else REPEATS, with_peers)
    yield _example(folder, with_peers)


def import_seconds(folder: Path) -> float:
    """The whole process, so with Python's own start."""
    return timed(partial(_python, folder, "import jointpls"))[0]


def _wide_fit(study: Study, with_peer: bool) -> Race:
    title = "`PLS.fit`, row-major 405 x 126,299 x 22; 3 components"
    x = np.ascontiguousarray(study.x)
    seconds, model = timed(lambda: jointpls.PLS(3).fit(x, study.y))
    if not (with_peer and peers.version("ikpls")):
        return Race(title, "ikpls", None, seconds, 2)
    peer_seconds, theirs = peers.run_ikpls(study.x, study.y, 3)
    cosine = require_agreement(title, model.x_weights_.T, theirs)
    return Race(title, "ikpls", peer_seconds, seconds, 2, f"cosine {cosine:.5f}")


def _small_fits(study: Study, repeats: int, with_peer: bool) -> Iterator[Race]:
    def each(fit: Callable[[], object]) -> float:
        return timed(lambda: [fit() for _ in range(repeats)])[0] / repeats

    x, y = np.ascontiguousarray(study.x), np.ascontiguousarray(study.y)
    classes = np.argsort(np.argsort(y[:, 0])) * 3 // len(y)
    for title, model, target, numbers in (
        ("`PLS.fit`, 100 x 200 x 10", jointpls.PLS(2), y, y),
        ("`PLS.fit`, 100 x 200 x 1", jointpls.PLS(2), y[:, 0], y[:, 0]),
        ("`O2PLS.fit`, 100 x 200 x 10; 1+1+0", jointpls.O2PLS(1, x_orthogonal=1), y, y),
        ("`PLSClassifier.fit`, 100 x 200", jointpls.PLSClassifier(2), classes, np.eye(3)[classes]),
    ):
        seconds, peer, answers = each(partial(model.fit, x, target)), PLSRegression(2), ""
        peer_seconds = each(partial(peer.fit, x, numbers)) if with_peer else None
        if with_peer and not isinstance(model, jointpls.O2PLS):
            answers = (
                f"cosine {require_agreement(title, model.x_weights_.T, peer.x_weights_.T):.5f}"
            )
        yield Race(title, "PLSRegression(2)", peer_seconds, seconds, 1, answers)


def _example(folder: Path, with_peer: bool) -> Race:
    def run(package: str, source: Path | None = None) -> tuple[float, Array]:
        script = f"import sys; from {package}.cli import main; sys.exit(main())"
        out = folder / f"results-{package}"
        flags = [f"--{name}={path}" for name, path in (EXAMPLE | {"out": out}).items()]
        work = partial(_python, folder, script, "run", *flags, source=source)
        work()  # The first run also compiles.
        seconds = timed(work, enough=10)[0]
        return seconds, np.loadtxt(out / "x_loadings.csv", delimiter=",", skiprows=1, usecols=1)

    title, (seconds, ours) = "`jointpls run` on the example", run("jointpls_app")
    if not (with_peer and _unpack_first_release(source := folder / FIRST_RELEASE)):
        return Race(title, "0.1.0", None, seconds, 2)
    peer_seconds, theirs = run("app", source)
    cosine = require_agreement(title, ours, theirs)
    return Race(title, "0.1.0", peer_seconds, seconds, 2, f"cosine {cosine:.5f}")


def _python(folder: Path, script: str, *arguments: str, source: Path | None = None) -> None:
    """With bytecode, as an installed package has it, and no service to send a job to."""
    left_out = "PYTHONDONTWRITEBYTECODE", "JOINTPLS_"
    variables = {name: value for name, value in environ.items() if not name.startswith(left_out)}
    variables["PYTHONPYCACHEPREFIX"] = str(folder / "bytecode")
    if source:
        variables["PYTHONPATH"] = str(source)
    command = [sys.executable, "-P", "-c", script, *arguments]
    subprocess.run(command, env=variables, check=True, capture_output=True)


def _unpack_first_release(folder: Path) -> bool:
    """False without git, or without that commit."""
    try:
        command = ["git", "archive", FIRST_RELEASE]
        archive = subprocess.run(command, cwd=ROOT, check=True, capture_output=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return False
    with tarfile.open(fileobj=BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return True
