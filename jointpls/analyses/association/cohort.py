"""An association job's files, paired and mapped, with the genotypes left where they are stored."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jointpls.analyses.association.trait import read_trait
from jointpls.assemble.accidents import with_named_labels
from jointpls.assemble.design import Design
from jointpls.assemble.experiment import NamedBlock, Paired, pair_blocks
from jointpls.assemble.ledger import Ledger, some
from jointpls.assemble.mapping.features import NamedGroups
from jointpls.assemble.mapping.maps import Maps
from jointpls.assemble.orientation import Oriented
from jointpls.notices import InputError, counted, quoted
from jointpls.request.analyses import AssociationRequest, BlockRequest
from jointpls.request.steps import Filter, Prune
from jointpls.runner import Runner
from jointpls.summary.association import Trait
from jointpls_engine.association.regression import NullFit, Reader, fit_nulls
from jointpls_engine.constants import MAX_STUDIES
from jointpls_engine.errors import OutcomeExplainedError
from jointpls_engine.linalg.algebra import Array, Indices

ONLY_STUDY = "all"
MAX_COVARIATE_COLUMNS = 200
# Of the smaller of a group's features and the samples, which is the side that is decomposed.
MAX_GROUP_RANK = 10_000


@dataclass(frozen=True)
class Cohort:
    design: Design
    block: NamedBlock
    groups: NamedGroups | None  # those of the map; a feature in none is tested alone
    read: Reader
    trait: Trait
    outcome: Array
    study_names: list[str]
    study_sizes: list[int]
    nulls: list[NullFit]


def read_cohort(request: AssociationRequest, ledger: Ledger, runner: Runner) -> Cohort:
    paired = pair_blocks(request, ledger, runner)
    design = with_named_labels(paired, request, ledger)
    (asked,) = request.blocks.values()
    assert paired.sheet
    block, sheet = paired.blocks[asked.name], paired.sheet.filename
    assert design.response
    trait, outcome = read_trait(design.response, sheet, ledger)
    names = design.studies.names if design.studies else [ONLY_STUDY]
    sizes = design.studies.sizes.tolist() if design.studies else [outcome.size]
    groups = _mapped_groups(asked, block, ledger)
    _enforce_limits(design, groups, sheet)
    nulls = _fit_nulls(design, outcome, names, sizes, ledger)
    read = _reader(asked, paired, runner)
    return Cohort(design, block, groups, read, trait, outcome, names, sizes, nulls)


def for_mapping(request: AssociationRequest) -> AssociationRequest:
    """Without a window that only gives positions for the tables, and so needs no regions."""
    (block,) = request.blocks.values()
    only_places = block.window and block.positions and not block.window.bases
    if only_places and not (block.groups and block.groups[0].spec.kind == "regions"):
        return replace(request, blocks={block.name: replace(block, window=None)})
    return request


def _mapped_groups(asked: BlockRequest, block: NamedBlock, ledger: Ledger) -> NamedGroups | None:
    """Without the groups of one that stand in for the features in none."""
    if block.features.genes or not block.features.groups:
        return block.features.genes
    # Its advice, to give x_genes, is for fits.
    ledger.warnings[:] = [each for each in ledger.warnings if each.code != "groups_are_sets"]
    return Maps(asked, Ledger()).groups(block.features.ids)


def _enforce_limits(design: Design, groups: NamedGroups | None, sheet: str) -> None:
    if design.studies and len(design.studies.names) > MAX_STUDIES:
        raise InputError(
            "too_many_studies",
            f"{sheet}, column {quoted(design.study_column or '')} names "
            f"{len(design.studies.names):,} studies; ASSET's limit is {MAX_STUDIES}. Merge studies "
            "that should share their effects, and give the old column as a covariate.",
        )
    if design.covariates.shape[1] > MAX_COVARIATE_COLUMNS:
        raise InputError(
            "too_many_covariates",
            f"The covariates make {design.covariates.shape[1]:,} columns, counting one for each "
            f"class; the limit is {MAX_COVARIATE_COLUMNS}. Leave out one with many classes.",
        )
    if groups and min(groups.groups.sizes.max(), len(design.samples)) > MAX_GROUP_RANK:
        large = groups.names.filter(groups.groups.sizes > MAX_GROUP_RANK)
        raise InputError(
            "group_too_large",
            f"With more than {MAX_GROUP_RANK:,} samples, a group can have up to {MAX_GROUP_RANK:,} "
            f"features. Prune or split {some(large)}.",
        )


def _fit_nulls(
    design: Design, outcome: Array, names: list[str], sizes: list[int], ledger: Ledger
) -> list[NullFit]:
    try:
        nulls = fit_nulls(outcome, sizes, design.covariates)
    except OutcomeExplainedError as error:
        where = f"study {quoted(names[error.study])}" if design.studies else "the data"
        raise InputError(
            "outcome_explained",
            f"In {where}, with {counted(sizes[error.study], 'sample')}, the covariates leave "
            "nothing of the outcome to explain. Leave out the covariate that repeats the outcome, "
            "or use fewer.",
        ) from None
    certain = np.ones(outcome.size, bool)
    for null in nulls:
        certain[null.samples] = False
    ledger.leave_out(
        None,
        design.samples.ids.filter(certain),
        "whose class follows from the covariates alone",
        "Such samples, as in a batch with no controls, say nothing about any feature.",
    )
    columns = design.covariates.shape[1]
    short = [
        name for name, null in zip(names, nulls, strict=True) if len(null.basis.rows) <= columns
    ]
    if short:
        where = f" in {some(pa.array(short))}" if design.studies else ""
        ledger.warn(
            "covariates_dependent",
            f"Some covariate columns are constant or follow from the others{where}. They were "
            "dropped from the model, which changes no test.",
        )
    return nulls


def _reader(asked: BlockRequest, paired: Paired, runner: Runner) -> Reader:
    block = paired.blocks[asked.name]
    if not all(isinstance(step, Filter | Prune) for step in asked.steps):
        return runner.once("values", lambda: paired.values[asked.name]().T).__getitem__
    # Steps that only choose features leave the stored values good, so no copy is kept.
    assert block.samples_in
    assert asked.data.matrix
    matrix = Oriented(asked.data, asked.data.matrix, block.samples_in)
    values, rows = np.asarray(matrix.values()).T, paired.design.samples.places[asked.name]
    columns = block.features.columns
    if asked.steps or columns.size < len(matrix.feature_ids):
        columns = pc.index_in(block.features.ids, matrix.feature_ids).to_numpy()
    in_order = np.array_equal(rows, np.arange(values.shape[1]))

    def read(features: Indices) -> Array:
        part = values[columns[features]]
        return part if in_order else part.take(rows, axis=1)

    return read
