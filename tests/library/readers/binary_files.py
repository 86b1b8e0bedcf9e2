"""Workbooks, AnnData and Parquet files, as bytes."""

import io
import zipfile
from datetime import date
from xml.sax.saxutils import escape

import h5py
import numpy as np
import pyarrow.parquet as pq

RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def xlsx(**sheets):
    """Each sheet is a list of rows, or a dict from references such as `B2` to values."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        listed = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
        archive.writestr(
            "xl/workbook.xml",
            f'<workbook xmlns:r="{RELATIONS}"><sheets>{listed}</sheets></workbook>',
        )
        targets = {name: ("worksheet", f"worksheets/{name}.xml") for name in sheets}
        archive.writestr("xl/_rels/workbook.xml.rels", _relationships(targets))
        archive.writestr(
            "_rels/.rels", _relationships({"b": ("officeDocument", "xl/workbook.xml")})
        )
        styles = '<cellXfs><xf numFmtId="0"/><xf numFmtId="16"/></cellXfs>'
        archive.writestr("xl/styles.xml", f"<styleSheet>{styles}</styleSheet>")
        for name, cells in sheets.items():
            if isinstance(cells, list):
                cells = {
                    f"{chr(ord('A') + j)}{i + 1}": value
                    for i, row in enumerate(cells)
                    for j, value in enumerate(row)
                }
            data = "".join(f"<row>{_cell(*cell)}</row>" for cell in cells.items())
            archive.writestr(
                f"xl/worksheets/{name}.xml", f"<worksheet><sheetData>{data}</sheetData></worksheet>"
            )
    return content.getvalue()


def _relationships(targets):
    links = "".join(
        f'<Relationship Id="{name}" Type="{RELATIONS}/{kind}" Target="{target}"/>'
        for name, (kind, target) in targets.items()
    )
    return f"<Relationships>{links}</Relationships>"


def _cell(place, value):
    if isinstance(value, date):
        return f'<c r="{place}" s="1"><v>{(value - date(1899, 12, 30)).days}</v></c>'
    if not isinstance(value, str):
        return f'<c r="{place}"><v>{value}</v></c>'
    if value.startswith("#"):
        return f'<c r="{place}" t="e"><v>{value}</v></c>'
    return f'<c r="{place}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'


def parquet(table, **options):
    content = io.BytesIO()
    pq.write_table(table, content, **options)
    return content.getvalue()


def h5ad(values, encoding="array", change=lambda file: None):
    """Samples `s0, s1, ...` by features `g0, g1, ...`, in the layout of AnnData 0.8 and later."""
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        for name, prefix, count in zip(("obs", "var"), "sg", values.shape, strict=True):
            file[f"{name}/_index"] = [f"{prefix}{i}" for i in range(count)]
            file[name].attrs.update({"_index": "_index", "column-order": []})
        if encoding == "array":
            file.create_dataset("X", data=values, compression="gzip")
        else:
            rows = values.T if encoding == "csc_matrix" else values
            file["X/data"], file["X/indices"] = rows[rows != 0], np.nonzero(rows)[1]
            file["X/indptr"] = np.cumsum([0, *np.count_nonzero(rows, axis=1)])
        file["X"].attrs["encoding-type"] = encoding
        change(file)
    return content.getvalue()
