"""A fit job from start to finish: prepare, tune, fit, resample, write."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache

import numpy as np
import pyarrow as pa

from app.specs.jobs import JobSpec
from app.specs.notices import InputError
from engine.description import Model
from engine.errors import NoVariationError, TooManyComponentsError
from engine.model import Settings, check_dimensions, fit
from worker.analyses.cv_tables import cv_tables, note_tuning
from worker.analyses.diagnostics import diagnostic_tables, sheet_table
from worker.analyses.enrichment import enrichment_table
from worker.analyses.evidence import Evidence, cross_validate, permute, resample, stability
from worker.analyses.gene_lists import gene_list_tables
from worker.analyses.inputs import Input
from worker.analyses.ledger import Ledger, counted
from worker.analyses.outcome import Outcome, Tables, conclude, provenance
from worker.analyses.pleiotropy import pleiotropy_table
from worker.analyses.problem import Problem, build_problem, pair_inputs
from worker.analyses.settings import can_cross_validate, plan_search, resolved
from worker.analyses.stored_model import store_model
from worker.analyses.summary import note_caveats, summarise
from worker.analyses.tables import block_tables, edges_table
from worker.analyses.work import Work


def run_fit(spec: JobSpec, inputs: Mapping[str, Input], work: Work) -> Outcome:
    """Write the results, or raise InputError or HandOn. `inputs` are by request field."""
    ledger, tables = Ledger(), Tables()
    with work.stage("prepare", repeated=True):
        problem = build_problem(pair_inputs(spec, inputs, ledger, work), work)
        search = plan_search(spec, problem, ledger)

    choice, performance = search.first_choice(), None
    if can_cross_validate(spec, problem.design, ledger) and spec.cv:
        # What even the simplest candidate cannot do fails now, not after the tuning.
        with _explained(spec, problem, simplest := search.settings(choice)):
            check_dimensions(problem.data, simplest)
        tuning, performance = cross_validate(
            problem, search, spec.seed, work, measure=spec.cv.performance
        )
        choice = tuning.choice
        tables.update(cv_tables(search, tuning))
        note_tuning(spec, problem, tuning, ledger)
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
    test = permute(problem, settings, spec.permutations, seed, work) if spec.permutations else None

    fitted, request = model(), resolved(spec, problem, search, choice)
    with work.stage("tables"):
        evidence = Evidence(performance, stability(pieces, loadings), test)
        note_caveats(request, problem, fitted, ledger)
        tables |= _tables(problem, fitted, evidence, inputs, ledger, per_study=settings.per_study)
        store_model(spec, problem, settings, fitted, inputs["x"], work.folder)
    summary = summarise(request, problem, fitted, evidence, ledger, provenance(inputs, work))
    return conclude(summary, tables, ledger, work)


def _tables(
    problem: Problem,
    model: Model,
    evidence: Evidence,
    inputs: Mapping[str, Input],
    ledger: Ledger,
    *,
    per_study: bool,
) -> Tables:
    blocks = [(problem.x, model.x), (problem.y, model.y)]
    tables: Tables = {
        f"{block.name}_{name}": table
        for (block, side), rates in zip(blocks, evidence.stability, strict=True)
        for name, table in block_tables(block, side, rates, problem.design, per_study=per_study)
    }
    measured = [(block, side) for block, side in blocks if not block.is_outcome]
    tables |= {f"gene_lists/{name}": table for name, table in gene_list_tables(measured, ledger)}
    tables["edges.csv"] = edges_table(problem, model)
    if per_study:
        tables["pleiotropy.csv"] = pleiotropy_table(problem, model, evidence.stability[0])
    # They take a pass over the data, which a request for one fit and nothing else is spared.
    is_checked = any((evidence.performance, evidence.test, *evidence.stability))
    tables.update(diagnostic_tables(problem, model, outliers=is_checked))
    if "samples" in inputs:
        tables["samples.csv"] = sheet_table(inputs["samples"], problem.design.samples)
    if "gene_sets" in inputs:
        tables["enrichment.csv"] = enrichment_table(measured, inputs["gene_sets"], ledger)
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
