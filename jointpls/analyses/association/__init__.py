"""An association job from start to finish: pair, test groups and features, combine, write."""

from jointpls.analyses.association.cohort import for_mapping, read_cohort
from jointpls.analyses.association.stages import gather_tests
from jointpls.analyses.association.summary import note_caveats, summarise
from jointpls.analyses.association.tables import Findings, result_tables
from jointpls.analyses.check import run_check
from jointpls.analyses.conclusion import conclude, provenance
from jointpls.assemble.ledger import Ledger
from jointpls.request.analyses import AssociationRequest
from jointpls.result import Result
from jointpls.runner import Runner
from jointpls_engine.association.asset import across_studies


def run_association(request: AssociationRequest, runner: Runner) -> Result:
    ledger, mapped = Ledger(), for_mapping(request)
    with runner.stage("prepare", repeated=True):
        cohort = read_cohort(mapped, ledger, runner)
    if request.check_only:
        return run_check(mapped, runner)
    fits, group_tests = gather_tests(cohort, request.weights, runner)
    with runner.stage("tables"):
        findings = Findings(fits, across_studies(fits, cohort.nulls), group_tests)
        note_caveats(cohort, findings, ledger)
        tables = result_tables(cohort, findings, request.blocks[cohort.block.name], ledger)
    summary = summarise(request.spec, cohort, findings, ledger, provenance(request, runner))
    return conclude(request, summary, tables, ledger)
