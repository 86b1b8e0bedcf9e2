"""From a request and its datasets to stored results."""

from collections.abc import Callable, Mapping
from pathlib import Path

from jointpls.analyses.association import run_association
from jointpls.analyses.check import run_check
from jointpls.analyses.conclusion import Outcome
from jointpls.analyses.fit import run_fit
from jointpls.analyses.predict import run_prediction
from jointpls.data.dataset import Input
from jointpls.request.spec import JobSpec
from jointpls.runner import HandOn, Work

__all__ = ["HandOn", "Input", "Work", "run_check", "run_fit", "run_job", "run_prediction"]


def run_job(
    spec: JobSpec, inputs: Mapping[str, Input], work: Work, model_folder: Callable[[str], Path]
) -> Outcome:
    """Write the results, or raise InputError or HandOn. `inputs` are by request field."""
    if spec.model:
        return run_prediction(spec, inputs, model_folder(spec.model), work)
    if spec.kind == "association":
        return run_association(spec, inputs, work)
    return (run_check if spec.check_only else run_fit)(spec, inputs, work)
