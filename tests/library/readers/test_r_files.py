"""Matrices and data frames that R itself saved."""

from pathlib import Path

import pytest

from jointpls import limits

FILES = Path(__file__).parents[2] / "data" / "r"
VALUES = "id,g1,g2,é\na,1.5,3,0.1\nb,,4,6\n"
SHEET = (
    "sample,diet,fasted,day,litter,dose,age,site\n101,fat,TRUE,2024-09-02,1,1,30,Köln\n"
    "102,,,,2,2,,Köln\n103,lean,FALSE,1969-12-31,3,3,41,\n"
)


def saved(name):
    return (FILES / name).read_bytes()


@pytest.mark.parametrize(
    "name",
    sorted(path.name for stem in ("matrix", "frame", "one") for path in FILES.glob(f"{stem}*")),
)
def test_values_arrive_exactly_however_they_were_saved(read, monkeypatch, name):
    monkeypatch.setattr(limits, "BATCH_CELLS", 4)
    result = read(saved(name))
    assert (result.text, result.warnings) == (VALUES, {})
    assert len(list(result.folder.iterdir())) == 3


def test_factors_dates_and_truth_values_are_their_labels(read):
    assert read(saved("sheet.rds"), "samples").text == SHEET


def test_one_of_several_tables_is_chosen_by_name(read, refusal):
    assert refusal(saved("list.rds")).endswith('Set sheet to one of "counts", "samples".')
    assert read(saved("list.rds"), sheet="counts").text == VALUES


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (saved("unnamed.rds"), "no_header"),
        (saved("no_ids.rds"), "no_ids"),
        (saved("s4.rds"), 'unsupported_format: lab.csv: this is an R object of class "Experiment"'),
        (saved("frame.rds")[:-20], "broken_file"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_what_is_no_table_with_names_is_refused(refusal, content, expected):
    assert refusal(content).startswith(expected)


def test_a_file_beyond_the_limit_is_refused(refusal, monkeypatch):
    monkeypatch.setattr(limits, "MAX_R_BYTES", 100)
    assert refusal(saved("matrix.rds")).startswith("too_large")
