"""The runner that shares an analysis out among the workers, as tasks.

Every task of a job runs the analysis from the top, and looks up what earlier tasks computed. On
reaching a stage that is worth sharing, it stores what it has and is suspended. A task for each
piece then runs as far as its piece, and when all are done, another gets past that stage.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from jointpls.runner import Runner, Value
from jointpls.summary import Progress
from jointpls_worker.parts import SUFFIX, load_part, save_part

SECONDS_FILE = "seconds"


class Suspended(Exception):
    """This task is done, but its job is not. With `sizes`, `stage` is to be fanned out."""

    def __init__(self, stage: str = "", sizes: Sequence[int] = ()) -> None:
        self.stage, self.sizes = stage, sizes


class QueueRunner(Runner):
    """`folder` is this task's own, and `earlier` are those of the job's finished tasks.

    `piece` is the stage and number of the piece that this task is for, if it is for one.
    """

    def __init__(
        self,
        folder: Path,
        earlier: Sequence[Path] = (),
        piece: tuple[str, int] | None = None,
        report: Callable[[Progress], None] | None = None,
    ) -> None:
        super().__init__(report=report)
        self._folder, self._earlier, self._piece = folder, earlier, piece
        self._stored = {path.stem: path for each in earlier for path in each.glob(f"*{SUFFIX}")}

    def once(self, name: str, compute: Callable[[], Value]) -> Value:
        if name in self._stored:
            return load_part(self._stored[name])
        return super().once(name, compute)

    def map(
        self, stage: str, sizes: Sequence[int], seconds: float, compute: Callable[[int], Value]
    ) -> Iterator[Value]:
        if self._piece and self._piece[0] == stage:
            with self._timed(stage):
                self._computed = {f"{stage}{self._piece[1]}": compute(self._piece[1])}
            raise self._suspended()
        if f"{stage}0" in self._stored:
            return (load_part(self._stored[f"{stage}{number}"]) for number in range(len(sizes)))
        return super().map(stage, sizes, seconds, compute)

    def seconds(self) -> dict[str, float]:
        total = Counter(super().seconds())
        for folder in self._earlier:
            total.update(json.loads((folder / SECONDS_FILE).read_text()))
        return {stage: round(seconds, 4) for stage, seconds in total.items()}

    @property
    def _is_resumed(self) -> bool:
        return bool(self._earlier)

    def _shared(
        self, stage: str, sizes: Sequence[int], compute: Callable[[int], Value]
    ) -> Iterator[Value]:
        raise self._suspended(stage, sizes)

    def _suspended(self, stage: str = "", sizes: Sequence[int] = ()) -> Suspended:
        for name, value in self._computed.items():
            save_part(self._folder / f"{name}{SUFFIX}", value)
        (self._folder / SECONDS_FILE).write_text(json.dumps(self._seconds))
        return Suspended(stage, sizes)
