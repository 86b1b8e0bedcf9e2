"""Invented data in the layouts of common programs, and with the common accidents."""

from pathlib import Path

import pytest

FILES = Path(__file__).parent / "files"
ROWS, COLUMNS = {"samples_in": "rows"}, {"samples_in": "columns"}


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("plain.csv", ROWS, "matrix"),
        ("r_write_table.txt", COLUMNS, "matrix"),
        ("r_write_table_tabs.txt", COLUMNS, "matrix"),
        ("r_write_csv.csv", COLUMNS, "matrix"),
        ("GSE9900001_series_matrix.txt.gz", COLUMNS, "matrix_gsm_ids"),
        ("expression.gct", COLUMNS, "matrix"),
        ("salmon.merged.gene_counts.tsv", COLUMNS, "matrix_ensembl_ids"),
        ("salmon.merged.gene_counts.tsv", {**COLUMNS, "id_column": "gene_name"}, "matrix"),
        ("metaboanalyst_rows.csv", ROWS, "matrix"),
        ("metaboanalyst_columns.csv", COLUMNS, "matrix"),
        ("european.csv", ROWS, "matrix"),
        ("excel_unicode_text.txt", COLUMNS, "matrix"),
        ("excel_trailing_empties.csv", ROWS, "matrix"),
        ("missing_spellings.csv", ROWS, "matrix_missing"),
        ("leading_zeros.csv", ROWS, "matrix_leading_zeros"),
        ("excel_dates.csv", COLUMNS, "matrix_date_ids"),
        ("illumina_sample_sheet.csv", {"kind": "samples"}, "samples_illumina"),
        ("groups_with_header.csv", {"kind": "groups"}, "groups"),
        ("groups_no_header.txt", {"kind": "groups"}, "groups"),
        ("illumina_manifest.csv", {"kind": "groups"}, "cpg_to_gene"),
    ],
)
def test_a_lab_file_equals_its_clean_form(read, name, options, expected):
    text = read((FILES / name).read_bytes(), **options).text
    clean = (FILES / "expected" / f"{expected}.csv").read_text()
    assert text.partition(",")[2] == clean.partition(",")[2]


@pytest.mark.parametrize(
    ("name", "mentions"),
    [
        ("GSE9900002_series_matrix.txt.gz", ["no_rows"]),
        ("excel_dates_colliding.csv", ["duplicate_id", "1-Mar", "Excel"]),
        ("duplicate_features.tsv", ["duplicate_id", "BRNK3", "line 11", "line 4"]),
        ("duplicate_samples.csv", ["duplicate_id", "S03", "column 8", "column 4"]),
        ("log_of_zero.csv", ["infinite_value", "FEZQ7", "S02", "log of zero"]),
        ("below_detection.csv", ["not_a_number", "line 6", "<LOD", "S05", "KORV4"]),
        ("cut_short.csv", ["short_row", "line 9", "S08"]),
        ("genotypes.raw", ["unsupported_format", "PLINK"]),
        ("supplement.xlsx", ["not_text", "Excel", "CSV"]),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(refusal, name, mentions):
    message = refusal((FILES / name).read_bytes())
    assert [text for text in mentions if text not in message] == []


def test_ids_that_excel_made_dates_are_reported(read):
    warnings = read((FILES / "excel_dates.csv").read_bytes()).warnings
    assert '"2-Sep", "7-Mar"' in warnings["date_like_ids"]


def test_gene_positions_and_lengths_are_not_samples(read):
    result = read((FILES / "featurecounts.txt").read_bytes())
    assert result.rows[0][1:] == [f"aligned/S0{i}.bam" for i in range(1, 9)]
    assert '"Length"' in result.warnings["annotation_columns"]
