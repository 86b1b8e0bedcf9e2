import csv
import io

import numpy as np
import pyarrow as pa
import pytest

from jointpls.io import csv_export
from jointpls.io.csv_export import needs_guard, remove_guard, table_to_csv


def exported(**columns):
    return b"".join(table_to_csv(pa.table(columns))).decode()


def test_every_column_type_is_written_plainly():
    text = exported(
        feature=["a", None],
        group=pa.array(["g", "h"]).dictionary_encode(),
        loading=[-0.25, float("nan")],
        size=[-3, None],
        selected=[True, False],
    )
    assert text == "feature,group,loading,size,selected\na,g,-0.25,-3,true\n,h,,,false\n"


def test_only_cells_that_need_quotes_get_them():
    text = exported(**{"a,b": ["plain", 'say "x"', "1,2", "two\nlines", "", "é"]})
    assert text == '"a,b"\nplain\n"say ""x"""\n"1,2"\n"two\nlines"\n""\né\n'


def test_numbers_round_trip_across_chunks(monkeypatch):
    monkeypatch.setattr(csv_export, "CELLS_PER_CHUNK", 14)
    rng = np.random.default_rng(0)
    values = rng.normal(size=100) * 10.0 ** rng.integers(-300, 300, 100)
    ids = [f"f{i}" for i in range(100)]
    _, *rows = csv.reader(io.StringIO(exported(id=ids, value=values)))
    assert [(name, float(value)) for name, value in rows] == list(zip(ids, values, strict=True))


def test_a_table_without_rows_keeps_its_header():
    assert exported(a=pa.array([], pa.string()), b=pa.array([], pa.float64())) == "a,b\n"


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-x", "@SUM(A1)", "\tx", "\rx", "-", "-1+2"])
def test_a_formula_is_guarded_and_can_be_restored(text):
    rows = list(csv.reader(io.StringIO(exported(**{text: ["ok", text]}), newline="")))
    assert rows == [["'" + text], ["ok"], ["'" + text]]
    assert needs_guard(pa.array(["ok", "", text]))
    assert needs_guard(pa.chunked_array([["ok"], [text]]).dictionary_encode())
    assert remove_guard(pa.array(["'" + text, "'tis"])).to_pylist() == [text, "'tis"]


@pytest.mark.parametrize("texts", [[], [""], [None], ["", "-1.5e-3", "+2", "a=b", None]])
def test_numbers_and_ordinary_text_need_no_guard(texts):
    assert not needs_guard(pa.array(texts, pa.string()))


def test_only_the_visible_part_of_an_array_can_need_a_guard():
    texts = pa.array(["=a", "b", "=c"])
    assert not needs_guard(texts[1:2])
    assert not needs_guard(texts.dictionary_encode()[1:2])
