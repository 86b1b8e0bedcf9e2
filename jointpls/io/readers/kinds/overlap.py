"""Reading the next batch of a file on one core while another works on this one."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from operator import call
from typing import TypeVar

from jointpls_engine.linalg.passes import each, on_all_cores

Batch = TypeVar("Batch")


@on_all_cores()
def consume(batches: Iterator[Batch], use: Callable[[Batch], None]) -> None:
    """Like a loop over `batches`, and it fails with the error that the loop would meet first."""
    waiting: list[Batch | Exception] = []

    def fetch() -> None:
        try:
            waiting.extend(islice(batches, 1))
        except Exception as error:
            waiting.append(error)

    # The first batch settles how the file is read, and its warnings come before any of the next.
    for first in islice(batches, 1):
        use(first)
    fetch()
    while waiting:
        if isinstance(batch := waiting.pop(), Exception):
            raise batch
        tasks: list[Callable[[], None]] = [partial(use, batch), fetch]
        each(call, tasks)
