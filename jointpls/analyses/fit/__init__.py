"""A fit job from start to finish: prepare, tune, fit, resample, write."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache

import numpy as np
import pyarrow as pa

from jointpls.analyses.conclusion import Outcome, Tables, conclude, provenance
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
from jointpls.analyses.fit.search import can_cross_validate, plan_search, resolved
from jointpls.analyses.fit.stored_model import store_model
from jointpls.analyses.fit.summary import note_caveats, summarise
from jointpls.assemble.accidents import check_for_accidents
from jointpls.assemble.experiment import Paired, Problem, build_problem, pair_inputs
from jointpls.assemble.ledger import Ledger, counted
from jointpls.data.dataset import Input
from jointpls.notices import InputError
from jointpls.request.spec import JobSpec
from jointpls.runner import Work
from jointpls.tables.blocks import block_tables, edges_table
from jointpls.tables.diagnostics import diagnostic_tables, sheet_table
from jointpls.tables.pleiotropy import pleiotropy_table
from jointpls.tables.tuning import cv_tables, note_tuning
from jointpls_engine.errors import NoVariationError, TooManyComponentsError
from jointpls_engine.methods.fitting import Settings, check_dimensions, fit
from jointpls_engine.methods.model import Model

# Beyond this, tests would take several times as long as a single fit that asks for none.
ALWAYS_TESTED_CELLS = 10_000_000
# With fewer samples, it is the features that the tests' time follows.
WIDE_AS_IF_SAMPLES = 250


def run_fit(spec: JobSpec, inputs: Mapping[str, Input], work: Work) -> Outcome:
    """Write the results, or raise InputError or HandOn. `inputs` are by request field."""
    ledger, tables = Ledger(), Tables()
    with work.stage("prepare", repeated=True):
        paired = pair_inputs(spec, inputs, ledger, work)
        if not (is_tested := _is_tested(spec, paired)):
            spec = spec.model_copy(update={"lists": "selected"})
        if is_tested or spec.chosen_repair == "all":
            paired = check_for_accidents(paired, spec, ledger, work)
        problem = build_problem(paired, work)
        search = plan_search(spec, problem, ledger)

    choice, performance = search.first_choice(), None
    if (validates := can_cross_validate(spec, problem.design, ledger)) or search.sparse_starts:
        # What even the simplest candidate cannot do fails now, not after the tuning.
        with _explained(spec, problem, simplest := search.settings(choice)):
            check_dimensions(problem.data, simplest)
        measure = bool(validates and spec.cv and spec.cv.performance)
        tuning, performance = cross_validate(problem, search, spec.seed, work, measure=measure)
        choice = tuning.choice
        tables.update(cv_tables(search, tuning))
        note_tuning(spec, problem, search, tuning, ledger)
    settings = search.settings(choice)

    @cache
    def model() -> Model:
        with work.stage("fit", repeated=True), _explained(spec, problem, settings):
            return fit(problem.data, settings)

    full = work.once("fit", lambda: {"x": model().x.loadings, "y": model().y.loadings})
    loadings, seed = (full["x"], full["y"]), spec.seed
    pieces = (
        resample(problem, settings, loadings, spec.bootstraps, seed, work)
        if spec.bootstraps
        else ()
    )
    shuffles = (
        permute(problem, settings, spec.permutations, seed, work) if spec.permutations else None
    )
    held_out = None
    if is_tested and needs_held_out_scores(problem):
        held_out = cross_fit(problem, settings, loadings, seed, work)

    fitted, request = model(), resolved(spec, problem, search, choice)
    evidence = Evidence(
        performance, stability(pieces, loadings), judged(shuffles) if shuffles else None
    )
    note_caveats(request, problem, fitted, ledger)
    with work.stage("tests"):
        components = None
        if is_tested:
            components = run_component_tests(problem, settings, fitted, held_out, ledger, work)
        findings, found = _findings(request, problem, fitted, evidence, components, inputs, ledger)
    with work.stage("tables"):
        tables |= found | _tables(problem, fitted, evidence, inputs, per_study=settings.per_study)
        store_model(spec, problem, settings, fitted, inputs["x"], work.folder)
    summary = summarise(
        request, problem, fitted, evidence, findings, ledger, provenance(inputs, work)
    )
    return conclude(summary, tables, ledger, work)


def _is_tested(spec: JobSpec, paired: Paired) -> bool:
    """Only a request that gives up the other checks, on large data, is spared the tests."""
    features = sum(len(block.features.ids) for block in paired.blocks.values())
    if features * max(len(paired.design.samples), WIDE_AS_IF_SAMPLES) <= ALWAYS_TESTED_CELLS:
        return True
    is_one_fit = not (spec.cv or spec.bootstraps or spec.lists)
    wants_lists = spec.chosen_lists == "tested" and not is_one_fit
    return wants_lists or bool(spec.permutations or spec.gene_sets)


def _findings(
    request: JobSpec,
    problem: Problem,
    model: Model,
    evidence: Evidence,
    components: ComponentTests | None,
    inputs: Mapping[str, Input],
    ledger: Ledger,
) -> tuple[FitFindings, Tables]:
    genes = []
    for block, side, rates in zip(
        problem.measured, (model.x, model.y), evidence.stability, strict=False
    ):
        genes.append(BlockGenes.of(request, block, side, rates, components))
        note_geneless(block, side, ledger)
    ends, genes[0] = directed(request, problem, model, components, genes[0])
    tables, followed, shifted = Tables(gene_tables(genes)), list[Followed](), 0
    if components and problem.sheet:
        tables["annotations.csv"], followed = annotations(request, problem, model, components)
    if components and "gene_sets" in inputs:
        found = enrichment_tables(request, genes, components, inputs["gene_sets"], ledger)
        shifted = int(np.count_nonzero(found["set_ranks.csv"]["q"].to_numpy() <= request.fdr))
        tables |= found
    return FitFindings(
        components.p_values if components else None, genes, ends, followed, shifted
    ), tables


def _tables(
    problem: Problem,
    model: Model,
    evidence: Evidence,
    inputs: Mapping[str, Input],
    *,
    per_study: bool,
) -> Tables:
    blocks = [(problem.x, model.x), (problem.y, model.y)]
    tables: Tables = {
        f"{block.name}_{name}": table
        for (block, side), rates in zip(blocks, evidence.stability, strict=True)
        for name, table in block_tables(block, side, rates, problem.design, per_study=per_study)
    }
    tables["edges.csv"] = edges_table(problem, model)
    if per_study:
        tables["pleiotropy.csv"] = pleiotropy_table(problem, model, evidence.stability[0])
    # They take a pass over the data, which a request for one fit and nothing else is spared.
    is_checked = any((evidence.performance, evidence.test, *evidence.stability))
    tables.update(diagnostic_tables(problem, model, outliers=is_checked))
    if "samples" in inputs:
        tables["samples.csv"] = sheet_table(inputs["samples"], problem.design.samples)
    if evidence.test:
        observed, *null = evidence.test.statistics
        columns = {"permutation": np.arange(1, len(null) + 1), "statistic": null}
        tables["permutation.csv"] = pa.table(columns | {"observed": np.full(len(null), observed)})
    return tables


@contextmanager
def _explained(spec: JobSpec, problem: Problem, settings: Settings) -> Iterator[None]:
    """Puts the engine's refusals in the researcher's words."""
    x, y = problem.x, problem.y
    try:
        yield
    except NoVariationError as error:
        cause = (
            "once the covariates are regressed out. Leave out the covariate that accounts for it."
            if spec.covariates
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
            f"{counted(len(problem.design.samples), 'sample')}, "
            f"{counted(len(x.features.ids), 'feature')} in {x.title} and {len(y.features.ids):,} "
            f"in {y.title}, and each component needs a dimension of its own. "
            f"Set {part} to {most}{' or less' if most > 1 else ''}.",
        ) from None
