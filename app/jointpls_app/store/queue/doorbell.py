"""Waking a process on the same machine at once, without polling."""

import os
import select
import time
from contextlib import suppress
from pathlib import Path

POLL_SECONDS = 0.02


def ring(path: Path) -> None:
    """Wake one listener. A ring is only a hint, so it is no fault if nobody hears it."""
    with suppress(OSError):
        descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
        try:
            os.write(descriptor, b"!")
        finally:
            os.close(descriptor)


class Doorbell:
    """The listening end of a named pipe. It polls on a file system that has no pipes."""

    def __init__(self, path: Path) -> None:
        with suppress(OSError):
            os.mkfifo(path, 0o600)
        # Opened for writing too: a pipe with no writer always reads as ready.
        self._pipe = os.open(path, os.O_RDWR | os.O_NONBLOCK) if path.is_fifo() else None

    def wait(self, timeout: float, *, rings: int = 1) -> None:
        """Return on a ring, or after `timeout` at the latest. Takes at most `rings` rings."""
        if self._pipe is None:
            time.sleep(min(timeout, POLL_SECONDS))
        elif select.select([self._pipe], [], [], timeout)[0]:
            with suppress(BlockingIOError):
                os.read(self._pipe, rings)

    def close(self) -> None:
        if self._pipe is not None:
            os.close(self._pipe)
