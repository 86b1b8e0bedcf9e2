"""A `check_only` job: everything up to the fit, shown as the fit would see it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from jointpls.analyses.conclusion import Outcome, Tables, conclude, provenance
from jointpls.analyses.fit.search import can_cross_validate
from jointpls.analyses.fit.summary import note_constants, note_gaps
from jointpls.assemble.accidents import check_for_accidents
from jointpls.assemble.experiment import pair_inputs
from jointpls.assemble.ledger import Ledger
from jointpls.data.dataset import Input
from jointpls.io.bundle import Wide
from jointpls.io.datafiles import class_counts, shape_and_preview
from jointpls.request import memory
from jointpls.request.spec import JobSpec
from jointpls.runner import Work
from jointpls.summary import CheckSummary, Features
from jointpls.tables.diagnostics import sheet_table
from jointpls_engine.data.views import CONSTANT
from jointpls_engine.linalg.passes import on_all_cores
from jointpls_engine.transforms.filters import extremes
from jointpls_engine.transforms.normalisation import find_cells


def run_check(spec: JobSpec, inputs: Mapping[str, Input], work: Work) -> Outcome:
    ledger, tables = Ledger(), Tables()
    usage: dict[str, Any] = {"y": None}
    with work.stage("prepare"), on_all_cores():
        paired = check_for_accidents(pair_inputs(spec, inputs, ledger, work), spec, ledger, work)
        samples = paired.design.samples
        if "y" in paired.blocks:
            can_cross_validate(spec, paired.design, ledger)
        order = np.argsort(samples.places["x"])
        for name, block in paired.blocks.items():
            values, ids = np.asarray(paired.values[name]()), block.features.ids
            # As in a fit, rounding is no variation: log-CPM leaves some in genes without reads.
            low, high = extremes(values.T)
            varies = high - low > np.sqrt(CONSTANT) * np.abs(high)
            gaps, _, _ = find_cells(values.T, np.isnan)
            note_constants(block, varies, ledger)
            note_gaps(spec, block, gaps, len(samples), ledger)
            usage[name] = block.usage(ledger, varies, gaps)
            tables[f"{name}_prepared.csv"] = Wide(samples.ids, ids, values, order)
            if groups := block.features.groups:
                members, owners = groups.pairs()
                pairs = {"feature": ids.take(members), "group": groups.names.take(owners)}
                tables[f"{name}_map.csv"] = pa.table(pairs)
        if spec.samples:
            tables["samples.csv"] = sheet_table(inputs["samples"], samples)
    summary = CheckSummary(
        settings=spec,
        samples=ledger.sample_usage(len(samples)),
        features=Features(**usage),
        memory_bytes=memory_bytes(spec, inputs),
        provenance=provenance(inputs, work),
    )
    return conclude(summary, tables, ledger, work)


def memory_bytes(spec: JobSpec, inputs: Mapping[str, Input]) -> int:
    """The figure by which the queue will judge the same request without `check_only`."""
    outlines = {}
    for field, (dataset_id, _) in spec.datasets().items():
        folder, upload = inputs[field].folder, inputs[field].spec
        shape, _preview = shape_and_preview(folder, upload)
        outlines[dataset_id] = memory.Outline(upload.kind, shape, class_counts(folder, upload))
    return memory.estimate(spec.model_dump(), outlines)
