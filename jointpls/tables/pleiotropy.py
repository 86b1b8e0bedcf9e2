"""The pleiotropy table of joint-sgPLS: each selected gene and SNP, study by study."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from jointpls.assemble.cases import evident_case
from jointpls.assemble.design import Design, Response
from jointpls.tables.blocks import FittedBlock, component_names, each_study, labelled
from jointpls_engine.data.groups import Groups
from jointpls_engine.inference.pleiotropy import PATTERNS, Effects, effects, outcome_scores
from jointpls_engine.linalg.algebra import Array, Indices


def pleiotropy_table(blocks: Sequence[FittedBlock], design: Design) -> pa.Table:
    """For each component its groups, then its features; the strongest first."""
    assert design.studies
    (block, fit, views, rates), predicted = blocks
    studies, features, parts = pa.array(design.studies.names), block.features, []
    for index, component in enumerate(component_names(len(fit.loadings))):
        loadings = fit.loadings[index]
        scores, leading = outcome_scores(predicted.views, predicted.fit.loadings[index])
        column = _cases_for_controls(design.response).get(leading, leading)
        scores = scores if column == leading else [-score for score in scores]
        towards = predicted.block.features.ids[column]
        sizes = np.linalg.norm(loadings, axis=0)
        selected = _descending(sizes, np.flatnonzero(sizes))
        own_groups, tables = pa.nulls(selected.size, pa.string()), {}
        if named := features.groups:
            kept = _descending(fit.importance[index], np.flatnonzero(fit.kept[index]))
            owners, members = named.groups.expand(kept)
            owners, members = owners[sizes[members] > 0], members[sizes[members] > 0]
            names = named.names.take(kept)
            found = effects(views, scores, Groups.from_pairs(members, owners), loadings)
            rate = rates.group_rates[index, kept] if rates else None
            tables["group"] = _rows(names, names, found, rate, studies)
            # A feature in several selected groups is shown with the strongest.
            strongest = np.full(sizes.size, kept.size)
            np.minimum.at(strongest, members, owners)
            own_groups = names.take(strongest[selected])
        alone = Groups.from_pairs(selected, np.arange(selected.size))
        found = effects(views, scores, alone, loadings)
        rate = rates.feature_rates[index, selected] if rates else None
        tables["feature"] = _rows(features.ids.take(selected), own_groups, found, rate, studies)
        for kind, columns in tables.items():
            count = len(columns["id"])
            labels = {"component": labelled(component, count), "kind": labelled(kind, count)}
            parts.append(pa.table(labels | columns | {"towards": pa.repeat(towards, count)}))
    return pa.concat_tables(parts)


def _cases_for_controls(response: Response | None) -> dict[int, int]:
    """Columns of Y. A risk allele's effect is positive, as in an association job."""
    columns, start = {}, 0
    for classes in response.columns.values() if response else ():
        if classes and len(classes) == 2 and (case := evident_case(classes)) is not None:
            columns[start + 1 - case] = start + case
        start += len(classes) if classes else 1
    return columns


def _descending(values: Array, places: Indices) -> Indices:
    return places[np.argsort(-values[places], kind="stable")]


def _rows(
    ids: pa.Array, groups: pa.Array, found: Effects, rates: Array | None, studies: pa.Array
) -> dict[str, pa.Array]:
    item, study = each_study(np.arange(len(ids)), len(studies))
    return {
        "id": ids.take(item),
        "group": groups.take(item),
        "study": studies.take(study),
        "effect": found.values[study, item] + 0.0,
        "low": found.low[study, item],
        "high": found.high[study, item],
        "directions": pa.array(PATTERNS).take(found.patterns[item]),
        "rate": pa.nulls(item.size, pa.float64()) if rates is None else rates[item],
    }
