"""QIIME 2's artifacts (.qza), and the BIOM 2 tables in them."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING

import pyarrow as pa

from jointpls import limits
from jointpls.io.readers.containers.binary import ZIP_MAGIC, damage_reported, starts_with
from jointpls.io.readers.containers.hdf5 import WHAT, check_loadable, store_rows
from jointpls.io.readers.report import Report
from jointpls.io.readers.tables.ids import check_ids
from jointpls.io.readers.text.lines import check_size
from jointpls.request.datasets import DatasetSpec

if TYPE_CHECKING:
    from h5py import Group

_TABLE = re.compile(r"[0-9a-f-]{36}/data/[^/]+\.(biom|tsv)")
_DESCRIPTION = re.compile(r"[0-9a-f-]{36}/metadata\.yaml")


@contextmanager
def unwrapped(source: Path, scratch: Path, report: Report, max_bytes: int) -> Iterator[Path]:
    """The one table in an artifact. Any other file is given back as it is."""
    names = []
    if starts_with(source, ZIP_MAGIC):
        with damage_reported("a zip archive", report), zipfile.ZipFile(source) as archive:
            names = archive.namelist()
    if not any(map(_DESCRIPTION.fullmatch, names)):
        yield source
        return
    if len(tables := list(filter(_TABLE.fullmatch, names))) != 1:
        raise report.error(
            "unsupported_format",
            "this QIIME 2 file holds no single table. Upload a feature table or a taxonomy (.qza), "
            "or a CSV from the visualization.",
        )
    with NamedTemporaryFile(dir=scratch) as copy:
        for block in _blocks(source, tables[0], report):
            copy.write(block)
            check_size(copy.tell(), max_bytes, report)
        copy.flush()
        yield Path(copy.name)


def _blocks(source: Path, name: str, report: Report) -> Iterator[bytes]:
    with (
        damage_reported("a QIIME 2 artifact", report),
        zipfile.ZipFile(source) as archive,
        archive.open(name) as part,
    ):
        while block := part.read(limits.BLOCK_BYTES):
            yield block


def is_biom(file: "Group", report: Report) -> bool:
    with damage_reported(WHAT, report):
        return "observation/ids" in file and "sample/ids" in file


def read_biom(
    file: "Group", spec: DatasetSpec, folder: Path, report: Report, max_bytes: int
) -> None:
    """Store the table of observations by samples in `folder`."""
    if spec.kind != "matrix":
        raise report.error("wrong_kind", "this is a table of abundances. Upload it as kind=matrix.")
    with damage_reported(WHAT, report):
        sides = [file[f"{side}/ids"] for side in ("observation", "sample")]
        check_loadable(sides, report)
        features, samples = (pa.array(ids[()]).cast(pa.string()) for ids in sides)
        values = file["observation/matrix"]
    check_ids(samples, "sample id", lambda i: f"sample {i + 1}", report)
    check_ids(features, "feature id", lambda i: f"observation {i + 1}", report)
    store_rows(values, features, samples, "columns", folder, report, max_bytes)
