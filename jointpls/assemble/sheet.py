"""The sample sheet's columns as numbers: outcomes, covariates and studies."""

import difflib
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from jointpls.assemble.ledger import Ledger
from jointpls.assemble.pairing import Samples
from jointpls.data.dataset import Dataset
from jointpls.io.models import ClassNames
from jointpls.limits import MAX_CLASSES
from jointpls.notices import InputError, examples, quoted
from jointpls_engine.linalg.algebra import Array, Indices, Mask


@dataclass(frozen=True)
class Classes:
    names: list[str]  # sorted, so that the order of the rows cannot matter
    codes: Indices

    @property
    def sizes(self) -> Indices:
        return np.bincount(self.codes)

    def indicators(self) -> Array:
        return 1.0 * (self.codes[:, None] == np.arange(len(self.names)))


class Sheet:
    def __init__(self, source: Dataset, ledger: Ledger) -> None:
        self.filename = source.filename
        self._table = source.sheet
        self._ledger = ledger
        self.ids: pa.Array = self._table["sample"].chunk(0)

    @property
    def columns(self) -> list[str]:
        return self._table.column_names[1:]

    def column_name(self, asked: str) -> str:
        """The sheet's own spelling of a column."""
        names = self.columns
        alike = [name for name in names if name.casefold() == asked.strip().casefold()]
        if asked in names or len(alike) == 1:
            return asked if asked in names else alike[0]
        nearest = alike or difflib.get_close_matches(asked, names, n=1)
        hint = f"Did you mean {quoted(nearest[0])}? " if nearest else ""
        raise InputError(
            "unknown_column",
            f"{self.filename} has no column {quoted(asked)}. {hint}"
            f"Choose from {examples(names, shown=20)}.",
        )

    def rows_of(self, samples: Samples) -> pa.Table:
        """Those of the samples used, in the order and the spelling of the first block."""
        rows = self._table.take(samples.places["samples"][samples.order])
        return rows.set_column(0, "sample", samples.ids.take(samples.order))

    def missing(self, column: str, rows: Indices) -> Mask:
        return self._table[column].take(rows).is_null().to_numpy()

    def holds_numbers(self, column: str, rows: Indices) -> bool:
        """Whether a column is a measurement. Text, or only two values, are classes."""
        cells = self._cells(column, rows)
        values = [_number(cell) for cell in cells if cell is not None]
        numbers = [value for value in values if math.isfinite(value)]
        if len(numbers) == len(values):
            return len(set(numbers)) > 2
        # A few words among many different numbers are not classes, but cells to be mended.
        return len(numbers) > len(values) / 2 and len(set(numbers)) > max(2, len(numbers) // 5)

    def numbers(self, column: str, rows: Indices) -> Array:
        cells = self._cells(column, rows)
        for row, cell in zip(rows, cells, strict=True):
            if cell and not _is_number(cell):
                raise InputError(
                    "not_a_number",
                    f"{self.filename}, sample {quoted(self.ids[row].as_py())}, column "
                    f"{quoted(column)}: {quoted(cell)} is not a number, but this column is a "
                    "measurement. Replace it with a value, or empty the cell.",
                )
        return np.array([_number(cell or "") for cell in cells])

    def classes(self, column: str, rows: Indices, *, most: float = MAX_CLASSES) -> Classes:
        """A column without missing cells. 1 and 1.0 are one class, and so are Case and case."""
        cells = [str(cell) for cell in self._cells(column, rows)]
        counts = Counter(cells)
        numeric = all(map(_is_number, counts))
        spellings: dict[tuple[float, str], list[str]] = defaultdict(list)
        for cell in sorted(counts, key=lambda cell: (-counts[cell], cell)):
            spellings[_key(cell, numeric)].append(cell)
        if len(spellings) > most:
            raise InputError(
                "too_many_classes",
                f"{self.filename}, column {quoted(column)} has {len(spellings):,} different "
                f"values; the limit for classes is {most:,}. Choose another column.",
            )
        classes = [spellings[key] for key in sorted(spellings)]
        for variants in classes:
            if len(variants) > 1:
                self._merge(column, variants, safe=numeric or len(variants[0]) > 2)
        codes = {cell: code for code, variants in enumerate(classes) for cell in variants}
        return Classes([each[0] for each in classes], np.array([codes[cell] for cell in cells]))

    def as_found(self, column: str, rows: Indices) -> tuple[Array, Indices]:
        """Any column, refusing nothing: each cell's number or NaN, and its class or -1."""
        cells = self._table[column].take(rows).combine_chunks().dictionary_encode()
        texts, places = cells.dictionary.to_pylist(), cells.indices.fill_null(-1).to_numpy()
        numeric = all(map(_is_number, texts))
        # As in `classes`, short labels that differ by letter case are different.
        keys = [_key(text, numeric) if numeric or len(text) > 2 else (0, text) for text in texts]
        codes = {key: code for code, key in enumerate(sorted(set(keys)))}
        numbers = [_number(text) if _is_number(text) else math.nan for text in texts]
        return np.array([*numbers, math.nan])[places], np.array([*map(codes.get, keys), -1])[places]

    def class_names(self, columns: Sequence[str], rows: Indices) -> ClassNames:
        return {
            column: None if self.holds_numbers(column, rows) else self.classes(column, rows).names
            for column in columns
        }

    def among(self, column: str, rows: Indices, names: list[str]) -> Classes:
        """A column without missing cells, in classes that are already known."""
        numeric = all(map(_is_number, names))
        codes = {_key(name, numeric): code for code, name in enumerate(names)}
        cells = [str(cell) for cell in self._cells(column, rows)]
        if new := sorted({cell for cell in cells if _key(cell, numeric) not in codes}):
            raise InputError(
                "unknown_class",
                f"{self.filename}, column {quoted(column)} has {examples(new)}, which the model "
                f"was not fitted on. It knows {examples(names, shown=20)}. Remove those samples, "
                "or fit a model without this column.",
            )
        return Classes(names, np.array([codes[_key(cell, numeric)] for cell in cells]))

    def covariates(self, class_names: ClassNames, rows: Indices) -> Array:
        """A column for each measurement, and for each class but the first."""
        parts = [
            self.among(column, rows, names).indicators()[:, 1:]
            if names
            else self.numbers(column, rows)[:, None]
            for column, names in class_names.items()
        ]
        return np.hstack([np.empty((rows.size, 0)), *parts])

    def _merge(self, column: str, variants: list[str], *, safe: bool) -> None:
        found = f"{self.filename}, column {quoted(column)} has {examples(variants)}"
        if not safe:  # AA, Aa and aa are three genotypes
            raise InputError(
                "ambiguous_classes",
                f"{found}, which differ only by letter case. Spell them alike if they are one "
                "class, or give them different names.",
            )
        self._ledger.warn("classes_merged", f"{found}. They were taken as one class.")

    def _cells(self, column: str, rows: Indices) -> list[str | None]:
        return self._table[column].take(rows).to_pylist()


def _key(cell: str, numeric: bool) -> tuple[float, str]:
    """What two spellings of one class share."""
    return (_number(cell), "") if numeric else (0, cell.casefold())


def _number(cell: str) -> float:
    try:
        # Python reads "1_2" as twelve.
        return math.nan if "_" in cell else float(cell)
    except ValueError:
        return math.nan


def _is_number(cell: str) -> bool:
    return math.isfinite(_number(cell))
