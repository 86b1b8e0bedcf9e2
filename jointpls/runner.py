"""A job written as straight-line code, and run as one task or many.

Every task of a job runs the same function from the top. What earlier tasks worked out is looked
up, not redone. On reaching a stage that is worth sharing out, the task stores what it has and
raises HandOn; a task for each piece then runs as far as its piece; and when all are done, another
task gets past that stage.
"""

import json
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jointpls.io.models import Arrays
from jointpls.summary import Progress

# A stage estimated to take less than this runs where it is reached.
WORTH_SHARING_SECONDS = 0.2
# Short enough that other jobs get a turn, and long enough to outweigh a task's own cost.
PIECE_SECONDS = 1.5
MOST_PIECES = 2000
# The members of a run share each pass over the data.
SHORTEST_RUN = 8
# A mapped file stays open, and a job with many studies has thousands of small ones.
MAPPED_FROM_BYTES = 1 << 20
SECONDS_FILE = "seconds.json"


class HandOn(Exception):
    """This task is done, but its job is not. With `sizes`, `stage` is to be fanned out."""

    def __init__(self, stage: str = "", sizes: Sequence[int] = ()) -> None:
        self.stage, self.sizes = stage, sizes


class Work:
    def __init__(
        self,
        folder: Path,
        earlier: Sequence[Path] = (),
        piece: tuple[str, int] | None = None,
        report: Callable[[Progress], None] = lambda _: None,
    ) -> None:
        """`folder` is this task's own, and `earlier` are those of the job's finished tasks."""
        self.folder = folder
        self._earlier, self._piece, self._report = earlier, piece, report
        self._fresh: dict[str, Arrays] = {}
        self._seconds: Counter[str] = Counter()
        self._stored: dict[str, list[Path]] = {}
        for path in (path for each in earlier for path in each.glob("*.npy")):
            self._stored.setdefault(path.name.partition(".")[0], []).append(path)

    def once(self, name: str, compute: Callable[[], Arrays]) -> Arrays:
        """Arrays that are computed by the first task to ask, and read by later ones."""
        if name in self._stored:
            return self._read(name)
        if name not in self._fresh:
            self._fresh[name] = compute()
        return self._fresh[name]

    def gather(
        self, stage: str, sizes: Sequence[int], seconds: float, compute: Callable[[int], Arrays]
    ) -> Iterator[Arrays]:
        """`compute` for each piece of a stage. `sizes` are their shares of its progress.

        Pieces that other tasks stored are read one at a time, and only if they are asked for.
        """
        if self._piece and self._piece[0] == stage:
            with self._timed(stage):
                self._fresh = {f"{stage}{self._piece[1]}": compute(self._piece[1])}
            raise self._handed_on()
        if f"{stage}0" in self._stored:
            return (self._read(f"{stage}{number}") for number in range(len(sizes)))
        if len(sizes) > 1 and seconds > WORTH_SHARING_SECONDS:
            raise self._handed_on(stage, sizes)
        computed = []
        for number in range(len(sizes)):
            self._report(Progress(stage=stage, done=sum(sizes[:number]), total=sum(sizes)))
            with self._timed(stage):
                computed.append(self.once(f"{stage}{number}", partial(compute, number)))
        return iter(computed)

    def gather_numbered(
        self, stage: str, count: int, seconds_each: float, compute: Callable[[range], Arrays]
    ) -> Iterator[Arrays]:
        """`compute` on runs of 0 … count - 1. The runs depend on the cost, never on the workers."""
        seconds = count * seconds_each
        pairs = math.ceil(seconds / PIECE_SECONDS / 2)
        pairs = min(pairs, max(1, count // SHORTEST_RUN // 2), MOST_PIECES // 2)
        pieces = min(2 * pairs, count) if seconds > WORTH_SHARING_SECONDS else 1
        runs = [range(count * n // pieces, count * (n + 1) // pieces) for n in range(pieces)]
        return self.gather(stage, [len(run) for run in runs], seconds, lambda n: compute(runs[n]))

    @contextmanager
    def stage(self, name: str, *, repeated: bool = False) -> Iterator[None]:
        """Show and time a stage. One that every task `repeated` is shown only by the first."""
        if not (repeated and self._earlier):
            self._report(Progress(stage=name, done=0, total=1))
        with self._timed(name):
            yield

    def seconds(self) -> dict[str, float]:
        """By stage, summed over all tasks so far."""
        total = self._seconds.copy()
        for folder in self._earlier:
            total.update(json.loads((folder / SECONDS_FILE).read_text()))
        return {stage: round(seconds, 4) for stage, seconds in total.items()}

    def _read(self, name: str) -> Arrays:
        return {path.stem.partition(".")[2]: _load(path) for path in self._stored[name]}

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._seconds.update({stage: time.perf_counter() - start})

    def _handed_on(self, stage: str = "", sizes: Sequence[int] = ()) -> HandOn:
        for name, arrays in self._fresh.items():
            for key, array in arrays.items():
                with (self.folder / f"{name}.{key}.npy").open("wb") as file:
                    # Given the file itself, NumPy can cut it short on a full disk without an error.
                    np.save(SimpleNamespace(write=file.write), array, allow_pickle=False)
        (self.folder / SECONDS_FILE).write_text(json.dumps(self._seconds))
        return HandOn(stage, sizes)


def _load(path: Path) -> NDArray[Any]:
    large = path.stat().st_size >= MAPPED_FROM_BYTES
    return np.load(path, mmap_mode="r" if large else None).view(np.ndarray)


def nested(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}.{key}": array for key, array in arrays.items()}


def under(prefix: str, arrays: Arrays) -> Arrays:
    """The inverse of `nested`."""
    start = f"{prefix}."
    return {key.removeprefix(start): each for key, each in arrays.items() if key.startswith(start)}
