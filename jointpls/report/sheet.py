"""The sample sheet's columns as ways of colouring samples."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

MOST_COLUMNS = 100
MOST_CLASSES = 30
FEW_VALUES = 8  # Numbers with no more are classes, such as doses.
OTHERS = "all others"


class Colouring(NamedTuple):
    name: str
    values: NDArray[np.float64]  # numbers, or places in `classes`; NaN where missing
    classes: list[str] | None

    def cells(self) -> pa.Array:
        values = pa.array(self.values, mask=np.isnan(self.values))
        if self.classes is None:
            return values
        return pa.array(self.classes).take(values.cast(pa.int32()))


def colourings(
    sheet: pa.Table, *, first: Sequence[str], classes: Sequence[str], last: Sequence[str]
) -> dict[str, Colouring]:
    """Every column that groups or measures the samples. One that only names them is left out."""
    first, classes, last = (
        [name.strip().casefold() for name in each] for each in (first, classes, last)
    )

    def place(name: str) -> int:
        return first.index(name.casefold()) if name.casefold() in first else len(first)

    def preference(each: Colouring) -> tuple[int, bool, bool]:
        clear = each.classes is not None and len(each.classes) <= FEW_VALUES
        return place(each.name), each.name.casefold() in last, not clear

    columns = sorted(
        zip(sheet.column_names[1:], sheet.columns[1:], strict=True), key=lambda pair: place(pair[0])
    )
    read = (
        _read(name, cells, name.casefold() in classes) for name, cells in columns[:MOST_COLUMNS]
    )
    return {each.name: each for each in sorted(filter(None, read), key=preference)}


def natural_order(text: str) -> list[str]:
    """A key that puts "chr2" before "chr10"."""
    return [
        part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", text.casefold())
    ]


def _read(name: str, cells: pa.ChunkedArray, are_classes: bool) -> Colouring | None:
    distinct = pc.count_distinct(cells).as_py()
    if distinct < 2:
        return None
    try:
        numbers = cells.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        numbers = None
    if numbers is not None and distinct > FEW_VALUES and not are_classes:
        return Colouring(name, np.where(np.isfinite(numbers), numbers, np.nan), None)
    if numbers is None and distinct == len(cells) - cells.null_count and distinct > FEW_VALUES:
        return None

    texts = cells.cast(pa.string()).to_pylist()

    def key(text: str) -> str | float:
        """As in the fit, 1 and 1.0 are one class, and so are Case and case, but not Aa and AA."""
        return float(text) if numbers is not None else text.casefold() if len(text) > 2 else text

    counts, spelling = Counter(filter(None, texts)), dict[str | float, str]()
    for text, _ in counts.most_common():
        spelling.setdefault(key(text), text)
    names = list(spelling.values())[:MOST_CLASSES]
    names.sort(key=float if numbers is not None else natural_order)
    places = {key(text): place for place, text in enumerate(names)}
    codes = {text: places.get(key(text), len(names)) for text in counts}
    values = np.array([codes.get(text, np.nan) for text in texts], dtype=float)
    return Colouring(name, values, names + [OTHERS] * (len(spelling) > MOST_CLASSES))
