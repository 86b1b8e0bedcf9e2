"""The tables behind the figures of samples: outliers, and correlations with the scores."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from jointpls.assemble.design import Design
from jointpls.assemble.experiment import NamedBlock
from jointpls.assemble.pairing import Samples
from jointpls.tables.blocks import FittedBlock, by_component, strongest
from jointpls_engine.data.views import View, runs
from jointpls_engine.methods.model import BlockFit
from jointpls_engine.quality.diagnostics import Distances, correlations, distances

CORRELATED_FEATURES = 100  # of each component

# The whole block, or each study's part where studies have their own loadings.
Parts = Sequence[tuple[View, slice]]


def diagnostic_tables(
    fitted: FittedBlock, design: Design, *, outliers: bool
) -> Iterator[tuple[str, pa.Table]]:
    """Each table with its name after the block's."""
    parts = list(zip(fitted.views, runs([view.samples for view in fitted.views]), strict=True))
    yield "correlations.csv", _correlations(fitted.block, fitted.fit, parts, design)
    if outliers and not fitted.block.is_outcome:
        yield "outliers.csv", _outliers(fitted, parts, design.samples)


def _outliers(fitted: FittedBlock, parts: Parts, samples: Samples) -> pa.Table:
    scores = np.vstack([fitted.fit.scores, fitted.fit.orthogonal_scores])
    order = samples.order_in(fitted.block.name)
    found = Distances(
        *np.hstack([distances(view, scores[:, run]) for view, run in parts])[:, order]
    )
    beyond = (found.score_distance > found.score_limit) | (found.model_distance > found.model_limit)
    return pa.table({"sample": samples.ids.take(order), **found._asdict(), "outlier": beyond})


def _correlations(block: NamedBlock, fit: BlockFit, parts: Parts, design: Design) -> pa.Table:
    leading = [strongest(loadings, CORRELATED_FEATURES) for loadings in fit.loadings]
    features, tables = np.unique(np.concatenate(leading)), []
    if not features.size:
        return by_component({"feature": block.features.ids[:0]}, fit.scores[:, :0])
    for study, (view, run) in enumerate(parts):
        labels = {"feature": block.features.ids.take(features)}
        if design.studies and len(parts) > 1:
            labels["study"] = pa.repeat(design.studies.names[study], features.size)
        tables.append(by_component(labels, correlations(view, features, fit.scores[:, run])))
    return pa.concat_tables(tables)
