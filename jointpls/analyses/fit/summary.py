"""The summary of a fit, and what the researcher should be told about it."""

from typing import Any

import numpy as np

from jointpls.analyses.findings.verdict import FitFindings, give_verdict
from jointpls.analyses.fit.evidence import Evidence
from jointpls.assemble.experiment import Experiment, NamedBlock
from jointpls.assemble.ledger import Ledger, some
from jointpls.notices import counted
from jointpls.request.analyses import FitRequest
from jointpls.summary import Component, Features, FitSummary, Performance, Provenance, Variance
from jointpls.tables.blocks import component_names
from jointpls_engine.linalg.algebra import Mask
from jointpls_engine.methods.model import Model, Side
from jointpls_engine.selection.bootstrap import Stability, final_selection

FILLED_BY = {"mean": "with the feature's mean.", "low_rank": "from the sample's other features."}


def summarise(
    request: FitRequest,
    experiment: Experiment,
    model: Model,
    evidence: Evidence,
    findings: FitFindings,
    ledger: Ledger,
    provenance: Provenance,
) -> FitSummary:
    shares: dict[str, float] = {}
    counts: dict[str, Any] = dict.fromkeys(["y_listed", "y_signature"])
    for genes in findings.genes:
        for what, chosen in (("listed", genes.listed), ("signature", genes.signature)):
            counts[f"{genes.block.name}_{what}"] = (
                None if chosen is None else chosen.sum(1).tolist()
            )
    usage = {}
    for block, side, rates in zip(
        (experiment.x, experiment.y), (model.x, model.y), evidence.stability, strict=True
    ):
        shares |= {f"{block.name}_{part}": share for part, share in side.shares._asdict().items()}
        usage[block.name] = block.usage(ledger, side.varies, _missing_cells(experiment, block))
        counts |= {
            f"{block.name}_{what}": each for what, each in _counts(block, side, rates).items()
        }
    components = [
        Component(
            component=name,
            correlation=model.correlations[index],
            p_value=None if findings.p_values is None else findings.p_values[index],
            **findings.ends[index]._asdict(),
            converged=bool(model.converged[index]),
            iterations=model.iterations[index],
            **{what: each and each[index] for what, each in counts.items()},
        )
        for index, name in enumerate(component_names(len(model.correlations)))
    ]
    trust, verdict = give_verdict(request, experiment, model, evidence, findings, ledger)
    return FitSummary(
        settings=request.spec,
        samples=ledger.sample_usage(len(experiment.design.samples)),
        features=Features(**usage),
        verdict=verdict,
        trust=trust,
        p_value=evidence.test.p_value if evidence.test else None,
        performance=Performance(**evidence.performance._asdict()) if evidence.performance else None,
        variance=Variance(**shares),
        components=components,
        provenance=provenance,
    )


def _counts(block: NamedBlock, side: Side, rates: Stability | None) -> dict[str, Any]:
    """Lists with one count for each component, or None."""
    stable = final_selection(side.kept, rates.group_rates) if rates else None
    return {
        "selected": side.loadings.any(axis=1).sum(axis=1).tolist(),
        "groups_selected": side.kept.sum(axis=1).tolist() if block.features.groups else None,
        "stable": None if stable is None else stable.sum(axis=1).tolist(),
    }


def note_caveats(request: FitRequest, experiment: Experiment, model: Model, ledger: Ledger) -> None:
    names = component_names(len(model.correlations))
    for block, side, keep in (
        (experiment.x, model.x, request.spec.keep_x),
        (experiment.y, model.y, request.spec.keep_y),
    ):
        note_constants(block, side.varies, ledger)
        note_missing(
            request, block, _missing_cells(experiment, block), experiment.data.samples, ledger
        )
        counts = keep if isinstance(keep, list) else []
        for name, asked, kept in zip(names, counts, side.kept.sum(axis=1), strict=False):
            # Outer levels are meant to drop some.
            if isinstance(asked, int) and (kept > asked if block.features.outer else kept != asked):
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


def _missing_cells(experiment: Experiment, block: NamedBlock) -> int:
    studies = experiment.data.x if block.name == "x" else experiment.data.y
    return sum(int(np.count_nonzero(each.gaps)) for each in studies if each.gaps is not None)
