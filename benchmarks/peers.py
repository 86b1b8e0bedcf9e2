"""The other programs, where they are installed. Each returns its seconds and its answer."""

import importlib.metadata
import io
import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from benchmarks.timing import timed
from jointpls_engine.linalg.algebra import Array

R_PACKAGES = ["OmicsPLS", "mixOmics", "ASSET", "MetaSKAT"]
NAMES = [*R_PACKAGES, "joint-sgPLS", "ikpls", "mofapy2"]


@cache
def version(name: str) -> str | None:
    """None if the peer is not installed."""
    if name == "joint-sgPLS":
        return "scripts" if os.environ.get("JOINT_SGPLS_R") else None
    if name not in R_PACKAGES:
        return next((each.version for each in importlib.metadata.distributions(name=name)), None)
    if not shutil.which("Rscript"):
        return None
    asked = ["Rscript", "-e", f"cat(format(packageVersion('{name}')))"]
    return subprocess.run(asked, capture_output=True, text=True, check=False).stdout or None


def run_r(
    work: str, arrays: Mapping[str, ArrayLike], settings: Mapping[str, ArrayLike]
) -> tuple[float, Array]:
    with tempfile.TemporaryDirectory() as folder:
        for name, values in arrays.items():
            np.asarray(values, dtype=float).T.tofile(Path(folder, name))
        pairs = [f"{name}={','.join(map(str, np.ravel(each)))}" for name, each in settings.items()]
        script = Path(__file__).with_name("peers.R")
        subprocess.run(["Rscript", script, folder, work, *pairs], check=True, capture_output=True)
        answer = np.fromfile(Path(folder, "answer"))
    return answer[0], answer[1:]


def run_ikpls(x: Array, y: Array, components: int) -> tuple[float, Array]:
    """On whichever memory layout suits it better."""
    from ikpls.numpy import PLS

    def on(values: Array) -> tuple[float, Array]:
        model = PLS(algorithm=1)
        return timed(lambda: model.fit(values, y, components))[0], model.W.T

    return min(on(x), on(np.ascontiguousarray(x)), key=lambda result: result[0])


def run_mofa(blocks: Sequence[Array], factors: int) -> tuple[float, Array]:
    """With its defaults, on scaled features as ours are. The answer is its factors (k, N)."""
    from mofapy2.run.entry_point import entry_point

    scaled = [(own - own.mean(axis=0)) / own.std(axis=0) for own in blocks]

    def fitted() -> Array:
        model = entry_point()
        model.set_data_matrix([[own.copy()] for own in scaled], ["gaussian"] * len(blocks))
        model.set_model_options(factors=factors)
        model.set_train_options(seed=1, quiet=True)
        model.build()
        model.run()
        return np.asarray(model.model.nodes["Z"].getExpectation()).T

    with redirect_stdout(io.StringIO()):
        return timed(fitted)
