"""The private service that `jointpls run` starts: `serve`, in a folder that goes when it does."""

import gc
import logging
import os
import secrets
import shutil
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from jointpls_app.cli.processes import WorkerPool, listen, spawn
from jointpls_app.cli.terminal import CommandError, complain

INHERITED_SETTINGS = (
    "JOINTPLS_LEASE_SECONDS",
    "JOINTPLS_LOG_FORMAT",
    "JOINTPLS_MAX_UPLOAD_BYTES",
    "JOINTPLS_TASK_SECONDS",
)


@contextmanager
def temporary_service(workers: int) -> Iterator[tuple[str, str]]:
    """Its URL and token. Requests may be sent at once: they queue until it is up."""
    # Not at the top, where the child would wait for them.
    from jointpls_app.cli.environment import load_settings
    from jointpls_app.settings import available_memory

    memory_bytes = load_settings().worker_memory_bytes or available_memory()
    token = secrets.token_urlsafe(32)
    environment = {
        name: value
        for name, value in os.environ.items()
        if name in INHERITED_SETTINGS or not name.upper().startswith("JOINTPLS_")
    }
    with tempfile.TemporaryDirectory(prefix="jointpls-") as home:
        environment |= {"JOINTPLS_HOME": home, "JOINTPLS_TOKEN": token}
        with listen("127.0.0.1", 0) as listener:
            port, descriptor = listener.getsockname()[1], listener.fileno()
            arguments = (home, str(descriptor), str(workers), str(memory_bytes))
            process = spawn(__name__, *arguments, env=environment, pass_fds=[descriptor])
        # Leaving this block closes its standard input and waits for it.
        with process:
            yield f"http://127.0.0.1:{port}", token


def _serve(home: str, descriptor: str, workers: str, memory_bytes: str) -> None:
    def vanish_with_parent() -> None:
        os.read(0, 1)
        pool.stop()
        # The parent cannot do this if it was killed, and the folder holds copies of the data.
        shutil.rmtree(home, ignore_errors=True)
        os._exit(0)

    gc.disable()
    pool = WorkerPool(int(workers), int(memory_bytes), logging.WARNING)
    with suppress(KeyboardInterrupt), pool:
        threading.Thread(target=vanish_with_parent, daemon=True).start()
        from jointpls_app.cli.environment import load_settings
        from jointpls_app.cli.launch import run_api

        run_api(load_settings(), socket.socket(fileno=int(descriptor)), pool, greet=False)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _serve(*sys.argv[1:])
    except CommandError as error:
        complain(f"Error: {error}")
        sys.exit(1)
