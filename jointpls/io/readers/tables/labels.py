"""Class labels and group names, where two spellings would make two classes."""

import re
import unicodedata

import pyarrow as pa
import pyarrow.compute as pc

from jointpls.io.csv_export import text_bytes
from jointpls.io.readers.report import Report
from jointpls.notices import quoted


def composed(labels: pa.Array) -> pa.Array:
    """An accented letter as one character, however it was stored (Unicode NFC)."""
    if text_bytes(labels).isascii():
        return labels
    encoded = labels.dictionary_encode()
    names = [unicodedata.normalize("NFC", name) for name in encoded.dictionary.to_pylist()]
    return pa.array(names, pa.string()).take(encoded.indices)


def warn_of_similar_labels(labels: pa.Array, column: str, report: Report) -> None:
    """`Control` beside `control` is usually a slip, but `Aa` beside `aa` is not: only warn."""
    seen: dict[str, str] = {}
    for label in pc.unique(labels.drop_null()).to_pylist():
        key = re.sub(r"\s+", " ", unicodedata.normalize("NFKC", label)).casefold().rstrip(".")
        if seen.setdefault(key, label) != label:
            report.warn(
                "similar_labels",
                f"{quoted(seen[key])} and {quoted(label)} differ only in case, spacing or a full "
                "stop, and count as different. Spell them alike if they are the same.",
                f"column {quoted(column)}",
            )
            return
