import numpy as np
import pyarrow as pa
import pytest

from jointpls.io.readers.tables.rows import TypedRows

ROWS = TypedRows(
    [
        pa.array([7, 8, 9]),
        pa.array([0.1, None, 5e-324]),
        pa.array([2**53 + 1, None, -3]),
        pa.array([2**64 - 1, 0, 1], pa.uint64()),
        pa.array([0.1, 0.2, None], pa.float32()),
    ],
    np.arange(3),
)


def test_numbers_are_what_their_text_would_give():
    wanted = np.array([False, True, True, True, False])
    read = np.reshape([float(cell or "nan") for cell in ROWS.cells.to_pylist()], (3, 5))
    np.testing.assert_array_equal(ROWS.numbers(wanted), np.where(wanted, read, np.nan))


def test_columns_of_unequal_length_are_refused_at_once():
    with pytest.raises(ValueError, match="differ in length"):
        TypedRows([pa.array([1, 2]), pa.array([1])], np.arange(2))


def test_narrow_floats_are_left_to_their_text():
    assert ROWS.is_number.tolist() == [True, True, True, True, False]
    assert np.isnan(ROWS.numbers(np.ones(5, bool))[:, 4]).all()
    assert ROWS.column(4).to_pylist() == ["0.1", "0.2", ""]
