import numpy as np
import pyarrow as pa
import pytest

from jointpls.data.dataset import REGIONS_SCHEMA
from jointpls.data.outline import preview, render_csv, shape_of
from jointpls.io import csv_export, datafiles
from jointpls.io.versions import Format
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


def opened(folder, kind):
    return datafiles.open_dataset(folder, DatasetSpec(kind=kind))


def rendered(folder, kind):
    return b"".join(render_csv(opened(folder, kind))).decode()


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
    dataset = opened(matrix_folder, "matrix")
    assert shape_of(dataset) == (3, 2)
    assert preview(dataset)[0] == ["sample", "007", "=b"]
    assert preview(dataset)[2] == ["y,1", "", "1e-300"]


def test_writing_to_a_loaded_matrix_leaves_the_file_alone(matrix_folder):
    matrix = datafiles.load_matrix(matrix_folder)
    matrix.read()[1, 0] = 99
    assert matrix.read()[1, 0] == datafiles.load_matrix(matrix_folder).read()[1, 0] == -4


def test_groups_are_distinct_pairs_with_a_sorted_dictionary(tmp_path):
    datafiles.save_groups(tmp_path, pa.array(list("bbab")), pa.array(list("ZAZZ")))
    groups = opened(tmp_path, "groups").pairs
    assert groups["group"].type == groups["feature"].type == pa.dictionary(pa.int32(), pa.string())
    assert groups["group"].chunk(0).dictionary.to_pylist() == ["A", "Z"]
    assert rendered(tmp_path, kind="groups") == "feature,group\nb,Z\nb,A\na,Z\n"


def test_a_sheet_keeps_its_missing_cells(tmp_path):
    sheet = pa.table({"sample": ["a", "b"], "age": ["1.5", None]})
    datafiles.save_sheet(tmp_path, sheet)
    assert opened(tmp_path, "samples").sheet == sheet
    assert rendered(tmp_path, kind="samples") == "sample,age\na,1.5\nb,\n"


def test_regions_are_shown_and_previewed_as_text(tmp_path):
    rows = [["A", "1", 5, 9, "-"], ["A", "X", 7, 7, None]]
    columns = dict(zip(REGIONS_SCHEMA.names, zip(*rows, strict=True), strict=True))
    datafiles.save_regions(tmp_path, pa.table(columns))
    dataset = opened(tmp_path, "regions")
    assert dataset.regions.schema == REGIONS_SCHEMA
    assert rendered(tmp_path, kind="regions").splitlines()[1:] == ["A,1,5,9,-", "A,X,7,7,"]
    assert (shape_of(dataset), preview(dataset)[2]) == ((2, 4), ["A", "X", "7", "7", ""])


def test_a_later_format_version_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(datafiles, "DATASETS", Format([*datafiles.DATASETS.steps, lambda each: each]))
        datafiles.save_sheet(tmp_path, pa.table({"sample": ["a"]}))
    with pytest.raises(ValueError, match="stored format"):
        opened(tmp_path, "samples")
