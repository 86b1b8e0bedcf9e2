"""One worker process, as `jointpls serve` and `jointpls worker` start it.

Arguments: its name, and how many workers its launcher runs.
"""

import gc
import logging
import os
import sys
import threading


def exit_with_launcher() -> None:
    """Standard input is a pipe from the launcher, which closes however the launcher ends."""
    os.read(0, 1)
    os._exit(0)


def main() -> None:
    name, pool_size = sys.argv[1:]
    threading.Thread(target=exit_with_launcher, daemon=True).start()
    logging.basicConfig(format="%(asctime)s %(levelname)s worker: %(message)s")
    # BLAS reads these as it loads. Each task then raises the number to its share of the cores.
    os.environ.update(OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

    gc.disable()  # Collecting during the imports frees nothing and slows the start.
    from worker.tasks import consume

    gc.freeze()
    gc.enable()
    consume(name, int(pool_size))


if __name__ == "__main__":
    main()
