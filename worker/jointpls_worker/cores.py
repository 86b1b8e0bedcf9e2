"""Sharing the cores between tasks. BLAS with more threads than cores is several times slower."""

from threadpoolctl import ThreadpoolController

from jointpls.machine import available_cores
from jointpls.request.memory import PROCESS_BYTES

# The number of threads can change the last bits of a result. A small job gains little from more
# than one, so it always has one, and gives the same bytes however busy the service is.
SMALL_JOB_BYTES = PROCESS_BYTES + 10_000_000


def fair_share(cores: int, pool_size: int, *, queued: int, running: int) -> int:
    """Threads for one task, leaving room for queued tasks that an idle worker is about to take."""
    at_once = max(1, running, min(running + queued, pool_size))
    return max(1, cores // at_once)


class Cores:
    """This process's BLAS threads. Create it after NumPy has been imported."""

    def __init__(self, pool_size: int) -> None:
        self._pool_size = pool_size
        self._cores = available_cores()
        self._blas = ThreadpoolController().select(user_api="blas")
        self._wanted = 1
        self._applied = 0
        self._usable = 1

    def begin(self, memory_bytes: int, *, queued: int, running: int) -> None:
        """Set up for a task, given its job's estimate of memory: 0 for reading a dataset."""
        self._usable = 1 if 0 < memory_bytes < SMALL_JOB_BYTES else self._cores
        self.plan(queued=queued, running=running)
        self.apply()

    def plan(self, *, queued: int, running: int) -> None:
        self._wanted = fair_share(self._usable, self._pool_size, queued=queued, running=running)

    def apply(self) -> None:
        """Only for the thread that computes: BLAS cannot be resized in the middle of a call."""
        if self._applied != self._wanted:
            self._applied = self._wanted
            self._blas.limit(limits=self._applied)
