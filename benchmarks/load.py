"""Many clients and many small jobs on loopback, while workers are killed at random.

It fails if a job is lost, finishes twice or gives another answer than the rest.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import psutil

from jointpls_app.services import tokens
from jointpls_app.settings import PREFIX, Settings
from jointpls_app.store.backend import Backend

EXAMPLES = Path(__file__).parents[1] / "examples"
REQUEST = {"method": "spls", "components": 1, "keep_x": 20, "keep_y": "all", "cv": False}
RESAMPLES = {"bootstraps": 10, "permutations": 19}
POLL_SECONDS = 0.5

Job = dict[str, Any]


class Run:
    def __init__(self, url: str, launcher: psutil.Process, options: argparse.Namespace) -> None:
        self._url, self._launcher, self._options = url, launcher, options
        self._deadline = time.monotonic() + options.seconds
        self._random = random.Random(0)
        self._tls = httpx.create_ssl_context()  # Unused, but each client would load its own.
        self._ended = 0
        self.kills = 0
        self.latencies: list[float] = []

    def connect(self, token: str) -> httpx.Client:
        headers = {"Authorization": f"Bearer {token}"}
        return httpx.Client(
            base_url=f"{self._url}/api/v1",
            headers=headers,
            timeout=60,
            verify=self._tls,
            trust_env=False,
        )

    def upload(self, token: str) -> dict[str, str]:
        blocks = {}
        with self.connect(token) as client:
            for block, name in (("x", "methylation.csv"), ("y", "glycans.csv")):
                sent = client.post("/datasets?kind=matrix", content=(EXAMPLES / name).read_bytes())
                blocks[block] = sent.raise_for_status().json()["id"]
                client.get(f"/datasets/{blocks[block]}?wait=60").raise_for_status()
        return blocks

    def act_as_client(self, token: str, blocks: dict[str, str], count: int) -> list[Job]:
        """Submit all its jobs, then ask after each in turn. Returns them as first seen ended."""
        with self.connect(token) as client:
            sent = [client.post("/jobs", json=blocks | REQUEST | RESAMPLES) for _ in range(count)]
            return [self._follow(client, each.raise_for_status().json()["id"]) for each in sent]

    def _follow(self, client: httpx.Client, job_id: str) -> Job:
        while True:
            start = time.perf_counter()
            job: Job = client.get(f"/jobs/{job_id}").raise_for_status().json()
            self.latencies.append(time.perf_counter() - start)
            if job["finished_at"] or time.monotonic() > self._deadline:
                return job
            time.sleep(POLL_SECONDS)

    def kill_workers(self, log: Path, over: threading.Event) -> None:
        """Paced by the work that is done, so that a slow machine still gets to the end."""
        with log.open() as lines:
            while not over.wait(self._random.uniform(0, 0.1)):
                self._ended += lines.read().count("Job succeeded")
                if self._ended >= (self.kills + 1) * self._options.kill_every:
                    with suppress(psutil.NoSuchProcess, IndexError):
                        self._random.choice(self._launcher.children()).kill()
                        self.kills += 1

    def faults(self, token: str, seen: list[Job], answers: set[bytes]) -> Iterator[str]:
        with self.connect(token) as client:
            for job in seen:
                path = f"/jobs/{job['id']}"
                if job["state"] != "succeeded":
                    yield f"Job {job['id']} is {job['state']}: {job['error']}"
                elif client.get(path).json() != job:
                    yield f"Job {job['id']} changed after it had ended."
                else:
                    answer = client.get(f"{path}/files/x_stability.csv").raise_for_status()
                    answers.add(answer.content)


@contextmanager
def serving(settings: Settings, log: Path) -> Iterator[tuple[str, psutil.Process]]:
    environment = {name: value for name, value in os.environ.items() if PREFIX not in name.upper()}
    for name, value in settings.model_dump(exclude_unset=True, exclude_none=True).items():
        environment[f"{PREFIX}{name.upper()}"] = str(value)
    command = [str(Path(sys.executable).with_name("jointpls")), "serve"]
    with (
        log.open("w") as output,
        subprocess.Popen(command, env=environment, stdout=output, stderr=output) as process,
    ):
        try:
            while not (announced := re.search(r"(http://\S+)/docs", log.read_text())):
                if process.poll() is not None:
                    sys.exit(log.read_text())
                time.sleep(0.05)
            yield announced[1], psutil.Process(process.pid)
        finally:
            process.terminate()


def measure(options: argparse.Namespace, folder: Path) -> list[str]:
    """Print the figures, and return what went wrong."""
    log = folder / "log"
    # Not from the environment, which may name a real service.
    settings = Settings.model_construct(
        home=folder / "home",
        database_url=options.database_url,
        broker_url=options.broker_url,
        port=0,
        workers=options.workers,
        log_format="json",
    )
    with serving(settings, log) as (url, launcher):
        with closing(Backend(settings)) as backend:
            users = [tokens.create(backend, f"user{n}") for n in range(options.users)]
        run, over = Run(url, launcher, options), threading.Event()
        blocks = {token: run.upload(token) for token in users}
        clients = [users[n % len(users)] for n in range(options.clients)]
        shares = [len(range(n, options.jobs, len(clients))) for n in range(len(clients))]
        start = time.perf_counter()
        with ThreadPoolExecutor(len(clients) + 1) as threads:
            killing = threads.submit(run.kill_workers, log, over)
            try:
                seen = list(
                    threads.map(run.act_as_client, clients, map(blocks.get, clients), shares)
                )
            finally:
                over.set()
            killing.result()
        seconds = time.perf_counter() - start
        answers: set[bytes] = set()
        faults = [
            fault
            for token, jobs in zip(clients, seen, strict=True)
            for fault in run.faults(token, jobs, answers)
        ]

    events = [json.loads(line) for line in log.read_text().splitlines() if line.startswith("{")]
    # Each of these jobs is one task, and this is logged only once its commit has counted.
    commits = Counter(each.get("job") for each in events if each["message"] == "Task finished")
    faults += [f"Job {job} finished {n} times." for job, n in commits.items() if job and n > 1]
    faults += [json.dumps(each) for each in events if each["level"] in ("error", "critical")]
    if len(answers) > 1:
        faults.append(f"The same request gave {len(answers)} different answers.")
    redone = sum(each["message"].startswith("Task lost") for each in events)
    succeeded = sum(job["state"] == "succeeded" for jobs in seen for job in jobs)
    median, slow = 1000 * np.percentile(run.latencies, [50, 99])
    database = "Postgres" if options.database_url else "SQLite"
    print(f"set-up: {database} and {'Redis' if options.broker_url else 'the spool'}")
    print(f"jobs: {succeeded} of {options.jobs} succeeded, from {options.clients} clients")
    print(f"workers: {options.workers}, killed {run.kills} times; tasks redone: {redone}")
    print(f"throughput: {succeeded / seconds:.1f} jobs/s")
    print(f"status latency: median {median:.1f} ms, 99th percentile {slow:.1f} ms")
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--clients", type=int, default=50, help="at once")
    parser.add_argument("--users", type=int, default=5, help="whose tokens the clients share")
    parser.add_argument("--jobs", type=int, default=1000, help="in all")
    parser.add_argument("--workers", type=int, default=2, help="processes")
    parser.add_argument("--kill-every", type=int, default=50, help="jobs between kills")
    parser.add_argument("--seconds", type=float, default=900, help="until a job counts as lost")
    for name, server in (("database", "an empty Postgres database"), ("broker", "a Redis")):
        default = os.environ.get(f"{PREFIX}TEST_{name.upper()}_URL")
        parser.add_argument(f"--{name}-url", default=default, help=f"{server} to throw away")
    with tempfile.TemporaryDirectory(prefix="jointpls-load-") as folder:
        faults = measure(parser.parse_args(), Path(folder))
    if faults:
        sys.exit("\n".join(faults))
    print("No job was lost, and none finished twice.")


if __name__ == "__main__":
    main()
