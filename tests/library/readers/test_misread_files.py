"""Invented files with the traits of real exports, which are easily misread, over HTTP."""

import json
from functools import reduce
from pathlib import Path

import pytest

from jointpls.request.places import DATASET_FIELDS
from tests.library.readers.test_lab_files import as_numbers, rows_of, understood

FILES = Path(__file__).parents[2] / "data" / "faults" / "files"
FORMATS = FILES.parent / "formats"
CASES = json.loads((FILES / "cases.json").read_text())
# The cases give causes in words; these are the codes that stand for them.
CODES = {
    "job_all_candidates_skipped": "too_many_components",
    "job_check_hides_missing": "missing_values",
    "job_numbered_classes": "outcome_as_measurement",
    "job_outcome_in_x": "outcome_in_x",
    "job_row_numbers_as_samples": "no_common_samples",
    "protein_stats": "annotation_columns",
    "qiime_barplot": "annotation_columns",
    "serial_dates": "date_like_ids",
    "test_results": "annotation_columns",
}


def cases(key):
    chosen = [case for case in CASES if key in case]
    return pytest.mark.parametrize("case", chosen, ids=lambda case: case["id"])


def assert_notice(case, key, notices):
    (message,) = (notice["message"] for notice in notices if notice["code"] == CODES[case["id"]])
    assert [text for text in case["expect"][key]["must_mention"] if text not in message] == []


@cases("file")
def test_an_export_equals_its_clean_form(service, case):
    dataset_id = service.upload(FILES / case["file"], case["kind"], **case["options"])
    header, *rows = understood(service, dataset_id)
    names, *expected = rows_of((FILES / case["expect"]["equals"]).read_text())
    assert header[1:] == names[1:]
    if case["kind"] == "matrix":
        assert as_numbers(rows) == as_numbers(expected)
    else:
        assert sorted(rows) == sorted(expected)
    if "warning" in case["expect"]:
        assert_notice(case, "warning", service.dataset(dataset_id)["warnings"])


@cases("job")
def test_a_job_gives_its_error_warning_or_summary(service, case):
    uploads = {
        field: service.upload(FILES / case["job"][field], DATASET_FIELDS[field])
        for field in case["job"].keys() & DATASET_FIELDS
    }
    job, expected = service.run(**case["job"] | uploads), case["expect"]
    assert job["state"] == ("failed" if "error" in expected else "succeeded"), job["error"]
    if "error" in expected:
        assert_notice(case, "error", [job["error"]])
    if "warning" in expected:
        assert_notice(case, "warning", job["warnings"])
    for path, value in expected.get("summary", {}).items():
        assert reduce(dict.get, path.split("."), job["summary"]) == pytest.approx(value)


@pytest.fixture
def table(service):
    return lambda name, kind: understood(service, service.upload(FORMATS / name, kind))


def test_mzmine_samples_pair_with_their_metadata(service):
    x, sheet = FILES / "mzmine_quant/mzmine_quant.csv", FILES / "mzmine_quant/metadata.tsv"
    ids = {"x": service.upload(x, "matrix"), "samples": service.upload(sheet, "samples")}
    assert service.run(**ids, check_only=True)["summary"]["samples"]["used"] == 8


@pytest.mark.parametrize(
    ("name", "twin", "kind"),
    [
        ("sheet.parquet", "sheet.csv", "samples"),
        ("range_index_counts.parquet", "range_index_counts.right.csv", "matrix"),
        ("cmap.gct", "cmap_right.gct", "samples"),
        ("cmap.gct", "cmap_right.gct", "matrix"),
    ],
)
def test_a_file_reads_like_its_plain_twin(table, name, twin, kind):
    assert table(name, kind) == table(twin, kind)


def test_numbered_samples_pair_with_a_sheet_from_pandas(service):
    job = service.run(
        x=service.upload(FORMATS / "genes.csv", "matrix"),
        samples=service.upload(FORMATS / "sheet.parquet", "samples"),
        check_only=True,
    )
    expected = rows_of((FORMATS / "sheet.csv").read_text())
    assert rows_of(service.file(job, "samples.csv"))[1:] == expected[1:]


@pytest.mark.parametrize("name", ["plink/t2d.pheno", "plink/t2d.psam"])
def test_a_status_is_known_by_its_values(table, name):
    statuses = [row[-1] for row in table(name, "samples")[1:]]
    assert [statuses.count(each) for each in ("2", "1", "")] == [151, 148, 101]


def upload_trio(service, stem, endings):
    paths = [FORMATS / f"plink/{stem}.{ending}" for ending in endings]
    bim, fam = service.upload(paths[1], "regions"), service.upload(paths[2], "samples")
    assert [service.dataset(each)["error"] for each in (bim, fam)] == [None, None]
    return service.upload(paths[0], "matrix", bim=bim, fam=fam)


def test_a_negative_position_excludes_a_variant(service):
    excluded, whole = (
        understood(service, upload_trio(service, stem, ["bed", "bim", "fam"]))
        for stem in ("neg", "train")
    )
    assert excluded == [row[:2] + row[3:] for row in whole]


def test_a_pgen_and_a_vcf_hold_the_calls_of_their_bed(service, table):
    calls = understood(service, upload_trio(service, "all", ["bed", "bim", "fam"]))
    assert understood(service, upload_trio(service, "pg", ["pgen", "pvar", "psam"])) == calls
    assert table("plink/all.vcf", "matrix") == calls


@pytest.mark.parametrize("sheet", ["train.fam", "trait.csv"])
def test_a_traw_pairs_with_the_plain_ids(service, sheet):
    job = service.run(
        x=service.upload(FORMATS / "plink/train_p2.traw", "matrix"),
        samples=service.upload(FORMATS / "plink" / sheet, "samples"),
        check_only=True,
    )
    samples = [row[0] for row in rows_of(service.file(job, "samples.csv"))[1:]]
    assert samples == [f"S{number:03}" for number in range(200)]


def test_the_class_after_the_ids_is_no_feature_whatever_its_name(service, table):
    assert table("metaboanalyst_noise.csv", "matrix")[0][1:] == [f"m{n}" for n in range(30)]
    assert table("metabo_cols.csv", "matrix")[:2] == [
        ["sample", "alanine", "glycine"],
        ["S1", "1.5", "1.5"],
    ]
    assert table("metabo_cols.csv", "samples")[:3] == [
        ["sample", "Disease"],
        ["S1", "0"],
        ["S2", "1"],
    ]
    job = service.run(
        x=service.upload(FORMATS / "metaboanalyst_noise.csv", "matrix"),
        samples=service.upload(FORMATS / "diet.csv", "samples"),
        outcome="Diet",
    )
    assert job["summary"]["trust"] == "unsupported"


def test_an_inner_level_of_an_index_is_no_feature(table):
    assert table("multiindex.parquet", "matrix")[:2] == [
        ["id", "TP53", "EGFR", "MYC"],
        ["S0", "677", "731", "247"],
    ]


def test_tcgas_codes_are_missing(table):
    assert [row[2] for row in table("clinical.txt", "samples")] == [
        "STAGE",
        "I",
        "",
        "II",
        "",
        "II",
    ]


def test_formulas_without_a_result_are_refused(service):
    error = service.dataset(service.upload(FORMATS / "formulas.xlsx", "matrix"))["error"]
    assert error["code"] == "formula_without_result"
    assert '"C3", "C5", "C7"' in error["message"]


def test_each_channel_has_its_own_characteristics(table):
    first = dict(zip(*table("two_channel_series_matrix.txt", "samples")[:2], strict=True))
    assert (first["age_ch1"], first["age_ch2"]) == ("50", "30")


def test_an_accession_is_the_chromosome_that_its_region_names(table):
    assert table("ncbi.gff", "regions")[1:] == [
        ["AAA", "1", "900", "2500", "+"],
        ["BBB", "1", "2900", "5500", "-"],
    ]


def test_htseq_leaves_two_columns_unnamed(table):
    assert table("htseq2.tsv", "matrix") == [
        ["sample", "ENSG1", "ENSG2"],
        ["A.bam", "1", "3"],
        ["B.bam", "2", "4"],
    ]
