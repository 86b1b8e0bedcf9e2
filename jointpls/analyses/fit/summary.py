"""The summary of a fit, and what the researcher should be told about it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jointpls.analyses.findings.verdict import FitFindings, give_verdict
from jointpls.analyses.fit.evidence import Evidence
from jointpls.assemble.coverage import sample_usage
from jointpls.assemble.experiment import Experiment, NamedBlock
from jointpls.assemble.ledger import Ledger, some
from jointpls.notices import counted
from jointpls.request.analyses import FitRequest
from jointpls.summary import FitSummary, Provenance, Summary
from jointpls.summary.blocks import BlocksSummary
from jointpls.tables.blocks import FittedBlock, component_names
from jointpls_engine.data.views import View
from jointpls_engine.linalg.algebra import Mask
from jointpls_engine.methods.model import BlockFit, Model
from jointpls_engine.selection.bootstrap import Stability, final_selection

FILLED_BY = {"mean": "with the feature's mean.", "low_rank": "from the sample's other features."}


def summarise(
    request: FitRequest,
    experiment: Experiment,
    model: Model,
    blocks: Sequence[FittedBlock],
    evidence: Evidence,
    findings: FitFindings,
    ledger: Ledger,
    provenance: Provenance,
) -> Summary:
    shares: dict[str, float] = {}
    counts: dict[str, Any] = {
        f"{name}_{what}": None for name in experiment.blocks for what in ("listed", "signature")
    }
    for genes in findings.genes:
        for what, chosen in (("listed", genes.listed), ("signature", genes.signature)):
            counts[f"{genes.block.name}_{what}"] = (
                None if chosen is None else chosen.sum(1).tolist()
            )
    usage = {}
    for block, fit, views, rates in blocks:
        shares |= {f"{block.name}_{part}": share for part, share in fit.shares._asdict().items()}
        usage[block.name] = block.usage(ledger, fit.varies, _missing_cells(views))
        counts |= {
            f"{block.name}_{what}": each for what, each in _counts(block, fit, rates).items()
        }
    components = [
        {
            "component": name,
            "correlation": model.correlations[index],
            "p_value": None if findings.p_values is None else findings.p_values[index],
            **findings.ends[index]._asdict(),
            "converged": bool(model.converged[index]),
            "iterations": model.iterations[index],
            **{what: each and each[index] for what, each in counts.items()},
        }
        for index, name in enumerate(component_names(len(model.correlations)))
    ]
    performance, *alone = [each._asdict() for each in evidence.performance] or [{}]
    if experiment.is_multiblock:
        for index, component in enumerate(components):
            component["blocks"] = [name for name, own in findings.takes_part.items() if own[index]]
        performance |= {"blocks": dict(zip(request.blocks, alone, strict=True))} if alone else {}
    trust, verdict = give_verdict(request, experiment, blocks, evidence, findings, ledger)
    fields = {
        "settings": request.spec,
        "samples": sample_usage(request, experiment.design.samples, ledger),
        "features": usage,
        "verdict": verdict,
        "trust": trust,
        "p_value": evidence.test.p_value if evidence.test else None,
        "performance": performance or None,
        "variance": shares,
        "components": components,
        "provenance": provenance,
    }
    is_flat = not (request.spec.blocks or experiment.is_multiblock)
    return (FitSummary if is_flat else BlocksSummary).model_validate(fields)


def _counts(block: NamedBlock, fit: BlockFit, rates: Stability | None) -> dict[str, Any]:
    """Lists with one count for each component, or None."""
    stable = final_selection(fit.kept, rates.group_rates) if rates else None
    return {
        "selected": fit.loadings.any(axis=1).sum(axis=1).tolist(),
        "groups_selected": fit.kept.sum(axis=1).tolist() if block.features.groups else None,
        "stable": None if stable is None else stable.sum(axis=1).tolist(),
    }


def note_caveats(
    request: FitRequest, model: Model, blocks: Sequence[FittedBlock], ledger: Ledger
) -> None:
    names = component_names(len(model.correlations))
    for block, fit, views, _ in blocks:
        note_constants(block, fit.varies, ledger)
        note_missing(
            request,
            block,
            _missing_cells(views),
            int(sum(view.weights.sum() for view in views)),
            ledger,
        )
        keep = None if block.is_outcome else request.blocks[block.name].keep
        counts = keep if isinstance(keep, list) else []
        for name, asked, kept in zip(names, counts, fit.kept.sum(axis=1), strict=False):
            # Outer levels are meant to drop some.
            if (
                isinstance(asked, int)
                and kept
                and (kept > asked if block.features.outer else kept != asked)
            ):
                ledger.warn(
                    "tied_at_cut",
                    f"{name} keeps {kept:,} where {request.spec.spelled(block.name, 'keep')} is "
                    f"{asked:,}: those tied at the cut, such as duplicates or constants, stay or go together.",
                )
    for name, converged, iterations in zip(names, model.converged, model.iterations, strict=True):
        if not converged:
            ledger.warn(
                "not_converged",
                f"{name} was still changing after {iterations:,} iterations, so its selection is "
                "unstable. This is usual where there is no signal; try fewer components.",
            )


def note_constants(block: NamedBlock, varies: Mask, ledger: Ledger) -> None:
    if len(constant := block.features.ids.filter(~varies)):
        ledger.warn(
            "constant_features",
            f"No variation in {counted(len(constant), 'feature')} of {block.title}: "
            f"{some(constant)}. Such features have a loading of 0 and are never selected.",
        )


def note_missing(
    request: FitRequest, block: NamedBlock, missing: int, samples: int, ledger: Ledger
) -> None:
    if missing:
        share = missing / (len(block.features.ids) * samples)
        ledger.warn(
            "missing_values",
            f"{'A fit would fill' if request.check_only else 'Filled'} "
            f"{counted(missing, 'missing cell')} of {block.title} ({100 * share:.2g}%) "
            + FILLED_BY[request.missing],
        )


def _missing_cells(views: Sequence[View]) -> int:
    masks = (study.raw.missing for view in views for study in view.studies)
    return sum(int(np.count_nonzero(mask)) for mask in masks if mask is not None)
