"""A fit job from start to finish: prepare, tune, fit, resample, write."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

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
    cross_fit,
    cross_validate,
    judged,
    permute,
    resample,
    stability,
)
from jointpls.analyses.fit.fitted_model import fitted_model
from jointpls.analyses.fit.search import can_cross_validate, plan_search, resolved
from jointpls.analyses.fit.summary import note_caveats, summarise
from jointpls.assemble.accidents import check_for_accidents
from jointpls.assemble.experiment import Experiment, Paired, build_experiment, pair_blocks
from jointpls.assemble.ledger import Ledger
from jointpls.io.contents import Tables
from jointpls.notices import InputError, counted
from jointpls.request.analyses import FitRequest
from jointpls.result import Result
from jointpls.runner import Runner
from jointpls.tables.blocks import block_tables, edges_table
from jointpls.tables.coefficients import coefficient_tables
from jointpls.tables.diagnostics import diagnostic_tables
from jointpls.tables.pleiotropy import pleiotropy_table
from jointpls.tables.tuning import cv_tables, note_tuning
from jointpls_engine.errors import NoVariationError, TooManyComponentsError
from jointpls_engine.methods.fitting import Settings, check_dimensions, fit
from jointpls_engine.methods.model import Model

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

    choice, performance = search.first_choice(), None
    if (
        validates := can_cross_validate(request, experiment.design, ledger)
    ) or search.sparse_starts:
        # What even the simplest candidate cannot do fails now, not after the tuning.
        with _explained(request, experiment, simplest := search.settings(choice)):
            check_dimensions(experiment.data, simplest)
        measure = bool(validates and request.cv and request.cv.performance)
        tuning, performance = cross_validate(
            experiment, search, request.seed, runner, measure=measure
        )
        choice = tuning.choice
        tables.update(cv_tables(search, tuning))
        note_tuning(request, experiment, search, tuning, ledger)
    settings = search.settings(choice)

    @cache
    def model() -> Model:
        with runner.stage("fit", repeated=True), _explained(request, experiment, settings):
            return fit(experiment.data, settings)

    full = runner.once("fit", lambda: {"x": model().x.loadings, "y": model().y.loadings})
    loadings, seed = (full["x"], full["y"]), request.seed
    pieces = (
        resample(experiment, settings, loadings, request.bootstraps, seed, runner)
        if request.bootstraps
        else ()
    )
    shuffles = (
        permute(experiment, settings, request.permutations, seed, runner)
        if request.permutations
        else None
    )
    held_out = None
    if is_tested and needs_held_out_scores(experiment):
        held_out = cross_fit(experiment, settings, loadings, seed, runner)

    fitted, complete = model(), resolved(request, experiment, search, choice)
    evidence = Evidence(
        performance, stability(pieces, loadings), judged(shuffles) if shuffles else None
    )
    note_caveats(complete, experiment, fitted, ledger)
    with runner.stage("tests"):
        components = None
        if is_tested:
            components = run_component_tests(experiment, settings, fitted, held_out, ledger, runner)
        findings, found = _findings(complete, experiment, fitted, evidence, components, ledger)
    with runner.stage("tables"):
        tables |= found | _tables(experiment, fitted, evidence, per_study=settings.per_study)
        learnt, scales = fitted_model(request, experiment, settings, fitted)
        tables.update(coefficient_tables(learnt, experiment, scales))
    summary = summarise(
        complete, experiment, fitted, evidence, findings, ledger, provenance(request, runner)
    )
    return conclude(request, summary, tables, ledger, learnt)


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
    evidence: Evidence,
    components: ComponentTests | None,
    ledger: Ledger,
) -> tuple[FitFindings, Tables]:
    genes = []
    for block, side, rates in zip(
        experiment.measured, (model.x, model.y), evidence.stability, strict=False
    ):
        genes.append(BlockGenes.of(request, block, side, rates, components))
        note_geneless(block, side, ledger)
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
    experiment: Experiment,
    model: Model,
    evidence: Evidence,
    *,
    per_study: bool,
) -> Tables:
    blocks = [(experiment.x, model.x), (experiment.y, model.y)]
    tables: Tables = {
        f"{block.name}_{name}": table
        for (block, side), rates in zip(blocks, evidence.stability, strict=True)
        for name, table in block_tables(block, side, rates, experiment.design, per_study=per_study)
    }
    tables["edges.csv"] = edges_table(experiment, model)
    if per_study:
        tables["pleiotropy.csv"] = pleiotropy_table(experiment, model, evidence.stability[0])
    # They take a pass over the data, which a request for one fit and nothing else is spared.
    is_checked = any((evidence.performance, evidence.test, *evidence.stability))
    tables.update(diagnostic_tables(experiment, model, outliers=is_checked))
    if experiment.sheet:
        tables["samples.csv"] = experiment.sheet.rows_of(experiment.design.samples)
    if evidence.test:
        observed, *null = evidence.test.statistics
        columns = {"permutation": np.arange(1, len(null) + 1), "statistic": null}
        tables["permutation.csv"] = pa.table(columns | {"observed": np.full(len(null), observed)})
    return tables


@contextmanager
def _explained(request: FitRequest, experiment: Experiment, settings: Settings) -> Iterator[None]:
    """Puts the engine's refusals in the researcher's words."""
    x, y = experiment.x, experiment.y
    try:
        yield
    except NoVariationError as error:
        cause = (
            "once the covariates are regressed out. Leave out the covariate that accounts for it."
            if request.covariates
            else "among the samples used. Check that it holds the measurements."
        )
        title = (x if error.block == "x" else y).title
        raise InputError("no_variation", f"Nothing varies in {title} {cause}") from None
    except TooManyComponentsError as error:
        part, most, joint = error.part, error.available, len(settings.penalties)
        if part == "components" and not most:
            message = f"{x.title} and {y.title} have no covariance at all. Check both files."
            raise InputError("no_variation", message) from None
        asked = joint if part == "components" else getattr(settings, part)
        raise InputError(
            "too_many_components",
            f"{part} is {asked}, but the data allow at most {most}"
            f"{'' if part == 'components' else f' beside components = {joint}'}: there are "
            f"{counted(len(experiment.design.samples), 'sample')}, "
            f"{counted(len(x.features.ids), 'feature')} in {x.title} and {len(y.features.ids):,} "
            f"in {y.title}, and each component needs a dimension of its own. "
            f"Set {part} to {most}{' or less' if most > 1 else ''}.",
        ) from None
