import pyarrow as pa
import pytest

from jointpls.assemble.ledger import Ledger
from jointpls.assemble.mapping.regions import genes_by_position
from jointpls.notices import InputError
from jointpls.request.steps import Window
from tests.library.analyses.stored import Store, messages

GENES = [
    ("PLUS", "1", 1001, 5000, "+"),
    ("MINUS", "1", 4501, 9000, "-"),
    ("ONX", "X", 101, 200, "+"),
    ("MITO", "MT", 101, 200, "+"),
]


@pytest.fixture
def ledger():
    return Ledger()


@pytest.fixture
def mapped(tmp_path, ledger):
    """Each gene's features."""

    def mapped(ids, genes=GENES, positions=None, **window):
        store = Store(tmp_path)
        positions = positions and store.regions(positions, "snps.bim")
        named = genes_by_position(
            pa.array(ids), store.regions(genes), Window(**window), positions, "x.csv", ledger
        )
        groups = named.groups
        return {
            name: [ids[member] for member in groups.members[start : start + size]]
            for name, start, size in zip(
                named.names.to_pylist(), groups.starts, groups.sizes, strict=True
            )
        }

    return mapped


def test_both_ends_of_a_gene_count_and_a_feature_may_be_in_several(mapped, ledger):
    genes = mapped(["1:1000", "1:1001", "1:4700", "1:9000", "1:9001", "2:4700"])
    assert genes == {"MINUS": ["1:4700", "1:9000"], "PLUS": ["1:1001", "1:4700"]}
    report = messages(ledger)["mapped_by_position"]
    assert "3 of 6 features of x.csv to 2 of 4 genes" in report
    assert "1 in several genes, 3 in none" in report
    assert '"2", where x.csv has 1 feature' in messages(ledger)["chromosomes_without_genes"]


def test_a_window_reaches_both_ways_from_the_gene_or_its_stranded_start(mapped):
    ids = ["1:900", "1:901", "1:1101", "1:1102", "1:4501", "1:9100", "1:9101"]
    assert mapped(ids, bases=100) == {"PLUS": ids[1:5], "MINUS": ids[4:6]}
    assert mapped(ids, bases=100, around="tss") == {"PLUS": ids[1:3], "MINUS": ids[5:6]}


def test_a_window_never_reaches_another_chromosome(mapped):
    assert mapped(["X:5"], bases=10**9) == {"ONX": ["X:5"]}


def test_a_start_without_a_strand_is_a_reported_guess(mapped, ledger):
    assert mapped(["1:10", "1:90"], [("A", "1", 10, 90, None)], around="tss") == {"A": ["1:10"]}
    assert '1 gene: "A"' in messages(ledger)["strand_unknown"]


def test_positions_are_read_from_ids_as_tools_write_them(mapped, ledger):
    ids = [
        *("chr1:900-1001", "Chr01:2000", "1:2000", "chr1_900_1100", "1:2000:A:G", "1_2000_A_G"),
        *("chr1:2000_T", "chr1.900.1100", "X1.2000", "chr1-900-1100", "chr1:1,500-1,600"),
        "chr1:900-1100(+)",
    ]
    assert mapped([*ids, "GENE_1", "rs2000", "chr1:900-1000"]) == {"PLUS": ids}
    assert (
        '2 features of x.csv: "GENE_1", "rs2000"' in messages(ledger)["features_without_position"]
    )


def test_positions_from_a_file_are_matched_by_id(mapped):
    bim = [
        ("rs9", "1", 2000, 2000, None),
        ("rs2", "23", 150, 150, None),
        ("RS1", "1", 9, 9000, "+"),
    ]
    genes = mapped(["rs1", "rs2", "rs3"], positions=bim)
    assert genes == {"MINUS": ["rs1"], "ONX": ["rs2"], "PLUS": ["rs1"]}


def test_a_repeated_name_is_one_gene(mapped):
    genes = [("A", "1", 1, 50, "+"), ("A", "1", 40, 90, "+"), ("A", "Y", 1, 9, "-")]
    assert mapped(["1:45", "Y:5"], genes) == {"A": ["1:45", "Y:5"]}


def test_plink_codes_and_chrm_are_understood_on_either_side(mapped, ledger):
    genes = mapped(["23:150", "25:150", "26:150", "chrM:150"])
    assert genes == {"ONX": ["23:150", "25:150"], "MITO": ["26:150", "chrM:150"]}
    assert "23 for X" in messages(ledger)["chromosome_codes"]
    assert mapped(["chrX:5"], [("A", "23", 1, 9, "+")]) == {"A": ["chrX:5"]}


def test_chromosome_23_of_cattle_is_not_x(mapped):
    assert mapped(["23:150"], [*GENES, ("BOLA", "23", 101, 200, "+")]) == {"BOLA": ["23:150"]}
    assert mapped(["23:150", "29:1", "1:2000"]) == {"PLUS": ["1:2000"]}
    assert mapped(["23:150", "X:150"]) == {"ONX": ["X:150"]}


def test_no_overlap_shows_the_chromosomes_of_both(mapped):
    with pytest.raises(InputError, match=r'"NC_000001\.11", and the genes on "1", "X", "MT"'):
        mapped(["NC_000001.11:2000"])


@pytest.mark.parametrize("positions", [None, [("other", "1", 5, 5, None)]])
def test_features_without_any_position_are_refused(mapped, positions):
    with pytest.raises(InputError, match=r'No position for 1 feature of x\.csv: "cg01"'):
        mapped(["cg01"], positions=positions)
