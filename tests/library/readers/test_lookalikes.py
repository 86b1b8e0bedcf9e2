"""Ordinary tables that resemble an export, and exports that resemble ordinary tables."""

import numpy as np
import pytest

from tests.library.readers.test_exports import EXPORTS, MWTAB, VALUES, tabs

LEVELS = np.geomspace(100, 9000, 30)


def table(corner, columns):
    """`columns` are by name, each with a cell for each of the rows r0, r1..."""
    rows = zip(*columns.values(), strict=True)
    lines = [[corner, *columns], *([f"r{n}", *map(str, row)] for n, row in enumerate(rows))]
    return "\n".join(map(",".join, lines))


def crossed(corner, form="S{sample}_{word}", **makers):
    rng = np.random.default_rng(0)
    columns = {
        form.format(sample=sample, word=word): make(rng).round(2)
        for sample in range(1, 7)
        for word, make in makers.items()
    }
    return table(corner, columns)


def levels(rng):
    return LEVELS * rng.lognormal(0, 0.3, 30)


def around(middle):
    return lambda rng: rng.normal(middle, 2, 30)


MEASURES = {
    "another scale": {"Response": levels, "RT": around(8)},
    "another range": {"Ct": around(28), "Tm": around(80)},
    "whole numbers": {"Ratio": around(20), "Hits": lambda rng: around(20)(rng).round()},
    "a word for no condition": {"methylated": levels, "unmethylated": levels},
    "a mean and its spread": {"mean": levels, "sd": levels},
    "a mean and its range": {"mean": levels, "min": levels, "max": levels},
}


@pytest.mark.parametrize("corner", ["gene", "Target"])
@pytest.mark.parametrize("form", ["S{sample}_{word}", "{word} S{sample}"])
@pytest.mark.parametrize("case", MEASURES)
def test_measures_under_unknown_words_are_asked_about(read, refusal, corner, form, case):
    text = crossed(corner, form, **MEASURES[case])
    error = refusal(text)
    assert error.startswith("measure_needed")
    assert "samples_in=rows" in error
    for word in MEASURES[case]:
        assert f'"{word}"' in error
        assert [row[0] for row in read(text, values=word).rows[1:]] == [f"S{n}" for n in "123456"]


@pytest.mark.parametrize(
    "makers",
    [
        {"pre": levels, "post": levels},
        {"pre": around(8), "RT": around(9)},
        {"T": lambda rng: (4 * levels(rng)).round(), "N": lambda rng: levels(rng).round()},
        {"stool": levels, "saliva": lambda rng: levels(rng)[::-1]},
        {"plasma": levels, "blank": around(8)},
        {"alpha": levels, "beta": levels},
    ],
    ids="/".join,
)
def test_a_paired_design_is_read_as_samples(read, makers):
    assert read(crossed("gene", **makers)).shape == (30, 12)


@pytest.mark.parametrize("form", ["{word}_v{sample}", "CD{sample}_{word}", "{word} 3{sample}:1"])
def test_traits_at_several_visits_or_of_several_kinds_are_no_measures(read, form):
    assert read(crossed("ID", form, PC=levels, PE=around(8))).shape == (30, 12)


@pytest.mark.parametrize(
    "header",
    [
        "gene,Beta_1,Beta_2,Beta_3,Beta_4,Alpha_1,Alpha_2,Alpha_3",
        "gene,Area_1,Area_2,Area_3,Area_4,Edge_1,Edge_2,Edge_3",
        "gene,Area_a,Area_b,Area_c,Area_d,Edge_a,Edge_b,Edge_c",
        "gene,Poor_1,Poor_2,Average_1,Average_2,Good_1,Good_2",
        "ID,Lymph count,Mono count,Lymph pct,Mono pct,Hb",
        "ID,CD4 count,CD8 count,CD4 pct,CD8 pct",
        ",IL-1 beta,MIP-1 beta,IL-1 alpha,MIP-1 alpha,IL-6",
        "Genotype,Leaf area,Root area,Leaf count,Root count,Yield",
        "eid,lh_insula_area,rh_insula_area,lh_insula_thickness,rh_insula_thickness",
    ],
)
def test_groups_and_traits_named_like_measures_are_kept(read, header):
    corner, *names = header.split(",")
    rng = np.random.default_rng(0)
    assert read(table(corner, {name: levels(rng) for name in names})).rows[0][1:] == names


def test_an_instruments_measures_are_asked_about_whatever_the_samples_are_called(refusal):
    text = "ID,liver Intensity,brain Intensity,liver Peptides,brain Peptides\ng1,1,2,3,4\n"
    assert refusal(text).startswith("measure_needed")


TRIMMED = {
    "by genes": tabs(
        "Gene names|LFQ intensity a|LFQ intensity b|Reverse", "g1|1|2|", "x|9|9|+", "g2|3|0|"
    ),
    "by proteins": tabs("Protein IDs|Intensity a|Intensity b", "g1|1|2", "CON__x|9|9", "g2|3|0"),
    "by marks": tabs(
        "Name|Intensity a|Intensity b|Potential contaminant", "g1|1|2|", "x|9|9|+", "g2|3|0|"
    ),
    "perseus": tabs(
        "LFQ intensity a|LFQ intensity b|Reverse|Peptides|Protein IDs",
        "#!{Type}E|E|C|N|T",
        "#!{C:Group}x|y|||",
        "1|2||4|g1",
        "9|9|+|4|x",
        "3|NaN||4|g2",
    ),
    "perseus renamed": tabs("a|b|Peptides|Name", "#!{Type}E|E|N|T", "1|2|4|g1", "3|NaN|4|g2"),
}


@pytest.mark.parametrize("name", TRIMMED)
def test_a_trimmed_maxquant_table_loses_its_decoys_and_zeros(read, name):
    assert read(TRIMMED[name]).text == "sample,g1,g2\na,1,3\nb,2,\n"


FRAGPIPE = "Protein|Protein ID|Entry Name"


@pytest.mark.parametrize(
    ("header", "samples"),
    [
        ("Protein IDs|x|y|Intensity Type1_a|Intensity type_2|Intensity c", "Type1_a|type_2|c"),
        (
            "Protein IDs|x|y|Reporter intensity 1|Reporter intensity 1 A|Reporter intensity 1 B",
            "1 A|1 B",
        ),
        ("Protein IDs|x|y|Reporter intensity 1|Reporter intensity 10|z", "1|10"),
        (f"{FRAGPIPE}|A_Total Intensity|A_Nuc Intensity|A_Nuc Total Intensity", "A_Total|A_Nuc"),
    ],
)
def test_a_programs_samples_are_told_from_its_words_and_sums(read, header, samples):
    result = read(tabs(header, "g1|x|y|1|2|3", "g2|x|y|4|5|6"))
    assert [row[0] for row in result.rows[1:]] == samples.split("|")


def test_fragpipe_without_quantification_gives_its_spectral_counts(read):
    header = f"{FRAGPIPE}|a Spectral Count|b Spectral Count|a Intensity|b Intensity"
    result = read(tabs(header, "g1|P|A|1|2|0|0.0", "g2|Q|B|3|4|0|0"))
    assert result.text == VALUES
    assert '"Spectral Count" was read' in result.warnings["measure_chosen"]


def test_xcms_gives_its_samples_without_its_counts_by_class(read):
    text = ",mzmed,rtmed,rtmin,npeaks,KO,WT,a,b,pcgroup\n"
    text += "g1,90.1,7,6,1,1,0,1,2,5\ng2,91.1,8,7,2,1,1,3,4,6\n"
    assert read(text).text == VALUES


def test_nightingales_citrate_is_a_biomarker(read):
    names = ",".join(f"{size}_VLDL_P" for size in ("XXL", "XL", "L", "M", "S"))
    result = read(f"sampleid,{names},Citrate,Serum_TG,Citrate_plasma\na,1,2,3,4,5,0.06,1.2,0\n")
    assert result.rows[0][6:] == ["Citrate", "Serum_TG"]


def test_an_mwtab_may_have_more_metadata_than_metabolites(read):
    text = MWTAB.replace("\nSUBJECT", "\nVERSION\t1\nSUBJECT", 1).replace("g2\t3\t4\n", "")
    more = "".join(f"SUBJECT_SAMPLE_FACTORS \tm\t{n}\tDiet:a | Sex:F\tAge=3\n" for n in range(3))
    text = text.replace("MS_METABOLITE_DATA_START", f"{more}MS_METABOLITE_DATA_START")
    assert read(text).text == "sample,g1\na,1\nb,2\n"


@pytest.mark.parametrize("corner", ["Sample ID", "ID"])
@pytest.mark.parametrize("above", [",M/F,years,kg", ",Clinical,Lab,Lab", ",Group,years,kg"])
def test_units_or_topics_above_a_sheets_header_are_skipped(read, corner, above):
    rows = "S1,M,30,70\nS2,F,40,60\n"
    result = read(f"{above}\n{corner},Sex,Age,Weight\n{rows}", "samples")
    assert result.text == f"sample,Sex,Age,Weight\n{rows}"


def test_labels_in_a_corner_still_describe_the_samples_of_a_table_of_features(read):
    assert read(EXPORTS["labels in a corner"], "samples").rows[1] == ["a", "a", "1"]


@pytest.mark.parametrize("text", ["IID,APOE4\na,0\nb,2\n", "IID\tAPOE4\na\t0\nb\t2\n"])
def test_a_sheet_led_by_iid_keeps_its_zeros(read, text):
    assert read(text, "samples").text == "sample,APOE4\na,0\nb,2\n"


def test_a_rare_first_taxon_is_no_class(read):
    rng = np.random.default_rng(0)
    counts = {f"g{n}": rng.integers(100, 900, 10) for n in range(12)}
    assert read(table("sample", {"Rare": [0, 0, 0, 1, 2] * 2} | counts)).shape == (10, 13)
    assert read(table("sample", {"Diet": [0, 1] * 5} | counts)).shape == (10, 12)


CELLS = "1,a,g1,1\n2,a,g2,3\n3,b,g1,2\n4,b,g2,4\n"


def test_a_long_table_is_known_behind_its_row_numbers(read, refusal):
    assert read(f"row_id,sample,metabolite,conc\n{CELLS}").text == VALUES
    melted = f",Var2,Var1,value\n{CELLS}"
    assert refusal(melted).startswith("long_table")
    assert read(melted, id_column="Var2", feature_column="Var1").text == VALUES


def test_a_long_table_may_describe_each_cell(read):
    text = "sample,gene,conc,well\na,g1,1,A1\na,g2,3,A2\nb,g1,2,B1\nb,g2,4,B2\n"
    assert read(text).text == VALUES


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("sample,assay,value,other", "s{n},{a},{n},1.5"),
        ("Diet,Sex,ID,value,other", "{a},{b},s{n},{n},1.5"),
        ("chr,strand,probe,value,other", "{a},{b},s{n},{n},1.5"),
    ],
)
def test_a_table_with_an_id_for_each_line_is_not_long(read, header, row):
    lines = (row.format(n=n, a="ab"[n % 2], b="xy"[n // 4]) for n in range(8))
    rows = read("\n".join([header, *lines])).rows
    assert rows == [["id", "value", "other"], *([f"s{n}", str(n), "1.5"] for n in range(8))]


def test_numbered_samples_with_two_labels_are_not_long(read):
    lines = (f"{n + 1},{'ab'[n % 2]},{'xy'[n // 4]},{n}.5" for n in range(8))
    assert read("\n".join(["ID,Diet,Sex,weight", *lines])).shape == (8, 1)


def test_a_long_table_may_be_sorted_by_value(read):
    text = ",OTU,Sample,Abundance\n812,g1,a,1\n77,g1,b,2\n4051,g2,a,3\n930,g2,b,4\n"
    assert read(text).text == VALUES
