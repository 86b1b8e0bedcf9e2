"""Broc's eight cases: the true and false positives of four methods, among SNPs and among genes."""

from typing import NamedTuple, get_args

import numpy as np

from benchmarks.papers.tables import estimate, table
from jointpls_engine.association import associate
from jointpls_engine.association.skat import MODELS
from jointpls_engine.data.groups import Groups
from jointpls_engine.linalg.algebra import Array, Mask
from jointpls_engine.methods.fitting import Data, fit
from jointpls_engine.methods.method import Hyperparameters
from jointpls_engine.methods.penalties import Penalty
from jointpls_engine.methods.pls import PlsMethod
from jointpls_engine.selection.resampling import SamplingDesign
from jointpls_engine.selection.search import BlockSearch, Search
from jointpls_engine.selection.tune import tune
from jointpls_engine.simulation import SimulatedCohort
from jointpls_engine.simulation.papers import BROC_CASES, GENES, Signs, broc_cohort

USUAL_RUNS = 50  # as in the paper
ALPHAS = (0.1, 0.5, 0.9)
LEVEL = 0.05  # uncorrected, as in the authors' script

# The last of each is not in the paper. It tells a better ranking from a longer list.
METHODS = {
    "SNPs": ("sgPLS", "joint-sgPLS", "ASSET", "ASSET, as many as joint-sgPLS"),
    "genes": ("sgPLS", "joint-sgPLS", "MetaSKAT", "MetaSKAT, as many as joint-sgPLS"),
}


class Setting(NamedTuple):
    case: int
    signs: Signs


SETTINGS = [Setting(case, signs) for signs in get_args(Signs) for case in BROC_CASES]

Results = dict[Setting, Array]  # (runs, SNPs and genes, METHODS, true and false positives)


def measure(rng: np.random.Generator, setting: Setting) -> Array:
    cohort = broc_cohort(rng, BROC_CASES[setting.case], signs=setting.signs)
    seed = int(rng.integers(1 << 32))  # of the folds, which the two methods share
    selections = [sparse_group_selection(cohort, seed, joint=joint) for joint in (False, True)]
    by_snp = np.array([cohort.effects.any(axis=0), *selections])
    genes = Groups.from_labels(cohort.labels)
    by_gene = genes.sums(genes.gather(by_snp.astype(float))) > 0
    tests = associate(cohort.genotypes, cohort.cases, cohort.study_sizes, groups=genes)
    assert tests.groups
    return np.array(
        [
            _positives(by_snp, tests.meta.p_two_sided),
            _positives(by_gene, tests.groups.skato[:, MODELS.index("het")]),
        ]
    )


def sparse_group_selection(cohort: SimulatedCohort, seed: int, *, joint: bool) -> Mask:
    """The SNPs of one component, at the lowest misclassification rate over five folds."""
    classes = cohort.cases.astype(np.intp)
    data = Data.of([cohort.genotypes, np.eye(2)[classes]], study_sizes=cohort.study_sizes)
    sampling = SamplingDesign.of(classes.size, studies=cohort.studies, classes=classes)
    penalties = Penalty(groups=Groups.from_labels(cohort.labels)), Penalty()
    search = Search(
        Hyperparameters(PlsMethod(), [penalties], per_study=joint),
        "classes",
        components=[1],
        alphas=ALPHAS,
        rule="best",
        blocks=[BlockSearch([range(1, GENES + 1)]), BlockSearch([[2]])],
    )
    model = fit(data, search.params(tune(data, sampling, search, seed).choice)).model
    return model.blocks[0].loadings[0].any(axis=0)


def tables(results: Results) -> list[str]:
    def one(signs: Signs, level: int, noun: str) -> str:
        rows = [
            [setting.case, len(runs), *map(cell, runs[:, level].transpose(1, 2, 0))]
            for setting, runs in results.items()
            if setting.signs == signs
        ]
        title = f"True / false positives among {noun}, with {signs} signs"
        return table(title, ["Case", "Runs", *METHODS[noun]], rows)

    def cell(positives: Array) -> str:
        return " / ".join(estimate(counts, 1) for counts in positives)

    return [one(signs, *level) for signs in get_args(Signs) for level in enumerate(METHODS)]


def _positives(masks: Mask, p: Array) -> Array:
    causal, pooled, joint = masks
    as_many = p.argsort().argsort() < joint.sum()
    selections = np.array([pooled, joint, p < LEVEL, as_many], dtype=float)
    return selections @ np.column_stack([causal, ~causal])
