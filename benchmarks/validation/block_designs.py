"""Studies of several blocks with known genes. Each block has a strong factor of its own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.validation.designs import Draw, read_matrix
from benchmarks.validation.jobs import Lab
from jointpls_engine.linalg.algebra import Array, Indices

NAMES = "xyzabcdefghi"
ABSENT = 0.2


class Signal(NamedTuple):
    scores: Array  # (N,)
    genes: Mapping[str, Indices]  # of each block that shares it


@dataclass(frozen=True)
class BlockTruth:
    lab: Lab
    signals: list[Signal]  # with an outcome, only those that it follows


BlockDesign = Callable[[Draw], BlockTruth]


@dataclass
class Assays:
    """Blocks under construction."""

    draw: Draw
    blocks: dict[str, Array]
    genes: Indices | None = None  # of the first block's features
    signals: list[Signal] = field(default_factory=list)

    @classmethod
    def of(cls, draw: Draw, samples: int, *widths: int, modules: float = 0.0) -> "Assays":
        blocks = (
            draw.modules(samples, np.arange(width) // 10, modules)
            + draw.factors(samples, width, 1, 0.7)
            for width in widths
        )
        return cls(draw, dict(zip(NAMES, blocks, strict=False)))

    def share(
        self, names: str, size: float, scores: Array | None = None, *, is_sought: bool = True
    ) -> None:
        """Plant one signal in these blocks, which each follow it with some noise of their own."""
        draw = self.draw if is_sought else Draw(int(self.draw.rng.integers(1 << 31)))
        samples = len(self.blocks["x"])
        scores = draw.noise(samples) if scores is None else (scores - scores.mean()) / scores.std()
        genes = {}
        for name in names:
            block = self.blocks[name]
            labels = np.arange(block.shape[1])
            labels = self.genes if name == "x" and self.genes is not None else labels
            (genes[name],) = draw.picks(labels.max() + 1, int(np.sqrt(labels.max() + 1)))
            own = scores + 0.3 * draw.noise(samples)
            draw.plant(block, draw.within(labels, genes[name]), own, size)
        if is_sought:
            self.signals.append(Signal(scores, genes))

    def truth(
        self, sheet: Mapping[str, Any] = {}, absent: float = ABSENT, **request: object
    ) -> BlockTruth:
        """With a share of each block's samples `absent`, though none from every block."""
        samples = len(self.blocks["x"])
        lacks = self.draw.rng.random((len(self.blocks), samples)) < absent
        lacks[0] &= ~lacks.all(axis=0)
        for block, rows in zip(self.blocks.values(), lacks, strict=True):
            block[rows] = np.nan
        others = dict(self.blocks)
        x, y = others.pop("x"), others.pop("y")
        return BlockTruth(Lab(x, y, sheet, request, self.genes, others=others), self.signals)


def complete_only(truth: BlockTruth) -> BlockTruth:
    """The same study, with only the samples that have every block."""
    lab = truth.lab
    lacks = np.any([np.isnan(own).all(axis=1) for own in lab.blocks.values()], axis=0)
    left = {name: np.where(lacks[:, None], np.nan, own) for name, own in lab.blocks.items()}
    return replace(truth, lab=replace(lab, x=left.pop("x"), y=left.pop("y"), others=left))


def _classes(codes: Indices) -> dict[str, list[str]]:
    return {"group": [f"c{code}" for code in codes]}


def all_and_some(draw: Draw) -> BlockTruth:
    assays = Assays.of(draw, 150, 1000, 400, 100)
    assays.share("xyz", 0.7)
    assays.share("xy", 0.7)
    return assays.truth()


def separate_pairs(draw: Draw) -> BlockTruth:
    assays = Assays.of(draw, 120, 600, 300, 300, 100, 200, modules=0.2)
    assays.share("xy", 0.8)
    assays.share("za", 0.8)
    return assays.truth()


def classes_beside_a_stronger_signal(draw: Draw) -> BlockTruth:
    assays, classes = Assays.of(draw, 150, 1000, 400, 100), draw.classes(90, 60)
    assays.share("xyz", 1.3, is_sought=False)
    assays.share("xy", 0.6, classes.astype(float))
    return assays.truth(_classes(classes), outcome="group")


def two_blocks_and_a_trait(draw: Draw) -> BlockTruth:
    assays, scores = Assays.of(draw, 150, 1000, 200, modules=0.2), draw.noise(150)
    assays.share("xy", 1.3, is_sought=False)
    assays.share("xy", 0.7, scores)
    return assays.truth({"trait": scores + 0.5 * draw.noise(150)}, outcome="trait")


def three_classes(draw: Draw) -> BlockTruth:
    assays, classes = Assays.of(draw, 150, 800, 300, 100), draw.classes(70, 50, 30)
    assays.share("xyz", 0.7, 1.0 * (classes == 0))
    assays.share("yz", 0.7, 1.0 * (classes == 1) - 2.0 * (classes == 2))
    return assays.truth(_classes(classes), outcome="group")


def studies_and_gaps(draw: Draw) -> BlockTruth:
    """Studies and age move every block, as a shared signal would."""
    assays = Assays.of(draw, 180, 800, 300, 150, modules=0.3)
    studies, age = draw.classes(80, 60, 40), draw.noise(180)
    assays.share("xyz", 0.7)
    assays.share("yz", 0.8)
    for block in assays.blocks.values():
        block += draw.noise(3, block.shape[1])[studies] + 0.4 * np.outer(
            age, draw.noise(block[0].size)
        )
        block[draw.rng.random(block.shape) < 0.05] = np.nan
    sheet = {"centre": [f"c{code}" for code in studies], "age": age}
    return assays.truth(sheet, study="centre", covariates=["age"])


def visits_in_genes(draw: Draw) -> BlockTruth:
    subjects, labels = np.repeat(np.arange(70), draw.rng.integers(1, 4, 70)), draw.uneven(200, 3)
    assays, trait = Assays.of(draw, subjects.size, labels.size, 300, 80), draw.noise(70)[subjects]
    assays.genes = labels
    for block in assays.blocks.values():
        block += 0.7 * draw.noise(70, block.shape[1])[subjects]
    assays.share("xz", 0.9, trait)
    return assays.truth({"trait": trait, "person": subjects}, outcome="trait", subject="person")


def eight_blocks(draw: Draw) -> BlockTruth:
    assays = Assays.of(draw, 100, 500, 300, 200, 200, 100, 100, 50, 50, modules=0.2)
    for block in assays.blocks.values():
        block *= np.sqrt(4 / draw.rng.chisquare(6, block.shape))
    assays.share("xyzabcde", 0.8)
    assays.share("xac", 0.9)
    assays.share("yzd", 0.9)
    return assays.truth()


def half_absent(draw: Draw) -> BlockTruth:
    assays, classes = Assays.of(draw, 240, 1500, 300, 300, 60), draw.classes(190, 50)
    assays.share("xya", 1.0, is_sought=False)
    assays.share("xza", 0.6, classes.astype(float))
    return assays.truth(_classes(classes), absent=0.5, outcome="group")


def in_breast_tumours(data: Path, draw: Draw) -> BlockTruth:
    """Each assay's samples are shuffled apart, which leaves only its own structure."""
    blocks = (read_matrix(data / f"breast_tcga/{own}.csv") for own in ("mrna", "mirna", "protein"))
    scaled = (draw.rng.permutation((own - own.mean(axis=0)) / own.std(axis=0)) for own in blocks)
    assays = Assays(draw, dict(zip(NAMES, scaled, strict=False)))
    assays.share("xyz", 0.7)
    assays.share("xz", 0.7)
    return assays.truth()


CHOSEN_ON: dict[str, BlockDesign] = {
    "three blocks, one signal in all and one in two": all_and_some,
    "five blocks: two pairs and one of noise": separate_pairs,
    "two classes beside a stronger shared signal": classes_beside_a_stronger_signal,
    "two blocks and a trait, beside a stronger signal": two_blocks_and_a_trait,
    "three classes, one contrast in two blocks": three_classes,
}


def held_back(data: Path | None = None) -> dict[str, BlockDesign]:
    """The designs that were first run once the method was settled."""
    designs: dict[str, BlockDesign] = {
        "three studies, a covariate, missing cells": studies_and_gaps,
        "a trait, repeated visits, genes": visits_in_genes,
        "eight blocks, three signals, heavy tails": eight_blocks,
        "21% cases, half of each block absent": half_absent,
    }
    if data:
        designs["three shuffled assays of breast tumours"] = partial(in_breast_tumours, data)
    return designs
