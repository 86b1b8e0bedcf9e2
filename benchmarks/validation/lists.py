"""The gene lists against planted truth, under the null, beside decoys and between seeds."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pyarrow.csv

from benchmarks.validation.designs import Design, Draw, Truth, read_matrix
from benchmarks.validation.jobs import Answer, Lab, analyse
from benchmarks.validation.plain import plain_lists
from jointpls_engine.linalg.algebra import Array

Row = list[str]

# None of the three changes the model or its lists.
LISTS_ONLY = {"cv": {"performance": False}, "bootstraps": 0, "permutations": 0}
SEEDS, SET_SIZE, RANDOM_SETS = 5, 20, 50


def measure(truth: Truth) -> tuple[float, float, float]:
    """The default lists' false share and recall, and the recall of the plain test."""
    answer = analyse(truth.lab, **LISTS_ONLY)
    return *_judged(truth, _lists(truth, answer)), _judged(
        truth, [[own] for own in plain_lists(truth)]
    )[1]


def planted(designs: Mapping[str, Design], runs: int) -> Iterator[Row]:
    """Also the papers' rule: their start, and the tuned selection as the list."""
    every = []
    for name, design in designs.items():
        figures = []
        for truth in (design(Draw(seed)) for seed in range(runs)):
            papers = analyse(truth.lab, **LISTS_ONLY, lists="selected", start="dense")
            figures.append([*measure(truth), *_judged(truth, _lists(truth, papers))])
        every.append(np.mean(figures, axis=0))
        yield [name, *shares(every[-1])]
    yield ["**mean**", *shares(np.mean(every, axis=0))]


def under_the_null(designs: Mapping[str, Design], runs: int) -> Iterator[Row]:
    """Each design without its signal. Sets are runs of neighbours, which correlate, and random."""
    found = []
    for design in designs.values():
        for seed in range(runs):
            lab = design(draw := Draw(seed, strength=0)).lab
            count = lab.x.shape[1] if lab.genes is None else lab.genes.max() + 1
            sets = [*np.arange(count - count % SET_SIZE).reshape(-1, SET_SIZE)]
            sets += [draw.picks(count, SET_SIZE)[0] for _ in range(RANDOM_SETS)]
            answer = analyse(replace(lab, sets=sets), **LISTS_ONLY)
            components = answer.summary["components"]
            gene = any(each["x_listed"] or each["y_listed"] for each in components)
            q = [
                answer.tables[path]["q"].to_numpy() for path in ("enrichment.csv", "set_ranks.csv")
            ]
            pathway = bool(np.any(np.concatenate(q) <= 0.05))
            found.append([components[0]["p_value"] <= 0.05, gene, pathway, gene or pathway])
    worst = np.reshape(found, (len(designs), runs, -1)).mean(axis=1).max(axis=0)
    for name, shares in (
        (f"all {len(found):,} jobs", np.mean(found, axis=0)),
        ("the worst design", worst),
    ):
        yield [name, *(f"{share:.1%}" for share in shares)]


def real_labs(data: Path) -> dict[str, Lab]:
    def lab(study: str, x: str, other: str) -> Lab:
        folder = data / study
        if (path := folder / f"{other}.csv").exists():
            return Lab(read_matrix(folder / f"{x}.csv"), read_matrix(path))
        sheet = {other: pyarrow.csv.read_csv(folder / "samples.csv")[other].to_pylist()}
        return Lab(read_matrix(folder / f"{x}.csv"), sheet=sheet, request={"outcome": other})

    studies = [("breast_tcga", "mrna", other) for other in ("subtype", "protein", "mirna")]
    studies += [("nutrimouse", "gene", other) for other in ("genotype", "diet", "lipid")]
    return {f"`{study}`, {other}": lab(study, x, other) for study, x, other in studies}


def real(data: Path, runs: int) -> Iterator[Row]:
    """The overlap of X's lists between seeds; and the share of decoys, each a shuffled feature."""
    for name, lab in real_labs(data).items():
        by_seed = [analyse(lab, **LISTS_ONLY, seed=seed).listed("x") for seed in range(SEEDS)]
        views = [[set().union(*own) for own in by_seed], [own[0] for own in by_seed]]
        overlaps = [min(len(a & b) / len(a | b) for a, b in combinations(own, 2)) for own in views]
        width, decoys = lab.x.shape[1], []
        for seed in range(runs):
            x = np.hstack([lab.x, np.random.default_rng(seed).permuted(lab.x, axis=0)])
            lists = analyse(replace(lab, x=x), **LISTS_ONLY).listed("x")
            decoys.append(np.mean([gene >= width for own in lists for gene in own] or [0]))
        yield [name, f"{len(views[0][0])}", *shares(np.array(overlaps)), f"{np.mean(decoys):.1%}"]


def _lists(truth: Truth, answer: Answer) -> list[list[set[int]]]:
    return [answer.listed(block) for block in ("xy" if truth.y else "x")]


def _judged(truth: Truth, lists: list[list[set[int]]]) -> tuple[float, float]:
    """The mean false share of the lists that are not empty, and the share of true genes in any."""
    blocks = [
        (set(np.concatenate(genes).tolist()), own)
        for genes, own in zip((truth.x, truth.y), lists, strict=False)
    ]
    false = [len(each - true) / len(each) for true, own in blocks for each in own if each]
    found = sum(len(true & set().union(*own)) for true, own in blocks)
    return float(np.mean(false or [0])), found / sum(len(true) for true, _ in blocks)


def shares(values: Array) -> Row:
    return [f"{value:.2f}" if value > 0.15 else f"{value:.3f}" for value in values]
