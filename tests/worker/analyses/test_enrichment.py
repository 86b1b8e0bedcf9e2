from math import comb
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from engine.groups import Groups
from tests.worker.analyses.stored import Store, messages
from worker.analyses.enrichment import SCHEMA, enrichment_table
from worker.analyses.features import Features, NamedGroups
from worker.analyses.ledger import Ledger
from worker.analyses.problem import NamedBlock

GENES = [f"G{number}" for number in range(40)]


@pytest.fixture
def ledger():
    return Ledger()


@pytest.fixture
def enriched(tmp_path, ledger):
    """The rows for components that select these genes, the higher numbers more strongly."""

    def enriched(lists, sets, sizes=1, constant=()):
        owners = np.repeat(np.arange(40), sizes)
        genes = NamedGroups(pa.array(GENES), Groups.from_labels(owners))
        ids = pa.array([f"cg{n}" for n in range(owners.size)]) if sizes != 1 else genes.names
        features = Features(ids, np.arange(len(ids)), genes=genes if sizes != 1 else None)
        loadings = np.array([[np.isin(owners, chosen) * (owners + 1.0)] for chosen in lists])
        varies = ~np.isin(owners, constant)
        side = SimpleNamespace(loadings=loadings, associations=loadings, varies=varies)
        pairs = [(gene, name) for name, members in sets.items() for gene in members]
        gmt = Store(tmp_path).pairs(*zip(*pairs, strict=True), "gene_sets", "sets.gmt")
        table = enrichment_table([(NamedBlock("x", "x.csv", features, "rows"), side)], gmt, ledger)
        assert table.schema == SCHEMA
        return table.to_pylist()

    return enriched


def test_sets_are_tested_within_the_genes_that_could_be_selected(enriched, ledger):
    sets = {"hit": [*GENES[:3], "G39", "OTHER"], "a miss": GENES[10:20], "absent": ["G39", "OTHER"]}
    hit, miss, *second = enriched([[0, 1, 2, 3], [10]], sets, constant=[39])
    p = comb(36, 1) / comb(39, 4)
    expected = {"block": "x", "component": "comp1", "set": "hit", "overlap": 3, "size": 3}
    assert hit == pytest.approx(expected | {"p": p, "q": 2 * p, "genes": "G2;G1;G0"})
    assert [miss[column] for column in ("overlap", "p", "q", "genes")] == [0, 1, 1, ""]
    assert [(row["component"], row["genes"]) for row in second] == [("comp2", "G10"), ("comp2", "")]
    assert not ledger.warnings


def test_a_set_is_not_enriched_for_holding_large_genes(enriched):
    lists, sets = [range(8)], {"large": GENES[:10]}
    assert enriched(lists, sets)[0]["p"] < 1e-6
    assert enriched(lists, sets, sizes=[20] * 10 + [2] * 30)[0]["p"] == pytest.approx(1)


def test_ids_match_across_letter_case_with_a_warning(enriched, ledger):
    assert enriched([[1]], {"mouse": ["g1", "g2"]})[0]["genes"] == "G1"
    assert '"g1" in sets.gmt was taken for "G1"' in messages(ledger)["ids_rewritten"]


@pytest.mark.parametrize("shared", [[], ["G1"]])
def test_sets_with_other_ids_get_a_warning_with_examples_of_both(enriched, ledger, shared):
    rows = enriched([[1]], {"ensembl": [f"ENSG{n}" for n in range(50)] + shared})
    assert len(rows) == len(shared)
    message = messages(ledger)["gene_sets_unmatched"]
    assert 'The sets have "ENSG0"' in message
    assert 'the lists "G0"' in message


def test_a_list_of_every_gene_is_skipped(enriched, ledger):
    rows = enriched([range(39), [1]], {"set": GENES[:5]}, constant=[39])
    assert [row["component"] for row in rows] == ["comp2"]
    assert "comp1 of x.csv" in messages(ledger)["enrichment_skipped"]
