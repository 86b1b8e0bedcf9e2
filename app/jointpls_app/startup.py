"""What the service's own processes do before they import anything heavy."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class _WithoutPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("The service does not load pandas.", name=name)


def keep_pandas_out() -> None:
    """Arrow imports pandas at its first array, which takes longer than most jobs.

    It is installed only for the reader of R's files, which has a process of its own.
    """
    sys.meta_path.insert(0, _WithoutPandas())


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Modules last as long as the process, so the garbage collector need never look at them."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
