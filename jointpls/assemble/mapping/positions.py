"""Where features and genes lie, and how two files name their chromosomes."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jointpls.assemble.ids import ABSENT, match_ids, report_rewritten
from jointpls.assemble.ledger import Ledger
from jointpls_engine.linalg.algebra import Indices
from jointpls_engine.transforms.intervals import Intervals

# Any name may stand before a colon. Before another mark it must look like a chromosome's, or
# "GENE_12" would be a position. R turns "1:5" into "X1.5".
POSITION = (
    r"(?i)^(?P<chromosome>[^:]+:|(?:chr[0-9a-z]+|x?\d{1,2}|xy|mt|[xymzw])[-_.])"
    r"(?P<start>\d{1,12})(?:[-_.:](?P<end>\d{1,12}))?(?:[-_.:(\[].*)?$"
)
SYNONYMS = {"M": "MT", "XY": "X", "PAR1": "X", "PAR2": "X"}
PLINK_CODES = {"23": "X", "24": "Y", "25": "X", "26": "MT"}


class Loci(NamedTuple):
    owners: Indices  # the feature or gene that each interval belongs to
    intervals: Intervals
    chromosomes: list[str]  # what the intervals' chromosome numbers stand for

    def renumbered(self, codes: dict[str, str], numbers: dict[str, int]) -> Intervals:
        """With the `codes` spelt out, and numbered as in `numbers`, which new names join."""
        names = [codes.get(name, name) for name in self.chromosomes]
        ours = np.array([numbers.setdefault(name, len(numbers)) for name in names], dtype=np.intp)
        return self.intervals._replace(chromosomes=ours[self.intervals.chromosomes])


def named_loci(regions: pa.Table) -> tuple[pa.Array, Loci]:
    """The distinct names of stored regions, and where each lies."""
    names = _encoded(regions["group"])
    owners = names.indices.to_numpy().astype(np.intp)
    return names.dictionary, _loci(owners, regions["chromosome"], regions["start"], regions["end"])


def loci_from_regions(
    ids: pa.Array, regions: pa.Table, files: tuple[str, str], ledger: Ledger
) -> Loci:
    """The regions that are named as one of the `ids`."""
    names = _encoded(regions["group"])
    match = match_ids(names.dictionary, ids)
    report_rewritten(ledger, match, names.dictionary, ids, files)
    owners = match.places[names.indices.to_numpy()]
    found = regions.select(["chromosome", "start", "end"]).filter(owners != ABSENT)
    return _loci(owners[owners != ABSENT], *found.columns)


def loci_from_ids(ids: pa.Array) -> Loci:
    """The `ids` that spell a position, such as chr1:100-200 or 1:12345:A:G."""
    parts = pc.extract_regex(pc.replace_substring(ids, ",", ""), POSITION)
    owners = np.flatnonzero(parts.is_valid().to_numpy(zero_copy_only=False))
    chromosomes, starts, ends = parts.drop_null().flatten()
    chromosomes = chromosomes.dictionary_encode()
    names = pc.utf8_upper(pc.utf8_slice_codeunits(chromosomes.dictionary, 0, -1))
    names = pc.replace_substring_regex(names, r"^(?:CHR|X(\d))", r"\1")
    names = pc.replace_substring_regex(names, r"^0+(\d)", r"\1")
    starts, ends = (pc.utf8_lpad(text, 1, "0").cast(pa.int64()) for text in (starts, ends))
    return _loci(owners, names.take(chromosomes.indices), starts, pc.max_element_wise(starts, ends))


def plink_codes(coded: Collection[str], named: Collection[str]) -> dict[str, str]:
    """The chromosomes of one file that can only be PLINK's numbers for the other's X, Y or MT.

    None are if either file shows that the species has 23 autosomes or more, as cattle do.
    """

    def highest(names: Collection[str]) -> int:
        return max((int(name) for name in names if name.isdecimal()), default=0)

    if highest(named) > 22 or highest(coded) > 26 or "X" in coded:
        return {}
    return {code: name for code, name in PLINK_CODES.items() if code in coded and name in named}


def _loci(owners: Indices, chromosomes: pa.Array, starts: pa.Array, ends: pa.Array) -> Loci:
    chromosomes = _encoded(chromosomes)
    columns = (np.asarray(each, dtype=np.intp) for each in (chromosomes.indices, starts, ends))
    names = [SYNONYMS.get(name, name) for name in chromosomes.dictionary.to_pylist()]
    return Loci(owners, Intervals(*columns), names)


def _encoded(column: pa.Array | pa.ChunkedArray) -> pa.DictionaryArray:
    """With a dictionary of just the values that occur."""
    text = column.cast(pa.string())
    return (
        text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
    ).dictionary_encode()
