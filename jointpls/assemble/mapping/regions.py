"""Features grouped into genes by where they lie."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jointpls.assemble.ledger import Ledger, some
from jointpls.assemble.mapping.features import NamedGroups
from jointpls.assemble.mapping.positions import (
    Loci,
    loci_from_ids,
    loci_from_regions,
    named_loci,
    plink_codes,
)
from jointpls.data.dataset import Dataset
from jointpls.notices import InputError, counted, examples
from jointpls.request.steps import Window
from jointpls_engine.data.groups import Groups
from jointpls_engine.linalg.algebra import Indices
from jointpls_engine.transforms.intervals import Intervals, overlaps

CHROMOSOMES_SHOWN = 8


def genes_by_position(
    ids: pa.Array,
    regions: Dataset,
    window: Window,
    positions: Dataset | None,
    matrix_name: str,
    ledger: Ledger,
) -> NamedGroups:
    """The genes, in order of name, that have one of the features `ids` in their window."""
    features = _locate(ids, positions, matrix_name, ledger)
    table = regions.regions
    names, genes = named_loci(table)
    genes = genes._replace(intervals=_windows(genes.intervals, table, window, regions, ledger))
    files = positions.filename if positions else matrix_name, regions.filename
    ours, theirs = overlaps(*_numbered_alike(features, genes, files, ledger))

    site = "the start of a gene" if window.around == "tss" else "a gene"
    near = f"within {window.bases:,} bases of {site}" if window.bases else f"on {site}"
    if not ours.size:
        raise InputError(
            "no_mapped_features",
            f"No feature of {matrix_name} lies {near} of {regions.filename}. The features are on "
            f"chromosomes {_listed(features.chromosomes)}, and the genes on "
            f"{_listed(genes.chromosomes)}. Check that both use the same genome build and "
            "chromosome names, or widen the window.",
        )
    named = _grouped(features.owners[ours], genes.owners[theirs], names)
    counts = np.bincount(named.groups.members, minlength=len(ids))
    ledger.warn(
        "mapped_by_position",
        f"Mapped {np.count_nonzero(counts):,} of {counted(len(ids), 'feature')} of {matrix_name} "
        f"to {len(named.names):,} of {counted(len(names), 'gene')} of {regions.filename}, by "
        f"lying {near}: {np.count_nonzero(counts > 1):,} in several genes, "
        f"{np.count_nonzero(counts == 0):,} in none.",
    )
    return named


def _locate(ids: pa.Array, positions: Dataset | None, matrix: str, ledger: Ledger) -> Loci:
    if positions:
        table = positions.regions
        loci = loci_from_regions(ids, table, (positions.filename, matrix), ledger)
        cause = f"They are not in {positions.filename}, which has {some(table['group'])}"
    else:
        loci, cause = loci_from_ids(ids), 'Such ids are not like "chr1:100-200" or "1:150"'
    lost = ids.filter(np.bincount(loci.owners, minlength=len(ids)) == 0)
    message = f"No position for {counted(len(lost), 'feature')} of {matrix}: {some(lost)}. {cause}."
    if len(lost) == len(ids):
        raise InputError(
            "no_positions",
            f"{message} Upload a BED or .bim file that names the features, as regions, and give "
            "it as the window's positions.",
        )
    if len(lost):
        ledger.warn("features_without_position", message)
    return loci


def _windows(
    genes: Intervals, table: pa.Table, window: Window, source: Dataset, ledger: Ledger
) -> Intervals:
    starts, ends = genes.starts, genes.ends
    if window.around == "tss":
        strands = table["strand"].cast(pa.string())
        starts = ends = np.where(pc.equal(strands, "-").fill_null(False).to_numpy(), ends, starts)
        unsure = strands.is_null().to_numpy() & (genes.starts < genes.ends)
        if len(unstranded := table["group"].filter(unsure)):
            ledger.warn(
                "strand_unknown",
                f"{source.filename} gives no strand for {counted(len(unstranded), 'gene')}: "
                f"{some(unstranded)}. Each was taken to start at its lower end, which is wrong on "
                "the minus strand. Add the strand, the sixth column of a BED file.",
            )
    return Intervals(genes.chromosomes, starts - window.bases, ends + window.bases)


def _numbered_alike(
    features: Loci, genes: Loci, files: tuple[str, str], ledger: Ledger
) -> tuple[Intervals, Intervals]:
    numbers: dict[str, int] = {}

    def renumbered(loci: Loci, other: Loci, filename: str) -> Intervals:
        if codes := plink_codes(loci.chromosomes, other.chromosomes):
            taken = ", ".join(f"{code} for {name}" for code, name in codes.items())
            ledger.warn("chromosome_codes", f"In {filename}, took PLINK's chromosome {taken}.")
        return loci.renumbered(codes, numbers)

    theirs = renumbered(genes, features, files[1])
    with_genes = len(numbers)
    ours = renumbered(features, genes, files[0])
    if barren := list(numbers)[with_genes:]:
        stranded = np.unique(features.owners[ours.chromosomes >= with_genes]).size
        ledger.warn(
            "chromosomes_without_genes",
            f"{files[1]} has no gene on chromosomes {_listed(barren)}, where {files[0]} has "
            f"{counted(stranded, 'feature')}.",
        )
    return ours, theirs


def _grouped(features: Indices, genes: Indices, names: pa.Array) -> NamedGroups:
    used = np.flatnonzero(np.bincount(genes))
    used = used[pc.sort_indices(names.take(used)).to_numpy()]
    numbers = np.empty(len(names), dtype=np.intp)
    numbers[used] = np.arange(used.size)
    # A gene with several regions can meet a feature more than once.
    pairs = np.sort(numbers[genes] << 32 | features)
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    return NamedGroups(names.take(used), Groups.from_pairs(pairs & 0xFFFFFFFF, pairs >> 32))


def _listed(chromosomes: list[str]) -> str:
    ordered = sorted(set(chromosomes), key=lambda name: (len(name), name))
    return examples(ordered, shown=CHROMOSOMES_SHOWN)
