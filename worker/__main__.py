"""One worker process, as `jointpls serve` and `jointpls worker` start it.

Arguments: its name, and how many workers its launcher runs.
"""

import gc
import logging
import os
import sys
import threading


def follow_launcher(database_ready: threading.Event) -> None:
    """Standard input is a pipe from the launcher: a byte says go, and its closing says exit."""
    while os.read(0, 1):
        database_ready.set()
    os._exit(0)


def main() -> None:
    name, pool_size = sys.argv[1:]
    database_ready = threading.Event()
    threading.Thread(target=follow_launcher, args=(database_ready,), daemon=True).start()
    logging.basicConfig(format="%(asctime)s %(levelname)s worker: %(message)s")
    # BLAS reads these as it loads. Each task then raises the number to its share of the cores.
    os.environ.update(OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

    gc.disable()  # Collecting during the imports frees nothing and slows the start.
    from worker.tasks import consume

    gc.freeze()
    gc.enable()
    consume(name, int(pool_size), database_ready)


if __name__ == "__main__":
    main()
