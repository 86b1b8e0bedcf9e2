"""Tables of the vendors' shapes from programs that we do not know."""

import numpy as np
import pyarrow as pa
import pytest

from jointpls import limits
from tests.library.readers.binary_files import parquet

VALUES = "sample,g1,g2\na,1,3\nb,2,4\n"


@pytest.mark.parametrize(
    ("header", "measure", "listed"),
    [
        ("a Area,b Area,a Height,b Height", "Area", '"Area", "Height"'),
        ("counts_a,counts_b,TPM_a,TPM_b", "counts", '"counts", "TPM"'),
        ("a.Purity,b.Purity,a.Signal,b.Signal", "Purity", '"Signal", "Purity"'),
        ("a,b,a_FPKM,b_FPKM", "plain", '"FPKM", "plain"'),
        (
            "Abundance: a,Abundance: b,Abundances (Normalized): a,Abundances (Normalized): b",
            "Abundance",
            "Normalized",
        ),
    ],
)
def test_unknown_measures_are_asked_about(read, refusal, header, measure, listed):
    text = f",{header}\ng1,1,2,5,6\ng2,3,4,7,8\n"
    assert refusal(text).startswith("measure_needed")
    assert listed in refusal(text)
    assert read(text, values=measure).text == VALUES
    assert read(text, values="all").shape == (2, 4)


@pytest.mark.parametrize(
    "header",
    [
        "gene,WT_1,WT_2,KO_1,KO_2",
        "gene,WT_1 area,WT_2 area,KO_1 area,KO_2 area",
        "gene,P1_norm,P2_norm,P1_tumour,P2_tumour",
        "gene,area_1,area_2,control_1,control_2",
        "gene,FDR_01,FDR_02,FC1,SD_1",
        "gene,CB,FC,HC,SE",
        "gene,Ratio a,Ratio b,Ratio c,Ratio d",
        "gene,log2FC a,log2FC b,log2FC c,log2FC d",
        "sample,leaf area,stem area,leaf height,stem height",
        "sample,mass,score,A/G ratio,mean pressure",
    ],
)
def test_samples_and_traits_are_not_taken_for_measures_or_annotation(read, header):
    assert read(f"{header}\ng1,1,2,5,6\ng2,3,4,7,8\n").rows[0][1:] == header.split(",")[1:]


@pytest.mark.parametrize(
    "header",
    [
        "baseMean,log2FoldChange,padj",
        "AveExpr,t,adj.P.Val",
        "Mean WT,SD WT,Fold change",
        "mzmin,rtmax,npeaks",
        "Mol. weight [kDa],# Unique Peptides,Coverage [%]",
    ],
)
def test_results_and_properties_of_features_are_no_samples(read, header):
    assert (
        read(f"feature,a,b,{header}\ng1,1,2,7,8,9\ng2,3,4,7,8,9\n", samples_in="columns").text
        == VALUES
    )


def beside(names, columns, corner="gene"):
    """Twelve features of six samples, after further columns."""
    rng = np.random.default_rng(0)
    samples = (np.linspace(100, 900, 12)[:, None] * rng.uniform(0.8, 1.2, (12, 6))).round(1)
    rows = np.column_stack([*(make(samples, rng) for make in columns), samples]).tolist()
    header = [corner, *names, *(f"S{n}" for n in range(6))]
    return [header, *([f"g{n}", *map(str, row)] for n, row in enumerate(rows))]


def as_text(rows):
    return "\n".join(map(",".join, rows))


@pytest.mark.parametrize(
    "column", [lambda _, rng: rng.random(12), lambda _, rng: rng.integers(100, 900, 12)]
)
def test_unknown_annotation_is_asked_about(read, refusal, column):
    rows = beside(["Purity"], [column])
    assert refusal(as_text(rows)).startswith('samples_unclear: lab.csv: "Purity"')
    assert read(as_text(rows), values="S0..S5").rows[0] == ["id", *rows[0][2:]]
    assert read(as_text(rows), values="all").shape == (12, 7)
    turned = zip(*beside(["Purity"], [column], "sample"), strict=True)
    assert "Remove those rows" in refusal(as_text(turned))


def test_a_sample_without_a_number_is_kept_even_if_it_is_deeper(read):
    rows = beside(
        ["liver", "Blank"], [lambda s, _: (9.01 * s[:, 0]).round(2), lambda _, rng: rng.random(12)]
    )
    assert read(as_text(rows)).shape == (12, 8)


def test_limits_and_means_among_the_samples_are_left_out(read):
    text = "sample,g1,g2\nUnit,mg,mg\nLOD (mg),0.1,0.2\nInjection order,1,2\n"
    text += "a,1,3\nb,2,4\nMean,1.5,3.5\n"
    assert read(text, samples_in="rows").text == VALUES


LONG = "Tube,Lipid name,Peak,Noise\na,g1,1,9\nb,g1,2,9\na,g2,3,9\nb,g2,4,9\n"


def test_an_unknown_long_table_is_asked_about(read, refusal):
    assert refusal(LONG).startswith("long_table")
    keys = {"id_column": "Tube", "feature_column": "Lipid name"}
    assert 'Set values to one of "Peak", "Noise"' in refusal(LONG, **keys)
    assert read(LONG, **keys, values="Peak").text == VALUES


def test_a_long_table_may_lack_or_repeat_a_cell_but_not_contradict_it(read, refusal, small_blocks):
    text = "sample,gene,value\na,g1,1\na,g2,3\na,g1,1\nb,g2,4\n"
    result = read(text)
    assert result.text == "sample,g1,g2\na,1,3\nb,,4\n"
    assert "missing: 1" in result.warnings["long_table_pivoted"]
    assert 'line 6: in this long table, sample "b"' in refusal(text + "b,g2,5\n")
    assert 'line 6, column "value": "<LOD"' in refusal(text + "b,g1,<LOD\n")


def test_a_long_parquet_table_is_pivoted(read, monkeypatch):
    monkeypatch.setattr(limits, "BATCH_CELLS", 12)
    columns = {"SampleID": [*"abab"], "OlinkID": ["g1", "g1", "g2", "g2"], "NPX": [1.0, 2, 3, 4]}
    assert read(parquet(pa.table(columns))).text == VALUES


def test_a_long_table_cannot_store_more_than_the_limit(refusal):
    lines = "".join(f"s{n // 2},g{n},1\n" for n in range(400))
    assert refusal(f"sample,gene,value\n{lines}", max_bytes=100_000).startswith("too_large")


def test_a_table_with_ids_is_not_long_though_its_subjects_repeat(read):
    text = "tube,subject,site,g1\n" + "".join(
        f"t{n},p{n // 2},{'ab'[n % 2]},{n}\n" for n in range(4)
    )
    assert read(text).text == "id,g1\nt0,0\nt1,1\nt2,2\nt3,3\n"
