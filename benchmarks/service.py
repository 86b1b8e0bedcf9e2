"""The real service with its default two workers, used over HTTP."""

import io
import os
import re
import secrets
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import numpy as np
import psutil
import pyarrow.csv

from jointpls.request.datasets import COMPANION_KINDS
from jointpls.request.places import DATASET_FIELDS
from jointpls_engine.linalg.algebra import Array

WORKERS = 2


@dataclass(frozen=True)
class Service:
    client: httpx.Client

    def upload(self, path: Path, kind: str, **options: str) -> str:
        """Returns once the dataset is ready."""
        with path.open("rb") as file:
            parts = iter(lambda: file.read(1 << 20), b"")
            dataset = self.client.post("/datasets", params={"kind": kind, **options}, content=parts)
        return self._ended("datasets", dataset.raise_for_status().json())["id"]

    def upload_all(self, files: dict[str, Any]) -> dict[str, Any]:
        """The ids of a request's files. A list stands for levels of groups."""
        return {
            field: [self.upload(level, DATASET_FIELDS[field]) for level in paths]
            if isinstance(paths, list)
            else self.upload(paths, DATASET_FIELDS[field])
            for field, paths in files.items()
        }

    def upload_plink(self, bed: Path) -> str:
        companions = {
            name: self.upload(bed.with_suffix(f".{name}"), kind)
            for name, kind in COMPANION_KINDS.items()
        }
        return self.upload(bed, "matrix", **companions)

    def clear(self) -> None:
        """Delete every job and dataset."""
        for kind in ("jobs", "datasets"):
            while items := self.client.get(f"/{kind}").json()["items"]:
                for item in items:
                    self.client.delete(f"/{kind}/{item['id']}").raise_for_status()

    def submit(self, request: dict[str, Any]) -> dict[str, Any]:
        return self.client.post("/jobs", json=request).raise_for_status().json()

    def run(self, request: dict[str, Any]) -> dict[str, Any]:
        return self._ended("jobs", self.submit(request))

    def download(self, job: dict[str, Any], path: str) -> bytes:
        return self.client.get(f"/jobs/{job['id']}/{path}").raise_for_status().content

    def loadings(self, job: dict[str, Any], block: str = "x") -> Array:
        return self.numbers(job, f"{block}_loadings.csv")

    def numbers(self, job: dict[str, Any], path: str) -> Array:
        """A row for each column of the file after its first."""
        table = pyarrow.csv.read_csv(io.BytesIO(self.download(job, f"files/{path}")))
        return np.array(table.columns[1:], dtype=float)

    def _ended(self, kind: str, record: dict[str, Any]) -> dict[str, Any]:
        while not record["finished_at"]:
            record = self.client.get(f"/{kind}/{record['id']}", params={"wait": 60}).json()
        if record["error"]:
            raise RuntimeError(record["error"]["message"])
        return record


@contextmanager
def started(workers: int = WORKERS) -> Iterator[Service]:
    """`jointpls serve` on an empty home, whatever the environment says."""
    token = secrets.token_urlsafe()
    kept = {name: value for name, value in os.environ.items() if not name.startswith("JOINTPLS_")}
    command = [
        str(Path(sys.executable).with_name("jointpls")),
        "serve",
        "--port=0",
        f"--workers={workers}",
    ]
    with TemporaryDirectory() as home:
        environment = kept | {"JOINTPLS_HOME": home, "JOINTPLS_TOKEN": token}
        with Popen(command, env=environment, stdout=PIPE, stderr=DEVNULL, text=True) as process:
            try:
                assert process.stdout
                url = next(
                    found[0]
                    for line in process.stdout
                    if (found := re.search(r"http://[\d.:]+", line))
                )
                headers = {"Authorization": f"Bearer {token}"}
                with httpx.Client(
                    base_url=f"{url}/api/v1", headers=headers, timeout=600, trust_env=False
                ) as client:
                    yield Service(client)
            finally:
                process.terminate()


def peak_worker_bytes(work: Callable[[], object], every_seconds: float = 0.002) -> int:
    """The workers' largest total memory during `work`. A page that they share counts once."""
    workers = [
        each for each in psutil.Process().children(True) if "jointpls_worker" in each.cmdline()
    ]
    thread, peak = threading.Thread(target=work), 0
    thread.start()
    while not peak or thread.is_alive():
        # If one worker unmaps a file between two readings, its pages count one and a half times.
        # That cannot happen to both of two sums in a row.
        sums = [sum(worker.memory_full_info().pss for worker in workers) for _ in range(2)]
        peak = max(peak, min(sums))
        thread.join(every_seconds)
    return peak
