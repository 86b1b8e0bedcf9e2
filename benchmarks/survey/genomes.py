"""Files of a simulated genome: PLINK genotypes with a trait, genes and gene sets."""

from pathlib import Path

import numpy as np
from bed_reader import create_bed

from benchmarks.studies import feature_ids, sample_ids, write_table
from jointpls_engine.simulation import BlockDesign, simulate_cohort

SNPS_A_GENE = 20
BASES_A_SNP = 1000
SNPS_AT_ONCE = 2000
ACTIVE_GENES = 5


def write_cohort(
    folder: Path, samples: int, snps: int, seed: int, *, missing: float = 0.01
) -> tuple[Path, Path]:
    """A .bed and a sheet. Two studies alternate, and have opposite effects in the first genes."""
    rng, ids = np.random.default_rng(seed), sample_ids(samples)
    sizes, order = [samples // 2, samples - samples // 2], rng.permutation(samples)
    properties = {
        "iid": ids,
        "sid": feature_ids("x", snps),
        "chromosome": ["1"] * snps,
        "bp_position": BASES_A_SNP * np.arange(1, snps + 1),
    }
    sheet: dict[str, object] = {"sample": ids}
    with create_bed(folder / "cohort.bed", samples, snps, properties) as bed:
        for start in range(0, snps, SNPS_AT_ONCE):
            count = min(SNPS_AT_ONCE, snps - start)
            design = BlockDesign(count, max(1, count // SNPS_A_GENE), ACTIVE_GENES)
            cohort = simulate_cohort(rng, sizes, design, effect=0.05)
            calls = cohort.genotypes[order].T
            for snp in np.where(rng.random(calls.shape) < missing, np.nan, calls):
                bed.write(snp)
            sheet.setdefault("status", np.where(cohort.cases[order], "case", "control"))
    sheet["site"] = np.repeat(["north", "south"], sizes)[order]
    sheet["centre"] = np.arange(samples) % 10
    sheet |= {f"pc{number}": rng.standard_normal(samples) for number in range(1, 6)}
    return folder / "cohort.bed", write_table(folder / "cohort.csv", sheet)


def write_genes(folder: Path, count: int) -> Path:
    """Side by side, each with SNPS_A_GENE of the cohort's SNPs. The last is 100 times as long."""
    length = SNPS_A_GENE * BASES_A_SNP
    names = enumerate(feature_ids("gene", count))
    starts = [*range(count - 1), max(count - 100, count // 2)]
    lines = (f"chr1\t{starts[n] * length}\t{(n + 1) * length}\t{name}\t0\t+\n" for n, name in names)
    (path := folder / "genes.bed").write_text("".join(lines))
    return path


def write_gene_sets(folder: Path, genes: int, rng: np.random.Generator) -> Path:
    names = np.array(feature_ids("gene", genes))
    sets = (
        rng.choice(names, min(size, genes), replace=False) for size in rng.integers(10, 200, 5000)
    )
    lines = ("\t".join([f"set{n}", "simulated", *members]) + "\n" for n, members in enumerate(sets))
    (path := folder / "sets.gmt").write_text("".join(lines))
    return path
