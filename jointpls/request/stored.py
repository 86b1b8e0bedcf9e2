"""Requests as they were stored, in today's terms.

A change that would refuse or misread a stored request needs a step here. A step returns a new
mapping, since the stored one is still served.
"""

from typing import Any

from jointpls.io.versions import Format
from jointpls.request.datasets import DatasetSpec
from jointpls.request.spec import JobSpec

JOB_FORMAT: Format[dict[str, Any]] = Format()
DATASET_FORMAT: Format[dict[str, Any]] = Format()


def job_spec(stored: dict[str, Any], version: int) -> JobSpec:
    return JobSpec.model_validate(JOB_FORMAT.upgraded(stored, version))


def dataset_spec(stored: dict[str, Any], version: int) -> DatasetSpec:
    return DatasetSpec.model_validate(DATASET_FORMAT.upgraded(stored, version))
