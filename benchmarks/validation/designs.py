"""Studies with known genes. `strength` 0 gives the same study with nothing to find."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.csv
from numpy.typing import ArrayLike

from benchmarks.validation.jobs import Lab
from jointpls_engine.linalg.algebra import Array, Indices


@dataclass(frozen=True)
class Truth:
    lab: Lab
    x: list[Indices]  # the related genes, for each signal
    y: list[Indices] = field(default_factory=list)


Design = Callable[["Draw"], Truth]


class Draw:
    """The parts that the designs are made of."""

    def __init__(self, seed: int, strength: float = 1) -> None:
        self.rng, self.strength = np.random.default_rng(seed), strength

    def noise(self, *shape: int) -> Array:
        return self.rng.standard_normal(shape)

    def factors(self, samples: int, features: int, count: int, size: float) -> Array:
        """Batches, cell types and the like: each moves every feature."""
        return size * self.noise(samples, count) @ self.noise(count, features)

    def modules(self, samples: int, labels: Indices, correlation: float) -> Array:
        shared = self.noise(samples, labels.max() + 1)[:, labels]
        own = self.noise(samples, labels.size)
        return np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own

    def uneven(self, genes: int, median: float) -> Indices:
        sizes = np.ceil(self.rng.lognormal(np.log(median), 0.9, genes)).astype(np.intp)
        return self.rng.permutation(np.repeat(np.arange(genes), sizes))

    def classes(self, *sizes: int) -> Indices:
        return self.rng.permutation(np.repeat(np.arange(len(sizes)), sizes))

    def genotypes(self, samples: int, labels: Indices, rarest: float) -> Array:
        """With linkage inside genes."""
        from scipy.special import ndtri

        cuts = ndtri(np.exp(self.rng.uniform(np.log(rarest), np.log(0.5), labels.size)))
        return np.sum([self.modules(samples, labels, 0.5) < cuts for _ in range(2)], 0, float)

    def picks(self, among: int, *counts: int) -> list[Indices]:
        return np.split(self.rng.permutation(among)[: sum(counts)], np.cumsum(counts)[:-1])

    def plant(self, block: Array, features: Indices, score: ArrayLike, size: float) -> None:
        """Effects of either sign, from 0.7 to 1.3 times `size`, per standard deviation."""
        effects = self.rng.uniform(0.7, 1.3, features.size) * self.rng.choice(
            [-1, 1], features.size
        )
        score = np.asarray(score, dtype=float)
        score = (score - score.mean()) / score.std()
        block[:, features] += self.strength * size * np.outer(score, effects)

    def within(self, labels: Indices, genes: Indices, share: float = 1) -> Indices:
        """Some features of each of the `genes`, one at least."""
        own = (np.flatnonzero(labels == gene) for gene in genes)
        return np.concatenate([each[: max(1, round(share * each.size))] for each in own])

    def linked(
        self,
        x: Array,
        y: Array,
        counts: tuple[int, int],
        sizes: list[float],
        genes: Indices | None = None,
    ) -> Truth:
        """Two blocks that share a signal for each of the `sizes`."""
        labels = np.arange(x.shape[1]) if genes is None else genes
        ours = self.picks(labels.max() + 1, *[counts[0]] * len(sizes))
        theirs = self.picks(y.shape[1], *[counts[1]] * len(sizes))
        for x_genes, y_genes, size in zip(ours, theirs, sizes, strict=True):
            t = self.noise(len(x))
            self.plant(x, self.within(labels, x_genes), t, size)
            self.plant(y, y_genes, t + 0.4 * self.noise(len(x)), size)
        return Truth(Lab(x, y, genes=genes), ours, theirs)


def _with(truth: Truth, sheet: Mapping[str, Any], **request: object) -> Truth:
    return replace(truth, lab=replace(truth.lab, sheet=sheet, request=request))


def _labelled(codes: Indices) -> list[str]:
    return [f"c{code}" for code in codes]


def classes_in_modules(draw: Draw) -> Truth:
    x, classes = draw.modules(80, np.arange(1000) // 20, 0.4), draw.classes(40, 40)
    draw.plant(x, genes := np.arange(60), 1.0 * classes, 0.55)
    return _with(Truth(Lab(x), [genes]), {"group": _labelled(classes)}, outcome="group")


def weak_trait(draw: Draw) -> Truth:
    labels, trait = draw.uneven(300, 4), draw.noise(150)
    x, (genes,) = draw.modules(150, labels, 0.3), draw.picks(300, 20)
    draw.plant(x, draw.within(labels, genes, 0.6), trait, 0.2)
    return _with(Truth(Lab(x, genes=labels), [genes]), {"trait": trait}, outcome="trait")


def batches_in_x(draw: Draw) -> Truth:
    x = draw.noise(100, 1000) + draw.factors(100, 1000, 2, 0.7)
    return draw.linked(x, draw.noise(100, 100), (50, 15), [0.7])


def two_signals_in_genes(draw: Draw) -> Truth:
    labels = draw.uneven(200, 3)
    return draw.linked(
        draw.modules(120, labels, 0.3), draw.noise(120, 60), (12, 10), [0.7, 0.5], labels
    )


def two_wide_blocks(draw: Draw) -> Truth:
    x, y = (draw.noise(50, width) + draw.factors(50, width, 1, 0.6) for width in (2000, 1500))
    return draw.linked(x, y, (40, 30), [0.95])


def three_classes(draw: Draw) -> Truth:
    x, classes = draw.noise(90, 800) + draw.factors(90, 800, 1, 0.5), draw.classes(45, 30, 15)
    genes = draw.picks(800, 40, 30)
    draw.plant(x, genes[0], 1.0 * (classes == 0), 0.7)
    draw.plant(x, genes[1], 1.0 * (classes == 1) - 2.0 * (classes == 2), 0.55)
    return _with(Truth(Lab(x), genes), {"group": _labelled(classes)}, outcome="group")


def repeated_visits(draw: Draw) -> Truth:
    subjects = np.repeat(np.arange(40), draw.rng.integers(1, 5, 40))
    x = draw.noise(subjects.size, 600) + draw.noise(40, 600)[subjects]
    trait, (genes,) = draw.noise(40)[subjects], draw.picks(600, 40)
    draw.plant(x, genes, trait, 0.8)
    sheet = {"trait": trait, "person": subjects}
    return _with(Truth(Lab(x), [genes]), sheet, outcome="trait", subject="person")


def studies_of_genotypes(draw: Draw) -> Truth:
    labels, studies = np.arange(600) // 6, np.arange(900) // 450
    x, (genes,) = draw.genotypes(900, labels, 0.05), draw.picks(100, 8)
    causal = x[:, draw.within(labels, genes, 0.3)]
    signs = np.where((np.arange(causal.shape[1]) < 8) & (studies[:, None] == 1), -1, 1)
    risk = 0.17 * draw.strength * np.sum((causal - causal.mean(0)) / causal.std(0) * signs, axis=1)
    cases = (risk + draw.rng.logistic(size=900) * 0.6 > 0).astype(np.intp)
    sheet = {"status": cases, "cohort": _labelled(studies)}
    return _with(Truth(Lab(x, genes=labels), [genes]), sheet, outcome="status", study="cohort")


def read_counts(draw: Draw) -> Truth:
    classes, (genes,) = draw.classes(15, 25), draw.picks(1500, 100)
    logs = 0.4 * draw.noise(40, 1500) + 3 + 1.5 * draw.noise(1500) + 0.3 * draw.noise(40, 1)
    draw.plant(logs, genes, 1.0 * classes, 0.35)
    truth = Truth(Lab(draw.rng.poisson(np.exp(logs)).astype(float)), [genes])
    return _with(
        truth, {"group": _labelled(classes)}, outcome="group", x_prepare=[{"step": "counts"}]
    )


def variable_cases(draw: Draw) -> Truth:
    x, classes = draw.noise(80, 600), draw.classes(66, 14)
    x[classes == 1] *= draw.rng.uniform(1, 2.2, 600)
    draw.plant(x, genes := draw.picks(600, 40)[0], 1.0 * classes, 0.65)
    return _with(Truth(Lab(x), [genes]), {"group": _labelled(classes)}, outcome="group")


def replicates_of_donors(draw: Draw) -> Truth:
    """Each donor responds in a way of its own, which its replicates share."""
    subjects, cultures = np.arange(60) // 6, np.arange(60) // 3
    x = draw.noise(60, 500) + draw.noise(10, 500)[subjects] + 0.7 * draw.noise(20, 500)[cultures]
    draw.plant(x, genes := draw.picks(500, 40)[0], 1.0 * (cultures % 2), 0.8)
    sheet = {"treatment": _labelled(cultures % 2), "donor": subjects}
    return _with(Truth(Lab(x), [genes]), sheet, outcome="treatment", subject="donor")


def confounded_trait(draw: Draw) -> Truth:
    age, sex = draw.noise(120), draw.classes(60, 60)
    own, (genes,) = draw.rng.standard_t(5, 120), draw.picks(1000, 50)
    x = draw.rng.standard_t(4, (120, 1000)) + np.column_stack([age, sex]) @ draw.noise(2, 1000)
    draw.plant(x, genes, own, 0.5)
    sheet = {"trait": own + age + sex, "age": age, "sex": _labelled(sex)}
    return _with(Truth(Lab(x), [genes]), sheet, outcome="trait", covariates=["age", "sex"])


def few_cases(draw: Draw) -> Truth:
    x, classes = np.exp(0.5 * draw.modules(150, np.arange(800) // 8, 0.3)), draw.classes(132, 18)
    draw.plant(x, genes := draw.picks(800, 40)[0], 1.0 * classes, 0.22)
    return _with(Truth(Lab(x), [genes]), {"group": _labelled(classes)}, outcome="group")


def paired_samples(draw: Draw) -> Truth:
    subjects, treated = np.arange(48) // 2, np.arange(48) % 2
    x, (genes,) = draw.noise(48, 900) + 1.5 * draw.noise(24, 900)[subjects], draw.picks(900, 60)
    draw.plant(x, genes, 1.0 * treated, 0.6)
    sheet = {"visit": _labelled(treated), "person": subjects}
    return _with(Truth(Lab(x), [genes]), sheet, outcome="visit", subject="person")


def families_and_covariates(draw: Draw) -> Truth:
    families, age = np.arange(120) // 3, draw.noise(120)
    x, y = (
        draw.noise(120, width)
        + 0.8 * draw.noise(40, width)[families]
        + np.outer(age, draw.noise(width))
        for width in (700, 40)
    )
    truth = draw.linked(x, y, (40, 8), [0.75])
    return _with(truth, {"family": families, "age": age}, subject="family", covariates=["age"])


def four_classes_in_studies(draw: Draw) -> Truth:
    studies, classes = np.repeat(np.arange(3), [60, 40, 28]), np.tile(np.arange(4), 32)
    x, genes = draw.modules(128, np.arange(600) // 10, 0.3), draw.picks(600, 30, 30)
    draw.plant(x, genes[0], 1.0 * (classes > 1), 0.55)
    draw.plant(x, genes[1], 1.0 * (classes % 2), 0.4)
    x = (x + 2 * draw.noise(3, 600)[studies]) * (1 + studies[:, None])
    sheet = {"group": _labelled(classes), "cohort": studies}
    return _with(Truth(Lab(x), genes), sheet, outcome="group", study="cohort")


def rare_alleles(draw: Draw) -> Truth:
    labels = draw.uneven(150, 5)
    x, (genes,) = draw.genotypes(800, labels, 0.005), draw.picks(150, 10)
    causal = x[:, draw.within(labels, genes, 0.1)]
    effect = np.sum((causal - causal.mean(0)) / causal.std(0).clip(0.05), axis=1)
    trait = np.exp(0.4 * (0.15 * draw.strength * effect + draw.noise(800)))
    return _with(Truth(Lab(x, genes=labels), [genes]), {"trait": trait}, outcome="trait")


def sparse_counts(draw: Draw) -> Truth:
    logs, y = 1.2 * draw.noise(100, 400) - 0.5 + draw.noise(400), draw.noise(100, 80)
    truth = draw.linked(logs, y + draw.factors(100, 80, 1, 0.6), (30, 12), [0.9])
    lab = replace(truth.lab, x=draw.rng.poisson(np.exp(logs)).astype(float))
    return _with(replace(truth, lab=lab), {}, x_prepare=[{"step": "clr", "offset": 1}])


def gaps_and_batches(draw: Draw) -> Truth:
    x, y = (draw.noise(90, width) + draw.factors(90, width, 2, 0.5) for width in (900, 300))
    truth = draw.linked(x, y, (35, 25), [0.95, 0.75])
    for block in (x, y):
        block[draw.rng.random(block.shape) < draw.rng.uniform(0, 0.3, block.shape[1])] = np.nan
    return truth


def several_traits(draw: Draw) -> Truth:
    x = draw.modules(110, np.arange(1200) // 15, 0.3) + draw.factors(110, 1200, 1, 0.4)
    truth = draw.linked(x, traits := draw.noise(110, 6), (45, 3), [0.7])
    sheet = {f"t{n}": own for n, own in enumerate(traits.T)}
    return _with(Truth(Lab(x), truth.x), sheet, outcome=list(sheet))


def many_features(draw: Draw) -> Truth:
    labels = draw.uneven(1500, 4)
    x = draw.modules(70, labels, 0.3) + draw.factors(70, labels.size, 2, 0.3)
    return draw.linked(x, draw.noise(70, 25), (40, 8), [0.6], labels)


def _real(draw: Draw, path: Path, most: int) -> Array:
    """Standardised. The samples are shuffled, so features keep their correlations and tails."""
    values = read_matrix(path)[:, :most]
    return draw.rng.permutation((values - values.mean(axis=0)) / values.std(axis=0))


def read_matrix(path: Path) -> Array:
    return np.array(pyarrow.csv.read_csv(path).columns[1:], dtype=float).T


def in_liver_expression(data: Path, draw: Draw) -> Truth:
    x = _real(draw, data / "liver_toxicity/gene.csv.gz", 1500)
    draw.plant(x, genes := draw.picks(1500, 60)[0], trait := draw.noise(len(x)), 0.55)
    return _with(Truth(Lab(x), [genes]), {"trait": trait}, outcome="trait")


def in_breast_blocks(data: Path, draw: Draw) -> Truth:
    x, y = (_real(draw, data / f"breast_tcga/{name}.csv", 200) for name in ("mrna", "protein"))
    return draw.linked(x, y, (20, 15), [0.55])


def in_methylation(data: Path, draw: Draw) -> Truth:
    x, classes = _real(draw, data / "down_syndrome/methylation.csv.gz", 2000), draw.classes(50, 35)
    labels, (genes,) = np.arange(2000) // 8, draw.picks(250, 15)
    draw.plant(x, draw.within(labels, genes, 0.5), 1.0 * classes, 0.35)
    return _with(
        Truth(Lab(x, genes=labels), [genes]), {"group": _labelled(classes)}, outcome="group"
    )


def in_stem_cells_and_mirna(data: Path, draw: Draw) -> Truth:
    x = _real(draw, data / "stemcells/gene.csv", 400)
    return draw.linked(
        x, _real(draw, data / "breast_tcga/mirna.csv", 184)[: len(x)], (30, 20), [0.6]
    )


def chosen_on(data: Path | None = None) -> dict[str, Design]:
    """The designs that the method was chosen on. `data` is the folder of public data sets."""
    designs: dict[str, Design] = {
        "two classes, features in modules": classes_in_modules,
        "a weak trait, genes of uneven size": weak_trait,
        "two blocks, two batch factors in X": batches_in_x,
        "two blocks, two signals, in genes": two_signals_in_genes,
        "two wide blocks of 50, a stronger factor in each": two_wide_blocks,
        "three unequal classes, a batch factor": three_classes,
        "a trait, one to four visits a subject": repeated_visits,
        "genotypes in two studies, some effects opposite": studies_of_genotypes,
        "read counts, two classes": read_counts,
        "a small class that varies more": variable_cases,
        "replicates of donors who respond differently": replicates_of_donors,
    }
    if data:
        designs["a trait in shuffled liver expression"] = partial(in_liver_expression, data)
        designs["two blocks of shuffled breast tumours"] = partial(in_breast_blocks, data)
    return designs


def held_back(data: Path | None = None) -> dict[str, Design]:
    """The designs that were first run once the method was settled."""
    designs: dict[str, Design] = {
        "a confounded trait, heavy tails": confounded_trait,
        "12% cases, skewed features": few_cases,
        "paired samples": paired_samples,
        "two blocks, families and a covariate": families_and_covariates,
        "four classes in three studies": four_classes_in_studies,
        "rare alleles, a skewed trait": rare_alleles,
        "counts with many zeros, against a block": sparse_counts,
        "two signals, missing cells, batch factors": gaps_and_batches,
        "six traits": several_traits,
        "about 10,000 features in genes, against a block": many_features,
    }
    if data:
        designs["classes in shuffled methylation"] = partial(in_methylation, data)
        designs["shuffled stem cells against miRNA"] = partial(in_stem_cells_and_mirna, data)
    return designs
