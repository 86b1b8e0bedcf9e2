"""GTF and GFF3: one region for each gene, from its first base to its last."""

import re
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jointpls.io.readers.formats.bed import POSITION, find_positions
from jointpls.io.readers.kinds.regions import read_positions, renamed
from jointpls.io.readers.report import Report
from jointpls.io.readers.tables.numbers import matching
from jointpls.io.readers.tables.rows import RowBatch
from jointpls.io.readers.tables.table import Table
from jointpls.io.readers.text.scan import Scan
from jointpls.notices import quoted
from jointpls.request.datasets import DatasetSpec

_FIELDS = ["seqid", "source", "type", "start", "end", "score", "strand", "phase", "attributes"]
_ROW = rf"\t[^\t]*\t[^\t]+\t{POSITION}\t{POSITION}\t[^\t]*\t[-+.?]\t[012.]\t[^\t]*[ =].*"
_NAMES = ("gene_name", "Name", "gene", "gene_symbol", "gene_id", "ID")
_LONGEST_GENE = 3_000_000
_GENE = ["id", "chromosome", "strand"]


def find_table(scan: Scan, spec: DatasetSpec) -> Table | None:
    start = find_positions(scan, spec, _ROW)
    if start is None:
        return None
    is_gff = any(re.match(r"\w+=", row[8]) for row in scan.top[start:] if len(row) > 8)
    requested = spec.group_column or spec.id_column
    keys = (requested,) if requested else _NAMES
    table = scan.until("^(##FASTA|>)").named(_FIELDS, start)
    parts = []
    chromosomes: dict[str, str] = {}
    for rows in table.batches():
        parts.append(_genes(rows, keys, is_gff, scan.report))
        chromosomes |= _chromosome_names(rows)
    genes = _merged(pa.concat_tables(parts), "name", "first").sort_by("line").combine_chunks()
    if genes["name"].null_count == len(genes):
        wanted = f"the attribute {quoted(requested)}" if requested else "a gene's name or id"
        raise scan.report.error(
            "no_regions",
            f"no line describes a gene and has {wanted}. Upload an annotation of genes, "
            "or set group_column to the attribute that names them.",
        )
    names = genes["name"].chunk(0)
    is_long = pc.greater(pc.subtract(genes["end"], genes["start"]), _LONGEST_GENE)
    finding = "these span over 3 million bases, as when distant copies of a gene share one id"
    scan.report.warn_of("long_genes", finding, genes["name"].filter(is_long).drop_null())
    if is_gff:
        names = pa.array([name and unquote(name) for name in names.to_pylist()], pa.string())
    columns = {requested or "name": names} | {
        name: genes[name].chunk(0) for name in ("chromosome", "start", "end", "strand")
    }
    columns["chromosome"] = renamed(columns["chromosome"], chromosomes)
    return Table.of_columns(columns, scan.report, genes["line"].to_numpy())


def _genes(rows: RowBatch, keys: tuple[str, ...], is_gff: bool, report: Report) -> pa.Table:
    """A GTF need have no line for the gene itself, but every part of it has the gene's id."""
    attributes = rows.column(8)
    if is_gff:
        is_gene = matching(rows.column(2), "(?i)gene$")
        ids = pa.array(rows.lines, mask=~is_gene).cast(pa.string())
    else:
        ids = _attribute(attributes, "transcript_id" if keys == ("transcript_id",) else "gene_id")
    starts, ends = (read_positions(rows.column(i), rows.lines, report) for i in (3, 4))
    lines = {
        "id": ids,
        "chromosome": rows.column(0),
        "strand": rows.column(6),
        "start": pa.array(starts, from_pandas=True).cast(pa.int64()),
        "end": pa.array(ends, from_pandas=True).cast(pa.int64()),
        "line": rows.lines,
        "row": np.arange(len(rows)),
    }
    genes = _merged(pa.table(lines).filter(ids.is_valid()), "row", "min")
    first = attributes.take(genes["row"].combine_chunks())
    names = pc.coalesce(*(_attribute(first, key) for key in keys))
    return genes.drop_columns("row").append_column("name", names)


def _chromosome_names(rows: RowBatch) -> dict[str, str]:
    """NCBI names sequences by accession, and says in a `region` line which is which."""
    regions = rows.filter(pc.equal(rows.column(2), "region").to_numpy(zero_copy_only=False))
    attributes = regions.column(8)
    # A scaffold names its chromosome too, but has positions of its own.
    is_whole = matching(attributes, "(^|;)genome=(chromosome|mitochondrion)")
    names = pc.coalesce(_attribute(attributes, "chromosome"), _attribute(attributes, "Name"))
    pairs = (each.filter(is_whole).to_pylist() for each in (regions.column(0), names))
    return {accession: name for accession, name in zip(*pairs, strict=True) if name}


def _merged(parts: pa.Table, column: str, how: str) -> pa.Table:
    measures = {"start": "min", "end": "max", "line": "min", column: how}
    genes = parts.group_by(_GENE, use_threads=False).aggregate(list(measures.items()))
    return genes.rename_columns({f"{name}_{how}": name for name, how in measures.items()})


def _attribute(attributes: pa.Array, key: str) -> pa.Array:
    pattern = rf'(?i)(?:^|;) *{re.escape(key)}[ =]+"?(?P<value>[^";]*[^"; ])'
    return pc.struct_field(pc.extract_regex(attributes, pattern), "value")
