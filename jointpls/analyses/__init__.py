"""From a request to a result. The worker, the command and a notebook all call `run_analysis`."""

from jointpls.analyses.check import run_check
from jointpls.analyses.fit import run_fit
from jointpls.request.analyses import AssociationRequest, PredictRequest, Request
from jointpls.result import Result
from jointpls.runner import Runner


def run_analysis(request: Request, runner: Runner) -> Result:
    """Carry out the `request`, or raise InputError. `runner` decides where its parts run."""
    # Most commands are fits, which start sooner without the other kinds' modules.
    if isinstance(request, PredictRequest):
        from jointpls.analyses.predict import run_prediction

        return run_prediction(request, runner)
    if isinstance(request, AssociationRequest):
        from jointpls.analyses.association import run_association

        return run_association(request, runner)
    return run_check(request, runner) if request.check_only else run_fit(request, runner)
