"""Gene sets against the lists and the ranks."""

from dataclasses import replace
from math import comb

import numpy as np
import pytest

from benchmarks.validation.designs import Draw
from benchmarks.validation.jobs import Lab, analyse
from tests.library.analyses.lab import FIT_ONLY, Matrix, as_csv, columns_csv, run

GENES = [f"G{number}" for number in range(40)]
SAMPLES = [f"S{number}" for number in range(60)]
TRAIT = np.random.default_rng(0).standard_normal(60)


@pytest.fixture
def enriched(service):
    """A job in which the `related` genes follow a trait, the higher numbers more closely."""

    def enriched(related, sets, sizes=1, constant=(), pairs=(), **request):
        owners = np.repeat(np.arange(40), sizes)
        values = np.random.default_rng(1).standard_normal((60, owners.size))
        values -= np.outer(TRAIT - TRAIT.mean(), np.polyfit(TRAIT, values, 1)[0])
        values /= values.std(axis=0)
        values += np.outer(TRAIT, np.isin(owners, related) * (1 + owners / 10))
        values[:, np.isin(owners, constant)] = 1
        features = [f"cg{n}" for n in range(owners.size)]
        mapped = [*zip(features, np.array(GENES)[owners], strict=True), *pairs]
        return run(
            service,
            x=Matrix(SAMPLES, features, values),
            samples=columns_csv(sample=SAMPLES, trait=TRAIT),
            x_genes=as_csv([["feature", "gene"], *mapped]),
            gene_sets="".join(
                "\t".join([name, "-", *own]) + "\n" for name, own in sets.items()
            ).encode(),
            **FIT_ONLY
            | {"outcome": "trait", "method": "pls", "components": 1, "set_sizes": [1, 500]}
            | request,
        )

    return enriched


def test_sets_are_tested_within_the_genes_that_could_be_listed(enriched):
    sets = {"hit": [*GENES[:3], "G39", "OTHER"], "a miss": GENES[10:20], "absent": ["G39", "OTHER"]}
    hit, miss = enriched([0, 1, 2, 3], sets, constant=[39]).rows("enrichment.csv")
    p = comb(36, 1) / comb(39, 4)
    assert [hit[name] for name in ("set", "overlap", "size", "genes")] == [
        "hit",
        "3",
        "3",
        "G2;G1;G0",
    ]
    assert (float(hit["p"]), float(hit["q"])) == pytest.approx((p, 2 * p))
    assert (miss["overlap"], float(miss["p"]), miss["genes"]) == ("0", pytest.approx(1), "")


def test_a_set_is_not_enriched_for_holding_large_genes(enriched):
    def p(**more):
        return float(
            enriched(range(8), {"large": GENES[:10]}, **more).rows("enrichment.csv")[0]["p"]
        )

    assert p() < 1e-6
    assert p(sizes=[20] * 10 + [2] * 30) == pytest.approx(1)


def test_genes_that_enter_a_list_through_one_feature_count_once(enriched):
    cluster = [f"PCDH{number}" for number in range(8)]
    result = enriched([0, 1], {"adhesion": cluster}, pairs=[("cg0", gene) for gene in cluster])
    (row,) = result.rows("enrichment.csv")
    assert set(result.genes("x_comp1")) == {"G0", "G1", *cluster}
    assert (row["overlap"], row["size"], row["genes"].count(";")) == ("1", "8", 7)
    assert float(row["p"]) == pytest.approx(2 / 40)


def test_only_sets_of_the_given_sizes_are_tested(enriched):
    sets = {f"of {size}": GENES[:size] for size in (4, 5, 12, 13)}
    for path in ("enrichment.csv", "set_ranks.csv"):
        rows = enriched([0, 1], sets, set_sizes=[5, 12]).rows(path)
        assert {row["set"] for row in rows} == {"of 5", "of 12"}
    none = enriched([0, 1], sets, set_sizes=[20, 30])
    assert "from 4 to 13" in none.warnings["enrichment_skipped"]


def test_ids_match_across_letter_case_with_a_warning(enriched):
    result = enriched([1], {"mouse": ["g1", "g2"]})
    assert result.rows("enrichment.csv")[0]["genes"] == "G1"
    assert '"g1" in gene_sets.csv was taken for "G1"' in result.warnings["ids_rewritten"]


@pytest.mark.parametrize("common", [[], ["G1"]])
def test_sets_with_other_ids_get_a_warning_with_examples_of_both(enriched, common):
    result = enriched([1], {"ensembl": [f"ENSG{n}" for n in range(50)] + common})
    assert len(result.rows("enrichment.csv")) == len(common)
    assert 'The sets have "ENSG0"' in result.warnings["gene_sets_unmatched"]
    assert 'the lists "G0"' in result.warnings["gene_sets_unmatched"]


def test_a_list_of_every_gene_still_has_its_ranks_tested(enriched):
    result = enriched(range(40), {"top": GENES[30:]})
    assert result.rows("enrichment.csv") == []
    assert "comp1 of x.csv" in result.warnings["enrichment_skipped"]
    assert [row["direction"] for row in result.rows("set_ranks.csv")] in (["up"], ["down"])


def lab_with_sets(seed, shift):
    """Fifty sets of 20 genes, correlated within each. The first follows the trait weakly."""
    draw = Draw(seed)
    x, trait = draw.modules(80, np.arange(1000) // 20, 0.05), draw.noise(80)
    x[:, :20] += shift * trait[:, None]
    sets = np.arange(1000).reshape(50, 20)
    request = FIT_ONLY | {"outcome": "trait", "method": "pls", "components": 1}
    return Lab(x, sheet={"trait": trait}, request=request, sets=list(sets))


def test_the_ranks_find_a_set_that_no_list_would():
    answers = [analyse(lab_with_sets(seed, 0.2)) for seed in range(6)]
    assert np.mean([len(answer.listed("x")[0]) for answer in answers]) < 2
    for answer in answers:
        first = answer.tables["set_ranks.csv"].to_pylist()[0]
        rises = answer.summary["components"][0]["up"] == ["trait"]
        assert (first["set"], first["direction"]) == ("set0", "up" if rises else "down")
    assert np.median([answer.tables["set_ranks.csv"]["q"][0].as_py() for answer in answers]) < 0.05


def test_correlation_within_sets_does_not_pass_for_a_shift():
    labs = (lab_with_sets(seed, 0) for seed in range(20))
    strong = (replace(lab, x=lab.x + np.repeat(lab.x[:, ::20], 20, axis=1)) for lab in labs)
    p = np.concatenate([analyse(lab).tables["set_ranks.csv"]["p"].to_numpy() for lab in strong])
    assert 0.01 < np.mean(p <= 0.05) < 0.065
