"""A fit job from start to finish: prepare, tune, fit, resample, write."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from itertools import chain

import numpy as np
import pyarrow as pa

from jointpls.analyses.conclusion import conclude, provenance
from jointpls.analyses.findings.annotations import Followed, annotations
from jointpls.analyses.findings.components import (
    ComponentTests,
    needs_held_out_scores,
    run_component_tests,
)
from jointpls.analyses.findings.directions import directed
from jointpls.analyses.findings.enrichment import enrichment_tables
from jointpls.analyses.findings.gene_lists import gene_tables, note_geneless
from jointpls.analyses.findings.genes import BlockGenes
from jointpls.analyses.findings.verdict import FitFindings
from jointpls.analyses.fit.evidence import (
    Evidence,
    Tallies,
    cross_fit,
    cross_validate,
    permute,
    resample,
    stability,
)
from jointpls.analyses.fit.fitted_model import fitted_model
from jointpls.analyses.fit.search import can_cross_validate, note_tuning, plan_search, resolved
from jointpls.analyses.fit.summary import note_caveats, summarise
from jointpls.assemble.accidents import check_for_accidents
from jointpls.assemble.experiment import Experiment, Paired, build_experiment, pair_blocks
from jointpls.assemble.ledger import Ledger
from jointpls.io.contents import Tables
from jointpls.notices import InputError, counted
from jointpls.request.analyses import FitRequest
from jointpls.result import Result
from jointpls.runner import Runner
from jointpls.tables.blocks import FittedBlock, block_tables, edges_table
from jointpls.tables.coefficients import coefficient_tables
from jointpls.tables.diagnostics import diagnostic_tables
from jointpls.tables.pleiotropy import pleiotropy_table
from jointpls.tables.tuning import tuning_tables
from jointpls_engine.errors import NoVariationError, TooManyComponentsError
from jointpls_engine.inference.permutation import permutation_test
from jointpls_engine.methods.fitting import Fitted, check_dimensions, fit
from jointpls_engine.methods.method import Hyperparameters
from jointpls_engine.methods.model import Model
from jointpls_engine.selection.search import Search, TunedValues
from jointpls_engine.selection.tune import HeldOutMetrics

# Beyond this, tests would take several times as long as a single fit that asks for none.
ALWAYS_TESTED_CELLS = 10_000_000
# With fewer samples, it is the features that the tests' time follows.
WIDE_AS_IF_SAMPLES = 250


def run_fit(request: FitRequest, runner: Runner) -> Result:
    ledger, tables = Ledger(), Tables()
    with runner.stage("prepare", repeated=True):
        paired = pair_blocks(request, ledger, runner)
        if not (is_tested := _is_tested(request, paired)):
            request = replace(request, lists="selected")
        if is_tested or request.repair == "all":
            paired = check_for_accidents(paired, request, ledger, runner)
        experiment = build_experiment(paired, runner)
        search = plan_search(request, experiment, ledger)

    choice, performance = _tuned(request, experiment, search, tables, ledger, runner)
    params, seed = search.params(choice), request.seed

    @cache
    def full_fit() -> Fitted:
        with runner.stage("fit", repeated=True), _explained(request, experiment, params):
            return fit(experiment.data, params)

    loadings = runner.once("fit", lambda: [each.loadings for each in full_fit().model.blocks])
    tallies: Iterable[Tallies] = ()
    shuffles = held_out = None
    if request.bootstraps:
        tallies = resample(experiment, params, loadings, request.bootstraps, seed, runner)
    if request.permutations:
        shuffles = permute(experiment, params, request.permutations, seed, runner)
    if is_tested and needs_held_out_scores(experiment):
        held_out = cross_fit(experiment, params, loadings, seed, runner)

    # The pieces of the resampling stages are read only from here on, by a job's last task.
    (model, views), complete = full_fit(), resolved(request, experiment, search, choice)
    rates = stability(tallies, loadings)
    blocks = list(map(FittedBlock, experiment.blocks.values(), model.blocks, views, rates))
    evidence = Evidence(performance, permutation_test(np.vstack([*shuffles])) if shuffles else None)
    note_caveats(complete, model, blocks, ledger)
    with runner.stage("tests"):
        components = None
        if is_tested:
            components = run_component_tests(
                experiment, params, full_fit(), held_out, ledger, runner
            )
        findings, found = _findings(complete, experiment, model, blocks, components, ledger)
    with runner.stage("tables"):
        tables |= found | _tables(experiment, blocks, evidence, per_study=params.per_study)
        learnt, scales = fitted_model(request, experiment, params, full_fit())
        tables.update(coefficient_tables(learnt, experiment, scales))
    summary = summarise(
        complete, experiment, model, blocks, evidence, findings, ledger, provenance(request, runner)
    )
    return conclude(request, summary, tables, ledger, learnt)


def _tuned(
    request: FitRequest,
    experiment: Experiment,
    search: Search,
    tables: Tables,
    ledger: Ledger,
    runner: Runner,
) -> tuple[TunedValues, HeldOutMetrics | None]:
    """What to fit, and how well that does on held-out samples. What was tried joins `tables`."""
    validates = can_cross_validate(request, experiment.design, ledger)
    if not (validates or search.sparse_starts):
        return search.first_choice(), None
    # What even the simplest candidate cannot do fails now, not after the tuning.
    with _explained(request, experiment, simplest := search.params(search.first_choice())):
        check_dimensions(experiment.data, simplest)
    measure = bool(validates and request.cv and request.cv.performance)
    tuning, performance = cross_validate(experiment, search, request.seed, runner, measure=measure)
    tables.update(tuning_tables(list(experiment.blocks), search, tuning))
    note_tuning(request, experiment, search, tuning, ledger)
    return tuning.choice, performance


def _is_tested(request: FitRequest, paired: Paired) -> bool:
    """Only a request that gives up the other checks, on large data, is spared the tests."""
    features = sum(len(block.features.ids) for block in paired.blocks.values())
    if features * max(len(paired.design.samples), WIDE_AS_IF_SAMPLES) <= ALWAYS_TESTED_CELLS:
        return True
    is_one_fit = not (request.cv or request.bootstraps or request.spec.lists)
    wants_lists = request.lists == "tested" and not is_one_fit
    return wants_lists or bool(request.permutations or request.gene_sets)


def _findings(
    request: FitRequest,
    experiment: Experiment,
    model: Model,
    blocks: Sequence[FittedBlock],
    components: ComponentTests | None,
    ledger: Ledger,
) -> tuple[FitFindings, Tables]:
    genes = []
    for each in blocks[: len(experiment.measured)]:
        genes.append(BlockGenes.of(request, each, components))
        note_geneless(each.block, each.fit, ledger)
    ends, genes[0] = directed(request, experiment, model, components, genes[0])
    tables, followed, shifted = Tables(gene_tables(genes)), list[Followed](), 0
    if components and experiment.sheet:
        tables["annotations.csv"], followed = annotations(request, experiment, model, components)
    if components and request.gene_sets:
        found = enrichment_tables(request, genes, components, request.gene_sets, ledger)
        shifted = int(np.count_nonzero(found["set_ranks.csv"]["q"].to_numpy() <= request.fdr))
        tables |= found
    return FitFindings(
        components.p_values if components else None, genes, ends, followed, shifted
    ), tables


def _tables(
    experiment: Experiment, blocks: Sequence[FittedBlock], evidence: Evidence, *, per_study: bool
) -> Tables:
    design, tables = experiment.design, Tables()
    # Outliers take a pass over the data, which a request for one fit and nothing else is spared.
    is_checked = any((*evidence, blocks[0].rates))
    for each in blocks:
        own = chain(
            block_tables(each, design, per_study=per_study),
            diagnostic_tables(each, design, outliers=is_checked),
        )
        tables |= {f"{each.block.name}_{name}": table for name, table in own}
    tables["edges.csv"] = edges_table(blocks, design)
    if per_study:
        tables["pleiotropy.csv"] = pleiotropy_table(blocks, design)
    if experiment.sheet:
        tables["samples.csv"] = experiment.sheet.rows_of(experiment.design.samples)
    if evidence.test:
        observed, *null = evidence.test.statistics
        columns = {"permutation": np.arange(1, len(null) + 1), "statistic": null}
        tables["permutation.csv"] = pa.table(columns | {"observed": np.full(len(null), observed)})
    return tables


@contextmanager
def _explained(
    request: FitRequest, experiment: Experiment, params: Hyperparameters
) -> Iterator[None]:
    """Puts the engine's refusals in the researcher's words."""
    first, second = blocks = list(experiment.blocks.values())
    try:
        yield
    except NoVariationError as error:
        cause = (
            "once the covariates are regressed out. Leave out the covariate that accounts for it."
            if request.covariates
            else "among the samples used. Check that it holds the measurements."
        )
        title = blocks[error.block].title
        raise InputError("no_variation", f"Nothing varies in {title} {cause}") from None
    except TooManyComponentsError as error:
        most, joint = error.available, len(params.penalties)
        if error.block is None and not most:
            message = (
                f"{first.title} and {second.title} have no covariance at all. Check both files."
            )
            raise InputError("no_variation", message) from None
        part, asked, beside = "components", joint, ""
        if error.block is not None:
            part, asked = f"{blocks[error.block].name}_orthogonal", params.orthogonal[error.block]
            beside = f" beside components = {joint}"
        raise InputError(
            "too_many_components",
            f"{part} is {asked}, but the data allow at most {most}{beside}: there are "
            f"{counted(len(experiment.design.samples), 'sample')}, "
            f"{counted(len(first.features.ids), 'feature')} in {first.title} and "
            f"{len(second.features.ids):,} in {second.title}, and each component needs a "
            f"dimension of its own. Set {part} to {most}{' or less' if most > 1 else ''}.",
        ) from None
