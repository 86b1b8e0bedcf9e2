"""What the formats of common programs settle, beyond the files of `test_lab_files`."""

import gzip

import pytest

from jointpls import limits

VALUES = "sample,g1,g2\na,1,3\nb,2,4\n"
POSITIONS = "Geneid Chr Start End Strand Length"


def tabs(text):
    """Spaces stand for tabs and `~` for a space."""
    return text.replace(" ", "\t").replace("~", " ")


@pytest.mark.parametrize(
    "text",
    [
        f"{POSITIONS} x/a.bam C:\\y\\b.BAM\ng1 1;1 1;5 3;9 +;+ 8 1 2\ng2 2 1 3 - 3 3 4\n",
        f"{POSITIONS} gene_name a/out.bam b/out.bam\ng1 1 1 3 + 3 A 1 2\ng2 2 1 3 - 3 7 3 4\n",
        "Geneid a.sam b.cram Length\ng1 1 2 500\ng2 3 4 600\n",
        "a b\ng1 1 2\ng2 3 4\n__no_feature 9 9\n__ambiguous 0 0\n",
        "id a b\nN_unmapped 9 9\ng1 1 2\ng2 3 4\n",
        "id g1 g2 X__no_feature\na 1 3 9\nb 2 4 9\n",
        "tx gene_id a b\ng1 7157 1 2\ng2 7157 3 4\n",
        "gene_id gene_name a b Total\ng1 A 1 2 3\ng2 B 3 4 7\n",
        "#1.2   \n2 2  \nNAME Description a b\ng1 10 1 2\ng2 20 3 4\n",
        "#1.3\n2 2 1 2\nid gc a b\ndose na 5 10\ntime na 6 6\ng1 0.4 1 2\ng2 0.5 3 4\n",
        "#1.3\n2 2 0 0\nid a b\ng1 1 2\ng2 3 4\n",
        "Hugo_Symbol Entrez_Gene_Id Cytoband a b\ng1 7157 1p36 1 2\ng2 1956 7p11 3 4\n",
        "Hugo_Symbol Entrez_Gene_Id a b\ng1 7157 1 2\nNA g2 3 4\n",
        "Sample a b\nLabel 0 1\ng1 1 2\ng2 3 4\n",
        "Sample Label g1 g2\na 0 1 3\nb 1 2 4\n",
        "FID IID PAT MAT SEX PHENOTYPE g1_A(/G) g2_0\n1 a 0 0 1 -9 1 3\n1 b 0 0 2 -9 2 4\n",
        "FID IID PAT MAT SEX PHENOTYPE g1_A g1_HET g2_TC g2_HET\n"
        "1 a 0 0 1 1 1 1 3 0\n2 b 0 0 2 1 2 0 4 0\n",
        "#FID IID g1 g2\n1 a 1 3\n2 b 2 4\n",
        "CHR SNP (C)M POS COUNTED ALT a b\n1 g1 0 10 A G 1 2\n1 g2 0 20 C T 3 4\n",
    ],
)
def test_a_format_settles_which_cells_are_values_and_where_the_samples_are(read, text):
    assert read(tabs(text)).text == VALUES


def test_the_upload_overrules_the_format(read):
    text = "gene_id,gene_name,a,b\ng1,A,1,2\ng2,B,3,4\n"
    assert read(text, samples_in="rows").text == "sample,a,b\ng1,1,2\ng2,3,4\n"


def test_samples_named_like_positions_are_kept(read):
    assert read("gene,neg,pos\ng1,1,2\n").rows[0] == ["id", "neg", "pos"]
    assert read("gene,a,chr,pos\ng1,1,2,300\n").rows[0] == ["id", "a"]


def test_a_class_may_be_that_of_a_feature(read):
    assert read("Lipid,Class,a,b\ng1,PC,1,2\ng2,PE,3,4\n").text == "id,a,b\ng1,1,2\ng2,3,4\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Name Length EffectiveLength TPM NumReads\nt1 900 750.1 2.5 10\n", "one_sample"),
        ("target_id length eff_length est_counts tpm\nt1 900 750 10 2.5\n", "one_sample"),
        ("gene_id gene_name unstranded stranded_first\ng1 A 4 2\n", "one_sample"),
        ("g1 5\ng2 7\n__no_feature 9\n", "no_header"),
        ("#1.3\n1 3 0 0\nid a b\ng1 1 2\n", "wrong_size"),
        ("!series_matrix_table_begin\n", "no_rows"),
    ],
)
def test_what_is_no_matrix_of_samples_is_refused(refusal, text, expected):
    assert refusal(tabs(text)).startswith(expected)


@pytest.mark.parametrize("size", ["9 2", "1 3"])
def test_a_gct_that_is_not_of_its_announced_size_is_reported(read, size):
    assert "wrong_size" in read(tabs(f"#1.2\n{size}\nName Description a b\ng1 na 1 2\n")).warnings


@pytest.mark.parametrize(
    "text",
    [
        "Hybridization~REF a b\ngene_id count count\ng1 1 2\ng2 3 4\n",
        "ID_REF a a.Detection~Pval b Detection~Pval\ng1 1 0.1 2 0.1\ng2 3 0.2 4 0.2\n",
        "Gene~Symbol Locus~ID Cytoband a b\ng1 12 1p 1 2\ng2 13 2q 3 4\n",
        "Compound m/z RT a b\ng1 90.1 1.5 1 2\ng2 70.3 2.5 3 4\n",
        "Sample a b\nPhenotype 0 1\ng1 1 2\ng2 3 4\n",
        "chr start end name a b\n1 5 9 g1 1 2\n1 20 30 g2 3 4\n",
    ],
)
def test_annotation_that_looks_like_values_is_left_out(read, text):
    assert read(tabs(text), samples_in="columns").text == VALUES


def test_peaks_without_names_are_named_by_their_positions(read):
    text = "chr,start,end,a,b\nchr1,5,9,1,2\nchr1,20,30,3,4\n"
    assert read(text).text == "sample,chr1:5-9,chr1:20-30\na,1,3\nb,2,4\n"


def test_variants_that_share_an_id_keep_their_allele(read):
    result = read("FID IID PAT MAT SEX PHENOTYPE rs1_A rs1_C r_s_2_G\n1 a 0 0 1 1 0 1 2\n")
    assert result.rows[0] == ["sample", "rs1_A", "rs1_C", "r_s_2"]


@pytest.mark.parametrize("samples_in", ["rows", "columns"])
def test_constant_features_are_found_across_batches(read, small_blocks, samples_in):
    rows = [["id", "note", "flat", "late", "void"]]
    rows += [[f"S{i}", "x", "7" if i else "", str(i // 99), ""] for i in range(100)]
    if samples_in == "columns":
        rows = [row for row in zip(*rows, strict=True) if row[0] != "note"]
    warnings = read("\n".join(map(",".join, rows)), samples_in=samples_in).warnings
    assert warnings["constant_features"].endswith(': "flat", "void".')


SERIES = tabs(
    '!Series_title "A,~b"\n!Sample_title "one" "two"\n'
    '!Sample_characteristics_ch1 "age:~30" "sex:~F"\n!Sample_characteristics_ch1 "sex:~M" ""\n'
    '!series_matrix_table_begin\n"ID_REF" "GSM1" "GSM2"\n!series_matrix_table_end\n'
)
PEDIGREE = "sample,FID,PAT,MAT,SEX,PHENOTYPE\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (SERIES, "sample,title,age,sex\nGSM1,one,30,M\nGSM2,two,,F\n"),
        (tabs("#1.3\n1 2 1 1\nid gc a b\ndose na 5 10\ng1 0.4 1 2\n"), "sample,dose\na,5\nb,10\n"),
        (
            tabs(
                "#Patient~Identifier Sample~Identifier Age\n#STRING STRING NUMBER\n#1 1 1\n"
                "PATIENT_ID SAMPLE_ID AGE\nP1 P1-01 [Not~Available]\nP2 P2-01 60\n"
            ),
            "sample,PATIENT_ID,AGE\nP1-01,P1,\nP2-01,P2,60\n",
        ),
        ("F a 0 0 1 2\nF b a 0 0 0\n", PEDIGREE + "a,F,0,0,1,2\nb,F,a,0,,\n"),
        (
            "F a 0 0 1 0\nF b 0 0 2 -9\nF c 0 0 2 1.5\n",
            PEDIGREE + "a,F,0,0,1,0\nb,F,0,0,2,\nc,F,0,0,2,1.5\n",
        ),
        ("FID IID sex\n1 a 0\n1 b 1\n", "sample,FID,sex\na,1,0\nb,1,1\n"),
        ("FID IID PAT MAT SEX PHENOTYPE rs1_A\nF a 0 0 1 2 0\n", PEDIGREE + "a,F,0,0,1,2\n"),
        (
            "[Header]\nIEMFileVersion,4\n[Reads]\n151\n[Data]\nLane,Sample_ID,index\n"
            "1,a,ACGT\n2,b,TTGA\n[Cloud_Settings]\nVersion,1\n",
            "sample,Lane,index\na,1,ACGT\nb,2,TTGA\n",
        ),
        ("Sample,a,b\nClass,KO,WT\ng1,1,2\ng2,3,4\n", "sample,Class\na,KO\nb,WT\n"),
        ("id,a,b,c,d\nDiet,x,x,y,y\ng1,1,2,3,4\n", "sample,Diet\na,x\nb,x\nc,y\nd,y\n"),
        ("id,age,sex\n,years,-\na,30,F\nb,40,M\n", "sample,age,sex\na,30,F\nb,40,M\n"),
        ("Sample,Label,age\na,KO,1\nb,WT,2\n", "sample,Label,age\na,KO,1\nb,WT,2\n"),
    ],
)
def test_what_a_format_says_about_its_samples_is_a_sheet(read, text, expected):
    assert read(text, "samples").text == expected


@pytest.mark.parametrize(
    "text",
    [
        "#ID~=~probe\n#Gene~Symbol~=~x\nID GB_ACC Gene~Symbol\np1 NM_1 A~///~B\np2 NM_2 \n",
        "^PLATFORM~=~GPL1\n"
        + "!Platform_sample_id~=~GSM1\n" * 400
        + "!platform_table_begin\nID SEQ GENE_SYMBOL\np1 AC A~///~B\n!platform_table_end\n"
        "^SAMPLE~=~GSM1\n!sample_table_begin\nID_REF VALUE\np1 2.5\n",
        "ID seqname gene_assignment\np2 chr1 ---\n"
        "p1 chr1 NM_1~//~A~//~Na+/K+~pump~//~1p3~//~7~///~NM_2~//~B~//~x~//~---~//~8\n",
        "[Heading]\nDate 1\n[Probes]\nSpecies Symbol Probe_Id\nHs A;B p1\n[Controls]\nProbe_Id\n",
    ],
    ids=["table", "soft", "affymetrix", "beadchip"],
)
@pytest.mark.parametrize("block_bytes", [512, 1 << 20])
def test_a_platform_table_is_a_map(read, monkeypatch, text, block_bytes):
    monkeypatch.setattr(limits, "BLOCK_BYTES", block_bytes)
    assert read(tabs(text), "groups").text == "feature,group\np1,A\np1,B\n"


def test_damage_after_the_table_is_noticed(refusal, small_blocks):
    rows = "".join(f"cg{i},A\n" for i in range(400))
    content = gzip.compress(f"[Assay]\nIlmnID,gene\n{rows}[Controls]\n{rows}".encode())
    assert refusal(content[:-4], "groups").startswith("broken_gzip")


SETS = 'feature,group\nA,"x, y; z"\nB,"x, y; z"\nC,"x, y; z"\nA,two\n'


@pytest.mark.parametrize("kind", ["gene_sets", "groups"])
@pytest.mark.parametrize(
    "text",
    [
        "x,~y;~z na A B C\ntwo na A\n",
        "x,~y;~z  A,1.0 B,0.5 C,1.0 \ntwo  A,1.0 \n",
        '#~sets\n"x,~y;~z" the~5\'~"end" A B C A\ntwo other A   \n',
    ],
)
def test_a_gmt_is_known_by_its_content(read, text, kind):
    assert read(tabs(text), kind).text == SETS


@pytest.mark.parametrize(
    "text",
    [
        'name,description,genes\n"x, y; z",,A,B,C\ntwo,,A,,\n',
        'My sets\n"x, y; z",about,A,B,C\nempty,about\ntwo,about,A\n',
    ],
)
def test_a_gmt_from_a_spreadsheet_reads_the_same(read, text):
    assert read(text, "gene_sets").text == SETS


def test_gene_sets_may_be_a_table_with_a_header(read, refusal):
    assert read("gs_name,gene_symbol\nS,A\nS,B\n", "gene_sets").text == "feature,group\nA,S\nB,S\n"
    assert refusal("S,A\nS,B\n", "gene_sets").startswith("no_groups")


def test_a_map_with_a_third_column_is_no_gmt(read):
    assert read(tabs("p1 A x\np2 B y\np3 C z\n"), "groups").rows[1] == ["p1", "A"]


def test_slips_in_a_gmt_are_reported(read):
    warnings = read(tabs("S A B C\nS B A\nT C\n"), "gene_sets").warnings
    assert set(warnings) == {"empty_sets", "sets_merged", "descriptions_missing"}


@pytest.mark.parametrize(
    "text",
    [
        "#1.2\n2 2\nb a Description Name\n2 1 na g1\n4 3 na g2\n",
        "#1.2\n2 2\nDescription Name a b\none g1 1 2\ntwo g2 3 4\n",
        "#1.3\n2 2 0 0\nb a id\n2 1 7157\n4 3 1956\n",
    ],
)
def test_a_gct_with_its_columns_moved_is_refused(refusal, text):
    assert "line 3: the columns are not in the order of a GCT" in refusal(tabs(text))


@pytest.mark.usefixtures("small_blocks")
def test_repeated_cbioportal_symbols_are_all_kept_and_told_apart(read):
    rows = ["A 1 1 2", *(f"G{n} 1{n} 0 1" for n in range(9)), "A 2 3 4", "A 2 5 6"]
    result = read(tabs("\n".join(["Hugo_Symbol Entrez_Gene_Id a b", *rows, ""])))
    first = dict(zip(*result.rows[:2], strict=True))
    assert (first["A"], first["A|2"], first["A|2|2"]) == ("1", "3", "5")
    assert 'line 12: "A" has an earlier row' in result.warnings["symbols_repeated"]


@pytest.mark.parametrize(
    "text", ["Actb 5\nGapdh 7\n__no_feature 9\n", "N_unmapped 9 9 9\ng1 5 1 4\ng2 7 0 7\n"]
)
def test_counts_that_name_no_sample_are_refused_with_the_remedy(refusal, text):
    assert "HTSeq or STAR" in refusal(tabs(text))
