"""Published files, checked against a plain reading of each."""

import csv
import gzip

import pytest


def lines_of(path, separator=None):
    return [line.split(separator) for line in path.read_text().splitlines()]


@pytest.mark.parametrize("kind", ["gene_sets", "groups"])
@pytest.mark.parametrize("species", ["human", "mouse"])
def test_reactome(read, shared, species, kind):
    path = shared / f"data/gene_sets/reactome_{species}_symbols.gmt"
    sets = lines_of(path, "\t")
    expected = {(gene, name.strip()) for name, _, *genes in sets for gene in genes if gene}
    assert set(map(tuple, read(path.read_bytes(), kind).rows[1:])) == expected


@pytest.mark.parametrize("name", ["hs_mice/genes_grcm38.bed", "lct_1000g/genes_grch37.bed"])
def test_genes_as_bed(read, shared, name):
    path = shared / "data" / name
    assert read(path.read_bytes(), "regions").rows[1:] == [
        [gene, chromosome[3:], str(int(start) + 1), end, strand]
        for chromosome, start, end, gene, _, strand in lines_of(path)
    ]


def test_genes_as_a_table(read, shared):
    content = (shared / "data/annotation/human_genes_grch37.csv.gz").read_bytes()
    _, *genes = csv.reader(gzip.decompress(content).decode().splitlines())
    assert read(content, "regions").rows[1:] == [
        [symbol, chromosome.upper(), start, end, {"1": "+", "-1": "-"}[strand]]
        for _, symbol, chromosome, start, end, strand, _ in genes
    ]


@pytest.mark.parametrize("name", ["hs_mice/mice", "lct_1000g/LCT"])
def test_plink_variants_and_families(read, shared, name):
    bim, fam = (shared / f"data/{name}.{suffix}" for suffix in ("bim", "fam"))
    assert read(bim.read_bytes(), "regions").rows[1:] == [
        [variant, chromosome, base, base, ""] for chromosome, variant, _, base, *_ in lines_of(bim)
    ]
    assert read(fam.read_bytes(), "samples").rows[1:] == [
        [sample, family, father, mother, sex.replace("0", ""), ""]
        for family, sample, father, mother, sex, _ in lines_of(fam)
    ]
