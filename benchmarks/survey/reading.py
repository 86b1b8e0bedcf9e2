"""From the start of an upload to `ready`, for each kind of file.

The floor is to store the numbers durably and, for text, to have pyarrow parse them as one column.
"""

import gzip
import io
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks.report import Distance
from benchmarks.studies import feature_ids, sample_ids, write_matrix, write_table
from benchmarks.survey.bench import Bench
from benchmarks.survey.genomes import write_cohort, write_gene_sets, write_genes
from jointpls_engine.linalg.algebra import Array


def readers(bench: Bench) -> Iterator[Distance]:
    rng, folder = np.random.default_rng(bench.seed), bench.folder
    shape = 400, bench.size(25_000, 50)
    values = np.round(rng.normal(5, 1, shape), 4)
    counts = rng.poisson(rng.lognormal(2, 2, shape[1]), shape).astype(float)
    calls = rng.binomial(2, 0.3, shape).astype(float)
    storing = bench.timed(partial(_store, folder / "floor", values))[0]

    def row(title: str, path: Path, kind: str = "matrix", floor: float | None = None) -> Distance:
        upload = partial(bench.service.upload, path, kind)
        seconds, _ = bench.timed(
            partial(bench.service.upload_plink, path) if path.name == "cohort.bed" else upload
        )
        bench.service.clear()
        return Distance(title, seconds, floor, f"{path.stat().st_size / 1e6 / seconds:.3g} MB/s")

    for title, cells, is_wide in (
        ("tall CSV", values, False),
        ("wide CSV", values, True),
        ("CSV of 10 columns", values.reshape(10, -1), False),
        ("CSV with 5% missing", np.where(rng.random(shape) < 0.05, np.nan, values), False),
        ("CSV of counts", counts, False),
        ("CSV of genotypes", calls, True),
    ):
        path = write_matrix(folder / "x.csv", cells, samples_in_rows=is_wide)
        yield row(title, path, floor=storing + bench.timed(partial(_parse, _column(cells)))[0])

    text = write_matrix(folder / "x.csv", values).read_bytes()
    parsing = storing + bench.timed(partial(_parse, _column(values)))[0]
    european = text.translate(bytes.maketrans(b",.", b";,")).replace(b"\n", b"\r\n")
    yield row("semicolons, decimal commas, CRLF", _saved(folder, european), floor=parsing)
    packed = gzip.compress(text, 1)
    unpacking = bench.timed(partial(gzip.decompress, packed))[0]
    yield row("gzipped CSV", _saved(folder, packed), floor=parsing + unpacking)
    yield row("Parquet", _parquet(folder / "x.parquet", values), floor=storing)
    yield row("AnnData", _anndata(folder / "x.h5ad", values), floor=storing)
    yield row("PLINK, all three files", write_cohort(folder, *shape, bench.seed)[0], floor=storing)

    features, genes = bench.size(850_000, 500), bench.size(20_000, 50)
    names = np.take(feature_ids("GENE", genes), rng.integers(genes, size=features))
    mapping = write_table(folder / "map.csv", {"cpg": feature_ids("x", features), "gene": names})
    yield row(f"a map of {features:,} features", mapping, "groups")
    yield row(f"a BED of {genes:,} genes", write_genes(folder, genes), "regions")
    yield row("a GMT of 5,000 sets", write_gene_sets(folder, genes, rng), "gene_sets")
    rows = bench.size(5000, 50)
    sheet = {"sample": sample_ids(rows)} | {f"c{n}": rng.random(rows).round(3) for n in range(100)}
    yield row(f"a sheet, {rows:,} x 100", write_table(folder / "sheet.csv", sheet), "samples")


def _store(path: Path, values: Array) -> None:
    with path.open("wb") as file:
        file.write(values.data)
        os.fsync(file.fileno())


def _column(values: Array) -> bytes:
    text = io.BytesIO()
    pyarrow.csv.write_csv(pa.table({"value": values.ravel()}), text)
    return text.getvalue()


def _parse(text: bytes) -> None:
    types = pyarrow.csv.ConvertOptions(column_types={"value": pa.float64()})
    pyarrow.csv.read_csv(pa.BufferReader(text), convert_options=types)


def _saved(folder: Path, content: bytes) -> Path:
    (path := folder / "saved").write_bytes(content)
    return path


def _parquet(path: Path, values: Array) -> Path:
    columns = dict(zip(sample_ids(len(values)), values, strict=True))
    pyarrow.parquet.write_table(
        pa.table({"id": feature_ids("x", values.shape[1]), **columns}), path
    )
    return path


def _anndata(path: Path, values: Array) -> Path:
    with h5py.File(path, "w") as file:
        file["X"] = values
        for name, ids in (("obs", sample_ids), ("var", partial(feature_ids, "x"))):
            file[f"{name}/_index"] = ids(values.shape[name == "var"])
            file[name].attrs.update({"_index": "_index", "column-order": []})
    return path
