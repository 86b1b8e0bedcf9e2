"""Write the simulated files of docs/tutorial.md. No value in them was measured."""

import gzip
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from jointpls_engine.linalg.algebra import Array

HERE = Path(__file__).parent
GENES = [f"SIM{number:03d}" for number in range(200)]
PLANTED = np.arange(5, 200, 20)  # the genes that follow what the two blocks share


def write(name: str, rows: Iterable[Iterable[object]], separator: str = ",") -> None:
    text = "".join(separator.join(map(str, row)) + "\n" for row in rows).encode()
    (HERE / name).parent.mkdir(exist_ok=True)
    (HERE / name).write_bytes(gzip.compress(text, mtime=0) if name.endswith(".gz") else text)


def table(
    corner: str, rows: Sequence[str], columns: Sequence[str], values: Array
) -> list[list[str]]:
    body = ([row, *(f"{v:g}" for v in cells)] for row, cells in zip(rows, values, strict=True))
    return [[corner, *columns], *body]


def pathways(random: np.random.Generator) -> None:
    others = np.setdiff1d(np.arange(len(GENES)), PLANTED)
    sets = {f"RANDOM_{n:02d}": random.choice(len(GENES), 12, replace=False) for n in range(30)}
    sets["PLANTED"] = np.hstack([PLANTED, random.choice(others, 4, replace=False)])
    rows = ([name, "simulated", *(GENES[g] for g in sorted(genes))] for name, genes in sets.items())
    write("pathways.gmt", rows, "\t")


def methylation_study(random: np.random.Generator, count: int = 80) -> None:
    samples = [f"P{number:02d}" for number in range(1, count + 1)]
    shared, cell_mix = random.normal(size=(2, count))
    ages, sexes = random.integers(20, 80, count), random.choice(["F", "M"], count)
    write(
        "methylation_study/samples.csv",
        [("sample", "age", "sex"), *zip(samples, ages, sexes, strict=True)],
    )

    genes = np.repeat(np.arange(len(GENES)), random.integers(2, 8, len(GENES)))
    cpgs = [f"cg{number:08d}" for number in range(genes.size + 40)]  # the last are in no gene
    logits = random.normal(0, 1.2, (len(cpgs), 1)) + random.normal(0, 0.3, (len(cpgs), count))
    logits += random.normal(0, 0.2, (len(cpgs), 1)) * cell_mix
    logits[: genes.size] += 0.3 * np.isin(genes, PLANTED)[:, None] * shared
    # Age moves other genes and the glycans, and would be found instead if it were not removed.
    logits[: genes.size] += 0.04 * np.isin(genes, PLANTED + 1)[:, None] * (ages - 50)
    betas = np.round(1 / (1 + np.exp(-logits)), 3)
    write("methylation_study/betas.csv.gz", table("ID_REF", cpgs, samples, betas))

    names = [";".join([GENES[gene]] * random.integers(1, 4)) for gene in genes] + [""] * 40
    probes = ([cpg, cpg, 1 + n // 50, 1000 * (n + 1), names[n]] for n, cpg in enumerate(cpgs))
    write(
        "methylation_study/manifest.csv.gz",
        [
            ["[Heading]"],
            ["Descriptor File Name", "simulated.bpm"],
            ["[Assay]"],
            ["IlmnID", "Name", "CHR", "MAPINFO", "UCSC_RefGene_Name"],
            *probes,
            ["[Controls]"],
            [21630339, "STAINING", "Red", "DNP (High)"],
        ],
    )

    logs = random.normal(6, 1, 20) + random.normal(0, 0.15, (count, 20))
    logs[:, :6] += 0.25 * np.outer(shared, [1, -1] * 3)
    logs[:, 4:10] += 0.025 * np.outer(ages - 50, [1, -1] * 3)
    areas = np.exp(logs + random.normal(0, 0.5, (count, 1))).round(2)  # at uneven dilutions
    peaks = [f"GP{number}" for number in range(1, 21)]
    write("methylation_study/glycans.csv", table("sample", samples, peaks, areas))


def chip_study(random: np.random.Generator, count: int = 24) -> None:
    samples = [f"H{number:02d}" for number in range(1, count + 1)]
    shared, numbers = random.normal(size=count), np.arange(len(GENES))
    chromosomes, starts = 1 + numbers // 10, 200_000 * (1 + numbers % 10)
    ends, forward = starts + 60_000, random.random(numbers.size) < 0.5
    write(
        "chip_study/genes.bed",
        (
            [f"chr{chromosomes[n]}", starts[n], ends[n], GENES[n], 0, "+" if forward[n] else "-"]
            for n in numbers
        ),
        "\t",
    )

    def reads(follows: Array, lengths: Array) -> Array:
        logs = random.normal(-2.5, 0.7, (follows.size, 1)) + 0.5 * np.outer(follows, shared)
        means = np.exp(logs) * lengths[:, None] * random.uniform(0.5, 2, count)
        return random.poisson(means * random.gamma(20, 1 / 20, means.shape)).astype(float)

    # Each gene has peaks near its start, and one in the middle that the window does not reach.
    near = np.repeat(numbers, random.integers(2, 6, numbers.size))
    owners = np.hstack([near, numbers])
    offsets = 3500 * (np.arange(near.size) - np.searchsorted(near, near)) - 8000
    lows = np.hstack([np.where(forward, starts, ends)[near] + offsets, starts + 30_000])
    widths = random.integers(500, 3000, owners.size)
    peaks = [
        f"chr{chromosomes[gene]}:{low}-{low + width - 1}"
        for gene, low, width in zip(owners, lows, widths, strict=True)
    ]
    follows = np.hstack([np.isin(near, PLANTED), np.zeros(numbers.size)])
    chip = reads(follows, widths.astype(float))
    write("chip_study/peaks.csv.gz", table("peak", peaks, samples, chip))
    write("chip_study/peak_lengths.csv", [("peak", "length"), *zip(peaks, widths, strict=True)])
    rna = reads(np.isin(numbers, PLANTED).astype(float), np.full(numbers.size, 4000.0))
    write("chip_study/rna.csv.gz", table("gene", GENES, samples, rna))


if __name__ == "__main__":
    for seed, simulate in enumerate([pathways, methylation_study, chip_study]):
        simulate(np.random.default_rng(seed))
