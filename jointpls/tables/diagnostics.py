"""The tables behind the figures of samples: outliers, correlations with the scores, the sheet."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from jointpls.assemble.design import Design
from jointpls.assemble.experiment import Experiment, NamedBlock
from jointpls.assemble.pairing import Samples
from jointpls.tables.blocks import by_component, strongest
from jointpls_engine.data.views import View, runs
from jointpls_engine.methods.model import Model, Side
from jointpls_engine.quality.diagnostics import Distances, correlations, distances

CORRELATED_FEATURES = 100  # of each component

# The whole block, or each study's part where studies have their own loadings.
Parts = Sequence[tuple[View, slice]]


def diagnostic_tables(
    experiment: Experiment, model: Model, *, outliers: bool
) -> Iterator[tuple[str, pa.Table]]:
    samples = runs([pair.x.samples for pair in model.pairs])
    for block, side in ((experiment.x, model.x), (experiment.y, model.y)):
        parts = list(zip([getattr(pair, block.name) for pair in model.pairs], samples, strict=True))
        yield f"{block.name}_correlations.csv", _correlations(block, side, parts, experiment.design)
        if outliers and not block.is_outcome:
            yield f"{block.name}_outliers.csv", _outliers(side, parts, experiment.design.samples)


def _outliers(side: Side, parts: Parts, samples: Samples) -> pa.Table:
    scores, order = (
        np.vstack([side.scores, side.orthogonal_scores]),
        samples.order,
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
