"""A block's preparation steps: learnt on the training samples, and replayed on new ones."""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple, assert_never

import numpy as np
import pyarrow as pa

from jointpls.assemble.ledger import Ledger
from jointpls.assemble.preparation.filtering import filtered, pruned
from jointpls.assemble.preparation.lengths import feature_lengths
from jointpls.assemble.preparation.preparing import Learnt, Preparing
from jointpls.data.dataset import Dataset
from jointpls.notices import InputError
from jointpls.request.steps import Clr, Counts, Filter, Log, Logit, MedianQuotient, Prune, Step
from jointpls_engine.data.groups import Groups
from jointpls_engine.linalg.algebra import Array, Indices
from jointpls_engine.linalg.passes import on_all_cores
from jointpls_engine.transforms import normalisation

ALREADY_TRANSFORMED = "If the data are already centred or on a log scale, leave this step out."


class Prepared(NamedTuple):
    values: Array  # samples by features, each feature contiguous
    columns: Indices  # the places of these features among those given
    learnt: Learnt  # what `replay` needs


def prepare_block(
    steps: Sequence[Step],
    values: Array,
    sample_ids: pa.Array,
    feature_ids: pa.Array,
    *,
    name: str,
    filename: str,
    ledger: Ledger,
    lengths: Mapping[str, Dataset] | None = None,
    groups: Groups | None = None,
) -> Prepared:
    """Run the steps on `values` (samples by features), which are overwritten.

    `lengths` holds the datasets that the steps name, by id. `groups` are over all `feature_ids`.
    """
    block = Preparing(
        values.T, sample_ids, feature_ids, filename, ledger, {}, name, groups, lengths or {}
    )
    return _run(steps, block)


def replay(
    steps: Sequence[Step],
    learnt: Learnt,
    values: Array,
    sample_ids: pa.Array,
    feature_ids: pa.Array,
    *,
    filename: str,
    ledger: Ledger,
) -> Prepared:
    """Prepare new samples as the training samples were, each regardless of the others.

    `values` has every feature that `prepare_block` was given, NaN if absent, and is overwritten.
    """
    return _run(steps, Preparing(values.T, sample_ids, feature_ids, filename, ledger, learnt))


def _run(steps: Sequence[Step], block: Preparing) -> Prepared:
    if steps:
        block.cells = np.require(block.cells, np.float64, ["C", "W", "E"])
        with on_all_cores():
            for number, step in enumerate(steps, 1):
                block.number, block.title = number, f"step {number} ({step.step})"
                _apply(step, block)
    return Prepared(block.cells.T, block.columns, block.learnt)


def _apply(step: Step, block: Preparing) -> None:
    match step:
        case Counts():
            _counts(step, block)
        case MedianQuotient():
            _median_quotient(block)
        case Log():
            _refuse_without_logarithm(step, block)
            normalisation.log2(block.cells, step.offset)
        case Clr():
            _refuse_without_logarithm(step, block)
            normalisation.centred_log_ratio(block.cells, step.offset)
        case Logit():
            _logit(block)
        case Filter():
            block.keep(lambda: filtered(step, block))
        case Prune():
            block.keep(lambda: pruned(step, block))
        case _:
            assert_never(step)


def _counts(step: Counts, block: Preparing) -> None:
    counts, lengths = block.cells, None
    block.refuse_cells(
        lambda part: part < 0, "needs raw counts, which are never negative", ALREADY_TRANSFORMED
    )
    sizes = normalisation.sample_totals(counts)
    block.refuse_samples(sizes == 0, "no counts")
    if dataset := step.lengths:
        lengths = block.learn(
            "lengths",
            lambda: feature_lengths(
                block.lengths[dataset], block.feature_ids, block.filename, block.ledger
            ),
        )
    if step.tmm:
        reference = block.learn(
            "reference", lambda: counts[:, normalisation.tmm_reference(counts, sizes)]
        )
        factors = normalisation.tmm_factors(counts, reference)
        sizes *= factors / block.learn("mean_factor", lambda: np.exp(np.log(factors).mean()))
    prior = normalisation.PRIOR_COUNT if step.log else 0
    priors = prior * sizes / block.learn("mean_size", sizes.mean)
    normalisation.per_million(counts, sizes, priors, lengths)
    if step.log:
        normalisation.log2(counts)


def _median_quotient(block: Preparing) -> None:
    block.refuse_cells(
        lambda part: part < 0, "needs abundances, which are never negative", ALREADY_TRANSFORMED
    )
    reference = block.learn("reference", lambda: normalisation.feature_medians(block.cells))
    if not (reference > 0).any():
        raise InputError(
            "step_cannot_apply",
            f"Every feature of {block.filename} is zero in most samples, so {block.title} has no "
            "median sample to compare with. Use counts, or clr with an offset.",
        )
    quotients = normalisation.median_quotients(block.cells, reference)
    block.refuse_samples(np.isnan(quotients), "no value above zero among its common features")
    normalisation.divide_samples(block.cells, quotients)


def _refuse_without_logarithm(step: Log | Clr, block: Preparing) -> None:
    example = json.dumps({"step": step.step, "offset": step.offset + 1})
    block.refuse_cells(
        lambda part: part <= -step.offset,
        f"takes its logarithm, which needs a value above {0 - step.offset:g}",
        f"For zeros, add an offset, as in {example}, or empty the cells that were not measured. "
        + ALREADY_TRANSFORMED,
    )


def _logit(block: Preparing) -> None:
    block.refuse_cells(
        lambda part: (part < 0) | (part > 1),
        "needs proportions from 0 to 1",
        "Divide percentages by 100. If the data are M-values or centred, leave this step out.",
    )
    margin = float(block.learn("margin", lambda: normalisation.logit_margin(block.cells)))
    if where := block.locate(lambda part: (part == 0) | (part == 1)):
        block.ledger.warn(
            "proportions_moved",
            f"{where}. Exactly 0 and 1 have no logit, so {block.title} took them for "
            f"{margin:g} and {1 - margin:g}.",
        )
    normalisation.logit2(block.cells, margin)
