"""Real `jointpls` processes for the tests, on SQLite and a spool or on Postgres and Redis."""

import itertools
import os
import re
import secrets
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psutil

from jointpls_app.settings import Settings

JOINTPLS = str(Path(sys.executable).with_name("jointpls"))
DATABASE_URL = os.environ.get("JOINTPLS_TEST_DATABASE_URL")
BROKER_URL = os.environ.get("JOINTPLS_TEST_BROKER_URL")
PATIENCE_SECONDS = 60


def eventually(look):
    """The first true value that `look` returns. The deadline only ends a test that hangs."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := look()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)
    return found


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def environment(**settings):
    """This process's environment, with these JOINTPLS_ settings and no others."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("JOINTPLS_")}
    given = {name: value for name, value in settings.items() if value is not None}
    return kept | {f"JOINTPLS_{name.upper()}": str(value) for name, value in given.items()}


def jointpls(*arguments, cwd=None, **settings):
    """Run a command to its end."""
    return subprocess.run(
        [JOINTPLS, *map(str, arguments)],
        env=environment(**settings),
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=300,
    )


class Service:
    """One user's view of a running service. The client's paths are relative to /api/v1."""

    def __init__(self, url, token, deployment, process):
        self.url, self.token, self.deployment, self.process = url, token, deployment, process
        self.client = httpx.Client(
            base_url=f"{url}/api/v1",
            headers={"Authorization": f"Bearer {token}"},
            timeout=2 * PATIENCE_SECONDS,
            trust_env=False,
        )
        deployment.clients.append(self.client)

    def upload(self, source, kind, **params):
        """Upload a path or bytes, and return the dataset's id without waiting for it."""
        if not isinstance(source, bytes):
            params.setdefault("filename", Path(source).name)
            source = Path(source).read_bytes()
        response = self.client.post("/datasets", params={"kind": kind, **params}, content=source)
        assert response.status_code == 202, response.text
        return response.json()["id"]

    def dataset(self, dataset_id):
        """The dataset once it is ready or has failed."""
        return self._ended(f"/datasets/{dataset_id}")

    def submit(self, **spec):
        response = self.client.post("/jobs", json=spec)
        assert response.status_code == 202, response.text
        return response.json()

    def wait(self, job):
        return self._ended(f"/jobs/{job['id']}")

    def run(self, **spec):
        """The job once it has ended, in whatever state."""
        return self.wait(self.submit(**spec))

    def file(self, job, path):
        return self.content(job, path).decode()

    def content(self, job, path):
        response = self.client.get(f"/jobs/{job['id']}/files/{path}")
        assert response.status_code == 200, (response.text, job["error"])
        return response.content

    def readiness(self):
        answer = httpx.get(f"{self.url}/readyz", timeout=PATIENCE_SECONDS, trust_env=False)
        return "ready" if answer.is_success else answer.json()["detail"]

    def _ended(self, path):
        response = self.client.get(path, params={"wait": PATIENCE_SECONDS})
        assert response.status_code == 200, response.text
        assert response.json()["finished_at"], f"{response.text}\n{self.deployment.log()}"
        return response.json()


class Deployment:
    """An empty home, database and queue, and the processes started on them."""

    def __init__(self, folder, *, embedded=False, servers=None):
        """`servers` are the URLs of a Postgres and a Redis to use in place of the usual ones."""
        self._postgres, redis = (None, None) if embedded else servers or (DATABASE_URL, BROKER_URL)
        self.home = folder / "home"
        self.values = {"home": self.home, "token": secrets.token_urlsafe()}
        self.clients, self._processes, self._folder, self._database = [], [], folder, None
        if self._postgres:
            self._database = f"jointpls_test_{secrets.token_hex(6)}"
            _administer(self._postgres, f"CREATE DATABASE {self._database}")
            self.values["database_url"] = _with_path(self._postgres, self._database)
        self._redis = _reserve_redis_number(redis) if redis else None
        if self._redis:
            self.values["broker_url"] = self._redis

    def settings(self, **changes):
        unset = dict.fromkeys(["database_url", "broker_url", "storage_url"])
        return Settings(**unset | self.values | changes)

    def command(self, *arguments, **settings):
        return jointpls(*arguments, **self.values | settings)

    def start(self, *arguments, **settings):
        log = self._folder / f"{len(self._processes)}.log"
        with log.open("w") as output:
            process = psutil.Popen(
                [JOINTPLS, *map(str, arguments)],
                env=environment(**self.values | settings),
                stdout=output,
                stderr=output,
            )
        self._processes.append(process)
        return process, log

    def serve(self, workers=1, **settings):
        process, log = self.start("serve", "--port", 0, "--workers", workers, **settings)

        def announced():
            assert process.poll() is None, log.read_text()
            return re.search(r"(http://\S+)/docs", log.read_text())

        url = eventually(announced)[1]
        token = (self.values | settings)["token"] or self.settings().kept_token()
        return Service(url, token, self, process)

    def log(self):
        return "\n".join(path.read_text() for path in sorted(self._folder.glob("*.log")))

    def close(self):
        for client in self.clients:
            client.close()
        for process in self._processes:
            if process.poll() is None:
                process.terminate()
                process.wait(PATIENCE_SECONDS)
        # pytest keeps the folders of its last runs, and each of these takes megabytes.
        (self.home / "jointpls.reserve").unlink(missing_ok=True)
        if self._database:
            _administer(self._postgres, f"DROP DATABASE {self._database} WITH (FORCE)")
        if self._redis:
            with _redis_client(self._redis) as client:
                client.flushdb()


def _with_path(url, path):
    return urlsplit(url)._replace(path=f"/{path}").geturl()


def _reserve_redis_number(server):
    """The URL of a database that nothing else uses. Emptying it gives it back."""
    urls = (_with_path(server, number) for number in itertools.count())
    while True:
        with _redis_client(url := next(urls)) as client:
            if client.set("jointpls-test-reserved", 1, nx=True):
                return url


def _redis_client(url):
    import redis

    return redis.Redis.from_url(url)


def _administer(server, statement):
    import psycopg

    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(statement)
