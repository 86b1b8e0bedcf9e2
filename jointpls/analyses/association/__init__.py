"""An association job from start to finish: pair, test groups and features, combine, write."""

from collections.abc import Mapping

from jointpls.analyses.association.cohort import for_mapping, read_cohort
from jointpls.analyses.association.stages import gather_tests
from jointpls.analyses.association.summary import note_caveats, summarise
from jointpls.analyses.association.tables import Findings, result_tables
from jointpls.analyses.check import run_check
from jointpls.analyses.conclusion import Outcome, conclude, provenance
from jointpls.assemble.ledger import Ledger
from jointpls.data.dataset import Input
from jointpls.request.spec import JobSpec
from jointpls.runner import Work
from jointpls_engine.association.asset import across_studies


def run_association(spec: JobSpec, inputs: Mapping[str, Input], work: Work) -> Outcome:
    """Write the results, or raise InputError or HandOn. `inputs` are by request field."""
    ledger = Ledger()
    with work.stage("prepare", repeated=True):
        cohort = read_cohort(spec, inputs, ledger, work)
    if spec.check_only:
        return run_check(for_mapping(spec, inputs), inputs, work)
    fits, group_tests = gather_tests(cohort, spec.weights, work)
    with work.stage("tables"):
        findings = Findings(fits, across_studies(fits, cohort.nulls), group_tests)
        note_caveats(cohort, findings, ledger)
        tables = result_tables(cohort, findings, inputs, ledger)
    summary = summarise(spec, cohort, findings, ledger, provenance(inputs, work))
    return conclude(summary, tables, ledger, work)
