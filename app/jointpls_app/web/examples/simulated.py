"""The examples' files, drawn from fixed seeds. No value in them was measured."""

import math
from collections.abc import Iterable
from functools import cache
from random import Random
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jointpls_engine.simulation import SimulatedStudy

GENES = [f"SIM{number:03d}" for number in range(1, 121)]
# The genes that carry each planted signal.
FOLLOW_GLYCANS, FOLLOW_DISEASE = GENES[4::20], GENES[11::20]
RISK_GENES = [GENES[7], GENES[22], GENES[33]]
# Of each risk gene in each study. The last gene protects in one study and harms in the others.
EFFECTS = {"north": (1, 1, 1), "south": (1, 1, -1), "west": (1, 1, 1)}
# Each assay's features: how their ids begin, and their number.
ASSAYS = {"mrna": ("SIM", 300), "proteins": ("PROT", 120), "metabolites": ("MET", 60)}


@cache
def methylation_study() -> dict[str, bytes]:
    """Methylation and glycans of 90 people. Disease moves some genes; others follow the glycans."""
    draw, people = Random(1), [f"P{number:02d}" for number in range(1, 91)]
    is_ill = [number % 2 for number in range(len(people))]
    disease = [2 * ill - 1 + draw.gauss(0, 0.5) for ill in is_ill]
    shared, cell_mix = ([draw.gauss(0, 1) for _ in people] for _ in range(2))

    def feature(level: float, *parts: tuple[float, list[float]]) -> list[float]:
        return [
            level + draw.gauss(0, 0.3) + sum(weight * scores[n] for weight, scores in parts)
            for n in range(len(people))
        ]

    owners = [gene for gene in GENES for _ in range(draw.randint(3, 6))]
    cpgs = {f"cg{number:05d}": gene for number, gene in enumerate(owners, 1)}
    betas = []
    for cpg, gene in cpgs.items():
        weight = draw.uniform(0.25, 0.35) * (-1 if GENES.index(gene) % 3 == 0 else 1)
        logits = feature(
            draw.gauss(0, 1.2),
            (weight * (gene in FOLLOW_GLYCANS), shared),
            (weight * (gene in FOLLOW_DISEASE), disease),
            (draw.gauss(0, 0.1), cell_mix),
        )
        betas.append([cpg, *(f"{1 / (1 + math.exp(-logit)):.3f}" for logit in logits)])
    glycans = []
    for peak in range(16):
        weight = (-1) ** peak * draw.uniform(0.25, 0.4) * (peak < 6)
        values = feature(draw.gauss(6, 1), (weight, shared))
        glycans.append([f"GP{peak + 1}", *(f"{value:.3f}" for value in values)])
    sheet = [
        [person, "case" if ill else "control", draw.randint(25, 75), draw.choice("FM")]
        for person, ill in zip(people, is_ill, strict=True)
    ]
    sets = {f"Random pathway {n}": draw.sample(GENES, 10) for n in range(1, 21)}
    sets["Planted glycan pathway"] = [*FOLLOW_GLYCANS, *GENES[:3]]
    sets["Planted disease pathway"] = [*FOLLOW_DISEASE, *GENES[-3:]]
    return {
        "example_methylation.csv": _table([["cpg", *people], *betas]),
        "example_glycans.csv": _table(zip(["sample", *people], *glycans, strict=True)),
        "example_people.csv": _table([["sample", "status", "age", "sex"], *sheet]),
        "example_cpg_to_gene.csv": _table([("cpg", "gene"), *cpgs.items()]),
        "example_pathways.gmt": _table(([n, "simulated", *g] for n, g in sets.items()), "\t"),
    }


@cache
def genetic_studies() -> dict[str, bytes]:
    """Three case-control studies of 300 people, with five SNPs in each of 40 genes."""
    draw = Random(2)
    genes = {gene: (1 + n // 8, 100_000 * (1 + n % 8)) for n, gene in enumerate(GENES[:40])}
    snps = {
        f"chr{chromosome}:{start + 2000 * n}": (gene, draw.uniform(0.1, 0.4))
        for gene, (chromosome, start) in genes.items()
        for n in range(1, 6)
    }
    genotypes: list[list[object]] = [["sample", *snps]]
    sheet: list[list[object]] = [["sample", "study", "status", "age"]]
    for study, effects in EFFECTS.items():
        effect_of = dict(zip(RISK_GENES, effects, strict=True))
        for number in range(1, 301):
            alleles = [(draw.random() < maf) + (draw.random() < maf) for _, maf in snps.values()]
            risk = sum(
                0.5 * effect_of.get(gene, 0) * (count - 2 * maf)
                for count, (gene, maf) in zip(alleles, snps.values(), strict=True)
            )
            status = "case" if risk + draw.gauss(0, 1) > 0 else "control"
            genotypes.append([f"{study}{number:03d}", *alleles])
            sheet.append([f"{study}{number:03d}", study, status, draw.randint(25, 75)])
    regions = ([f"chr{c}", start, start + 12_000, gene] for gene, (c, start) in genes.items())
    return {
        "example_genotypes.csv": _table(genotypes),
        "example_studies.csv": _table(sheet),
        "example_genes.bed": _table(regions, "\t"),
    }


def assay_truth() -> "SimulatedStudy":
    import numpy as np  # The service starts without it.

    from jointpls_engine.simulation import simulate_blocks

    return simulate_blocks(np.random.default_rng(0), widths=[width for _, width in ASSAYS.values()])


@cache
def three_assays() -> dict[str, bytes]:
    """Three assays of 150 patients. Each lacks a fifth of them."""
    study, files = assay_truth(), {}
    patients = [f"P{number:03d}" for number in range(1, study.trait.size + 1)]
    for (name, (prefix, width)), block in zip(ASSAYS.items(), study.blocks, strict=True):
        header = ["sample", *(f"{prefix}{number:03d}" for number in range(1, width + 1))]
        rows = (
            [patients[n], *(f"{value + 8:.3f}" for value in block.values[n])]
            for n in block.present.nonzero()[0]
        )
        files[f"example_{name}.csv"] = _table([header, *rows])
    sheet = zip(patients, ("case" if ill else "control" for ill in study.cases), strict=True)
    return files | {"example_patients.csv": _table([("sample", "status"), *sheet])}


def _table(rows: Iterable[Iterable[object]], separator: str = ",") -> bytes:
    return "".join(separator.join(map(str, row)) + "\n" for row in rows).encode()
