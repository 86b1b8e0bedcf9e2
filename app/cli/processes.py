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

from app.cli.terminal import CommandError

# Given a worker's name once it has ended, and whether that was an accident.
OnExit = Callable[[str, bool], None]

MAX_FAILED_STARTS = 3

log = logging.getLogger(__name__)


def spawn(module: str, *arguments: str, **options: Any) -> subprocess.Popen[bytes]:
    """Run one of our modules, which must exit when its standard input closes.

    The system closes that pipe however this process ends, even by SIGKILL. A session of its own
    leaves Ctrl-C to us, and -P keeps a folder named app or worker from shadowing our packages.
    """
    command = [sys.executable, "-P", "-m", module, *arguments]
    return subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True, **options)


class WorkerPool:
    """Keeps `size` workers running. They hold no state, so stopping one is killing it."""

    def __init__(self, size: int) -> None:
        self._on_exit: OnExit | None = None
        self._size = size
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
                process = spawn("worker", name, str(self._size), umask=0o077)
                self._running.add(process)
                if self._on_exit:
                    _say_go(process)
            status = process.wait()
            with self._lock, process:
                self._running.remove(process)
            crashed = status not in (0, -signal.SIGTERM) and not self._stopping.is_set()
            try:
                if self._on_exit:
                    self._on_exit(name, crashed)
            except Exception as error:
                log.warning("A worker's task stays taken until its lease ends: %s", error)
            if crashed:
                log.warning("A worker ended with status %d", status)
                self._stopping.wait(0.2)
            # A task cannot make a worker exit with an error status: only a broken install can.
            failed_starts = failed_starts + 1 if status > 0 else 0
        if not self._broken:
            self._broken = True
            os.kill(os.getpid(), signal.SIGTERM)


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
