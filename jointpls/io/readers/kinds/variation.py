"""Features that never vary, noticed while the values stream past."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from jointpls.io.readers.report import Report
from jointpls.io.readers.text.cells import Mask
from jointpls.request.datasets import Orientation


class Variation:
    """The least and the greatest value of each feature, if it is known where the features are."""

    def __init__(self, samples_in: Orientation | None) -> None:
        self.samples_in = samples_in
        self._lows: list[NDArray[np.float64]] = []
        self._highs: list[NDArray[np.float64]] = []

    def add(self, rows: NDArray[np.float64]) -> None:
        if not self.samples_in or not rows.size:
            return
        for extremes, extreme in ((self._lows, np.fmin), (self._highs, np.fmax)):
            found = extreme.reduce(rows, axis=0 if self.samples_in == "rows" else 1)
            if self.samples_in == "rows" and extremes:
                found = extreme(found, extremes.pop())
            extremes.append(found)

    def warn(
        self, row_ids: pa.Array, column_ids: pa.Array, report: Report, kept: Mask | None = None
    ) -> None:
        """`kept` marks the columns that have `column_ids`, if not all do."""
        by_row = self.samples_in == "rows"
        samples, features = (row_ids, column_ids) if by_row else (column_ids, row_ids)
        if not self._lows or len(samples) < 2:
            return
        is_constant = ~(np.concatenate(self._lows) < np.concatenate(self._highs))
        report.warn_of(
            "constant_features",
            "features that do not vary were kept, but cannot be scaled or selected",
            features.filter(is_constant[kept] if by_row and kept is not None else is_constant),
        )
