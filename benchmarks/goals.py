"""The goals that have no peer."""

import subprocess
import sys
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.fits import FIT_ONLY, Fit
from benchmarks.report import Figure
from benchmarks.service import WORKERS, Service, peak_worker_bytes
from benchmarks.studies import Study, write_matrix
from benchmarks.timing import timed

EXAMPLES = Path(__file__).parents[1] / "examples"
MB = 1e6


def large_study(fit: Fit, service: Service, folder: Path, seed: int) -> Iterator[Figure]:
    study = Study.draw(fit.design, seed)
    values = study.x.values
    ones = np.ones(len(values))
    yield Figure("floor: one pass over that X", timed(lambda: ones @ values)[0] * 1e3, "ms")
    for shape, rows in (("tall", False), ("wide", True)):
        path = write_matrix(folder / "x.csv", values, samples_in_rows=rows)
        seconds, _ = timed(lambda path=path: service.upload(path, "matrix"))  # type: ignore[misc]
        speed = path.stat().st_size / MB / seconds
        yield Figure(f"upload to ready, {shape} CSV", speed, "MB/s", at_least=80)

    request = fit.request(study, service, folder)
    allowed = (1.3 * (values.nbytes + study.y.values.nbytes)) / MB + 250 * WORKERS
    peak = peak_worker_bytes(lambda: service.run(request)) / MB
    yield Figure("memory of the GO2PLS fit, all workers", peak, "MB", at_most=allowed)
    job = service.run(request)
    slowest = max(timed(lambda p=p: service.download(job, f"files/{p}"))[0] for p in job["files"])  # type: ignore[misc]
    yield Figure("its slowest result file", slowest, "s", at_most=1)
    yield Figure("its results.zip", timed(lambda: service.download(job, "results.zip"))[0], "s")


def small_study(service: Service, folder: Path) -> Iterator[Figure]:
    files = {"x": EXAMPLES / "methylation.csv", "y": EXAMPLES / "glycans.csv"}
    request = {name: service.upload(path, "matrix") for name, path in files.items()}
    counts = {"method": "o2pls", "components": 1, "x_orthogonal": 1, "y_orthogonal": 1}
    jobs = [service.run(request | counts | FIT_ONLY) for _ in range(20)]
    waits = [_moment(job["started_at"]) - _moment(job["created_at"]) for job in jobs]
    yield Figure("submit to start, when idle", median(waits) * 1e3, "ms", at_most=50)

    def command(*arguments: str) -> float:
        program = Path(sys.executable).with_name("jointpls")
        return timed(
            lambda: subprocess.run([program, *arguments], check=True, capture_output=True)
        )[0]

    flags = [f"--{name}={path}" for name, path in files.items()]
    run = command(
        "run", *flags, f"--x-groups={EXAMPLES / 'cpg_to_gene.csv'}", f"--out={folder}/out"
    )
    yield Figure("`jointpls run` on the example, no server", run, "s", at_most=3)
    yield Figure("`jointpls --help`", command("--help"), "s", at_most=0.3)


def _moment(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()
