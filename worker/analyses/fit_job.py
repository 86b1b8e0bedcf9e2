"""A fit job from start to finish: prepare, fit, write."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import pyarrow as pa

from app.specs.jobs import JobSpec
from app.specs.notices import InputError, Notice
from app.specs.summary import Progress, Provenance, Summary
from app.store.results import save_results
from engine.description import Model
from engine.errors import NoVariationError, TooManyComponentsError
from engine.model import fit
from worker.analyses.gene_lists import gene_list_tables
from worker.analyses.inputs import Input
from worker.analyses.ledger import Ledger, counted
from worker.analyses.problem import Problem, prepare
from worker.analyses.settings import engine_settings, resolve
from worker.analyses.summary import note_caveats, note_guarded_text, summarise
from worker.analyses.tables import block_tables

STAGES = ("prepare", "fit", "tables")
VERSION = version("jointpls")


@dataclass(frozen=True)
class Outcome:
    summary: Summary
    warnings: list[Notice]
    files: list[str]


def run_job(
    spec: JobSpec, inputs: Mapping[str, Input], folder: Path, report: Callable[[Progress], None]
) -> Outcome:
    """Write the results into `folder`, or raise InputError. `inputs` are by request field."""
    ledger, seconds = Ledger(), dict[str, float]()

    @contextmanager
    def stage(name: str) -> Iterator[None]:
        report(Progress(stage=name, done=STAGES.index(name), total=len(STAGES)))
        start = time.perf_counter()
        yield
        seconds[name] = round(time.perf_counter() - start, 4)

    with stage("prepare"):
        problem = prepare(spec, inputs, ledger)
        settings = resolve(spec, problem, ledger)
    with stage("fit"):
        model = _fit(settings, problem)
    with stage("tables"):
        note_caveats(settings, problem, model, ledger)
        tables = _tables(settings, problem, model, ledger)
        note_guarded_text(tables, ledger)

    checksums = {field: source.sha256 for field, source in inputs.items()}
    provenance = Provenance(version=VERSION, inputs=checksums, seconds=seconds)
    summary = summarise(settings, problem, model, ledger, provenance)
    files = save_results(folder, tables, summary.model_dump_json(indent=2))
    return Outcome(summary, ledger.warnings, files)


def _fit(settings: JobSpec, problem: Problem) -> Model:
    try:
        return fit(problem.data, engine_settings(settings, problem))
    except NoVariationError as error:
        title = (problem.x if error.block == "x" else problem.y).title
        cause = (
            "once the covariates are regressed out. Leave out the covariate that accounts for it."
            if settings.covariates
            else "among the samples used. Check that it holds the measurements."
        )
        raise InputError("no_variation", f"Nothing varies in {title} {cause}") from None
    except TooManyComponentsError as error:
        raise InputError("too_many_components", _explain(error, settings, problem)) from None


def _explain(error: TooManyComponentsError, settings: JobSpec, problem: Problem) -> str:
    x, y = problem.x, problem.y
    if error.part == "components" and not error.available:
        return f"{x.title} and {y.title} have no covariance at all. Check both files."
    beside = "" if error.part == "components" else f" beside components = {settings.components}"
    return (
        f"{error.part} is {getattr(settings, error.part)}, but the data allow at most "
        f"{error.available}{beside}: there are {counted(len(problem.design.samples), 'sample')}, "
        f"{counted(len(x.features.ids), 'feature')} in {x.title} and {len(y.features.ids):,} in "
        f"{y.title}, and each component needs a dimension of its own. "
        f"Set {error.part} to {error.available}{' or less' if error.available > 1 else ''}."
    )


def _tables(
    settings: JobSpec, problem: Problem, model: Model, ledger: Ledger
) -> dict[str, pa.Table]:
    blocks = [(problem.x, model.x), (problem.y, model.y)]
    per_study = settings.method == "joint_sgpls"
    tables = {
        f"{block.name}_{name}": table
        for block, side in blocks
        for name, table in block_tables(block, side, problem.design, per_study=per_study)
    }
    measured = [(block, side) for block, side in blocks if not block.is_outcome]
    tables |= {f"gene_lists/{name}": table for name, table in gene_list_tables(measured, ledger)}
    return tables | {"left_out.csv": ledger.table()}
