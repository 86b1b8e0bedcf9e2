"""A throwaway Postgres and Redis on loopback, which a test may crash and restart.

`python -m tests.servers [--durable] COMMAND…` runs a command with JOINTPLS_TEST_DATABASE_URL and
JOINTPLS_TEST_BROKER_URL naming a fresh pair.
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
import pytest
import redis

from tests.service_harness import eventually, has_ended

DEBIAN_POSTGRES = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
# One for each service that runs at the same time, under any number of pytest processes.
REDIS_DATABASES = 256


def program(name):
    found = shutil.which(name, path=os.pathsep.join([*DEBIAN_POSTGRES, os.environ["PATH"]]))
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Server:
    def __init__(self):
        # Not under pytest's own folder, which the postgres user cannot enter.
        self.folder = Path(tempfile.mkdtemp(prefix="jointpls-server-"))
        self.port = free_port()
        self._process = None

    def _launch(self, command, answers, **options):
        log = self.folder / "log"
        with log.open("a") as output:
            self._process = psutil.Popen(
                list(map(str, command)), cwd=self.folder, stdout=output, stderr=output, **options
            )

        def is_up():
            assert self._process.poll() is None, log.read_text()
            with suppress(psycopg.OperationalError, redis.ConnectionError):
                return answers()
            return False

        eventually(is_up)

    def crash(self):
        """SIGKILL to all its processes."""
        self._process.suspend()  # so that it starts no more
        family = [*self._process.children(), self._process]
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.wait()
        self._process = None
        eventually(lambda: all(map(has_ended, family)))

    @contextmanager
    def frozen(self):
        """Its ports stay open and its kernel answers, as for a server whose disk hangs."""
        self._process.suspend()
        family = [*self._process.children(), self._process]
        try:
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield
        finally:
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    def close(self):
        if self._process:
            self._process.send_signal(self.STOP)
            self._process.wait()
        shutil.rmtree(self.folder)


class Postgres(Server):
    STOP = signal.SIGQUIT  # At once, but it still frees its shared memory.

    def __init__(self, *, durable=False):
        """Syncing to disk matters only to a timing: it outlives its own crash without."""
        initdb = program("initdb")
        super().__init__()
        self._fsync = "on" if durable else "off"
        self.url = f"postgresql://jointpls@127.0.0.1:{self.port}/postgres"
        # Postgres refuses to run as root.
        self._as_owner = {"user": "postgres"} if os.geteuid() == 0 else {}
        if self._as_owner:
            shutil.chown(self.folder, "postgres")
        options = ["-D", "data", "-U", "jointpls", "-A", "trust", "-E", "UTF8", "--no-locale"]
        subprocess.run(
            [initdb, *options, "--no-sync"],
            cwd=self.folder,
            check=True,
            stdout=subprocess.DEVNULL,
            **self._as_owner,
        )
        self.start()

    def start(self):
        def answers():
            psycopg.connect(self.url).close()
            return True

        options = ["-h", "127.0.0.1", "-p", self.port, "-k", self.folder, f"--fsync={self._fsync}"]
        self._launch([program("postgres"), "-D", "data", *options], answers, **self._as_owner)


class Redis(Server):
    STOP = signal.SIGTERM

    def __init__(self, *options):
        self._program, self._options = program("redis-server"), options
        super().__init__()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.start()

    def start(self):
        """It keeps nothing on disk, so it always starts empty."""
        command = [self._program, "--bind", "127.0.0.1", "--port", self.port, "--save", ""]
        with redis.Redis.from_url(self.url) as client:
            self._launch([*command, "--databases", REDIS_DATABASES, *self._options], client.ping)


if __name__ == "__main__":
    durable = sys.argv[1] == "--durable"
    with closing(Postgres(durable=durable)) as postgres, closing(Redis()) as broker:
        urls = {"JOINTPLS_TEST_DATABASE_URL": postgres.url, "JOINTPLS_TEST_BROKER_URL": broker.url}
        sys.exit(subprocess.call(sys.argv[1 + durable :], env=os.environ | urls))
