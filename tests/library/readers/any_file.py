"""Hypothesis strategies for uploads: noise, and files of each format with something changed."""

import gzip
import io
import re
import zipfile
from datetime import date
from pathlib import Path
from typing import get_args

import numpy as np
import pyarrow as pa
from hypothesis import strategies as st

from jointpls.request.datasets import DatasetKind
from tests.library.readers.binary_files import h5ad, parquet, xlsx

FILES = Path(__file__).parents[2] / "data" / "inputs"
TEXT_FILES = [
    gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    for path in sorted(FILES.glob("*.*"))
    if path.suffix not in (".md", ".json", ".xlsx")
] + [
    *(path.read_bytes() for path in sorted(FILES.parent.glob("faults/files/[!j]*/*.*"))),
    b"Hugo_Symbol\tEntrez_Gene_Id\tS1\tS2\nTP53\t7157\t1\t2\nTP53\t7158\t3\t5\n\t9\t4\t4\n",
    b"#Patient\tSample\tAge\n#STRING\tSTRING\tNUMBER\nPATIENT_ID\tSAMPLE_ID\tAGE\np1\ts1\t50\n",
    b"F1 S1 0 0 1 2\nF2 S2 0 0 2 1\nF3 S3 0 0 0 -9\n",
    b"#1.3\n2\t2\t1\t1\nid\tgene\tS1\tS2\ndiet\tna\tfat\tlean\ng1\tA\t1\t2\ng2\tB\t3\t5\n",
]
ROWS = [["id", "a", "b"], ["S1", 1.234, 567], ["S2", date(2024, 9, 2), "#N/A"], ["S3", 2, 3]]
WORKBOOKS = [xlsx(Data=ROWS), (FILES / "supplement.xlsx").read_bytes()]
TABLE = pa.table({"id": ["S1", "S2"], "a": [1.5, 0.25], "b": [567, None]})
VALUES = np.array([[0, 1.5, 0], [2, 0, np.nan]], np.float32)
BINARY_FILES = [
    *WORKBOOKS,
    parquet(TABLE),
    parquet(TABLE, compression="none"),
    h5ad(VALUES),
    (FILES.parent / "r" / "frame.rds").read_bytes(),
    h5ad(VALUES, "csr_matrix"),
]

WORDS = st.sampled_from(
    [
        *',,,;\t |""\n\n\n\r#.-é\ufeff\u00a0\u2028²٣İ\\(',
        *["", "0", "1", "-1", "2.5", "1,234", "1e400", "1e18", "9" * 19, "9" * 5000, "0x1F"],
        *["NA", "inf", "id", "gene", "S1", "Total", "'=", "chr1", "start", "end", "+", "///"],
    ]
)
NOISE = st.binary() | st.lists(WORDS).map("".join).map(str.encode)
TABLES = (
    st.lists(st.lists(WORDS, min_size=2, max_size=4).map(",".join)).map("\n".join).map(str.encode)
)


@st.composite
def edited(draw, content, separators):
    """With some of the parts between `separators` replaced, repeated or cut out."""
    parts = re.split(b"([%b])" % separators, content)
    random = draw(st.randoms(use_true_random=True))  # Spreads the places evenly.
    for _ in range(draw(st.integers(0, 3))):
        start = random.randint(0, min(len(parts), random.choice([40, len(parts)])))
        chosen = slice(start, start + random.choice([1, 1, 1, 2, 20, 5000]))
        parts[chosen] = random.choice([[], parts[chosen] * 2, *[[draw(WORDS).encode()]] * 3])
    return b"".join(parts)


@st.composite
def damaged(draw, content):
    """With one byte changed, or cut short there."""
    random = draw(st.randoms(use_true_random=True))
    start = random.randrange(len(content))
    return content[:start] + random.randbytes(1) + content[start + 1 :] * (random.random() < 0.9)


@st.composite
def edited_workbooks(draw):
    """A sound archive with faulty XML, which its checksums would keep `damaged` from reaching."""
    source, target = zipfile.ZipFile(io.BytesIO(draw(st.sampled_from(WORKBOOKS)))), io.BytesIO()
    chosen = draw(st.sampled_from([name for name in source.namelist() if name.startswith("xl/")]))
    with zipfile.ZipFile(target, "w") as archive:
        for name in source.namelist():
            part = source.read(name)
            archive.writestr(name, draw(edited(part, b'<>"')) if name == chosen else part)
    return target.getvalue()


ARROW_COLUMNS = st.sampled_from(
    [
        *map(pa.array, [["S1", "S2"], ["a", None], ["", " "], [b"a", b"\xff"], [None, None]]),
        *map(pa.array, [[1, 2**63 - 1], [1.5, np.inf], [0.5, np.nan], [True, None], [[1], []]]),
        *map(pa.array, [["a\0", "b\n"], [{"a": 1}, None], np.array([1, 2], np.float16)]),
        pa.array(["a", "b"]).dictionary_encode(),
        pa.array(["1", "2"], pa.large_string()),
        pa.array([b"ab", b"\xff\xfe"], pa.binary(2)),
        pa.array([b"a" * 16, b"\xff" * 16], pa.uuid()),
        pa.array([1, 2**64 - 1], pa.uint64()),
        pa.array([1, 2], pa.decimal128(5, 2)),
        pa.array([0, 2**31 - 1], pa.date32()),
        pa.array([0, 2**62], pa.timestamp("us", "Europe/Berlin")),
        pa.array([0, 1], pa.duration("s")),
        pa.array([0, 1], pa.time64("ns")),
    ]
)
NAMES = st.sampled_from(["id", "a", "b", "gene", "chr", "start", "end", "", "__index_level_0__"])
PARQUET_TABLES = st.lists(st.tuples(NAMES, ARROW_COLUMNS), min_size=1, max_size=4).map(
    lambda named: parquet(pa.table([each for _, each in named], [name for name, _ in named]))
)

HDF5_VALUES = st.sampled_from(
    [
        *[None, 1, "text", [], [1, 2], [0, 5, 1], [-1, 0, 2**40], [0.5, np.nan], [True, False]],
        *[["a", "b"], ["a", "b", "c"], [b"\xff", b"b"], np.array([b"\xff", b"b", b""]), [1j, 2j]],
        *[np.ones((2, 3), np.bool_), np.ones((2, 3), np.complex64), np.ones((2, 3, 2))],
        *[np.full((2, 3), b"x"), np.zeros(2, "i4,f8"), np.ones(2, np.float16), np.ones(2, ">i4")],
    ]
)


@st.composite
def edited_anndata(draw):
    """A sound HDF5 file in which one array is absent, or of another shape or type."""
    places = "X X/data X/indices X/indptr obs obs/_index obs/diet var/_index var/gene layers"
    place, value = draw(st.sampled_from(places.split())), draw(HDF5_VALUES)

    def change(file):
        file["obs/diet"], file["obs"].attrs["column-order"] = ["fat", "lean"], ["diet"]
        file["var/gene"], file["var"].attrs["column-order"] = ["A", "A", "B"], ["gene"]
        file.pop(place, None)
        if value is not None:
            file[place] = value

    return h5ad(VALUES, draw(st.sampled_from(["csr_matrix", "csc_matrix"])), change)


EDITED_TEXT = st.sampled_from(TEXT_FILES).flatmap(lambda content: edited(content, b"\t,;\n "))
CONTENTS = {
    "noise": NOISE | TABLES,
    "edited text": EDITED_TEXT,
    "damaged text": st.sampled_from(TEXT_FILES).flatmap(damaged),
    "damaged gzip": EDITED_TEXT.map(lambda text: gzip.compress(text, mtime=0)).flatmap(damaged),
    "damaged binary": st.sampled_from(BINARY_FILES).flatmap(damaged),
    "edited workbook": edited_workbooks(),
    "odd parquet": PARQUET_TABLES,
    "edited anndata": edited_anndata(),
}


@st.composite
def plink_files(draw):
    """Three samples by two variants, with one of the three files changed."""
    files = {
        "lab.bed": b"\x6c\x1b\x01\x38\x0e",
        "lab.bim": b"1\trs1\t0\t100\tA\tG\nX\t.\t0\t200\tC\tT\n",
        "lab.fam": b"F1 S1 0 0 1 2\nF2 S2 0 0 2 1\nF3 S3 0 0 0 -9\n",
    }
    name = draw(st.sampled_from(list(files)))
    return files | {name: draw(damaged(files[name]) | edited(files[name], b"\t\n "))}


@st.composite
def parameters(draw):
    """A kind, and now and then an option that goes with it."""
    kind = draw(st.sampled_from(get_args(DatasetKind)))
    column = st.sampled_from(["id", "a", "gene", "gene_name", "ID", "Name", "S01", "(", "\0"])
    options = {"id_column": column, "sheet": st.sampled_from(["Data", "X", "\0"])}
    if kind == "matrix":
        options["samples_in"] = st.sampled_from(["rows", "columns"])
        options["values"] = st.sampled_from(
            ["all", "Intensity", "NPX", "S01..S03", "..", "(", "\0"]
        )
        options["feature_column"] = column
    elif kind != "samples":
        options["group_column"] = column
    chosen = draw(st.sampled_from([None, None, None, None, *options]))
    return {"kind": kind} | ({chosen: draw(options[chosen])} if chosen else {})
