"""The tables behind the figures of samples: outliers, correlations with the scores, the sheet."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from jointpls.assemble.design import Design
from jointpls.assemble.experiment import NamedBlock, Problem
from jointpls.assemble.pairing import Samples
from jointpls.data.dataset import Input
from jointpls.io.datafiles import load_sheet
from jointpls.tables.blocks import by_component, strongest
from jointpls_engine.data.views import View, runs
from jointpls_engine.methods.model import Model, Side
from jointpls_engine.quality.diagnostics import Distances, correlations, distances

CORRELATED_FEATURES = 100  # of each component

# The whole block, or each study's part where studies have their own loadings.
Parts = Sequence[tuple[View, slice]]


def diagnostic_tables(
    problem: Problem, model: Model, *, outliers: bool
) -> Iterator[tuple[str, pa.Table]]:
    samples = runs([pair.x.samples for pair in model.pairs])
    for block, side in ((problem.x, model.x), (problem.y, model.y)):
        parts = list(zip([getattr(pair, block.name) for pair in model.pairs], samples, strict=True))
        yield f"{block.name}_correlations.csv", _correlations(block, side, parts, problem.design)
        if outliers and not block.is_outcome:
            yield f"{block.name}_outliers.csv", _outliers(side, parts, problem.design.samples)


def sheet_table(source: Input, samples: Samples) -> pa.Table:
    """The sheet's rows for the samples used, in x's order and with x's spelling of their ids."""
    order = np.argsort(samples.places["x"])
    sheet = load_sheet(source.folder).take(samples.places["samples"][order])
    return sheet.set_column(0, "sample", samples.ids.take(order))


def _outliers(side: Side, parts: Parts, samples: Samples) -> pa.Table:
    scores, order = (
        np.vstack([side.scores, side.orthogonal_scores]),
        np.argsort(samples.places["x"]),
    )
    found = Distances(
        *np.hstack([distances(view, scores[:, run]) for view, run in parts])[:, order]
    )
    beyond = (found.score_distance > found.score_limit) | (found.model_distance > found.model_limit)
    return pa.table({"sample": samples.ids.take(order), **found._asdict(), "outlier": beyond})


def _correlations(block: NamedBlock, side: Side, parts: Parts, design: Design) -> pa.Table:
    leading = [strongest(loadings, CORRELATED_FEATURES) for loadings in side.loadings]
    features, tables = np.unique(np.concatenate(leading)), []
    for study, (view, run) in enumerate(parts):
        labels = {"feature": block.features.ids.take(features)}
        if design.studies and len(parts) > 1:
            labels["study"] = pa.repeat(design.studies.names[study], features.size)
        tables.append(by_component(labels, correlations(view, features, side.scores[:, run])))
    return pa.concat_tables(tables)
