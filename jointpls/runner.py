"""Who computes the parts of an analysis, which is itself straight-line code.

An analysis may be run from the top several times, by a runner that remembers what earlier runs
computed. So code before a `map` must be deterministic, and either cheap or inside `once`.
"""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, TypeVar

from jointpls.summary import Progress

# Arrays, Arrow arrays and plain values; or lists, tuples, dicts and our own records of these.
Value = TypeVar("Value")

# A stage estimated to take less than this runs where it is reached.
WORTH_SHARING_SECONDS = 0.2
# Short enough that other jobs get a turn, and long enough to outweigh a piece's own cost.
PIECE_SECONDS = 1.5
MOST_PIECES = 2000
# The members of a run share each pass over the data.
SHORTEST_RUN = 8


class Runner:
    """Computes everything on this machine, with the pieces of a stage on up to so many `cores`.

    `report` is told of the progress, and may raise to stop the analysis.
    """

    def __init__(self, cores: int = 1, report: Callable[[Progress], None] | None = None) -> None:
        self._cores, self._report = cores, report or (lambda _: None)
        self._computed: dict[str, Any] = {}
        self._seconds: Counter[str] = Counter()

    def once(self, name: str, compute: Callable[[], Value]) -> Value:
        """What `compute` gave when this `name` was first asked for."""
        if name not in self._computed:
            self._computed[name] = compute()
        return self._computed[name]

    def map(
        self, stage: str, sizes: Sequence[int], seconds: float, compute: Callable[[int], Value]
    ) -> Iterator[Value]:
        """`compute` for each piece of a stage, in order. `sizes` are their shares of its progress.

        `seconds` estimates all of them on one core. Pieces may be computed, and so raise, only as
        they are asked for.
        """
        if len(sizes) > 1 and seconds > WORTH_SHARING_SECONDS:
            return self._shared(stage, sizes, compute)
        computed = []
        for number in range(len(sizes)):
            self._report(Progress(stage=stage, done=sum(sizes[:number]), total=sum(sizes)))
            with self._timed(stage):
                computed.append(self.once(f"{stage}{number}", partial(compute, number)))
        return iter(computed)

    def map_runs(
        self, stage: str, count: int, seconds_each: float, compute: Callable[[range], Value]
    ) -> Iterator[Value]:
        """`map` over runs of 0 … count - 1. The runs depend on the cost, never on the cores."""
        seconds = count * seconds_each
        pairs = math.ceil(seconds / PIECE_SECONDS / 2)
        pairs = min(pairs, max(1, count // SHORTEST_RUN // 2), MOST_PIECES // 2)
        pieces = min(2 * pairs, count) if seconds > WORTH_SHARING_SECONDS else 1
        runs = [range(count * n // pieces, count * (n + 1) // pieces) for n in range(pieces)]
        return self.map(stage, [len(run) for run in runs], seconds, lambda n: compute(runs[n]))

    @contextmanager
    def stage(self, name: str, *, repeated: bool = False) -> Iterator[None]:
        """Show and time a stage. One that is `repeated` by every run is shown only by the first."""
        if not (repeated and self._is_resumed):
            self._report(Progress(stage=name, done=0, total=1))
        with self._timed(name):
            yield

    def seconds(self) -> dict[str, float]:
        """By stage, summed over all that computed it."""
        return {stage: round(seconds, 4) for stage, seconds in self._seconds.items()}

    @property
    def _is_resumed(self) -> bool:
        return False

    def _shared(
        self, stage: str, sizes: Sequence[int], compute: Callable[[int], Value]
    ) -> Iterator[Value]:
        from jointpls.pool import in_parallel

        done, total = 0, sum(sizes)
        self._report(Progress(stage=stage, done=done, total=total))
        with closing(in_parallel(compute, len(sizes), self._cores)) as pieces:
            for size, (value, seconds) in zip(sizes, pieces, strict=True):
                self._seconds.update({stage: seconds})
                self._report(Progress(stage=stage, done=(done := done + size), total=total))
                yield value

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._seconds.update({stage: time.perf_counter() - start})
