"""A `check_only` job: everything up to the fit, shown as the fit would see it."""

import numpy as np
import pyarrow as pa

from jointpls.analyses.conclusion import conclude, provenance
from jointpls.analyses.fit.search import can_cross_validate
from jointpls.analyses.fit.summary import note_constants, note_missing
from jointpls.assemble.accidents import check_for_accidents
from jointpls.assemble.coverage import blocks_table, sample_usage
from jointpls.assemble.experiment import pair_blocks
from jointpls.assemble.ledger import Ledger
from jointpls.data.outline import class_counts, shape_of
from jointpls.io.contents import Tables, Wide
from jointpls.request import memory
from jointpls.request.analyses import AssociationRequest, BaseRequest, FitRequest, read_request
from jointpls.request.places import BLOCKS
from jointpls.result import Result
from jointpls.runner import Runner
from jointpls.summary import BlockUsage, CheckSummary
from jointpls_engine.data.views import CONSTANT
from jointpls_engine.linalg.passes import on_all_cores
from jointpls_engine.transforms.filters import extremes
from jointpls_engine.transforms.normalisation import find_cells


def run_check(request: FitRequest | AssociationRequest, runner: Runner) -> Result:
    ledger, tables = Ledger(), Tables()
    usage: dict[str, BlockUsage | None] = {} if request.spec.blocks else dict.fromkeys(BLOCKS)
    with runner.stage("prepare"), on_all_cores():
        fit = request if isinstance(request, FitRequest) else _as_fit(request)
        paired = check_for_accidents(pair_blocks(request, ledger, runner), fit, ledger, runner)
        samples = paired.design.samples
        if len(paired.blocks) > 1:
            can_cross_validate(fit, paired.design, ledger)
        for name, block in paired.blocks.items():
            values, ids = np.asarray(paired.values[name]()), block.features.ids
            # As in a fit, rounding is no variation: log-CPM leaves some in genes without reads.
            low, high = extremes(values.T)
            varies = high - low > np.sqrt(CONSTANT) * np.abs(high)
            missing, _, _ = find_cells(values.T, np.isnan)
            order = samples.order_in(name)
            missing -= (len(samples) - order.size) * len(ids)
            note_constants(block, varies, ledger)
            note_missing(fit, block, missing, order.size, ledger)
            usage[name] = block.usage(ledger, varies, missing)
            tables[f"{name}_prepared.csv"] = Wide.of(samples.ids, ids, values, order)
            if groups := block.features.groups:
                members, owners = groups.pairs()
                pairs = {"feature": ids.take(members), "group": groups.names.take(owners)}
                tables[f"{name}_map.csv"] = pa.table(pairs)
        if request.is_multiblock:
            tables["sample_blocks.csv"] = blocks_table(samples, request.blocks)
        if paired.sheet:
            tables["samples.csv"] = paired.sheet.rows_of(samples)
    summary = CheckSummary(
        settings=request.spec,
        samples=sample_usage(request, samples, ledger),
        features=usage,
        memory_bytes=memory_bytes(request),
        provenance=provenance(request, runner),
    )
    return conclude(request, summary, tables, ledger)


def memory_bytes(request: BaseRequest) -> int:
    """The figure by which a request is judged before it runs, were it not `check_only`."""
    outlines = {
        place: memory.Outline(dataset.spec.kind, shape_of(dataset), class_counts(dataset))
        for place, dataset in request.datasets.items()
    }
    return memory.estimate(request.spec.model_dump(), outlines)


def _as_fit(request: AssociationRequest) -> FitRequest:
    """The data are checked in one way, whatever is to be done with them."""
    fit = read_request(request.spec.model_copy(update={"kind": "fit"}), request.datasets)
    assert isinstance(fit, FitRequest)
    return fit
