"""A PLINK .bed or .pgen, labelled by its companions.

A cell counts copies of a .bim's first allele, which is a .pvar's ALT.
"""

import struct
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from jointpls.io.datafiles import VALUES_FILE
from jointpls.io.readers.containers.binary import damage_reported
from jointpls.io.readers.containers.isolation import run_loader
from jointpls.io.readers.genotypes.plink import (
    PEDIGREE,
    find_psam,
    find_pvar,
    has_header,
    respaced,
    sample_ids,
)
from jointpls.io.readers.genotypes.variants import BIM_COLUMNS, Variants, save_genotypes
from jointpls.io.readers.kinds.values_file import check_cells, start_values
from jointpls.io.readers.report import Report
from jointpls.io.readers.tables.ids import check_ids
from jointpls.io.readers.tables.labels import composed
from jointpls.io.readers.tables.table import Table
from jointpls.io.readers.text.cells import Mask
from jointpls.io.readers.text.lines import read_lines
from jointpls.io.readers.text.scan import Scan, scan_lines
from jointpls.request.datasets import DatasetSpec

Companion = tuple[Path, DatasetSpec]

HEADER_BYTES = 3
PART_CELLS = 1 << 21
TOGETHER = "Use three files that PLINK wrote together; remove samples and variants with PLINK."
_BY_SAMPLE, _BED = b"\0", b"\1"
_PVAR_COLUMNS = ("CHROM", "ID", "POS", "ALT", "REF")


def read_genotypes(
    path: Path, companions: Sequence[Companion], folder: Path, report: Report, max_bytes: int
) -> None:
    """Store variants by samples in `folder`. `companions` are the .bim or .pvar, then the other."""
    with path.open("rb") as file:
        header = file.read(HEADER_BYTES + 8)
    is_bed = header[2:3] in (_BY_SAMPLE, _BED, b"")
    if not companions:
        own, bim, fam = (".bed", ".bim", ".fam") if is_bed else (".pgen", ".pvar", ".psam")
        raise report.error(
            "plink_companions_needed",
            f"this is a PLINK {own}, which has no ids of its own. Upload its {bim} as regions and "
            f"its {fam} as samples, then upload it as a matrix with bim=ID and fam=ID.",
        )
    variants = read_variants(companions[0], report, max_bytes)
    samples = _samples(companions[1], report, max_bytes)
    check = _check_bed if is_bed else _check_pgen
    check(path, header, len(samples), variants, companions, report)
    check_cells(len(samples) * int(variants.included.sum()), max_bytes, report)
    with (folder / VALUES_FILE).open("wb") as target:
        start_values(target)
        if is_bed:
            _decode_bed(path, len(samples), variants.included, target, report)
        else:
            _decode_pgen(path, len(samples), variants, target, report, max_bytes)
    save_genotypes(folder, variants, samples, report)


def read_variants(bim: Companion, genotypes: Report, max_bytes: int) -> Variants:
    """No row is left out, as the genotypes know their variants only by their order."""
    report = Report(bim[1].filename, genotypes.warnings)
    with closing(read_lines(bim[0], report, max_bytes=max_bytes)) as blocks:
        scan = scan_lines(blocks, report)
        if table := find_pvar(scan):
            wanted = [table.find_column(name, "the header") for name in _PVAR_COLUMNS]
        else:
            table, wanted = _headless(scan, BIM_COLUMNS, ".bim", report), [0, 1, 3, 4, 5]
        table.require_rows()
        return Variants.of(*table.hold(wanted), report)


def _samples(fam: Companion, genotypes: Report, max_bytes: int) -> pa.Array:
    report = Report(fam[1].filename, genotypes.warnings)
    with closing(read_lines(fam[0], report, max_bytes=max_bytes)) as blocks:
        scan = scan_lines(blocks, report)
        if table := find_psam(scan):
            columns = [0, table.plain_names().index("iid")]
        else:
            table, columns = _headless(scan, PEDIGREE, ".fam", report), [0, 1]
        table.require_rows()
        (families, ids), lines = table.hold(columns)
    ids = composed(sample_ids(families, ids, report) if columns[1] else ids)
    check_ids(ids, "sample id", lambda row: f"line {lines[row]}", report)
    return ids


def _headless(scan: Scan, names: list[str], ending: str, report: Report) -> Table:
    scan = respaced(scan)
    scan = scan.below(0) if has_header(scan) else scan
    if len(scan.top[0]) < len(names):
        raise report.error(
            "not_plink",
            f"a PLINK {ending} has {len(names)} columns, and this has {len(scan.top[0])}. "
            f"Give the {ending} that PLINK wrote with the genotypes.",
            f"line {scan.head.lines[0]}",
        )
    return scan.named(names, 0)


def _check_pgen(
    pgen: Path,
    header: bytes,
    samples: int,
    variants: Variants,
    companions: Sequence[Companion],
    report: Report,
) -> None:
    with damage_reported("a PLINK 2 .pgen", report):
        own_variants, own_samples = struct.unpack("<II", header[HEADER_BYTES:])
    if (own_variants, own_samples) != (len(variants.alternates), samples):
        pvar, psam = (spec.filename for _, spec in companions)
        raise report.error(
            "plink_files_differ",
            f"this has {own_variants:,} variants and {own_samples:,} samples, where {pvar} lists "
            f"{len(variants.alternates):,} and {psam} {samples:,}. {TOGETHER}",
        )


def _decode_pgen(
    pgen: Path, samples: int, variants: Variants, target: BinaryIO, report: Report, max_bytes: int
) -> None:
    firsts = np.cumsum(variants.alternates) - variants.alternates
    with NamedTemporaryFile(dir=Path(target.name).parent) as plan:
        np.save(
            plan,
            np.column_stack([variants.alternates, variants.included[firsts]]),
            allow_pickle=False,
        )
        plan.flush()
        arguments = [str(pgen), samples, plan.name]
        run_loader("pgen", arguments, target, report, what="a PLINK 2 .pgen", max_bytes=max_bytes)


def _check_bed(
    bed: Path,
    header: bytes,
    samples: int,
    listed: Variants,
    companions: Sequence[Companion],
    report: Report,
) -> None:
    if header[2:3] == _BY_SAMPLE:
        raise report.error(
            "unsupported_format",
            "this .bed is in PLINK's old layout, sample by sample. Convert it with "
            "plink --make-bed.",
        )
    variants = len(listed.ids)
    bim, fam = (spec.filename for _, spec in companions)
    size, expected = bed.stat().st_size, HEADER_BYTES + variants * -(-samples // 4)
    if size != expected:
        raise report.error(
            "plink_files_differ",
            f"this has {size:,} bytes, where the {variants:,} variants of {bim} and the "
            f"{samples:,} samples of {fam} need {expected:,}. {TOGETHER}",
        )
    if _has_calls_in_padding(bed, samples, variants):
        raise report.error(
            "plink_files_differ", f"this has calls for more samples than {fam} lists. {TOGETHER}"
        )


def _has_calls_in_padding(bed: Path, samples: int, variants: int) -> bool:
    """A .fam short of a row or two still fits the size, and would shift every later sample."""
    if not samples % 4:
        return False
    rows = np.memmap(bed, np.uint8, "r", HEADER_BYTES, (variants, samples // 4 + 1))
    # Writers pad with one code throughout, though not all with the same.
    return np.unique(rows[:, -1] >> 2 * (samples % 4)).size > 1


def _decode_bed(bed: Path, samples: int, included: Mask, target: BinaryIO, report: Report) -> None:
    from bed_reader import open_bed

    step, variants = max(1, PART_CELLS // samples), np.flatnonzero(included)
    with damage_reported("a PLINK .bed", report):
        genotypes = open_bed(bed, iid_count=samples, sid_count=len(included), num_threads=1)
    for start in range(0, len(variants), step):
        part = genotypes.read(np.s_[:, variants[start : start + step]], dtype="float64", order="F")
        target.write(part.T.data)
