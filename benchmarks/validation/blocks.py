"""Fits of several blocks against planted truth, under the null, and without incomplete samples."""

from collections.abc import Iterator, Mapping
from contextlib import redirect_stdout
from io import StringIO
from typing import Any, NamedTuple

import numpy as np

from benchmarks.validation.block_designs import BlockDesign, BlockTruth, complete_only
from benchmarks.validation.designs import Draw
from benchmarks.validation.jobs import Answer, analyse
from benchmarks.validation.lists import LISTS_ONLY, Row, shares
from jointpls.notices import InputError
from jointpls_engine.linalg.algebra import Array


class Recovery(NamedTuple):
    false_share: float
    recall: float
    scores: float  # the mean correlation of a planted signal with its best component
    sharing: float  # of the signals, those whose component names exactly their blocks


def recovery(truth: BlockTruth, **fields: Any) -> Recovery:
    answer = analyse(truth.lab, **LISTS_ONLY, **fields)
    false, found, planted = [], 0, 0
    for name in truth.lab.blocks:
        true = {int(gene) for own in truth.signals for gene in own.genes.get(name, ())}
        lists = answer.listed(name)
        false += [len(each - true) / len(each) for each in lists if each]
        found, planted = found + len(true & set().union(*lists)), planted + len(true)
    agreement = correlations(truth, scores_of(answer, len(truth.lab.x)))
    named = [set(answer.summary["components"][best]["blocks"]) for best in agreement.argmax(axis=1)]
    sharing = [own == set(signal.genes) for own, signal in zip(named, truth.signals, strict=True)]
    figures = np.mean(false or [0]), agreement.max(axis=1).mean(), np.mean(sharing)
    return Recovery(float(figures[0]), found / planted, *map(float, figures[1:]))


def scores_of(answer: Answer, samples: int) -> Array:
    """(N, K), with NaN where a sample has none."""
    table = answer.tables["scores.csv"]
    scores = np.full((samples, table.num_columns - 1), np.nan)
    rows = [int(name[1:]) for name in table["sample"].to_pylist()]
    scores[rows] = np.array([column.to_numpy() for column in table.columns[1:]], float).T
    return scores


def correlations(truth: BlockTruth, scores: Array) -> Array:
    """(signals, K), over all samples: one without a score counts as at the mean."""
    planted = np.array([signal.scores for signal in truth.signals])
    known = np.nan_to_num(scores)
    known -= known.mean(axis=0)
    return np.abs(planted @ known) / np.outer(
        np.linalg.norm(planted, axis=1), np.linalg.norm(known, axis=0).clip(1e-300)
    )


def planted(designs: Mapping[str, BlockDesign], runs: int) -> Iterator[Row]:
    """The default job; then the method that is not the default, and the complete samples alone."""
    every = []
    for name, design in designs.items():
        figures = []
        for truth in (design(Draw(seed)) for seed in range(runs)):
            other = "block_o2pls" if "outcome" in truth.lab.request else "block_spls"
            rivals = recovery(truth, method=other)[1:3], _recall_if_complete(truth)
            figures.append([*recovery(truth), *rivals[0], rivals[1]])
        every.append(np.mean(figures, axis=0))
        yield [name, *shares(every[-1])]
    yield ["**mean**", *shares(np.mean(every, axis=0))]


def beside_mofa(designs: Mapping[str, BlockDesign], runs: int) -> Iterator[Row]:
    """For designs without a sheet. MOFA is credited with the best of its ten factors."""
    for name, design in designs.items():
        if not design(Draw(0)).lab.sheet:
            figures = [
                [
                    recovery(truth).scores,
                    correlations(truth, _mofa_factors(truth)).max(axis=1).mean(),
                ]
                for truth in (design(Draw(seed)) for seed in range(runs))
            ]
            yield [name, *shares(np.mean(figures, axis=0))]


def under_the_null(designs: Mapping[str, BlockDesign], runs: int) -> Iterator[Row]:
    found = []
    for design in designs.values():
        for seed in range(runs):
            lab = design(Draw(seed, strength=0)).lab
            summary = analyse(lab, **LISTS_ONLY | {"permutations": 99}).summary
            parts = summary["components"]
            gene = any(each[f"{name}_listed"] for each in parts for name in lab.blocks)
            found.append([summary["p_value"] <= 0.05, parts[0]["p_value"] <= 0.05, gene])
    worst = np.reshape(found, (len(designs), runs, -1)).mean(axis=1).max(axis=0)
    for name, rates in (
        (f"all {len(found):,} jobs", np.mean(found, axis=0)),
        ("the worst design", worst),
    ):
        yield [name, *(f"{rate:.1%}" for rate in rates)]


def _recall_if_complete(truth: BlockTruth) -> float:
    try:
        return recovery(complete_only(truth)).recall
    except InputError:  # Too few samples have every block.
        return 0.0


def _mofa_factors(truth: BlockTruth) -> Array:
    from mofapy2.run.entry_point import entry_point

    blocks = truth.lab.blocks.values()
    with redirect_stdout(StringIO()):
        peer = entry_point()
        peer.set_data_options(scale_views=True)
        peer.set_data_matrix([[own / np.nanstd(own, axis=0)] for own in blocks])
        peer.set_model_options(factors=10)
        peer.set_train_options(seed=1, quiet=True)
        peer.build()
        peer.run()
    return np.asarray(peer.model.nodes["Z"].getExpectation())
