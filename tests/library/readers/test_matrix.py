import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jointpls.io.datafiles import load_matrix
from jointpls.io.readers.kinds import values_file


def column(*cells, separator=";"):
    return f"id{separator}a\n" + "".join(f"S{i}{separator}{c}\n" for i, c in enumerate(cells))


@pytest.mark.parametrize("shape", [(7, 23), (23, 7), (1, 5), (5, 1), (2, 40)])
@pytest.mark.parametrize("samples_in", [None, "rows", "columns"])
@pytest.mark.parametrize("annotated", [False, True])
def test_values_are_exact_and_features_contiguous(
    read, monkeypatch, small_blocks, shape, samples_in, annotated
):
    monkeypatch.setattr(values_file, "TILE_SIDE", 3)
    values = np.random.default_rng(0).normal(size=shape) * 1e-7
    values[-1, 1:3] = np.nan
    rows = [["id", *(f"c{j}" for j in range(shape[1]))]]
    rows += [[f"r{i}", *map(repr, row)] for i, row in enumerate(values.tolist())]
    if annotated:
        rows = [[*row[:2], "remark" if row is rows[0] else "fine", *row[2:]] for row in rows]
    result = read("\n".join(map(",".join, rows)), samples_in=samples_in)

    matrix = load_matrix(result.folder)
    assert_array_equal(matrix.read(), values)
    assert matrix.row_ids.to_pylist() == [f"r{i}" for i in range(shape[0])]
    assert matrix.column_ids.to_pylist() == [f"c{j}" for j in range(shape[1])]
    features_in_columns = samples_in == "rows" or (not samples_in and shape[1] > shape[0])
    assert (matrix.read().T if features_in_columns else matrix.read()).flags.c_contiguous
    assert result.shape == (shape[::-1] if samples_in == "columns" else shape)
    assert len(list(result.folder.iterdir())) == 3


def test_ids_come_back_unchanged(read):
    text = "id,0007,NA,1e5,'=x\n0007,1,2,3,4\nNA,5,6,7,8\n1e5,9,10,11,12\n'-x,0,0,0,0\n"
    result = read(text)
    assert result.text == text
    assert load_matrix(result.folder).row_ids.to_pylist() == ["0007", "NA", "1e5", "-x"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["+1", "1E+03", ".5", "5.", "-1e-3"], [1, 1000, 0.5, 5, -0.001]),
        (["1", "", "nA", "NULL", "None", "n/a", "#N/A", "."], [1, *[np.nan] * 7]),
        (["1,234", "0,5", "1,5E-03"], [1.234, 0.5, 0.0015]),
        (["1.234", "0.5"], [1.234, 0.5]),
        (["1,234.5", "1,234,567", "2.5"], [1234.5, 1234567, 2.5]),
        (["1.234,5", "1.234.567", "2,5"], [1234.5, 1234567, 2.5]),
        (["1\u00a0234,5", "12 345", "\u22122,5"], [1234.5, 12345, -2.5]),
        (["1'234.5", "2"], [1234.5, 2]),
        ([*"1" * 100, "2,5"], [*[1] * 100, 2.5]),
    ],
)
def test_numbers_as_people_write_them(read, small_blocks, cells, expected):
    assert_array_equal(load_matrix(read(column(*cells)).folder).read()[:, 0], expected)


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        (column("567", "1,234"), "1,234"),
        (column("567", "1.234"), "1.234"),
        (column("567", "1,234", separator="\t"), "1,234"),
        (column('"1,234"', '"5,678"', separator=","), "1,234"),
        (column("2.5", "1,234"), "1,234"),
        (column("2,5", "1.234"), "1.234"),
        (column("1.234.567", "1.234"), "1.234"),
        ("id;a;b;c\nS1;1.5;2.5;3,5\nS2;1.5;2.5;4,5\n", "3,5"),
    ],
)
def test_a_number_with_two_readings_is_refused(refusal, text, cell):
    message = refusal(text)
    assert message.startswith("ambiguous_number")
    assert f'"{cell}"' in message


def test_three_decimals_throughout_are_decimals_with_a_warning(read):
    result = read(column("7,123", "10,456"))
    assert result.text == "id,a\nS0,7.123\nS1,10.456\n"
    assert "7,123" in result.warnings["decimal_mark_guessed"]


@pytest.mark.parametrize("cell", ["inf", "-Infinity", "1e400"])
def test_infinities_are_refused(refusal, cell):
    assert refusal(column("1", cell)).startswith('infinite_value: lab.csv, line 3, row "S1"')


@pytest.mark.parametrize(
    ("cells", "place"),
    [
        ([*"1" * 200, "<0.5"], 'line 202, row "S200", column "a": "<0.5"'),
        ([*["<LOD"] * 200, "1"], 'line 2, row "S0", column "a": "<LOD"'),
        (["1", "-"], 'line 3, row "S1", column "a": "-"'),
    ],
)
def test_text_among_numbers_is_refused_wherever_it_stands(refusal, small_blocks, cells, place):
    assert refusal(column(*cells)).startswith(f"not_a_number: lab.csv, {place}")


def test_a_first_row_below_detection_is_not_taken_for_labels(refusal):
    assert "<LOD" in refusal("id,a,b\nS1,<LOD,<LOD\nS2,1,2\n")


def test_a_text_column_that_starts_late_is_left_out(read, small_blocks):
    rows = "".join(f"g{i},{'TP53' if i > 150 else ''},{i}\n" for i in range(200))
    result = read("id,alias,a\n" + rows)
    assert result.rows == [["id", "a"], *([f"g{i}", str(i)] for i in range(200))]
    assert '"alias"' in result.warnings["annotation_columns"]


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("Hugo_Symbol,Entrez_Gene_Id,a,b\ng1,7157,1,2\ng2,1956,3,4\n", "annotation_columns"),
        ("id,gene_name,a,b\ng1,TP53,1,2\ng2,44256,3,4\n", "annotation_columns"),
        ("id,chr,start,end,a,b\ng1,1,10,20,1,2\ng2,X,30,40,3,4\n", "annotation_columns"),
        ("id,Label,a,b\ng1,0,1,2\ng2,1,3,4\n", "annotation_columns"),
        ("id,a,b,\ng1,1,2,check\ng2,3,4,\n", "annotation_columns"),
        ("id,a,b\nLabel,0,1\ng1,1,2\ng2,3,4\n", "annotation_rows"),
        ("id,a,b\n,-,mg/L\ng1,1,2\ng2,3,4\n", "annotation_rows"),
        ("id,a,b\ng1,1,2\ng2,3,4\n__no_feature,9,9\n", "annotation_rows"),
        ("id,a,b\ng1,1,2\ng2,3,4\nTotal,4,6\n", "annotation_rows"),
        ('"","gene","a","b"\n"1","g1",1,2\n"2","g2",3,4\n', "id_column_guessed"),
        ('"gene" "a" "b"\n"1" "g1" 1 2\n"2" "g2" 3 4\n', "id_column_guessed"),
        ("a,b,gene_id\n1,2,g1\n3,4,g2\n", "id_column_guessed"),
    ],
)
def test_what_is_not_a_measurement_is_left_out_with_a_warning(read, text, warning):
    result = read(text, samples_in="rows")
    assert result.text == "sample,a,b\ng1,1,2\ng2,3,4\n"
    assert warning in result.warnings


def test_length_can_be_a_trait(read):
    assert read("sample,Length,Weight\nS1,1,2\n").rows[0] == ["id", "Length", "Weight"]


def test_a_row_without_values_is_kept_and_reported(read):
    result = read("id,a,b\nS1,,NA\nS2,1,2\n")
    assert result.text == "id,a,b\nS1,,\nS2,1,2\n"
    assert '"S1"' in result.warnings["empty_rows"]


def test_a_column_without_values_is_kept_and_reported(read):
    assert '"b"' in read("id,a,b\nS1,1,NA\nS2,2,\n").warnings["empty_columns"]


@pytest.mark.parametrize("corner", ["", "sample", "Wein"])
def test_names_may_be_numbers(read, corner):
    assert read(f"{corner},0.5,0.54\nS1,1,2\nS2,3,4\n").rows[0] == ["id", "0.5", "0.54"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("S1,1.5,2\nS2,3,4\n", "no_header"),
        ("TP53,1,NA\nEGFR,3,4\nMYC,5,6\n", "no_header"),
        ("a,b\n1.5,2\n2.5,4\n", "no_ids"),
        ("id,a\nS1,1\n,2\n", "empty_id: lab.csv, line 3"),
        ("id,,b\nS1,1,2\n", "empty_id: lab.csv, line 1, column 2"),
        ("S1,S2,\ng1,1,2\ng2,3,4\n", "empty_id: lab.csv, line 1, column 3"),
        ("id,sex\nS1,F\nS2,M\n", "no_numbers"),
    ],
)
def test_a_matrix_without_its_names_or_numbers_is_refused(refusal, text, expected):
    assert refusal(text).startswith(expected)


def test_naming_the_id_column_confirms_a_doubtful_header(read):
    assert read("Stoff,1,2\nAla,3,4\nGly,5,6\n", id_column="stoff").rows[0] == ["id", "1", "2"]


def test_an_unknown_id_column_is_refused_with_the_choices(refusal):
    assert '"id", "a"' in refusal("id,a\nS1,1\n", id_column="gene")


@pytest.mark.parametrize(
    ("ids", "warned"), [("A B C 45537", True), ("A B C 54502", False), ("1 2 3 45537", False)]
)
def test_excels_day_numbers_are_reported_among_symbols_only(read, ids, warned):
    text = "gene,a,b\n" + "".join(f"{each},1,2\n" for each in ids.split())
    assert ("date_like_ids" in read(text).warnings) == warned


def test_a_leading_feature_of_few_values_is_no_class_among_others_like_it(read):
    calls = np.random.default_rng(0).integers(3, size=(30, 12))
    rows = [f"S{n},{','.join(map(str, row))}\n" for n, row in enumerate(calls)]
    assert read(f"Sample,{','.join('abcdefghijkl')}\n{''.join(rows)}").shape == (30, 12)
