"""Which side of each matrix holds the samples."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Self, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jointpls.assemble.ids import match_ids
from jointpls.assemble.ledger import Ledger, some
from jointpls.data.dataset import Dataset, Matrix
from jointpls.io.readers.tables.ids import is_numbering
from jointpls.io.readers.tables.names import names_row_numbers
from jointpls.notices import InputError, quoted
from jointpls.request.analyses import BlockRequest
from jointpls.request.datasets import Orientation
from jointpls_engine.linalg.algebra import Array, Indices
from jointpls_engine.linalg.passes import chunks, each, on_all_cores

COPIED_CELLS = 1 << 21
# Two matrices can share both kinds of id, such as samples and a few gene names. The samples are
# evident when this share of them is common and no other pairing of sides comes near.
MOST, FEW = 0.5, 0.25
NEARLY_ALL = 0.9
# Fewer samples than this in a matrix that is taller than wide are no cause for doubt.
ORDINARY_COHORT = 500
FEATURE_HEADING = re.compile(r"gene|symbol|feature|cpg|protein|transcript|ensembl|id_ref", re.I)
SAMPLE_HEADING = re.compile(r"sample|subject|patient|individual|participant|iid", re.I)
PEAK_HEADING = re.compile(r"peak|compound|metabolite|alignment|otu|asv|probe|^row.?id", re.I)
UNNAMED_HEADING = re.compile(r"|X|\.\.\.1|Unnamed: 0")
PLINK_HEADINGS = ("SNP", "variant")  # of a .traw, and of the other genotypes


class NoSharedIdError(InputError):
    """Two files have no id in common, which a third may make up for."""


@dataclass(frozen=True)
class Oriented:
    """A matrix, read one way round."""

    source: Dataset
    stored: Matrix
    samples_in: Orientation
    kept: Indices | None = None  # the features in use, if not all are

    @property
    def sample_ids(self) -> pa.Array:
        return self.stored.row_ids if self.samples_in == "rows" else self.stored.column_ids

    @property
    def feature_ids(self) -> pa.Array:
        ids = self.stored.column_ids if self.samples_in == "rows" else self.stored.row_ids
        return ids if self.kept is None else ids.take(self.kept)

    def with_sample_ids(self, ids: pa.Array) -> Self:
        side = "row_ids" if self.samples_in == "rows" else "column_ids"
        return replace(self, stored=replace(self.stored, **{side: ids}))

    def values(self) -> Array:
        """Samples x features, newly mapped: its memory is given back when it is dropped."""
        if self.kept is not None:
            return self.copied(np.arange(len(self.sample_ids)), np.arange(self.kept.size))
        return self._mapped()

    def _mapped(self) -> Array:
        values = self.stored.read()
        return values if self.samples_in == "rows" else values.T

    @on_all_cores()
    def copied(self, rows: Indices, columns: Indices) -> Array:
        """Some samples x features, each feature contiguous."""
        by_feature = np.empty((columns.size, rows.size))
        columns = columns if self.kept is None else self.kept[columns]
        in_order = np.array_equal(columns, np.arange(columns.size))

        def copy(part: slice) -> None:
            # Mapped anew for each part, so that the file and its copy are never both in memory.
            stored = self._mapped().T
            features = stored[part if in_order else columns[part]]
            np.take(features, rows, axis=1, out=by_feature[part], mode="clip")

        each(copy, chunks(columns.size, len(self.sample_ids), COPIED_CELLS))
        return by_feature.T


def orient(
    blocks: Mapping[str, BlockRequest], sheet: Dataset | None, ledger: Ledger
) -> dict[str, Oriented]:
    """Settle each matrix by the ids it shares with the sample sheet or, without one, the other."""
    ways = [open_ways(block) for block in blocks.values()]
    if sheet:
        settled = [by_sheet(each, sheet) for each in ways]
    else:
        settled = list(by_each_other(*ways)) if ways[1:] else [_alone(ways[0], ledger)]
    return dict(zip(blocks, settled, strict=True))


def orient_by_features(block: BlockRequest, known: pa.Array) -> Oriented:
    """Settle a matrix by the features that a model knows."""
    ways = open_ways(block)
    winner = _evident([(way.feature_ids, known) for way in ways])
    if winner is None:
        raise InputError(
            "no_common_features",
            f"{block.data.filename} has none of the model's features, such as {some(known)}. "
            f"{sides_in_words(ways)} Name the features as in the data that were fitted.",
        )
    if winner < 0:
        raise doubt(ways, "Both its row and its column ids are features of the model.")
    return ways[winner]


def _alone(ways: list[Oriented], ledger: Ledger) -> Oriented:
    """With no ids to compare, only the heading of the row ids can tell."""
    corner = ways[0].stored.corner
    if len(ways) == 1 or FEATURE_HEADING.search(corner):
        return ways[-1]
    if not SAMPLE_HEADING.search(corner):
        raise doubt(ways, "There is no other file to compare its ids with.")
    # Some tables use such a heading for the row of sample names.
    ledger.warn(
        "orientation_guessed",
        f"The rows of {ways[0].source.filename} were taken for samples, as they are headed "
        f"{quoted(corner)}: {some(ways[0].sample_ids)}. If not, set samples_in=columns.",
    )
    return ways[0]


def open_ways(block: BlockRequest) -> list[Oriented]:
    """The readings that the file and the block's maps leave open."""
    source, stored = block.data, block.data.matrix
    assert stored
    sides = [stored.samples_in] if stored.samples_in else get_args(Orientation)
    ways = [Oriented(source, stored, side) for side in sides]
    mapping = next(iter(block.groups), block.genes)
    if mapping and mapping.spec.kind != "regions" and len(ways) > 1:
        mapped = mapping.pairs["feature"].chunk(0).dictionary
        # Only the short side is looked up in the map: hashing the long one would cost more.
        short, long = sorted(ways, key=lambda way: len(way.sample_ids))
        if not pc.any(pc.is_in(mapped, short.sample_ids)).as_py():
            return [short] if pc.any(pc.is_in(mapped, long.sample_ids[:1000])).as_py() else ways
        if not pc.any(pc.is_in(mapped, long.sample_ids)).as_py():
            return [long]
    return ways


def by_sheet(ways: list[Oriented], sheet: Dataset) -> Oriented:
    """The one of a matrix's `ways` whose samples the sheet describes."""
    sheet_ids = sheet.sheet["sample"].chunk(0)
    ways = [as_plink_names(way, sheet_ids, _families(sheet)) for way in ways]
    winner = _evident([(way.sample_ids, sheet_ids) for way in ways])
    if winner is not None and winner < 0 and len(headed := as_headed(ways)) == 1:
        return by_sheet(headed, sheet)
    sides = f"{sides_in_words(ways)} {sheet.filename} has {some(sheet_ids)}."
    if winner is None:
        raise _no_common_samples(sides)
    if winner < 0:
        raise doubt(ways, f"Both its row and its column ids occur in {sheet.filename}.")
    way = ways[winner]
    # An .h5ad that is both the matrix and the sheet does keep them in one order.
    if way.source.sha256 != sheet.sha256:
        if sheet.has_row_numbers:
            raise _by_position(sheet, sides)
        _refuse_numbering(way, sides, is_confirmed=_mostly_overlap(way.sample_ids, sheet_ids))
    return way


def by_each_other(x_ways: list[Oriented], y_ways: list[Oriented]) -> tuple[Oriented, Oriented]:
    pairings = [
        (as_plink_names(x, y.sample_ids), as_plink_names(y, x.sample_ids))
        for x, y in product(x_ways, y_ways)
    ]
    winner = _evident([(x.sample_ids, y.sample_ids) for x, y in pairings])
    sides = f"{sides_in_words(x_ways)} {sides_in_words(y_ways)}"
    if winner is None:
        raise _no_common_samples(sides)
    unsettled = x_ways if len(x_ways) > 1 else y_ways
    if winner < 0:
        headed = as_headed(x_ways), as_headed(y_ways)
        if len(headed[0]) * len(headed[1]) < len(pairings):
            return by_each_other(*headed)
        raise doubt(unsettled, "The two matrices have ids in common on more than one side.")
    x, y = pairings[winner]
    if x.source.sha256 != y.source.sha256 or x.source.spec.sheet != y.source.spec.sheet:
        # Two tables of numbered peaks have other lengths, or as many samples.
        is_cohort = _mostly_overlap(x.sample_ids, y.sample_ids) and (
            _says_samples(x) or _says_samples(y) or len(x.feature_ids) != len(y.feature_ids)
        )
        for way in (x, y):
            _refuse_numbering(way, sides, is_confirmed=is_cohort)
    if len(pairings) == 4 and _may_be_features(x, y):
        raise doubt(
            unsettled,
            f"The only ids that the matrices have in common look like features. {sides} If so, "
            "they have no sample in common: spell the samples alike in both.",
        )
    return x, y


def as_headed(ways: list[Oriented]) -> list[Oriented]:
    """Less the way that would take rows headed as features for samples, or the reverse."""
    corner = ways[0].stored.corner
    is_features, is_samples = (
        bool(each.search(corner)) for each in (FEATURE_HEADING, SAMPLE_HEADING)
    )
    return ways if is_features == is_samples else ways[-1:] if is_features else ways[:1]


def _says_samples(way: Oriented) -> bool:
    heading = SAMPLE_HEADING if way.samples_in == "rows" else FEATURE_HEADING
    return bool(way.stored.samples_in or heading.search(way.stored.corner))


def _refuse_numbering(way: Oriented, sides: str, *, is_confirmed: bool) -> None:
    """Ids that only count 1, 2, 3... are samples if the file says so, or the other confirms it."""
    ids, corner, spec = way.sample_ids, way.stored.corner, way.source.spec
    if not is_numbering(pc.replace_substring_regex(ids, "^[VX]", "").to_pylist()):
        return
    if way.samples_in == "rows":
        is_of_format = way.stored.samples_in and not spec.samples_in  # QIIME's `index` holds ids.
        is_counter = names_row_numbers(corner) and not is_of_format
        is_unnamed = (is_counter or UNNAMED_HEADING.fullmatch(corner)) and not spec.id_column
        is_features = FEATURE_HEADING.search(corner) or PEAK_HEADING.search(corner)
    else:  # R calls unnamed columns V1, V2..., and pandas 0, 1...
        is_unnamed, is_features = ids[0].as_py() in ("V1", "0") and not _says_samples(way), None
    # Under a neutral heading, numbers with gaps are the ids of a part of a cohort.
    is_doubtful = is_features or (not is_confirmed and _is_count(ids))
    if is_unnamed or (is_doubtful and not _says_samples(way)):
        raise _by_position(way.source, sides)


def _is_count(ids: pa.Array) -> bool:
    if not (first := re.fullmatch("([VX]?)([01])", ids[0].as_py())):
        return False
    numbers = pa.array(np.arange(len(ids)) + int(first[2])).cast(pa.string())
    return bool(ids.equals(pc.binary_join_element_wise(first[1], numbers, "")))


def _mostly_overlap(first: pa.Array, second: pa.Array) -> bool:
    return match_ids(first, second).found >= MOST * max(len(first), len(second))


def as_plink_names(way: Oriented, ids: pa.Array, families: pa.Array | None = None) -> Oriented:
    """PLINK names the samples of a .traw or a VCF FID_IID, where other files have the `ids`."""
    own = way.sample_ids
    if way.stored.corner not in PLINK_HEADINGS or _exact_share(own, ids):
        return way
    # Without a pedigree, the FID is the IID again, or 0.
    forms = (each for each in (families, ids, "0") if each is not None)
    joined = (pc.binary_join_element_wise(each, ids, "_") for each in forms)
    places = pc.coalesce(*(pc.index_in(own, each) for each in joined))
    renamed = pc.coalesce(ids.take(places), own)
    return way.with_sample_ids(renamed) if len(renamed.unique()) == len(own) else way


def _families(sheet: Dataset) -> pa.Array | None:
    table = sheet.sheet
    names = [name for name in table.column_names if name.lstrip("#") == "FID"]
    return table[names[0]].chunk(0) if names else None


def _evident(candidates: list[tuple[pa.Array, pa.Array]]) -> int | None:
    """The place of the pair that holds the samples; -1 in doubt; None if none shares an id."""
    shares = [_exact_share(*candidate) for candidate in candidates]
    if sum(share > 0 for share in shares) != 1 or max(shares) < MOST:
        shares = [match_ids(a, b).found / min(len(a), len(b)) for a, b in candidates]
    best, runner_up = sorted([0.0, *shares], reverse=True)[:2]
    if not best:
        return None
    return shares.index(best) if not runner_up or (best >= MOST and runner_up < FEW) else -1


def _exact_share(first: pa.Array, second: pa.Array) -> float:
    short, long = sorted([first, second], key=len)
    return int(pc.is_in(long, short).true_count) / len(short)


def _may_be_features(x: Oriented, y: Oriented) -> bool:
    """Gene tables whose samples are spelled differently still share their genes."""
    headings = " ".join(way.stored.corner for way in (x, y) if way.samples_in == "rows")
    if SAMPLE_HEADING.search(headings):
        return False
    if FEATURE_HEADING.search(headings):
        return True
    counts = len(x.sample_ids), len(y.sample_ids)
    tall = all(len(way.sample_ids) > len(way.feature_ids) for way in (x, y))
    common = _exact_share(x.sample_ids, y.sample_ids) * min(counts)
    return tall and max(counts) > ORDINARY_COHORT and common < NEARLY_ALL * max(counts)


def sides_in_words(ways: list[Oriented]) -> str:
    sides = " and ".join(f"{some(way.sample_ids)} in its {way.samples_in}" for way in ways)
    return f"{ways[0].source.filename} has {sides}."


def _no_common_samples(found: str) -> InputError:
    return NoSharedIdError(
        "no_common_samples",
        f"The files have no sample id in common. {found} Samples are matched by id, never by "
        "position: spell them alike in every file.",
    )


def _by_position(source: Dataset, sides: str) -> InputError:
    return InputError(
        "no_common_samples",
        f"The files have only numbers in common, which in {source.filename} seem to count its rows "
        f"or columns. {sides} Samples are matched by id, never by position: spell them alike in "
        "every file, and set id_column if another column holds them. If the numbers are the ids, "
        'head their column "sample", or if they stand above the columns, set '
        "samples_in=columns.",
    )


def doubt(ways: list[Oriented], why: str) -> InputError:
    return InputError(
        "orientation_unclear",
        f"It is unclear whether the samples of {ways[0].source.filename} are its rows or its "
        f"columns. {why} Set samples_in=rows or samples_in=columns.",
    )
