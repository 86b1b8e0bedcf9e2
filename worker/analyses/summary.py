"""The summary of a fit, and what the researcher should be told about it."""

import numpy as np
import pyarrow as pa

from app.specs.jobs import JobSpec
from app.specs.summary import BlockUsage, Component, Features, Provenance, Summary, Usage, Variance
from app.store.csv_export import needs_guard
from engine.description import Model, Side
from worker.analyses.ledger import Ledger, counted, some
from worker.analyses.problem import NamedBlock, Problem
from worker.analyses.tables import component_names


def summarise(
    settings: JobSpec, problem: Problem, model: Model, ledger: Ledger, provenance: Provenance
) -> Summary:
    shares = {
        f"{name}_{part}": share
        for name, side in (("x", model.x), ("y", model.y))
        for part, share in side.shares._asdict().items()
    }
    return Summary(
        settings=settings,
        samples=Usage(used=len(problem.design.samples), left_out=ledger.left_out("sample")),
        features=Features(
            x=_usage(problem, problem.x, model.x, ledger),
            y=_usage(problem, problem.y, model.y, ledger),
        ),
        variance=Variance(**shares),
        components=[
            Component(
                component=name,
                correlation=model.correlations[index],
                x_selected=_features_selected(model.x, index),
                y_selected=_features_selected(model.y, index),
                x_groups_selected=model.x.kept[index].sum() if problem.x.features.groups else None,
                y_groups_selected=model.y.kept[index].sum() if problem.y.features.groups else None,
                converged=bool(model.converged[index]),
                iterations=model.iterations[index],
            )
            for index, name in enumerate(component_names(len(model.correlations)))
        ],
        provenance=provenance,
    )


def note_caveats(settings: JobSpec, problem: Problem, model: Model, ledger: Ledger) -> None:
    names = component_names(len(model.correlations))
    for block, side, keep in (
        (problem.x, model.x, settings.keep_x),
        (problem.y, model.y, settings.keep_y),
    ):
        if not side.varies.all():
            constant = block.features.ids.filter(~side.varies)
            ledger.warn(
                "constant_features",
                f"No variation in {counted(len(constant), 'feature')} of {block.title}: "
                f"{some(constant)}. Such features have a loading of 0 and are never selected.",
            )
        if gaps := _missing_cells(problem, block):
            share = gaps / (len(block.features.ids) * len(problem.design.samples))
            ledger.warn(
                "missing_values",
                f"Filled {counted(gaps, 'missing cell')} of {block.title} ({100 * share:.2g}%) "
                "with the feature's mean.",
            )
        counts = keep if isinstance(keep, list) else []
        for name, asked, kept in zip(names, counts, side.kept.sum(axis=1), strict=False):
            if isinstance(asked, int) and asked != kept:
                ledger.warn(
                    "tied_at_cut",
                    f"{name} keeps {kept:,} where keep_{block.name} is {asked:,}: those tied at "
                    "the cut, such as duplicates or constants, stay or go together.",
                )
    for name, converged, iterations in zip(names, model.converged, model.iterations, strict=True):
        if not converged:
            ledger.warn(
                "not_converged",
                f"{name} was still changing after {iterations:,} iterations, so its selection is "
                "unstable. This is usual where there is no signal; try fewer components.",
            )


def note_guarded_text(tables: dict[str, pa.Table], ledger: Ledger) -> None:
    for path, table in tables.items():
        texts = (column for column in table.columns if pa.types.is_string(column.type))
        if path.endswith(".csv") and any(map(needs_guard, texts)):
            ledger.warn(
                "csv_text_guarded",
                "Some ids start with =, +, - or @, which a spreadsheet would run as a formula. "
                "In the CSV files they have a leading apostrophe; gene lists have them unchanged.",
            )
            return


def _usage(problem: Problem, block: NamedBlock, side: Side, ledger: Ledger) -> BlockUsage:
    groups = block.features.groups
    return BlockUsage(
        used=len(block.features.ids),
        left_out=ledger.left_out("x_feature" if block.name == "x" else "y_feature"),
        samples_in=block.samples_in,
        constant=int(np.count_nonzero(~side.varies)),
        missing_cells=_missing_cells(problem, block),
        groups=len(groups.names) if groups else None,
    )


def _missing_cells(problem: Problem, block: NamedBlock) -> int:
    studies = problem.data.x if block.name == "x" else problem.data.y
    return sum(int(np.count_nonzero(each.gaps)) for each in studies if each.gaps is not None)


def _features_selected(side: Side, component: int) -> int:
    return int(np.count_nonzero(side.loadings[component].any(axis=0)))
