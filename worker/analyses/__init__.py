"""From a request and its datasets to stored results."""

from worker.analyses.check_job import run_check
from worker.analyses.fit_job import run_fit
from worker.analyses.inputs import Input
from worker.analyses.predict_job import run_prediction
from worker.analyses.work import HandOn, Work

__all__ = ["HandOn", "Input", "Work", "run_check", "run_fit", "run_prediction"]
