"""VCF and BCF. A cell counts copies of an alternate allele."""

import json
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile

import pyarrow as pa

from jointpls import limits
from jointpls.io.datafiles import VALUES_FILE
from jointpls.io.readers.containers.isolation import run_loader
from jointpls.io.readers.genotypes.variants import BIM_COLUMNS, Variants, save_genotypes
from jointpls.io.readers.kinds.values_file import start_values
from jointpls.io.readers.report import Report
from jointpls.io.readers.tables.ids import check_ids
from jointpls.io.readers.tables.labels import composed
from jointpls.io.readers.text.lines import whole_lines
from jointpls.io.readers.text.scan import scan_lines
from jointpls.request.datasets import DatasetSpec

_FIELDS = (None, "GT", "DS")
_FIXED_COLUMNS = 9
_START = re.compile(rb'\s*"?(##fileformat=VCF|(##.*\n)*#CHROM\tPOS\tID\tREF\tALT\tQUAL)')
_VERSION = b"##fileformat=VCFv4.3\n"
# The library reads a field that the header does not declare as text.
_DOSAGE = b'##FORMAT=<ID=DS,Number=A,Type=Float,Description="Dosage">\n'


def is_vcf(first_block: bytes) -> bool:
    return bool(_START.match(first_block))


def read_text(
    blocks: Iterator[bytes], spec: DatasetSpec, folder: Path, report: Report, max_bytes: int
) -> None:
    """Store the genotypes in `blocks` of whole lines. The library is given a plain copy of them."""
    with NamedTemporaryFile(dir=folder) as copy:
        copy.write(_VERSION + _DOSAGE)
        copy.writelines(_checked(blocks, report))
        copy.flush()
        read_genotypes(Path(copy.name), spec, folder, report, max_bytes)


def read_genotypes(
    path: Path, spec: DatasetSpec, folder: Path, report: Report, max_bytes: int
) -> None:
    """Store variants by samples in `folder`, from a plain VCF or BCF."""
    if spec.kind != "matrix":
        raise report.error("wrong_kind", "this file holds genotypes. Upload it as kind=matrix.")
    if spec.values not in _FIELDS:
        raise report.error("unknown_column", 'in a VCF, set values to one of "GT", "DS".')
    with NamedTemporaryFile(dir=folder) as labels, (folder / VALUES_FILE).open("wb") as target:
        start_values(target)
        arguments = [str(path), spec.values, labels.name]
        run_loader("vcf", arguments, target, report, what="a VCF", max_bytes=max_bytes)
        samples = composed(pa.array(json.loads(labels.readline()), pa.string()))
        if not labels.peek():
            raise report.error(
                "no_rows",
                f"this VCF has no {spec.values or 'GT or DS'} of any sample. Export it with "
                "genotypes, or upload it as kind=regions for its positions.",
            )
        lines = whole_lines(iter(partial(labels.read, limits.BLOCK_BYTES), b""), report)
        table = scan_lines(lines, report, b"\t").named(BIM_COLUMNS, 0)
        variants = Variants.of(*table.hold([0, 1, 3, 4, 5]), report)
    check_ids(samples, "sample id", lambda i: f"sample {i + 1}", report)
    save_genotypes(folder, variants, samples, report)


def _checked(blocks: Iterator[bytes], report: Report) -> Iterator[bytes]:
    """The library's refusals name no place, and it takes a row with too many calls for right."""
    number, header, tabs = 0, b"", 0
    for block in blocks:
        kept = []
        for line in block.split(b"\n")[:-1]:
            number, line = number + 1, line.rstrip()
            # Files that were joined end to end repeat their header.
            if not line or (header and (line == header or line.startswith(b"##"))):
                continue
            if not header and line.startswith(b"#CHROM\t"):
                header, tabs = line, line.count(b"\t")
                ids = pa.array(line.decode().split("\t")[_FIXED_COLUMNS:], pa.string())
                check_ids(ids, "sample id", lambda i: f"column {_FIXED_COLUMNS + i + 1}", report)
            elif not line.startswith(b"##") and (not header or line.startswith(b"#")):
                raise report.error(
                    "no_header",
                    "a VCF's variants follow one line that starts with #CHROM and has tabs between "
                    "its names. Export it again, or join files with bcftools.",
                    f"line {number}",
                )
            elif header and (found := line.count(b"\t")) != tabs:
                raise report.error(
                    "short_row" if found < tabs else "long_row",
                    f"the row has {found + 1:,} cells, and the VCF's header {tabs + 1:,}. "
                    "Check that the file was not cut short.",
                    f"line {number}",
                )
            kept.append(line + b"\n")
        yield b"".join(kept)
