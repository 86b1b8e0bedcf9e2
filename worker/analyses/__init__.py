"""From a request and its datasets to stored results."""

from worker.analyses.fit_job import Outcome, run_job
from worker.analyses.inputs import Input

__all__ = ["Input", "Outcome", "run_job"]
