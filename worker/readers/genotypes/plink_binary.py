"""A PLINK .bed, labelled by its .bim and .fam. A cell counts copies of the .bim's first allele."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.specs.datasets import DatasetSpec
from app.store.datafiles import VALUES_FILE, save_matrix_ids, save_regions
from worker.readers.containers.binary import damage_reported
from worker.readers.genotypes.plink import (
    PEDIGREE,
    VARIANT_COLUMNS,
    are_repeated,
    has_header,
    respaced,
    sample_ids,
)
from worker.readers.kinds.regions import are_placed, plain_chromosomes, read_positions
from worker.readers.kinds.values_file import finish_values, start_values
from worker.readers.report import Report
from worker.readers.tables.ids import check_ids
from worker.readers.tables.labels import composed
from worker.readers.tables.numbers import matching
from worker.readers.text.cells import Indices
from worker.readers.text.lines import read_lines
from worker.readers.text.scan import scan_lines

Companion = tuple[Path, DatasetSpec]

HEADER_BYTES = 3
PART_CELLS = 1 << 21
TOGETHER = "Use three files that PLINK wrote together; remove samples and variants with PLINK."


def read_genotypes(
    bed: Path, companions: Sequence[Companion], folder: Path, report: Report, max_bytes: int
) -> None:
    if not companions:
        raise report.error(
            "plink_companions_needed",
            "this is a PLINK .bed, which has no ids of its own. Upload its .bim as regions and its "
            ".fam as samples, then upload it as a matrix with bim=ID and fam=ID.",
        )
    bim, fam = companions
    variants, positions = _variants(bim, report, max_bytes)
    samples = _samples(fam, report, max_bytes)
    _check_size(bed, len(samples), len(variants), companions, report, max_bytes)
    _decode(bed, len(samples), len(variants), folder / VALUES_FILE, report)
    save_matrix_ids(folder, variants, samples, "variant", "columns")
    if len(positions):
        save_regions(folder, positions)


def _variants(bim: Companion, bed: Report, max_bytes: int) -> tuple[pa.Array, pa.Table]:
    """Every row's id, in order, and the positions of those that have one."""
    report = Report(bim[1].filename, bed.warnings)
    columns, lines = _columns(bim[0], [*VARIANT_COLUMNS, "A1", "A2"], ".bim", report, max_bytes)
    chromosomes, ids, _, bases, first, second = columns
    # PLINK marks a variant as excluded by a minus sign.
    positions = read_positions(pc.utf8_ltrim(bases, "-"), lines, report)
    ids, unnamed = composed(ids), matching(ids, r"^\.?$")
    ids = pc.if_else(unnamed, pc.binary_join_element_wise(chromosomes, bases, ":"), ids)
    report.warn_of("variants_named", "variants without an id are named", ids.filter(unnamed))
    shared = are_repeated(ids)
    ids = _numbered(pc.if_else(shared, pc.binary_join_element_wise(ids, first, second, "_"), ids))
    report.warn_of(
        "alleles_kept", "variants that share an id keep their alleles", ids.filter(shared)
    )
    check_ids(ids, "variant id", lambda row: f"line {lines[row]}", report)

    chromosomes = plain_chromosomes(chromosomes)
    placed = are_placed(chromosomes, positions, positions)
    regions = {
        "group": ids.filter(placed),
        "chromosome": chromosomes.filter(placed),
        "start": positions[placed],
        "end": positions[placed],
        "strand": pa.nulls(int(placed.sum()), pa.string()),
    }
    return ids, pa.table(regions)


def _samples(fam: Companion, bed: Report, max_bytes: int) -> pa.Array:
    report = Report(fam[1].filename, bed.warnings)
    (families, ids, *_), lines = _columns(fam[0], PEDIGREE, ".fam", report, max_bytes)
    ids = composed(sample_ids(families, ids, report))
    check_ids(ids, "sample id", lambda row: f"line {lines[row]}", report)
    return ids


def _columns(
    path: Path, names: list[str], ending: str, report: Report, max_bytes: int
) -> tuple[list[pa.StringArray], Indices]:
    """No row is left out, as the .bed knows its rows and columns only by their order."""
    with closing(read_lines(path, report, max_bytes=max_bytes)) as blocks:
        scan = respaced(scan_lines(blocks, report))
        scan = scan.below(0) if has_header(scan) else scan
        if len(scan.top[0]) < len(names):
            raise report.error(
                "not_plink",
                f"a PLINK {ending} has {len(names)} columns, and this has {len(scan.top[0])}. "
                f"Give the {ending} that PLINK wrote with the .bed.",
                f"line {scan.head.lines[0]}",
            )
        return scan.named(names, 0).hold(list(range(len(names))))


def _numbered(ids: pa.Array) -> pa.Array:
    """Arrays type some variants twice. The second of an id gets _2, and so on."""
    repeated, names = are_repeated(ids), []
    seen: Counter[str] = Counter()
    for name in ids.filter(repeated).to_pylist():
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name}_{seen[name]}")
    return pc.replace_with_mask(ids, repeated, pa.array(names, ids.type))


def _check_size(
    bed: Path,
    samples: int,
    variants: int,
    companions: Sequence[Companion],
    report: Report,
    max_bytes: int,
) -> None:
    with bed.open("rb") as file:
        if file.read(HEADER_BYTES)[2:] == b"\0":
            raise report.error(
                "unsupported_format",
                "this .bed is in PLINK's old layout, sample by sample. Convert it with "
                "plink --make-bed.",
            )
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
    if (decoded := 8 * samples * variants) > max_bytes:
        raise report.error(
            "too_large",
            f"{samples:,} samples by {variants:,} variants take {decoded:,} bytes as numbers, over "
            f"the limit of {max_bytes:,}. Keep fewer variants, such as those in genes, or ask for "
            "a higher limit.",
        )


def _has_calls_in_padding(bed: Path, samples: int, variants: int) -> bool:
    """A .fam short of a row or two still fits the size, and would shift every later sample."""
    if not samples % 4:
        return False
    rows = np.memmap(bed, np.uint8, "r", HEADER_BYTES, (variants, samples // 4 + 1))
    # Writers pad with one code throughout, though not all with the same.
    return np.unique(rows[:, -1] >> 2 * (samples % 4)).size > 1


def _decode(bed: Path, samples: int, variants: int, target: Path, report: Report) -> None:
    from bed_reader import open_bed

    step = max(1, PART_CELLS // samples)
    with damage_reported("a PLINK .bed", report):
        genotypes = open_bed(bed, iid_count=samples, sid_count=variants, num_threads=1)
    with target.open("wb") as file:
        start_values(file)
        for start in range(0, variants, step):
            part = genotypes.read(np.s_[:, start : start + step], dtype="float64", order="F")
            file.write(part.T.data)
    finish_values(target, variants, np.ones(samples, dtype=bool), by_column=False)
