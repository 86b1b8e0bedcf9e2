"""PLINK's bed, bim and fam."""

import gzip
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jointpls.data.outline import preview
from jointpls.io.readers import read_dataset
from jointpls.io.readers.genotypes import plink_binary
from jointpls.notices import InputError
from jointpls.request.datasets import DatasetSpec
from tests.plink_files import bed_bytes

NAN = np.nan
CALLS = np.array([[0, 1, 2], [2, NAN, 0], [1, 1, 1], [NAN, 0, 2], [0, 2, 2]])
BIM = "1\trs1\t0\t100\tA\tG\n1\trs2\t0.5\t250\tC\tT\n23\trs3\t0\t7\tAT\tA\n"
FAM = "".join(f"F{n} S{n} 0 0 1 -9\n" for n in range(5))


@pytest.fixture
def read_bed(tmp_path):
    def read_bed(bed=None, bim=BIM, fam=FAM, max_bytes=1 << 20):
        files = {"bed": bed_bytes(CALLS) if bed is None else bed, "bim": bim, "fam": fam}
        for name, content in files.items():
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        companions = [
            (tmp_path / name, DatasetSpec(kind=kind, filename=f"c.{name}"))
            for name, kind in (("bim", "regions"), ("fam", "samples"))
        ]
        folder, spec = Path(mkdtemp(dir=tmp_path)), DatasetSpec(kind="matrix", filename="c.bed")
        dataset = read_dataset(
            tmp_path / "bed", spec, folder, max_bytes=max_bytes, companions=companions
        )
        return dataset.matrix, dataset.regions, dataset

    return read_bed


def test_each_byte_holds_four_calls_from_its_low_bits_up(read_bed):
    bed = bytes([0x6C, 0x1B, 0x01, 0xDC, 0x0F, 0xE7, 0x0F, 0x6B, 0x01])
    fam = "".join(f"F S{n} 0 0 1 1\n" for n in range(6))
    expected = [[2, 0, NAN, 0, 0, 0], [0, NAN, 1, 0, 0, 0], [0, 1, 1, NAN, NAN, 2]]
    assert_array_equal(read_bed(bed, fam=fam)[0].read(), expected)


@pytest.mark.parametrize(
    "saved",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\t", " ").encode(),
        lambda text: text.replace(" ", "\t").rstrip().encode(),
        lambda text: text.replace("\t", "   ").replace("\n", "\n\n").encode(),
        lambda text: text.replace(" ", "\t").replace("\t", " ", 7).encode(),
        lambda text: gzip.compress(text.encode()),
    ],
)
def test_calls_ids_and_positions_are_read_however_the_text_was_saved(read_bed, saved, monkeypatch):
    monkeypatch.setattr(plink_binary, "PART_CELLS", 10)
    matrix, positions, dataset = read_bed(bim=saved(BIM), fam=saved(FAM))
    assert_array_equal(matrix.read().T, CALLS)
    assert preview(dataset)[:2] == [["sample", "rs1", "rs2", "rs3"], ["S0", "0", "1", "2"]]
    assert positions.select([1, 2]).to_pydict() == {
        "chromosome": ["1", "1", "23"],
        "start": [100, 250, 7],
    }
    assert dataset.warnings == []


def test_a_gzipped_bed_is_read(read_bed):
    assert_array_equal(read_bed(gzip.compress(bed_bytes(CALLS)))[0].read().T, CALLS)


def test_an_unplaced_variant_keeps_its_column(read_bed):
    matrix, positions, _ = read_bed(bim=BIM.replace("1\trs1\t0\t100", "0\trs1\t0\t0"))
    assert_array_equal(matrix.read().T, CALLS)
    assert positions.select([0, 2]).to_pydict() == {"group": ["rs2", "rs3"], "start": [250, 7]}


def test_variants_without_a_distinct_id_are_given_one(read_bed):
    matrix, _, dataset = read_bed(bim=BIM.replace("rs1", ".").replace("rs3", "rs2"))
    assert matrix.row_ids.to_pylist() == ["1:100", "rs2_C_T", "rs2_AT_A"]
    assert [each.code for each in dataset.warnings] == ["variants_named", "alleles_kept"]


def test_a_variant_typed_twice_is_numbered(read_bed):
    matrix, positions, _ = read_bed(bim="1\trs1\t0\t100\tA\tG\n" * 3)
    assert matrix.row_ids.to_pylist() == ["rs1_A_G", "rs1_A_G_2", "rs1_A_G_3"]
    assert positions["start"].to_pylist() == [100] * 3


@pytest.mark.parametrize(
    "line",
    [
        "F{family} {member} 0 0 1 2",
        "F{family}\t{member} 0\t0\t1\t2",
        "F S{n} dad mum 1 2",
        "F S{n} NA NA M 2",
        "-{n} -{n} 0 0 0 Batch_b001",
        "F S{n} 0 0 1 1.5 2.5",
    ],
)
def test_any_fam_is_a_sheet_that_names_the_samples_as_the_matrix_does(read_bed, tmp_path, line):
    fam = "".join(line.format(n=n, family=n // 2, member=n % 2 + 1) + "\n" for n in range(5))
    matrix, folder = read_bed(fam=fam)[0], Path(mkdtemp(dir=tmp_path))
    spec = DatasetSpec(kind="samples", filename="c.fam")
    sheet = read_dataset(tmp_path / "fam", spec, folder, max_bytes=1 << 20).sheet
    assert sheet["sample"].to_pylist() == matrix.column_ids.to_pylist()
    assert sheet["PHENOTYPE"].to_pylist() == [line.split()[5]] * 5


def test_a_psam_is_read_by_the_rules_of_plink(read):
    sheet = read("#FID\tIID\tPHENO1\nA\t1\t0\nA\t2\t1\nB\t1\t2\n", "samples")
    assert sheet.rows[1:] == [["A_1", "A", ""], ["A_2", "A", "1"], ["B_1", "B", "2"]]


def test_samples_numbered_within_families_are_told_apart(read_bed):
    matrix, _, dataset = read_bed(fam="".join(f"F{n // 2} {n % 2 + 1} 0 0 1 1\n" for n in range(5)))
    assert matrix.column_ids.to_pylist() == ["F0_1", "F0_2", "F1_1", "F1_2", "F2_1"]
    assert [each.code for each in dataset.warnings] == ["family_ids_joined"]


@pytest.mark.parametrize(
    ("files", "code"),
    [
        ({"bim": BIM + "2\trs4\t0\t5\tA\tC\n"}, "plink_files_differ"),
        ({"fam": FAM[: FAM.index("F4")]}, "plink_files_differ"),
        ({"bed": bed_bytes(CALLS)[:-1]}, "plink_files_differ"),
        ({"bed": b"\x6c\x1b\x00" + bytes(5)}, "unsupported_format"),
        ({"bed": b"\x6c\x1b\x10" + bytes(6)}, "broken_file"),
        ({"bed": "id,a\ns,1\n"}, "not_plink"),
        ({"fam": "sample,age\nS0,3\n"}, "not_plink"),
        ({"max_bytes": 100}, "too_large"),
    ],
)
def test_files_that_do_not_belong_together_are_refused(read_bed, files, code):
    with pytest.raises(InputError) as caught:
        read_bed(**files)
    assert caught.value.notice.code == code


def test_a_fam_that_lacks_a_sample_of_the_last_byte_is_refused(read_bed):
    calls = np.vstack([CALLS, [1, 0, 1]])
    with pytest.raises(InputError, match="more samples"):
        read_bed(bed_bytes(calls))


@pytest.mark.parametrize("kind", ["matrix", "regions"])
def test_a_bed_alone_asks_for_its_companions(refusal, kind):
    assert "bim=ID and fam=ID" in refusal(bed_bytes(CALLS), kind)


def test_a_bim_with_numbers_for_ids_is_not_taken_for_a_bed_file(tmp_path):
    (tmp_path / "bim").write_text("1\t7\t2\t100\tA\tG\n1\t8\t3\t250\tC\tT\n")
    spec = DatasetSpec(kind="regions", filename="cohort.bim")
    dataset = read_dataset(tmp_path / "bim", spec, tmp_path, max_bytes=1000)
    assert preview(dataset)[1] == ["7", "1", "100", "100", ""]
