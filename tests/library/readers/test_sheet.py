import pytest

from jointpls.data.outline import preview


def test_numbers_are_normalised_and_other_text_is_kept(read):
    text = "Probe;dose;batch;note\n007;1,5;01;1,5 mg\nNA;n/a;02;none\n1,5;\u22122;03;NA\n"
    assert read(text, "samples").dataset.sheet.to_pydict() == {
        "sample": ["007", "NA", "1,5"],
        "dose": ["1.5", None, "-2"],
        "batch": ["01", "02", "03"],
        "note": ["1,5 mg", "none", None],
    }


def test_one_column_settles_the_decimal_mark_of_another(read, refusal):
    assert read("id;a;b\nS1;1,234;0,5\nS2;5;1\n", "samples").rows[1] == ["S1", "1.234", "0.5"]
    assert 'row "S2", column "b"' in refusal("id;a;b\nS1;1;5\nS2;2;1,234\n", "samples")


@pytest.mark.parametrize(
    "text",
    [
        '"","id","diet"\n"1","S1","a"\n"2","S2","b"\n',
        '"","id","diet"\n"4","S1","a"\n"9","S2","b"\n',
        '"","id","diet"\n"S1","S1","a"\n"S2","S2","b"\n',
        '"id" "diet"\n"1" "S1" "a"\n"2" "S2" "b"\n',
        '"diet"\n"S1" "a"\n"S2" "b"\n',
        ",Maus,diet\n0,S1,a\n1,S2,b\n",
        '"","diet"\n"S1","a"\n"S2","b"\n',
        "id,diet\nS1,a\nS2,b\nTotal,2\n",
    ],
)
def test_row_numbers_and_totals_are_not_samples(read, text):
    assert read(text, "samples").text == "sample,diet\nS1,a\nS2,b\n"


def test_numbered_samples_keep_their_ids_when_nothing_else_can_be(read):
    result = read(",diet,age\n1,a,30\n2,a,40\n", "samples")
    assert result.text == "sample,diet,age\n1,a,30\n2,a,40\n"
    assert "id_column_guessed" in result.warnings


def test_a_first_column_named_as_ids_holds_them(read):
    assert read("study_id,name\n11,Ann\n12,Bo\n", "samples").text == "sample,name\n11,Ann\n12,Bo\n"


@pytest.mark.parametrize("above", ["Study 1, samples\n", "Sample,liver\nBy,Kim\n\n"])
def test_details_as_wide_as_the_table_are_not_its_header(read, above):
    assert read(above + "id,diet\nS1,a\nS2,b\n", "samples").text == "sample,diet\nS1,a\nS2,b\n"


def test_column_names_stay_unique(read):
    result = read("run,sample,,age\nR1,S1,x,3\n", "samples")
    assert result.rows[0] == ["sample", "sample_2", "column_3", "age"]
    assert "column_renamed" in result.warnings


def test_the_id_column_can_be_chosen(read):
    assert read("run,name\nR1,S1\n", "samples", id_column="name").text == "sample,run\nS1,R1\n"


def test_an_accent_makes_one_label_however_it_is_stored(read):
    rows = read("id,diet\nS1,caf\u00e9\nS2,cafe\u0301\n", "samples").rows
    assert rows[1][1] == rows[2][1] == "caf\u00e9"


def test_likely_slips_are_kept_and_reported(read):
    result = read("id,diet,age\nS1,Fat,30\nS2,fat,40\nS3,fat,>90\n", "samples")
    assert result.text == "sample,diet,age\nS1,Fat,30\nS2,fat,40\nS3,fat,>90\n"
    assert '"Fat" and "fat"' in result.warnings["similar_labels"]
    assert 'line 4, row "S3", column "age"' in result.warnings["text_among_numbers"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("S1,case\nS2,control\n", "no_header"),
        ("Anna,case\nBen,control\nCem,case\n", "no_header"),
        ("Anna,31\nBen,40\n", "no_header"),
        ("id,a\nS1,x\nS1,y\n", "duplicate_id"),
        ("id,a,a\nS1,x,y\n", "duplicate_column"),
        ("id,a\nS1,1\nS2,-Inf\n", "infinite_value"),
        ("id," + ",".join(f"c{i}" for i in range(5000)) + "\n", "too_large"),
    ],
    ids=lambda text: text[:20],
)
def test_a_faulty_sheet_is_refused(refusal, text, expected):
    assert refusal(text, "samples").startswith(expected)


def test_the_preview_holds_only_the_start_of_a_long_cell(read, refusal):
    note = "x" * 100_000
    result = read(f"sample,{note[:5000]}\nS1,{note}\n", "samples")
    assert preview(result.dataset) == [["sample", f"{note[:200]}…"], ["S1", f"{note[:200]}…"]]
    assert result.rows[1] == ["S1", note]
    assert refusal(f"sample,{note}\nS1,1\n", "samples").startswith("too_large")
