"""Invented data in the layouts of common programs, and with the common accidents, over HTTP."""

import csv
import io
import json
from pathlib import Path

import pytest

FILES = Path(__file__).parents[2] / "data" / "inputs"
CASES = json.loads((FILES / "cases.json").read_text())
# The cases give causes in words; these are the codes that stand for them.
CODES = {
    "07": "no_rows",
    "14": "sheet_needed",
    "21": "date_like_ids",
    "22": "duplicate_id",
    "23": "duplicate_id",
    "24": "duplicate_id",
    "25": "constant_features",
    "26": "infinite_value",
    "27": "not_a_number",
    "28": "short_row",
    "29": "samples_left_out",
    "32": "ids_rewritten",
    "33": "ids_rewritten",
    "34": "ids_rewritten",
    "35": "no_common_samples",
}
PLAIN_FIT = {"components": 1, "keep_x": "all", "cv": False, "bootstraps": 0, "permutations": 0}


def cases(chosen):
    return pytest.mark.parametrize("case", [*filter(chosen, CASES)], ids=lambda case: case["id"])


def is_paired(case):
    return case["kind"] == "samples" and "with" in case


def rows_of(text):
    return list(csv.reader(io.StringIO(text)))


def clean(name):
    return rows_of((FILES / name).read_text())


def upload(service, case, kind=None):
    if kind:
        return service.upload(FILES / case["file"], kind)
    kind = "groups" if case["kind"] == "annotation" else case["kind"]
    return service.upload(FILES / case["file"], kind, **case["options"])


def understood(service, dataset_id):
    assert service.dataset(dataset_id)["error"] is None
    return rows_of(service.client.get(f"/datasets/{dataset_id}/data.csv").text)


def assert_notice(case, key, notices):
    (message,) = (notice["message"] for notice in notices if notice["code"] == CODES[case["id"]])
    assert [text for text in case["expect"][key]["must_mention"] if text not in message] == []


def as_numbers(rows):
    return [[row[0], *(float(cell) if cell else None for cell in row[1:])] for row in rows]


@cases(lambda case: "equals" in case["expect"] and not is_paired(case))
def test_a_lab_file_equals_its_clean_form(service, case):
    dataset_id = upload(service, case)
    (header, *rows), (names, *expected) = (
        understood(service, dataset_id),
        clean(case["expect"]["equals"]),
    )
    if case["kind"] == "matrix":
        assert header == ["sample", *names[1:]]
        assert as_numbers(rows) == as_numbers(expected)
    else:
        assert sorted(row[: len(names)] for row in [header, *rows]) == sorted([names, *expected])
    if "warning" in case["expect"]:
        assert_notice(case, "warning", service.dataset(dataset_id)["warnings"])


@cases(lambda case: "error" in case["expect"] and not is_paired(case))
def test_a_faulty_file_is_refused_with_its_cause(service, case):
    assert_notice(case, "error", [service.dataset(upload(service, case))["error"]])


@cases(lambda case: "labels" in case["expect"])
def test_class_labels_are_a_sample_sheet(service, case):
    sheet = understood(service, upload(service, case, "samples"))
    assert sheet == [["sample", "Label"], *clean(case["expect"]["labels"])[1:]]


@cases(is_paired)
def test_a_sheet_is_paired_with_its_matrix_by_id(service, case):
    sheet_id = upload(service, case)
    header, *rows = understood(service, sheet_id)
    x = service.upload(FILES / case["with"], "matrix")
    outcome = "group" if "group" in header else "Sample_Group"
    job = service.run(x=x, samples=sheet_id, outcome=outcome, **PLAIN_FIT)
    if "error" in case["expect"]:
        assert_notice(case, "error", [job["error"]])
        return
    names, *expected = clean(case["expect"]["equals"])
    assert header[1:] == names[1:]
    assert all(row[1:] in [found[1:] for found in rows] for row in expected)
    samples = [row[0] for row in rows_of(service.file(job, "x_scores.csv"))[1:]]
    assert samples == [row[0] for row in expected]
    # The classes were paired rightly if the clean sheet gives the very same fit.
    clean_id = service.upload(FILES / case["expect"]["equals"], "samples")
    twin = service.run(x=x, samples=clean_id, outcome=outcome, **PLAIN_FIT)
    assert service.file(job, "x_scores.csv") == service.file(twin, "x_scores.csv")
    if "warning" in case["expect"]:
        assert_notice(case, "warning", job["warnings"])


@cases(is_paired)
def test_a_check_shows_the_sheet_as_it_was_paired(service, case):
    x = service.upload(FILES / case["with"], "matrix")
    job = service.run(x=x, samples=upload(service, case), check_only=True)
    if "error" in case["expect"]:
        assert_notice(case, "error", [job["error"]])
        return
    assert rows_of(service.file(job, "samples.csv"))[1:] == clean(case["expect"]["equals"])[1:]
    if "warning" in case["expect"]:
        assert_notice(case, "warning", job["warnings"])


@cases(lambda case: "groups" in case["expect"])
def test_snps_are_mapped_to_the_genes_they_lie_in(service, case):
    job = service.run(
        x=service.upload(FILES / "genotypes.raw", "matrix"),
        x_groups=upload(service, case),
        x_window={"positions": service.upload(FILES / case["with"], "regions")},
        check_only=True,
    )
    found = rows_of(service.file(job, "x_map.csv"))
    assert sorted(found) == sorted(clean(case["expect"]["groups"]))
