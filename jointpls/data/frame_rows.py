"""The rows of blocks and sheets in memory, and how those without ids pair."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from jointpls.data.frame_files import (
    MatrixFile,
    TableFile,
    matrix_file,
    refusal,
    texts,
)
from jointpls.notices import counted

SHEET = "samples"  # Every other place that has rows of samples is a block's.
# From version 3, pandas copies only on writing, and warns of this argument.
_NO_COPY = {"copy": False} if pd.__version__.startswith("2.") else {}
NO_INDEX = "jointpls_no_index"  # Marks a frame whose rows only the conversion has numbered.
Options = dict[str, Any]


@dataclass
class FrameRows:
    """A block or a sheet. Its rows have ids, or only numbers, or as an array's do, neither."""

    place: str
    data: Any  # a frame without its ids, or an AnnData's values
    columns: pd.Index
    options: Options  # how its file is to be read
    ids: list[str] | None = None
    heading: str = "id"
    numbers: pd.Index | None = None  # an unnamed index of integers

    @property
    def lacks_index(self) -> bool:
        return isinstance(self.data, pd.DataFrame) and bool(self.data.attrs.get(NO_INDEX))

    @property
    def sample_ids(self) -> list[str] | None:
        is_turned = self.options.get("samples_in") == "columns"
        return texts(self.columns) if self.ids is not None and is_turned else self.ids

    @property
    def feature_ids(self) -> list[list[str]]:
        """Those of each side that may hold the features."""
        sides = {"rows": texts(self.columns), "columns": self.ids or []}
        return [ids for side, ids in sides.items() if self.options.get("samples_in", side) == side]

    def is_among(self, ids: pd.Index) -> bool:
        """Whether these name all its samples, whichever side those are on."""
        return any(set(side) <= set(ids) for side in (self.ids or [], texts(self.columns)))

    def file(self) -> TableFile | MatrixFile:
        assert self.ids is not None
        names, heading = texts(self.columns), self.heading
        if not isinstance(self.data, pd.DataFrame):
            return MatrixFile(self.data, self.ids, names, heading, self.options)
        frame, options = self.data.set_axis(names, axis=1, **_NO_COPY), self.options
        while heading in names:
            heading += "_"
        options = {"id_column": heading} | options
        if self.place != SHEET:
            return matrix_file(heading, self.ids, frame, options)
        columns = (_classes_kept(cells) for _, cells in frame.items())
        return TableFile([heading, *names], [pa.array(self.ids, pa.string()), *columns], options)


def pair_rows(held: list[FrameRows], places: list[str]) -> None:
    """Give ids to all that have none. `places` include those of files, whose ids are not known."""
    files = [place for place in places if place not in {each.place for each in held}]
    labelled = [each for each in held if each.ids is not None]
    for each in held:
        if each.ids is None and each.numbers is not None:
            _by_index(each, labelled, files)
    lenders = [each for each in held if each.ids is not None]
    for each in held:
        if each.ids is None:
            _by_position(each, lenders, files)
            lenders = lenders or [each]


def _by_index(own: FrameRows, labelled: list[FrameRows], files: list[str]) -> None:
    """Its numbers are the ids, unless they lead to the rows of a frame with ids in a column."""
    assert own.numbers is not None
    numbers, known = texts(own.numbers), {i for each in labelled for i in each.ids or ()}
    names = [name for name in own.columns if isinstance(name, str) and not name.isdecimal()]
    if own.place != SHEET and known.intersection(names):
        own.ids, own.options["samples_in"] = numbers, "columns"
        return
    if own.lacks_index:
        return
    # Rows are counted from 0, and samples hardly ever.
    is_unclear = bool(labelled or files) and "0" in numbers
    for other in labelled:
        if other.numbers is None or not other.numbers.is_unique or other.sample_ids != other.ids:
            continue
        if other.lacks_index and not own.numbers.is_monotonic_increasing:
            continue
        if ((rows := other.numbers.get_indexer(own.numbers)) >= 0).all():
            ids = np.array(other.ids, object)[rows].tolist()
            if len(rows) == len(other.numbers) or ids == numbers or known.isdisjoint(numbers):
                _name_samples(own, ids)
                return
            is_unclear = True
    if is_unclear:
        others = " and ".join([*(each.place for each in labelled), *files])
        raise refusal(
            own.place,
            f"has no sample ids to pair with those of {others}: its index only numbers its rows, "
            "and no column has a distinct id for each. Make the ids its index, with set_index or "
            'set_axis. If those numbers are the ids, say so with rename_axis("sample").',
        )
    _name_samples(own, numbers)


def _by_position(own: FrameRows, lenders: list[FrameRows], files: list[str]) -> None:
    count = len(own.data)
    orders = [each.sample_ids for each in lenders] or [list(map(str, range(count)))]
    if files or any(order != orders[0] for order in orders):
        others = " and ".join(files or [each.place for each in lenders])
        why = "a file is not paired by position" if files else "they differ in their samples' order"
        raise refusal(
            own.place,
            f"has no sample ids, and cannot be paired with {others}: {why}. "
            f"Give it as pandas.DataFrame({own.place}, index=ids).",
        )
    if count != len(ids := orders[0] or []):
        other = lenders[0].place
        raise refusal(
            own.place,
            f"has no sample ids, so it is paired by position, but it has {counted(count, 'row')} "
            f"and {other} has {len(ids):,}. Give both the same samples, in their rows.",
        )
    _name_samples(own, ids)
    for lender in lenders:
        if lender.place != SHEET:
            lender.options.setdefault("samples_in", "rows")


def _name_samples(own: FrameRows, ids: list[str]) -> None:
    # Under another heading, numbers would be doubted as they are in a file.
    own.ids, own.heading = ids, "sample"
    if own.place != SHEET:
        own.options["samples_in"] = "rows"


def _classes_kept(cells: pd.Series) -> pd.Series:
    """In a file, more than two numbers are a measurement. So such categories get a prefix."""
    if not isinstance(cells.dtype, pd.CategoricalDtype):
        return cells
    categories = cells.cat.categories
    if len(categories) <= 2 or not are_numbers(categories.to_series()):
        return cells
    prefix = str(cells.name) if str(cells.name)[:1].isalpha() else "class"
    return cells.cat.rename_categories([f"{prefix}_{each}" for each in texts(categories)])


def are_numbers(cells: pd.Series) -> bool:
    """Also if they are held as text, unless it is text such as 007."""
    if pd.api.types.is_numeric_dtype(cells):
        return True
    given = pd.Series(list(filter(None, texts(cells))), dtype=object)
    return bool(pd.to_numeric(given, errors="coerce").notna().all()) and not any(
        each[0] == "0" and each[1:2].isdigit() for each in given
    )
