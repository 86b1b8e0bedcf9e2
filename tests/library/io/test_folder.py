"""What saving a result does to the folder that it is written to."""

import errno
import shutil

import pytest

from jointpls.io.folder import WRITTEN, write_folder
from jointpls.notices import InputError


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


def run(out, files, *inputs):
    write_folder({name: [text.encode()] for name, text in files.items()}, out, *inputs)


def contents(out):
    files = [path for path in out.rglob("[!.]*") if path.is_file()]
    return {str(path.relative_to(out)): path.read_text() for path in files}


def test_a_rerun_replaces_the_earlier_results_and_nothing_else(out):
    run(out, {"a.csv": "1", "lists/b.txt": "1", "old/c.txt": "1"})
    (out / "lists" / "mine.txt").write_text("mine")
    run(out, {"a.csv": "2"})
    assert contents(out) == {"a.csv": "2", "lists/mine.txt": "mine"}
    left = {path.name for path in out.iterdir()}
    assert left == {WRITTEN, ".jointpls-checksums", "a.csv", "lists"}
    assert (out / WRITTEN).read_text() == "a.csv\n"


@pytest.mark.parametrize(
    ("mine", "result"),
    [("x_groups.csv",) * 2, ("../outside.csv",) * 2, ("lists", "lists/genes.txt")],
)
def test_results_never_overwrite_a_file_of_the_users(out, mine, result):
    (out / mine).write_text("mine")
    with pytest.raises(InputError, match="files of yours"):
        run(out, {result: "result"})
    assert (out / mine).read_text() == "mine"


def test_an_edited_result_is_neither_removed_nor_overwritten(out):
    run(out, {"a.csv": "1", "b.csv": "1"})
    (out / "a.csv").write_text("7")
    with pytest.raises(InputError, match=r'files of yours .*: "a\.csv"\.'):
        run(out, {"a.csv": "2", "b.csv": "2"})
    assert contents(out) == {"a.csv": "7", "b.csv": "1"}
    run(out, {"b.csv": "3"})
    assert contents(out) == {"a.csv": "7", "b.csv": "3"}


def test_a_result_that_was_an_input_stays_the_users_under_any_name(out, tmp_path):
    run(out, {"prepared.csv": "1"})
    (tmp_path / "link.csv").symlink_to(out / "prepared.csv")
    with pytest.raises(InputError, match="files of yours"):
        run(out, {"prepared.csv": "2"}, [tmp_path / "link.csv"])
    run(out, {"prepared.csv": "1", "a.csv": "1"}, [tmp_path / "link.csv"])
    run(out, {"a.csv": "2"})
    assert contents(out) == {"prepared.csv": "1", "a.csv": "2"}


def test_results_that_are_listed_without_checksums_are_moved_aside(out):
    (out / "lists").mkdir()
    for name in ("a.csv", "same.csv", "lists/b.txt"):
        (out / name).write_text("1")
    (out / WRITTEN).write_text("a.csv\nsame.csv\nlists/b.txt\n")
    run(out, {"a.csv": "2", "same.csv": "1"})
    (earlier,) = out.glob("earlier-*")
    assert contents(earlier) == {"a.csv": "1", "lists/b.txt": "1"}
    shutil.rmtree(earlier)
    assert contents(out) == {"a.csv": "2", "same.csv": "1"}


def test_a_full_disk_costs_no_earlier_result(out):
    def cut_short():
        yield b"2"
        raise OSError(errno.ENOSPC, "No space left on device")

    run(out, {"a.csv": "1", "b.csv": "1"})
    with pytest.raises(OSError, match="No space"):
        write_folder({"b.csv": [b"2"], "a.csv": cut_short()}, out)
    assert contents(out) == {"a.csv": "1", "b.csv": "1"}
