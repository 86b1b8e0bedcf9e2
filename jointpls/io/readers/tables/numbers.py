"""Cells as numbers, with a decimal point or a decimal comma."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from jointpls.io.csv_export import text_buffers, text_bytes
from jointpls.io.readers.report import Report
from jointpls.io.readers.text.cells import Mask
from jointpls.notices import InputError, quoted

MISSING = (
    *("", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "null", "."),
    *("[not available]", "[not applicable]", "[not evaluated]", "[unknown]"),  # TCGA's
    *("[discrepancy]", "[not reported]", "[not submitted]", "[completed]", "[pending]"),
)

_MINUS = "\u2212\u2013"
_SPACERS = " '\u00a0\u2009\u202f\u2019"
_SIGN = f"[-+{_MINUS}]?"
_EXPONENT = rf"([eE]{_SIGN}\d+)?"
_NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|(?i:inf|infinity))$"
_GROUPED = (
    rf"^[-+]?[1-9]\d{{0,2}}(([{_SPACERS}]\d{{3}})+(\.\d+)?|(,\d{{3}})+\.\d+|(,\d{{3}}){{2,}})$"
)
_IN_EITHER_STYLE = rf"^{_SIGN}[.,]?\d[\d.,{_SPACERS}]*{_EXPONENT}$"
# "1,234" is a fraction in one country and over a thousand in the next.
_DOUBTFUL = rf"^{_SIGN}[1-9]\d{{0,2}}[.,]\d{{3}}$"
_CELLS_SAMPLED = 10_000
_SWAP_MARKS = bytes.maketrans(b".,", b",.")
_resembles_number = re.compile(_IN_EITHER_STYLE).match


def resembles_number(cell: str) -> bool:
    return bool(_resembles_number(cell))


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def matching(cells: pa.Array, pattern: str) -> Mask:
    return pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False)


def are_missing(cells: pa.Array, *more_spellings: str) -> Mask:
    found = pc.is_in(pc.ascii_lower(cells), pa.array([*MISSING, *more_spellings]))
    return found.to_numpy(zero_copy_only=False)


def resemble_numbers(cells: pa.Array) -> Mask:
    return matching(cells, f"{_IN_EITHER_STYLE}|{_NUMBER}")


def are_simple_fractions(cells: pa.Array) -> Mask:
    """`1.5` or `1,5`, whichever mark the file uses."""
    return matching(cells, rf"^{_SIGN}\d*[.,]\d+{_EXPONENT}$")


def whole_numbers(cells: pa.Array) -> NDArray[np.float64]:
    """NaN for anything else. Where no fraction can be meant, `1.234` is over a thousand."""
    if not pc.all(pc.ascii_is_decimal(cells)).as_py():
        is_grouped = matching(cells, rf"^\d{{1,3}}([.,{_SPACERS}]\d{{3}})+$")
        ungrouped = pc.replace_substring_regex(cells, r"\D", "")
        cells = pc.if_else(is_grouped, ungrouped, pc.replace_substring(cells, ",", "."))
        cells = nulled(cells, matching(cells, _NUMBER))
    values = _to_floats(cells)
    return np.where((values == np.floor(values)) & (np.abs(values) < 2**53), values, np.nan)


def nulled(cells: pa.Array, valid: Mask) -> pa.StringArray:
    """The cells, null where not `valid`, without a copy of the text."""
    return _from_buffers(*text_buffers(cells), pa.py_buffer(np.packbits(valid, bitorder="little")))


@dataclass
class NumberReader:
    """Reads one file's numbers. The first batch with a decimal mark fixes it for the rest."""

    separator: bytes
    report: Report
    mark: str | None = None

    def read(
        self, cells: pa.Array, wanted: Mask, likely_text: Mask, place: Callable[[int], str]
    ) -> tuple[NDArray[np.float64], Mask]:
        """The `wanted` cells' values (else NaN), and which are neither numbers nor missing."""
        offsets, data = text_buffers(cells)
        if not data.size:
            return np.full(len(cells), np.nan), np.zeros(len(cells), np.bool_)
        last_bytes = data.take(offsets[1:] - 1, mode="clip")
        quick = (last_bytes - ord("0") < 10) & (offsets[1:] > offsets[:-1]) & wanted & ~likely_text
        self.settle(cells, quick, place)
        try:
            values = _to_floats(nulled(self._with_points(cells), quick))
        except pa.ArrowInvalid:
            values, quick = np.full(len(cells), np.nan), np.zeros_like(quick)
        odd = np.flatnonzero(wanted & ~quick)
        odd = odd[~are_missing(cells.take(odd), "none")]
        is_text = np.zeros(len(cells), np.bool_)
        if odd.size:
            values[odd] = _to_floats(self.normalise(cells.take(odd)))
            is_text[odd] = np.isnan(values[odd])
        return values, is_text

    def not_a_number(self, cell: str, place: str) -> InputError:
        if resemble_numbers(pa.array([cell]))[0]:
            return self.report.error(
                "ambiguous_number",
                f"{quoted(cell)} is not written like the file's other numbers. Use one decimal "
                "mark throughout, and no thousands separators.",
                place,
            )
        return self.report.error(
            "not_a_number",
            f"{quoted(cell)} is not a number. Replace it with a measured or imputed value, leave "
            "the cell empty if it is missing, or remove its row or column.",
            place,
        )

    def normalise(self, cells: pa.Array) -> pa.StringArray:
        """Each number as `float` reads it; null for anything else."""
        cells = pc.replace_substring_regex(self._with_points(cells), f"[{_MINUS}]", "-")
        if (is_grouped := matching(cells, _GROUPED)).any():
            ungrouped = pc.replace_substring_regex(cells, f"[,{_SPACERS}]", "")
            cells = pc.if_else(is_grouped, ungrouped, cells)
        return nulled(cells, matching(cells, _NUMBER))

    def settle(self, cells: pa.Array, among: Mask, place: Callable[[int], str]) -> None:
        """Fix the decimal mark from the cells, if it is still open and they show one."""
        if self.mark or not _has_marks(cells) or not _has_marks(candidates := cells.filter(among)):
            return
        for sample in (candidates[:_CELLS_SAMPLED], candidates):
            doubtful = matching(sample, _DOUBTFUL)
            clear = sample.filter(~doubtful)
            points, commas = _count_evidence(clear, ".", ","), _count_evidence(clear, ",", ".")
            if points or commas:
                self.mark = "." if points >= commas else ","
                return
        if self.separator == b";" and _has_decimal_commas(cells.filter(~among)):
            self.mark = ","  # The annotation shows it, so a point separates thousands.
        elif doubtful.any():
            index = int(np.flatnonzero(among)[doubtful.argmax()])
            beside_whole = bool(matching(clear, rf"^{_SIGN}\d{{1,3}}$").any())
            self._settle_doubt(cells[index].as_py(), place(index), beside_whole=beside_whole)

    def _settle_doubt(self, example: str, place: str, *, beside_whole: bool) -> None:
        """Every number with a mark has three digits after it. Counts would have small ones too."""
        self.mark = "," if "," in example else "."
        if self.mark == "." and (self.separator == b"," or not beside_whole):
            return
        if self.mark == ",":
            refuse = beside_whole or self.separator == b","
        else:
            refuse = self.separator == b";"
        doubt = f"{quoted(example)} could have a decimal mark or a thousands separator."
        remedy = "Save the file with decimal points, without thousands separators, as plain CSV."
        if refuse:
            raise self.report.error("ambiguous_number", f"{doubt} {remedy}", place)
        self.report.warn(
            "decimal_mark_guessed",
            f"{doubt} It was read as a decimal mark. If that is wrong: {remedy}",
            place,
        )

    def _with_points(self, cells: pa.Array) -> pa.StringArray:
        if self.mark != ",":
            return cells
        offsets, _ = text_buffers(cells)
        swapped = np.frombuffer(text_bytes(cells).translate(_SWAP_MARKS), np.uint8)
        return _from_buffers(offsets - offsets[0], swapped)


def _has_marks(cells: pa.Array) -> bool:
    content = text_bytes(cells)
    return b"." in content or b"," in content


def _has_decimal_commas(cells: pa.Array) -> bool:
    clear = cells.filter(~matching(cells, _DOUBTFUL))
    return _count_evidence(clear, ",", ".") > _count_evidence(clear, ".", ",")


def _count_evidence(cells: pa.Array, mark: str, other: str) -> int:
    """Cells that are numbers only if `mark` is the decimal mark."""
    if not _has_marks(cells):
        return 0
    thousands = rf"[{other}{_SPACERS}]\d{{3}}"
    fraction = rf"\d*({thousands})*[{mark}]\d+{_EXPONENT}"
    return int(matching(cells, rf"^{_SIGN}({fraction}|\d{{1,3}}([{other}]\d{{3}}){{2,}})$").sum())


def _to_floats(cells: pa.Array) -> NDArray[np.float64]:
    return cells.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)


def _from_buffers(
    offsets: NDArray[np.int32], data: NDArray[np.uint8], validity: pa.Buffer | None = None
) -> pa.StringArray:
    buffers = pa.py_buffer(offsets), pa.py_buffer(data)
    return pa.StringArray.from_buffers(len(offsets) - 1, *buffers, validity)
