"""A block on its way through the preparation steps: its state, and where a fault lies."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from jointpls.assemble.ledger import Ledger, some
from jointpls.data.dataset import Dataset
from jointpls.notices import InputError, counted, quoted
from jointpls_engine.data.groups import Groups
from jointpls_engine.linalg.algebra import Array, Indices, Mask
from jointpls_engine.transforms import filters, normalisation

Learnt = dict[str, NDArray[Any]]


@dataclass
class Preparing:
    cells: Array  # features by samples
    sample_ids: pa.Array
    given_ids: pa.Array
    filename: str
    ledger: Ledger
    learnt: Learnt
    name: str | None = None  # None in a replay
    groups: Groups | None = None
    lengths: Mapping[str, Dataset] = field(default_factory=dict)
    columns: Indices = field(init=False)
    number: int = field(init=False)  # of the current step, from 1
    title: str = field(init=False)

    def __post_init__(self) -> None:
        self.columns = np.arange(len(self.cells))

    @property
    def feature_ids(self) -> pa.Array:
        return self.given_ids.take(self.columns)

    def learn(self, what: str, compute: Callable[[], ArrayLike]) -> NDArray[Any]:
        """Computed on the training samples, and looked up in a replay."""
        key = f"step{self.number}_{what}"
        if self.name:
            self.learnt[key] = np.array(compute())
        return self.learnt[key]

    def keep(self, choose: Callable[[], Mask]) -> None:
        kept = self.learn("kept", lambda: np.flatnonzero(choose()))
        self.cells, self.columns = filters.compact(self.cells, kept), self.columns[kept]

    def leave_out(self, unwanted: Mask, reason: str) -> None:
        ids = self.feature_ids.filter(unwanted)
        self.ledger.leave_out(self.name, ids, f"of {self.filename} {reason}")

    def locate(self, test: Callable[[Array], Mask]) -> str | None:
        """The first cell that passes `test`, for a message."""
        count, feature, sample = normalisation.find_cells(self.cells, test)
        if not count:
            return None
        return (
            f"{self.filename}, sample {quoted(self.sample_ids[sample].as_py())}, feature "
            f"{quoted(self.feature_ids[feature].as_py())}: the value is "
            f"{self.cells[feature, sample]:.10g}"
            + (" after the earlier steps" if self.number > 1 else "")
            + (f" (one of {count:,} such cells)" if count > 1 else "")
        )

    def refuse_cells(self, test: Callable[[Array], Mask], need: str, remedy: str) -> None:
        if where := self.locate(test):
            raise InputError("step_cannot_apply", f"{where}, but {self.title} {need}. {remedy}")

    def refuse_samples(self, empty: Mask, lack: str) -> None:
        if empty.any():
            raise InputError(
                "empty_sample",
                f"{self.filename} has {lack} for {counted(int(empty.sum()), 'sample')}, so "
                f"{self.title} has nothing to divide by: {some(self.sample_ids.filter(empty))}. "
                "Remove each such sample from the file.",
            )
