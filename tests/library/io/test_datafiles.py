import numpy as np
import pyarrow as pa
import pytest

from jointpls.io import csv_export, datafiles
from jointpls.request.datasets import DatasetSpec


@pytest.fixture
def samples_in():
    return "columns"


@pytest.fixture
def matrix_folder(tmp_path, samples_in):
    np.save(tmp_path / datafiles.VALUES_FILE, [[0.1 + 0.2, np.nan, 3], [-4, 1e-300, 6]])
    ids = pa.array(["007", "=b"]), pa.array(["x", "y,1", "z"])
    datafiles.save_matrix_ids(tmp_path, *ids, "", samples_in)
    return tmp_path


def rendered(folder, **spec):
    return b"".join(datafiles.render_csv(folder, DatasetSpec(**spec))).decode()


@pytest.mark.parametrize("cells_per_chunk", [1, 1000])
@pytest.mark.parametrize(
    ("samples_in", "expected"),
    [
        (None, 'id,x,"y,1",z\n007,0.30000000000000004,,3\n\'=b,-4,1e-300,6\n'),
        ("rows", 'sample,x,"y,1",z\n007,0.30000000000000004,,3\n\'=b,-4,1e-300,6\n'),
        ("columns", 'sample,007,\'=b\nx,0.30000000000000004,-4\n"y,1",,1e-300\nz,3,6\n'),
    ],
)
def test_a_matrix_is_shown_with_its_samples_in_rows(
    matrix_folder, monkeypatch, samples_in, expected, cells_per_chunk
):
    monkeypatch.setattr(csv_export, "CELLS_PER_CHUNK", cells_per_chunk)
    assert rendered(matrix_folder, kind="matrix") == expected
    assert datafiles.load_matrix(matrix_folder).samples_in == samples_in


def test_the_preview_follows_the_csv(matrix_folder):
    spec = DatasetSpec(kind="matrix")
    shape, preview = datafiles.shape_and_preview(matrix_folder, spec)
    assert shape == (3, 2)
    assert preview[0] == ["sample", "007", "=b"]
    assert preview[2] == ["y,1", "", "1e-300"]


def test_writing_to_a_loaded_matrix_leaves_the_file_alone(matrix_folder):
    datafiles.load_matrix(matrix_folder).values[1, 0] = 99
    assert datafiles.load_matrix(matrix_folder).values[1, 0] == -4


def test_groups_are_distinct_pairs_with_a_sorted_dictionary(tmp_path):
    datafiles.save_groups(tmp_path, pa.array(list("bbab")), pa.array(list("ZAZZ")))
    groups = datafiles.load_groups(tmp_path)
    assert groups["group"].type == groups["feature"].type == pa.dictionary(pa.int32(), pa.string())
    assert groups["group"].chunk(0).dictionary.to_pylist() == ["A", "Z"]
    assert rendered(tmp_path, kind="groups") == "feature,group\nb,Z\nb,A\na,Z\n"


def test_a_sheet_keeps_its_missing_cells(tmp_path):
    sheet = pa.table({"sample": ["a", "b"], "age": ["1.5", None]})
    datafiles.save_sheet(tmp_path, sheet)
    assert datafiles.load_sheet(tmp_path) == sheet
    assert rendered(tmp_path, kind="samples") == "sample,age\na,1.5\nb,\n"


def test_regions_are_shown_and_previewed_as_text(tmp_path):
    rows = [["A", "1", 5, 9, "-"], ["A", "X", 7, 7, None]]
    columns = dict(zip(datafiles.REGIONS_SCHEMA.names, zip(*rows, strict=True), strict=True))
    datafiles.save_regions(tmp_path, pa.table(columns))
    assert datafiles.load_regions(tmp_path).schema == datafiles.REGIONS_SCHEMA
    assert rendered(tmp_path, kind="regions").splitlines()[1:] == ["A,1,5,9,-", "A,X,7,7,"]
    shape, preview = datafiles.shape_and_preview(tmp_path, DatasetSpec(kind="regions"))
    assert (shape, preview[2]) == ((2, 4), ["A", "X", "7", "7", ""])


def test_another_format_version_is_refused(matrix_folder, monkeypatch):
    monkeypatch.setattr(datafiles, "FORMAT_VERSION", b"2")
    with pytest.raises(ValueError, match="stored format"):
        datafiles.load_matrix(matrix_folder)
