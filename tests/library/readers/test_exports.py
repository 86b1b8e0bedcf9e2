"""The shapes behind vendors' exports, in their own files and in tables of unknown origin."""

import io
import zipfile

import h5py
import pytest

from jointpls import limits
from tests.library.readers.binary_files import xlsx

VALUES = "sample,g1,g2\na,1,3\nb,2,4\n"


def tabs(*lines):
    """Bars stand for tabs."""
    return "\n".join(lines).replace("|", "\t") + "\n"


MAXQUANT = tabs(
    "Protein IDs|Majority protein IDs|Score|Intensity|Intensity a|Intensity b|iBAQ peptides|iBAQ a"
    "|iBAQ b|LFQ intensity a|LFQ intensity b|MS/MS count a|MS/MS count b|Only identified by site"
    "|Reverse|Potential contaminant|id|Peptide IDs|Oxidation (M) site IDs",
    "CON__P1|CON__P1|9|9|9|9|9|9|9|9|9|9|9|||+|0|1;2|",
    "g1|g1|5|30|10|20|7|5|6|1|2|0|1||||1|3",
    "REV__P2|REV__P2|9|9|9|9|9|9|9|9|9|9|9||+||2|4|",
    "P3|P3|9|9|9|9|9|9|9|9|9|9|9|+|||3|5|7",
    "g2|g2|5|70|30|40|7|7|8|3|0|2|3||||4|6|",
)


@pytest.mark.parametrize("block_bytes", [64, 1 << 20])
def test_maxquant_loses_its_decoys_and_contaminants_and_zero_is_missing(
    read, monkeypatch, block_bytes
):
    monkeypatch.setattr(limits, "BLOCK_BYTES", block_bytes)
    result = read(MAXQUANT)
    assert result.text == "sample,g1,g2\na,1,3\nb,2,\n"
    assert '"CON__P1", "REV__P2", "P3"' in result.warnings["decoys_left_out"]
    assert '"Intensity", "iBAQ", "MS/MS count"' in result.warnings["measure_chosen"]


def test_another_measure_is_chosen_by_name_and_a_count_of_zero_stays(read, refusal):
    assert read(MAXQUANT, values="ibaq").text == "sample,g1,g2\na,5,7\nb,6,8\n"
    assert read(MAXQUANT, values="MS/MS count").text == "sample,g1,g2\na,0,2\nb,1,3\n"
    assert refusal(MAXQUANT, values="area").startswith("unknown_column")


def test_a_maxquant_file_that_is_cut_short_among_its_values_is_refused(refusal):
    assert refusal(MAXQUANT[: MAXQUANT.rindex("\t3\t0")]).startswith("short_row")


OLINK_HEAD = ("run|NPX Signature", "NPX data", "Panel|A|A|A|A|A")
ADAT = tabs(
    "^HEADER",
    "^TABLE_BEGIN",
    "||||SeqId|g1|g2",
    "||||EntrezGeneSymbol|A B|C",
    "SlideId|SampleId|SampleType|Age|||",
    "7|a|Sample|30||1|3",
    "7|170|Calibrator|||9|9",
    "8|170|Calibrator|||9|9",
    "8|b|Sample|40||2|4",
)
MSDIAL = tabs(
    "||Class|x|y|x|NA|NA",
    "||File type|Sample|Sample|Blank|NA|NA",
    "||Batch ID|1|1|1|Average|Stdev",
    "Alignment ID|Total score|MS/MS spectrum|a|b|blank|x|x",
    "g1|80||1|2|0|1.5|0.7",
    "g2|90|50.1:7|3|4|0|3.5|0.7",
)
MWTAB = tabs(
    "#METABOLOMICS WORKBENCH",
    "SUBJECT_SAMPLE_FACTORS |m1|a|Diet:fat ¦ Sex:F|Age=3; File=a.raw",
    "SUBJECT_SAMPLE_FACTORS |m2|b|Diet:lean ¦ Sex:M|Age=4",
    "MS_METABOLITE_DATA_START",
    "Samples|a|b",
    "Factors|Diet:fat|Diet:lean",
    "g1|1|2",
    "g2|3|4",
    "MS_METABOLITE_DATA_END",
).replace("¦", "|")
BIOCRATES = tabs(
    "Plate Bar Code|Sample Bar Code|Sample Type|Sample Identification|Measurement Time"
    "|g1|g1 Status|g2",
    "||||Class|x||y",
    "Blue:||< LOD||LOD (calc.) 1|0.1||0.2",
    "1|901|QC Level 2||10:00|9|Valid|9",
    "1|902|Sample|a|10:01|1|Valid|3",
    "1|903|Sample|b|10:02|2|Valid|4",
)
EXPORTS = {
    "maxquant from R": tabs(
        "Protein.IDs|Intensity|LFQ.intensity.a|LFQ.intensity.b|Reverse",
        "g1|9|1|2|NA",
        "g2|9|3|4|NA",
    ),
    "maxquant tmt": tabs(
        "Protein IDs|Majority protein IDs|Reporter intensity corrected a"
        "|Reporter intensity corrected b|Reporter intensity a|Reporter intensity b"
        "|Reporter intensity count a|Intensity",
        "g1|g1|1|2|7|7|7|7",
        "g2|g2|3|4|7|7|7|7",
    ),
    "fragpipe": tabs(
        "Protein|Protein ID|Entry Name|Combined Spectral Count|a Spectral Count|b Spectral Count"
        "|a Intensity|b Intensity|a MaxLFQ Intensity|b MaxLFQ Intensity|Indistinguishable Proteins",
        "g1|P1|A|9|8|8|7|7|1|2|x",
        "contam_sp|P3|C|9|8|8|7|7|5|5|",
        "g2|P2|B|9|8|8|7|7|3|4",
    ),
    "olink wide": tabs(
        *OLINK_HEAD,
        "Assay|g1|g2|Inc Ctrl 1|Plate ID|QC Deviation from median",
        "Uniprot ID|P1|P2|-||Inc Ctrl 2",
        "OlinkID|OID1|OID2|OID3||",
        "a|1|3|9|1|0.01",
        "CONTROL_SAMPLE_AS 1|9|9|9|1|0.02",
        "b|2|4|9|1|0.03",
        "Missing Data freq.|5%|0%",
        "Normalization|IPC|IPC",
    ),
    "olink long": tabs(
        "SampleID|SampleType|OlinkID|Assay|Count|NPX",
        "a|SAMPLE|g1|A|70|1",
        "a|SAMPLE|g2|B|70|3",
        "a|SAMPLE|g3|Extension control 1|70|0",
        "PC1|PLATE_CONTROL|g1|A|70|9",
        "b|SAMPLE|g2|B|70|4",
        "b|SAMPLE|g1|A|70|2",
    ),
    "somascan": ADAT,
    "ms-dial": MSDIAL,
    "mzmine": tabs(
        "row ID|row m/z|a Peak status|a Peak height|a Peak area"
        "|b Peak status|b Peak height|b Peak area",
        "g1|90.1|DETECTED|9|1|DETECTED|9|2",
        "g2|90.2|DETECTED|9|3|DETECTED|9|4",
    ),
    "biocrates": BIOCRATES,
    "mwtab": MWTAB,
    "biom as text": tabs(
        "# Constructed from biom file", "#OTU ID|a|b|taxonomy", "g1|1.0|2.0|k__A", "g2|3.0|4.0|k__B"
    ),
    "labels in a corner": tabs(
        "||SAMPLE NAME|a|b",
        "||RUN DAY|1|2",
        "Compound|Code|HMDB Group|x|x",
        "g1|7|H1|1|2",
        "g2|8|H2|3|4",
    ),
    "long": tabs("sample|feature|view|value", "a|g1|v|1", "a|g2|v|3", "b|g1|v|2", "b|g2|v|4"),
}


@pytest.mark.parametrize("name", EXPORTS)
@pytest.mark.parametrize("block_bytes", [64, 1 << 20])
def test_an_export_gives_its_samples_and_nothing_else(read, monkeypatch, name, block_bytes):
    monkeypatch.setattr(limits, "BLOCK_BYTES", block_bytes * (10 if "olink" in name else 3))
    assert read(EXPORTS[name]).text == VALUES


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_reads_the_same_from_a_workbook(read, name):
    rows = [line.split("\t") for line in EXPORTS[name].splitlines()]
    assert (
        read(xlsx(Data=[[cell.replace("#", " #") for cell in row] for row in rows])).text == VALUES
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (ADAT, "sample,SlideId,SampleType,Age\na,7,Sample,30\nb,8,Sample,40\n"),
        (MSDIAL, "sample,Class,File type,Batch ID\na,x,Sample,1\nb,y,Sample,1\nblank,x,Blank,1\n"),
        (MWTAB, "sample,Subject ID,Diet,Sex,Age,File\na,m1,fat,F,3,a.raw\nb,m2,lean,M,4,\n"),
        ("index,k__A;p__B,Unassigned;__,age\na,1,2,30\nb,3,4,40\n", "sample,age\na,30\nb,40\n"),
        (tabs("# made", "id|age", "#q2:types|numeric", "a|30", "#b|40"), "sample,age\na,30\n"),
        (
            tabs(
                "Sample Name|Factor Value[Dose]|Unit|Term Source REF|Factor Value[Time]|Unit",
                "a|1|mg|UO|2|h",
            ),
            "sample,Factor Value[Dose],Unit,Factor Value[Time],Unit_2\na,1,mg,2,h\n",
        ),
        ("patient_id,sample_id,age\np,a,30\np,b,30\n", "sample,patient_id,age\na,p,30\nb,p,30\n"),
    ],
)
def test_what_an_export_says_about_its_samples_is_a_sheet(read, text, expected):
    assert read(text, "samples").text == expected


def test_an_adat_maps_its_aptamers_to_genes(read):
    assert read(ADAT, "groups").text == "feature,group\ng1,A\ng1,B\ng2,C\n"


def test_a_vendors_own_codes_are_missing(read):
    result = read(BIOCRATES.replace("\t4\n", "\t< LOD\n"))
    assert result.text == "sample,g1,g2\na,1,3\nb,2,\n"
    assert "< LOD" in result.warnings["missing_codes"]
    names = ",".join(f"{size}_VLDL_P" for size in ("XXL", "XL", "L", "M", "S"))
    result = read(f"sampleid,EDTA_plasma,High_lactate,{names}\na,0,1,1,2,3,TAG,NDEF\n")
    assert result.text == f"sample,{names}\na,1,2,3,,\n"


def test_an_mwtab_row_may_omit_its_last_cells_unless_the_file_is_cut_short(read, refusal):
    assert read(MWTAB.replace("3\t4", "3")).text == "sample,g1,g2\na,1,3\nb,2,\n"
    assert refusal(MWTAB[: MWTAB.index("3\t4") + 1]).startswith("short_row")


def test_metabolites_without_a_name_of_their_own_are_given_one(read):
    text = tabs(
        "database_identifier|metabolite_identification|mass_to_charge|retention_time"
        "|smallmolecule_abundance_sub|a|b",
        "CHEBI:1|alanine|90.1|1.5||1|2",
        "CHEBI:1|alanine|90.1|2.5||1|2",
        "CHEBI:2||91.1|1.5||1|2",
        "|unknown|92.1|3.5||1|2",
    )
    assert read(text).rows[0] == ["sample", "alanine", "alanine_2", "CHEBI:2", "92.1_3.5"]


@pytest.mark.parametrize(
    "lineages",
    [("k__A; g__", "k__B; g__"), ("D_0__A;D_1__x", "D_0__B;D_1__x"), ("Bacteria;A", "Bacteria;B")],
)
def test_a_lineage_is_one_group(read, lineages):
    text = "otu,rank\n" + "".join(f"f{n},{each}\n" for n, each in enumerate(lineages))
    assert [row[1] for row in read(text, "groups").rows[1:]] == list(lineages)


def artifact(name, content):
    archive, folder = io.BytesIO(), "0" * 8 + "-0000" * 3 + "-" + "0" * 12
    with zipfile.ZipFile(archive, "w") as target:
        target.writestr(f"{folder}/metadata.yaml", "type: any")
        target.writestr(f"{folder}/data/{name}", content)
    return archive.getvalue()


def test_a_qiime_artifact_gives_its_table(read, refusal):
    biom = io.BytesIO()
    with h5py.File(biom, "w") as file:
        file["observation/ids"], file["sample/ids"] = ["g1", "g2"], ["a", "b"]
        for name, cells in (("data", [2.0, 3, 4]), ("indices", [1, 0, 1]), ("indptr", [0, 1, 3])):
            file[f"observation/matrix/{name}"] = cells
    for content in (biom.getvalue(), artifact("feature-table.biom", biom.getvalue())):
        assert read(content).text == "sample,g1,g2\na,0,3\nb,2,4\n"
    taxonomy = artifact("taxonomy.tsv", tabs("Feature ID|Taxon|Confidence", "g1|k__A; p__B|0.9"))
    assert read(taxonomy, "groups").rows[1:] == [["g1", "k__A; p__B"]]
    assert refusal(artifact("tree.nwk", "();")).startswith("unsupported_format")


def test_one_line_of_olinks_long_export_is_one_cell(read):
    assert read("SampleID,OlinkID,Count,NPX\na,g1,70,1\n").text == "sample,g1\na,1\n"


def test_metidq_lists_its_wells_again_for_further_measures(read):
    again = BIOCRATES[BIOCRATES.index("1\t901") :].replace("\tValid\t", "00\tValid\t")
    result = read(f"#MetIDQ-7 Concentration [uM]\n{BIOCRATES}{again}")
    assert result.text == VALUES
    assert "line 8" in result.warnings["measure_chosen"]


def test_a_protein_that_fragpipe_lists_twice_is_numbered(read):
    assert read(EXPORTS["fragpipe"].replace("g2", "g1")).rows[0] == ["sample", "g1", "g1_2"]


def test_a_group_of_thousands_of_proteins_is_named_by_its_first(read):
    members = ";".join(f"P{n}" for n in range(3000))
    assert read(MAXQUANT.replace("g1\tg1", f"g1;{members}\tg1")).rows[0] == ["sample", "g1", "g2"]


def test_metadata_may_stand_before_the_taxa_and_the_rest_is_a_taxon(read):
    text = "index,age,k__A;p__B,k__A;__,Other,bmi\na,30,1,2,3,20\nb,40,4,5,6,25\n"
    assert read(text).rows[0] == ["sample", "k__A;p__B", "k__A;__", "Other"]


def test_a_title_above_qiimes_metadata_is_skipped(read):
    assert (
        read(tabs("Study 1", "id|age", "#q2:types|numeric", "a|30"), "samples").text
        == "sample,age\na,30\n"
    )


def test_the_annotation_can_show_that_a_point_is_no_decimal_mark(refusal):
    assert refusal("row ID;row m/z;a Peak area\n1;90,15;74.940\n2;91,5;5.769\n").startswith(
        "ambiguous_number"
    )
