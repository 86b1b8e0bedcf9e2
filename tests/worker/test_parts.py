"""What one task stores, a later one gets back as it was."""

import json
import os
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pytest

from jointpls.assemble.ledger import Ledger
from jointpls.notices import Notice
from jointpls.request.memory import Outline
from jointpls_engine.data.groups import Groups
from jointpls_worker.parts import MAPPED_FROM_BYTES, load_part, save_part


@dataclass
class Foreign:
    number: int


@pytest.fixture
def stored(tmp_path):
    def stored(value):
        save_part(tmp_path / "part.json", value)
        return load_part(tmp_path / "part.json")

    return stored


@pytest.mark.parametrize(
    "value",
    [
        *(None, True, 2**70, 0.1 + 0.2, -0.0, float("nan"), float("-inf"), "β\n", [], (), {}),
        [1, (2.0, [None]), {"a": ()}],
        {2: "a number", ("a", 1): "a tuple", None: "nothing"},
        {"array": 0, "tuple": [], "record": ["os", "system", {}]},
        Outline("matrix", (3, 4), {"sex": 2}),
        Notice(code="a_code", message="A message."),
        Ledger([Notice(code="a_code", message="A message.")]),
    ],
    ids=repr,
)
def test_plain_values_containers_and_records_keep_their_types(stored, value):
    assert repr(stored(value)) == repr(value)


@pytest.mark.parametrize("value", [np.float64(0.1), np.float32(0.1), np.int64(3), np.True_])
def test_a_scalar_of_numpys_becomes_a_plain_one(stored, value):
    assert repr(stored(value)) == repr(value.item())


@pytest.mark.parametrize(
    "array",
    [
        np.array([[1.5, np.nan, 3], [4, 5, 6]], order="F"),
        np.arange(12, dtype=np.int32).reshape(3, 4)[:, ::2],
        np.array([True, False]),
        np.array(2.5),
        np.empty((0, 3)),
    ],
)
def test_an_array_keeps_its_type_shape_and_order(stored, array):
    np.testing.assert_array_equal(loaded := stored(array), array, strict=True)
    assert np.isfortran(loaded) == np.isfortran(array)


@pytest.mark.parametrize(
    "value",
    [
        pa.array(["a", None, "β"]),
        pa.array(["a", "b", "c"])[1:],
        pa.array([], pa.string()),
        pa.array(["b", "a", "b"]).dictionary_encode(),
        pa.table({"id": pa.chunked_array([["a"], ["b"]]), "value": [1.5, None]}),
        pa.schema({"id": pa.string()}).empty_table(),
    ],
)
def test_arrows_arrays_and_tables_come_back_equal(stored, value):
    assert type(loaded := stored(value)) is type(value)
    assert loaded.equals(value)


def test_a_record_of_the_engines_keeps_its_arrays(stored):
    groups = Groups.from_labels(np.array([1, 0, 1]))
    (loaded,) = stored([groups])
    assert isinstance(loaded, Groups)
    assert (loaded.members.tolist(), loaded.sizes.tolist()) == ([1, 0, 2], [1, 2])


def test_parts_in_one_folder_keep_their_own_arrays(tmp_path):
    for number in (1, 10):
        save_part(tmp_path / f"piece{number}.json", [np.array([number]), np.array([-number])])
    for number in (1, 10):
        assert np.hstack(load_part(tmp_path / f"piece{number}.json")).tolist() == [number, -number]


def test_only_a_large_array_is_mapped_and_it_cannot_be_written_to(stored):
    small, large = stored([np.ones(10), np.ones(MAPPED_FROM_BYTES // 8)])
    assert (small.flags.writeable, large.flags.writeable) == (True, False)
    assert type(large) is np.ndarray


@pytest.mark.parametrize(
    "value", [{1, 2}, os.getcwd, np.array([None])], ids=["set", "call", "array"]
)
def test_what_would_need_a_pickle_is_not_stored(tmp_path, value):
    with pytest.raises((TypeError, ValueError), match=r"not JSON serializable|allow_pickle"):
        save_part(tmp_path / "part.json", value)


@pytest.mark.parametrize(
    ("module", "name"),
    [
        (__name__, "Foreign"),
        ("os", "getcwd"),
        ("not_imported", "Record"),
        ("jointpls.notices", "Absent"),
        ("jointpls.notices", "InputError"),
        ("jointpls.notices", "counted"),
        ("jointpls.notices", "BaseModel"),
        ("jointpls_app.settings", "Settings"),
    ],
)
def test_a_record_that_is_not_ours_is_refused(tmp_path, module, name):
    (path := tmp_path / "part.json").write_text(json.dumps({"record": [module, name, {}]}))
    with pytest.raises(TypeError, match="no record of ours"):
        load_part(path)
