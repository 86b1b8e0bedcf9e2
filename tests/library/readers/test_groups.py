import pytest

from jointpls import limits


@pytest.fixture
def pairs(read):
    return lambda text, **options: [":".join(r) for r in read(text, "groups", **options).rows[1:]]


@pytest.mark.parametrize(
    "header",
    [
        '"cpg","UCSC_RefGene_Name"',
        "probe,gene",
        "feature,group",
        "ID,Gene Symbol",
        "IlmnID,Nearest",
        "Sonde,Gen",
        ",x",
    ],
)
def test_a_header_is_not_a_member(pairs, header):
    assert pairs(f"{header}\ncg1,A\ncg2,B\ncg3,B\n") == ["cg1:A", "cg2:B", "cg3:B"]


@pytest.mark.parametrize(
    "first", ["cg0,Z", "cg0,SET", "cg0,GO", "XIST,B", "IDS,Z", "rs12,Z", "NA,B", "7157,Z"]
)
def test_a_first_line_that_may_be_a_member_is_kept(pairs, first):
    assert pairs(f"{first}\ncg1,A\ncg2,B\ncg3,B\n")[0] == first.replace(",", ":")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("f1,A;A;B\nf2,C; D;\nf1,B\nf1,C\n", ["f1:A", "f1:B", "f2:C", "f2:D", "f1:C"]),
        ("f1\tA /// B\nf2\t---\nf3\t\nf4\tNA\n", ["f1:A", "f1:B"]),
        ("f1\tTP53,EGFR\nf2\tMYC\n", ["f1:TP53", "f1:EGFR", "f2:MYC"]),
        ("f1\ta b|c d\nf2\ta b\nf3\tc d\n", ["f1:a b", "f1:c d", "f2:a b", "f3:c d"]),
        ("f1\tImmunity, innate\nf2\tImmunity\n", ["f1:Immunity, innate", "f2:Immunity"]),
        ("f1\tTP53|7157\nf2\t1,2-diols\n", ["f1:TP53|7157", "f2:1,2-diols"]),
        ("f1;Immunity, innate\nf2;Repair, DNA\n", ["f1:Immunity, innate", "f2:Repair, DNA"]),
    ],
)
def test_cells_may_list_several_groups_or_none(pairs, text, expected):
    assert pairs(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        '"","cpg","gene"\n"1","cg1","A"\n"2","cg2","B"\n',
        '"cpg" "gene"\n"7" "cg1" "A"\n"9" "cg2" "B"\n',
        '"","cpg","near"\n"cg1","cg1","A"\n"cg2","cg2","B"\n',
        "cpg,chr,Gene Symbol\ncg1,1,A\ncg2,2,B\n",
        "cpg,near,distance\ncg1,A,10\ncg2,B,20\n",
        "gene,cpg\nA,cg1\nB,cg2\n",
        "term,gene\nA,cg1\nB,cg2\n",
    ],
)
def test_the_columns_are_found_by_their_names(pairs, text):
    assert pairs(text) == ["cg1:A", "cg2:B"]


def test_a_guessed_column_is_reported_and_can_be_overruled(read, pairs):
    text = "probe,accession,title\np1,NM_1,kinase\n"
    assert '"accession"' in read(text, "groups").warnings["group_column_guessed"]
    assert read(text, "groups", group_column="title").warnings == {}
    assert pairs(text, id_column="accession", group_column="title") == ["NM_1:kinase"]


def test_genes_that_excel_made_dates_are_reported(read):
    assert "1-Mar" in read("cg1,1-Mar\ncg2,TP53\n", "groups").warnings["date_like_ids"]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("feature,group\n", {}, "no_rows"),
        ("feature,group\nf1,NA\n", {}, "no_groups"),
        ("feature,group\nf1,A;B\n,C\n", {}, "empty_id: lab.csv, line 3"),
        ("feature,group\nf1,A\nf2,B,C\nf3,D\n", {}, "long_row"),
        ("feature,group\nf1,A\n", {"group_column": "gene"}, "unknown_column"),
        ("a,b\nf1,A\n", {"id_column": "b", "group_column": "b"}, "same_column"),
    ],
)
def test_a_faulty_map_is_refused(refusal, text, options, expected):
    assert refusal(text, "groups", **options).startswith(expected)


def test_a_map_that_lists_too_many_groups_is_refused(refusal, monkeypatch):
    monkeypatch.setattr(limits, "MAX_MEMBERSHIPS", 2)
    assert refusal("feature,group\nf1,A;B;C\n", "groups").startswith("too_large")
