"""One worker process, as `jointpls serve` and `jointpls worker` start it.

Arguments: its name, the log level, and its pool's id, processes and memory.
"""

import gc
import os
import sys
import threading

from jointpls_app.startup import keep_pandas_out


def follow_launcher(database_ready: threading.Event) -> None:
    """Standard input is a pipe from the launcher: a byte says go, and its closing says exit."""
    while os.read(0, 1):
        database_ready.set()
    os._exit(0)


def main() -> None:
    name, log_level, pool_id, processes, memory_bytes = sys.argv[1:]
    database_ready = threading.Event()
    threading.Thread(target=follow_launcher, args=(database_ready,), daemon=True).start()
    # BLAS reads these as it loads. Each task then raises the number to its share of the cores.
    os.environ.update(OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

    keep_pandas_out()
    gc.disable()  # Collecting during the imports frees nothing and slows the start.
    from jointpls_app import logs
    from jointpls_app.settings import Settings
    from jointpls_app.store.queue.workers import Pool
    from jointpls_worker.tasks import consume

    gc.freeze()
    gc.enable()
    settings = Settings()
    logs.configure(settings.log_format, int(log_level))
    consume(settings, name, Pool(pool_id, int(processes), int(memory_bytes)), database_ready)


if __name__ == "__main__":
    main()
