import gzip
import io
import json
import re
import zipfile
from datetime import date

import h5py
import hdf5plugin
import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from jointpls import limits
from jointpls.io.datafiles import load_matrix
from jointpls.io.readers.containers import parquet as parquet_reader
from tests.library.readers.binary_files import h5ad, parquet, xlsx

ROWS = [["id", "a", "b"], ["S1", 1.234, 567], ["S2", 0.1 + 0.2, "#N/A"]]
TEXT = "id,a,b\nS1,1.234,567\nS2,0.30000000000000004,\n"
TABLE = pa.table({"id": ["S1", "S2"], "a": [1.234, 0.1 + 0.2], "b": [567, None]})
VALUES = np.array([[0, 1.5, 0], [0, 0, 0], [2, 0, np.nan], [0, 0, 0], [3, 4, 5]], np.float32)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "content",
    [xlsx(Data=ROWS), xlsx(Empty=[], Data=[["Table 1"], [], *ROWS]), parquet(TABLE)],
    ids=["xlsx", "titled", "parquet"],
)
def test_numbers_arrive_exactly(read, content, pack):
    result = read(pack(content))
    assert result.text == TEXT
    assert len(list(result.folder.iterdir())) == 3


def test_ids_that_excel_stored_as_numbers_or_dates_are_text(read):
    rows = [["gene", 101, 209900110042], [7157, 1, 2], [date(2024, 9, 2), 3, 4], ["007", 5, 6]]
    result = read(xlsx(Data=rows))
    assert result.text == "id,101,209900110042\n7157,1,2\n2024-09-02,3,4\n007,5,6\n"
    assert "2024-09-02" in result.warnings["date_like_ids"]


def test_a_sheet_is_chosen_by_name_and_may_be_of_any_kind(read, refusal):
    book = xlsx(Data=ROWS, Map=[["cg1", "A;B"]], Sets=[["S", "na", "A"]])
    assert read(book, "groups", sheet="map ").text == "feature,group\ncg1,A\ncg1,B\n"
    assert read(book, "gene_sets", sheet="Sets").text == "feature,group\nA,S\n"
    assert '"Data", "Map", "Sets"' in refusal(book, sheet="Other")
    assert "sheet_ignored" in read(TEXT, sheet="Data").warnings


def test_a_failed_formula_is_refused_on_its_own_row(refusal):
    cells = {"B3": "id", "C3": "a", "B4": "S\n1", "C4": 1, "B6": "S2", "C6": "#DIV/0!"}
    assert 'line 6, row "S2", column "a": "#DIV/0!"' in refusal(xlsx(Data=cells))


def test_a_stray_cell_cannot_exhaust_memory(refusal):
    assert refusal(xlsx(Data={"A1": "id", "XFD1048576": 1})).startswith("too_large")


def test_another_zip_archive_is_refused(refusal):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("data.csv", TEXT)
    assert "zip archive" in refusal(content.getvalue())


def test_the_index_of_a_data_frame_holds_the_ids(read, monkeypatch):
    monkeypatch.setattr(limits, "BATCH_CELLS", 3)
    index = "__index_level_0__"
    table = TABLE.select(["a", "b", "id"]).rename_columns(["a", "b", index])
    table = table.replace_schema_metadata({"pandas": json.dumps({"index_columns": [index]})})
    assert read(parquet(table)).text == TEXT


def test_parquet_has_a_header_whatever_it_looks_like(read):
    table = pa.table({"0": ["f1", "f2"], "1": pa.array(["A", "B"]).dictionary_encode()})
    assert read(parquet(table), "groups").text == "feature,group\nf1,A\nf2,B\n"


def test_text_that_starts_like_parquet_is_text(read):
    assert read("PAR1,A\nTP53,B\n", "groups").rows[1] == ["PAR1", "A"]


@pytest.mark.parametrize("batch_cells", [1, 7, 100])
@pytest.mark.parametrize("encoding", ["array", "csr_matrix", "csc_matrix"])
def test_anndata_has_its_samples_in_obs(read, monkeypatch, encoding, batch_cells):
    monkeypatch.setattr(limits, "BATCH_CELLS", batch_cells)
    result = read(h5ad(VALUES, encoding))
    matrix = load_matrix(result.folder)
    by_feature = matrix.read().T if matrix.samples_in == "rows" else matrix.read()
    assert_array_equal(by_feature, VALUES.T)
    assert by_feature.flags.c_contiguous
    assert result.rows[:2] == [["sample", "g0", "g1", "g2"], ["s0", "0", "1.5", "0"]]


def annotate(file):
    file["obs/diet/codes"], file["obs/diet/categories"] = np.int8([1, -1]), ["fat", "süß"]
    file["obs/age/values"], file["obs/age/mask"] = [30, 0], [False, True]
    file["obs/old"], file["obs/__categories/old"] = np.int8([0, 0]), ["x"]
    file["obs/dose"] = [np.nan, 0.5]
    file["obs"].attrs["column-order"] = ["diet", "age", "old", "dose"]
    file["var/symbol"], file["layers/counts"] = ["A", "B", "C"], [[1, 2, 3], [4, 5, 6]]
    file["var"].attrs["column-order"] = ["symbol"]


def test_anndata_gives_its_obs_var_and_layers(read, refusal):
    content = h5ad(VALUES[:2], change=annotate)
    assert read(content, "samples").text == "sample,diet,age,old,dose\ns0,süß,30,x,\ns1,,,x,0.5\n"
    assert read(content, "groups").rows[1] == ["g0", "A"]
    counts = read(content, sheet="counts", id_column="symbol")
    assert counts.text == "sample,A,B,C\ns0,1,2,3\ns1,4,5,6\n"
    assert '"counts", "X"' in refusal(content, sheet="raw")


def link_outside(file):
    file["layers/other"] = h5py.ExternalLink("neighbour.h5ad", "X")


def store_outside(file):
    file.create_dataset("layers/other", (5, 3), "f4", external="neighbour.bin")


def repeat_a_feature(file):
    file["var/_index"][1] = "g0"


def endless_row(file):
    file["X/indptr"][-1] = 2**40


def stray_index(file):
    file["X/indices"][0] = 3


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (h5ad(VALUES, change=link_outside), "unsupported_format"),
        (h5ad(VALUES, change=store_outside), "unsupported_format"),
        (h5ad(VALUES, change=lambda file: file.pop("obs")), "unsupported_format"),
        (h5ad(VALUES, change=repeat_a_feature), "duplicate_id"),
        (h5ad(VALUES, "csr_matrix", stray_index), "broken_file"),
        (h5ad(VALUES, "csr_matrix", endless_row), "broken_file"),
        (h5ad(np.array([[1, -np.inf]])), 'infinite_value: lab.csv, "s0", "g1"'),
        (parquet(TABLE, compression="none").replace(b"S2", b"\xc3\xcd"), "broken_file"),
        (parquet(TABLE[:0]), "no_rows"),
        (xlsx(Data=[]), "empty_file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_binary_file_is_refused(refusal, content, expected):
    assert refusal(content).startswith(expected)


@pytest.mark.parametrize(
    "content",
    [
        xlsx(Data=[["id", "a"], ["S1", "x" * 200_000]]),
        parquet(pa.table({"id": ["x" * 1000] * 200, "a": [0] * 200})),
        h5ad(np.zeros((200, 200))),
        h5ad(np.zeros((200, 200)), "csr_matrix"),
    ],
    ids=["xlsx", "parquet", "dense", "sparse"],
)
def test_the_size_limit_applies_to_the_unpacked_content(refusal, content):
    assert len(content) < 100_000
    assert "limit of 100,000 bytes" in refusal(content, max_bytes=100_000)


def test_a_formula_counts_as_its_saved_result_even_if_that_is_empty(read, refusal):
    def book(*cells):
        source, target = zipfile.ZipFile(io.BytesIO(xlsx(Data=ROWS, Other=ROWS))), io.BytesIO()
        with zipfile.ZipFile(target, "w") as archive:
            for name in source.namelist():
                part = source.read(name)
                for place, cell in zip((b"B2", b"C2"), cells, strict=True):
                    if name.endswith("Data.xml"):
                        part = re.sub(
                            b'<c r="%b">.*?</c>' % place, b'<c r="%b"%b</c>' % (place, cell), part
                        )
                archive.writestr(name, part)
        return target.getvalue()

    saved = book(b"><f>1+1</f><v>2</v>", b' t="str"><f>""</f><v></v>')
    assert read(saved, sheet="Data").rows[1] == ["S1", "2", ""]
    bare = book(b'><f t="shared" si="0"/>', b' t="str"><f>A1</f>')
    assert 'no saved result, in "B2", "C2"' in refusal(bare, sheet="Data")
    assert read(bare, sheet="Other").text == TEXT


def with_index(table, *levels):
    return parquet(table.replace_schema_metadata({"pandas": json.dumps({"index_columns": levels})}))


@pytest.mark.parametrize(
    ("name", "start", "ids"), [(None, 0, "S1 S2"), (None, 7, "S1 S2"), ("mouse", 7, "7 8")]
)
def test_an_evenly_spaced_index_holds_the_ids_if_it_is_named(read, monkeypatch, name, start, ids):
    monkeypatch.setattr(limits, "BATCH_CELLS", 30 if name is None else 3)
    index = {"kind": "range", "name": name, "start": start, "stop": start + 2, "step": 1}
    assert [row[0] for row in read(with_index(TABLE, index)).rows[1:]] == ids.split()


def test_a_wide_parquet_table_reads_like_a_narrow_one(read, monkeypatch):
    rng = np.random.default_rng(0)
    columns = {f"f{n}": pa.array(rng.random(9), mask=rng.random(9) < 0.2) for n in range(70)}
    columns |= {
        "small": pa.array(rng.random(9), pa.float32()),
        "whole": np.arange(9),
        "note": ["x"] * 9,
    }
    table = pa.table(columns | {"sample": [2**60 + n for n in range(9)]})
    content = with_index(table, "sample")
    narrow = read(content)
    monkeypatch.setattr(parquet_reader, "_COLUMNS_AT_ONCE", 7)
    monkeypatch.setattr(limits, "BATCH_CELLS", 200)
    wide = read(content)
    assert (wide.text, wide.warnings) == (narrow.text, narrow.warnings)
    assert wide.shape == (9, 72)


@pytest.mark.slow
def test_parquet_may_have_a_column_for_every_probe_of_an_array(read):
    probes = 485_577
    values = pa.array(np.arange(2.0 * probes))
    columns = [pa.array(["a", "b"]), *(values[2 * n : 2 * n + 2] for n in range(probes))]
    table = pa.table(columns, ["sample", *(f"cg{n}" for n in range(probes))])
    matrix = load_matrix(read(parquet(table)).folder)
    assert_array_equal(matrix.read().T.ravel(), values)


def compressed(**how):
    def change(file):
        del file["X"]
        file.create_dataset("X", data=VALUES, **how)

    return h5ad(VALUES, change=change)


def test_anndata_may_be_compressed_by_zstd(service):
    """In a process that has not loaded the filter, as writing the file does."""
    dataset = service.dataset(service.upload(compressed(**hdf5plugin.Zstd()), "matrix"))
    assert dataset["preview"][1] == ["s0", "0", "1.5", "0"], dataset["error"]


def test_an_unknown_compression_is_named(refusal):
    content = compressed(compression=40_000, allow_unknown_filter=True)
    assert 'is compressed by "filter 40000"' in refusal(content)


@pytest.mark.parametrize(
    "content",
    [
        h5ad(np.eye(200, dtype=np.int8), "csr_matrix"),
        h5ad(np.eye(200, dtype=np.int8)),
        parquet(
            pa.table(
                {"id": [f"s{n}" for n in range(2000)]}
                | {c: np.zeros(2000, np.int8) for c in "abcdefgh"}
            )
        ),
        (
            "id"
            + "".join(f",c{n}" for n in range(150))
            + "".join(f"\ns{n}" + ",0" * 150 for n in range(150))
        ).encode(),
    ],
    ids=["sparse", "dense", "parquet", "text"],
)
def test_the_size_limit_counts_the_eight_bytes_that_a_cell_is_stored_in(refusal, content):
    assert "at 8 bytes a cell" in refusal(content, max_bytes=100_000)
