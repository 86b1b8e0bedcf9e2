"""Child processes that cannot outlive their parent, and the pool of workers made of them."""

import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

from jointpls_app.cli.terminal import CommandError

# Given an ended worker's name and exit status (None if we stopped it), says if it had a task.
OnExit = Callable[[str, int | None], bool]

MAX_FAILED_STARTS = 3

log = logging.getLogger(__name__)


def spawn(module: str, *arguments: str, **options: Any) -> subprocess.Popen[bytes]:
    """Run one of our modules, which must exit when its standard input closes.

    The system closes that pipe however this process ends, even by SIGKILL. A session of its own
    leaves Ctrl-C to us, and -P keeps the working folder's files from shadowing any package.
    """
    command = [sys.executable, "-P", "-m", module, *arguments]
    return subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True, **options)


class WorkerPool:
    """Keeps `size` workers running. They hold no state, so stopping one is killing it."""

    def __init__(self, size: int, memory_bytes: int, log_level: int) -> None:
        self.id = uuid.uuid4().hex
        self.size = size
        self.memory_bytes = memory_bytes
        self.log_level = log_level
        self._on_exit: OnExit | None = None
        self._running: set[subprocess.Popen[bytes]] = set()
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._broken = False
        self._keepers = [threading.Thread(target=self._keep, daemon=True) for _ in range(size)]

    def __enter__(self) -> Self:
        for keeper in self._keepers:
            keeper.start()
        return self

    def __exit__(self, *_error: object) -> None:
        self.stop()
        if self._broken:
            raise CommandError("The workers cannot start. The cause is printed above.")

    def begin_work(self, on_exit: OnExit) -> None:
        """Let the workers take tasks. Until now they only load, as the database may be old."""
        with self._lock:
            self._on_exit = on_exit
            for process in self._running:
                _say_go(process)

    def stop(self) -> None:
        with self._lock:
            self._stopping.set()
            for process in self._running:
                process.kill()
        for keeper in self._keepers:
            keeper.join()

    def _keep(self) -> None:
        failed_starts = 0
        while failed_starts < MAX_FAILED_STARTS:
            name = uuid.uuid4().hex
            with self._lock:
                if self._stopping.is_set():
                    return
                about = map(str, (self.log_level, self.id, self.size, self.memory_bytes))
                process = spawn("jointpls_worker", name, *about, umask=0o077)
                self._running.add(process)
                if self._on_exit:
                    _say_go(process)
            status = process.wait()
            with self._lock, process:
                self._running.remove(process)
            stopped = self._stopping.is_set()
            if status and not stopped:
                log.warning("A worker ended with status %d", status, extra={"worker": name})
            had_task = self._settle(name, None if stopped else status)
            if status:
                self._stopping.wait(0.2)
            # With no task to blame, an error status means a broken install.
            failed_starts = failed_starts + 1 if status > 0 and not had_task else 0
        if not self._broken:
            self._broken = True
            os.kill(os.getpid(), signal.SIGTERM)

    def _settle(self, name: str, status: int | None) -> bool:
        """Report a worker's end, waiting out an outage. Says whether it may have had a task."""
        while self._on_exit:
            try:
                return self._on_exit(name, status)
            except Exception as error:
                log.warning("Could not put a task back: %s", error, extra={"worker": name})
                if self._stopping.wait(1):
                    return True
        return False


def _say_go(process: subprocess.Popen[bytes]) -> None:
    assert process.stdin
    with suppress(BrokenPipeError):
        os.write(process.stdin.fileno(), b"!")


def listen(host: str, port: int) -> socket.socket:
    """A listening socket. Early clients queue on it while the server is still loading."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise CommandError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. "
            "Choose another with --host or --port."
        ) from None
    # Connections inherit this. Without it, each small answer can wait 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
