"""VCF, PLINK 2 and PLINK's text, with the allele that each counts."""

import gzip
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pyarrow as pa
import pytest
from cyvcf2 import VCF, Writer
from numpy.testing import assert_allclose
from pgenlib import PgenWriter

from jointpls.io.readers import read_dataset
from jointpls.notices import InputError
from jointpls.request.datasets import DatasetSpec

HEADER = "##fileformat=VCFv4.2\n#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT a b c\n"
CALLS = (
    HEADER + "chr1 100 rs1 A G . . . GT:DP 0/1:7 1|1:7 ./.:0\n"
    "chr1 200 rs2 C T,CA . . . GT 1/2 2/2 ./1\n"
    "chrX 300 . G A,<NON_REF> . . . GT 1 0/1 .\n"
    "chrY 400 rs4 G T . . . GT 1 0 1\n"
).replace(" ", "\t")
EXPECTED = "sample,rs1,rs2_T_C,rs2_CA_C,chrX:300,rs4\na,1,1,1,2,2\nb,2,0,2,1,0\nc,,,,,2\n"


def alleles(dataset):
    return [tuple(row.values()) for row in dataset.alleles.to_pylist()]


@pytest.mark.parametrize(
    "saved",
    [
        str.encode,
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.partition("\n")[2].replace("\n", "\t\n\n").encode(),
    ],
)
def test_a_vcf_counts_each_alternate_allele(read, small_blocks, saved):
    result = read(saved(CALLS))
    assert result.text == EXPECTED
    assert alleles(result.dataset)[:3] == [
        ("rs1", "G", "A"),
        ("rs2_T_C", "T", "C"),
        ("rs2_CA_C", "CA", "C"),
    ]
    assert result.dataset.regions["start"].to_pylist() == [100, 200, 200, 300, 400]
    assert len(list(result.folder.iterdir())) == 5


def test_a_bcf_reads_like_its_vcf(read, tmp_path):
    declared = "".join(f"##contig=<ID=chr{name}>\n" for name in "1XY")
    declared += "".join(
        f'##FORMAT=<ID={name},Number=1,Type=String,Description="">\n' for name in ("GT", "DP")
    )
    (tmp_path / "c.vcf").write_text(CALLS.replace("#CHROM", f"{declared}#CHROM"))
    source = VCF(tmp_path / "c.vcf")
    target = Writer(str(tmp_path / "c.bcf"), source, mode="wb")
    for variant in source:
        target.write_record(variant)
    target.close()
    assert read((tmp_path / "c.bcf").read_bytes()).text == EXPECTED


def test_dosages_are_read_on_request_or_without_calls(read):
    both = (HEADER + "1 5 v A G . . . GT:DS 0/1:0.9 1/1:1.85 ./.:.\n").replace(" ", "\t")
    assert read(both).text == "sample,v\na,1\nb,2\nc,\n"
    assert read(both, values="DS").text == "sample,v\na,0.9\nb,1.85\nc,\n"
    alone = (HEADER + "1 5 v A G . . . DS 0.9 1.85 .\n").replace(" ", "\t")
    assert read(alone).text == "sample,v\na,0.9\nb,1.85\nc,\n"


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (CALLS[:-5], {}, "short_row: lab.csv, line 6"),
        (CALLS.replace("\tc\n", "\ta\n"), {}, "duplicate_id"),
        (CALLS.replace("1|1", "x/y"), {}, "broken_file"),
        (CALLS.replace("1|1", "1|3"), {}, "broken_file"),
        (CALLS.replace("\tGT\t1\t0\t1", "\tDP\t1\t0\t1"), {"values": "DS"}, "no_rows"),
        (HEADER.replace(" ", "\t"), {}, "no_rows"),
        (HEADER + "1 5 v A G . . . GT 0/0 0/0 0/0\n", {}, "no_header"),
        (CALLS + CALLS.replace("\ta\tb", "\tb\ta"), {}, "no_header: lab.csv, line 8"),
        (CALLS, {"kind": "samples"}, "wrong_kind"),
        (CALLS, {"max_bytes": 100}, "too_large"),
    ],
)
def test_a_faulty_vcf_is_refused(refusal, text, options, expected):
    assert refusal(text, **options).startswith(expected)


def test_a_vcf_gives_its_positions_as_regions(read):
    assert read(CALLS, "regions").rows[1] == ["rs1", "1", "100", "100", ""]


PVAR = "##source=x\n#CHROM POS ID REF ALT\n1 100 rs1 A G\n1 200 rs2 C T,CA\n".replace(" ", "\t")
PSAM = "#FID\tIID\tSEX\nF\ta\t1\nF\tb\t2\nG\tc\tNA\n"


@pytest.fixture
def read_pgen(tmp_path):
    def read_pgen(write, pvar=PVAR, psam=PSAM, cut=0, **options):
        with PgenWriter(bytes(path := tmp_path / "c.pgen"), 3, 2, **options) as writer:
            write(writer)
        path.write_bytes(path.read_bytes()[: -cut or None])
        companions = []
        for name, kind, text in (("c.pvar", "regions", pvar), ("c.psam", "samples", psam)):
            (tmp_path / name).write_bytes(pa.compress(text.encode(), "zstd", asbytes=True))
            companions.append((tmp_path / name, DatasetSpec(kind=kind, filename=name)))
        folder, spec = Path(mkdtemp(dir=tmp_path)), DatasetSpec(kind="matrix")
        return read_dataset(path, spec, folder, max_bytes=1 << 20, companions=companions)

    return read_pgen


def write_calls(writer):
    writer.append_biallelic(np.int8([1, 2, -9]))
    writer.append_alleles(np.int32([1, 2, 2, 2, 0, 0]), all_phased=False, allele_ct=3)


def test_a_pgen_counts_each_alternate_allele(read_pgen):
    dataset = read_pgen(write_calls, allele_ct_limit=3)
    assert_allclose(dataset.matrix.read(), [[1, 2, np.nan], [1, 0, 0], [1, 2, 0]])
    assert dataset.matrix.column_ids.to_pylist() == ["a", "b", "c"]
    assert alleles(dataset) == [("rs1", "G", "A"), ("rs2_T_C", "T", "C"), ("rs2_CA_C", "CA", "C")]


def test_a_pgen_gives_its_dosages_and_may_have_a_bim(read_pgen):
    dosages = np.array([[0.25, 1.5, 2], [0, 0.75, 1]])
    bim = "1 rs1 0 100 G A\n1 rs2 0 200 T C\n"
    dataset = read_pgen(
        lambda w: w.append_dosages_batch(dosages), bim, "#IID\na\nb\nc\n", dosage_present=True
    )
    assert_allclose(dataset.matrix.read(), dosages)


@pytest.mark.parametrize(
    ("files", "code"),
    [
        ({"psam": PSAM + "G\td\t1\n"}, "plink_files_differ"),
        ({"pvar": PVAR[: PVAR.index("1\t200")]}, "plink_files_differ"),
        ({"cut": 2}, "broken_file"),
    ],
)
def test_a_pgen_that_does_not_fit_is_refused(read_pgen, files, code):
    with pytest.raises(InputError) as caught:
        read_pgen(write_calls, allele_ct_limit=3, **files)
    assert caught.value.notice.code == code


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "FID IID PAT MAT SEX PHENOTYPE v1_A(/G) v2_c v3_0\nF a 0 0 1 1 0 1 0\n",
            [("v1", "A", "G"), ("v2", "C", None), ("v3", None, None)],
        ),
        (
            "CHR SNP (C)M POS COUNTED ALT a b\n1 v1 0 5 A G 0 1\n1 v2 0 6 0 T 0 0\n",
            [("v1", "A", "G"), ("v2", None, "T")],
        ),
    ],
)
def test_plinks_text_names_its_alleles(read, small_blocks, text, expected):
    assert alleles(read(text).dataset) == expected


@pytest.mark.parametrize(
    ("filename", "text", "expected"),
    [
        ("t.txt", "a a 1.5\nb b -9\n", {"PHENO1": ["1.5", None]}),
        ("t.pheno", "F a 0 7\nF b 2 8\n", {"PHENO1": [None, "2"], "PHENO2": ["7", "8"]}),
        ("t.txt", "FID IID ill\nF a 0\nF b 1\n", {"ill": ["0", "1"]}),
        ("t.cov", "FID IID packs\nF a 0\nF b 2\n", {"packs": ["0", "2"]}),
        ("t.eigenvec", "F a 0.1\nF b -0.1\n", {"PC1": ["0.1", "-0.1"]}),
    ],
)
def test_phenotypes_and_covariates_follow_plinks_rules(tmp_path, filename, text, expected):
    (tmp_path / "upload").write_text(text)
    spec = DatasetSpec(kind="samples", filename=filename)
    dataset = read_dataset(tmp_path / "upload", spec, tmp_path, max_bytes=1000)
    assert dataset.sheet.drop_columns("FID").to_pydict() == {
        "sample": ["a", "b"],
        **expected,
    }
