"""An example for each of the form's questions, and running one."""

import hashlib
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from jointpls.request.datasets import KINDS_BY_ENDING, DatasetSpec
from jointpls.request.places import dataset_places
from jointpls.request.spec import JobSpec
from jointpls_app.schemas.views import MAX_PAGE_SIZE, Paging
from jointpls_app.services import datasets, jobs, readings
from jointpls_app.services.errors import NotFound
from jointpls_app.services.records import View
from jointpls_app.store.backend import Backend
from jointpls_app.web.examples.simulated import (
    ASSAYS,
    genetic_studies,
    methylation_study,
    three_assays,
)


@dataclass(frozen=True)
class Example:
    about: str
    files: Callable[[], dict[str, bytes]]
    request: dict[str, Any]  # with file names in place of ids


METHYLATION = {
    "x": "example_methylation.csv",
    "x_prepare": [{"step": "logit"}],
    "x_groups": "example_cpg_to_gene.csv",
    "samples": "example_people.csv",
}
GENOTYPES = {
    "x": "example_genotypes.csv",
    "x_groups": "example_genes.bed",
    "samples": "example_studies.csv",
    "outcome": "status",
    "study": "study",
}
EXAMPLES = {
    "blocks": Example(
        "methylation and glycans", methylation_study, METHYLATION | {"y": "example_glycans.csv"}
    ),
    "trait": Example(
        "methylation in cases and controls",
        methylation_study,
        METHYLATION | {"outcome": "status", "gene_sets": "example_pathways.gmt"},
    ),
    "several": Example(
        "three assays in cases and controls",
        three_assays,
        {
            "blocks": {name: {"data": f"example_{name}.csv"} for name in ASSAYS},
            "samples": "example_patients.csv",
            "outcome": "status",
        },
    ),
    "studies": Example("risk genes in three cohorts", genetic_studies, GENOTYPES),
    "association": Example(
        "200 SNPs in three cohorts",
        genetic_studies,
        GENOTYPES | {"kind": "association", "covariates": ["age"], "weights": [1, 1]},
    ),
}


def run(backend: Backend, user_id: str, question: str) -> View:
    """Submit the example as the user's own job, uploading those files that they lack."""
    if not (example := EXAMPLES.get(question)):
        raise NotFound("not_found", "There is no such example.")
    recent = datasets.page(backend, user_id, Paging(limit=MAX_PAGE_SIZE))["items"]
    request = deepcopy(example.request) | {"name": f"Example: {example.about}"}
    for place in list(dataset_places(request)):
        filename = place.holder[place.key]
        kind = KINDS_BY_ENDING.get(PurePosixPath(filename).suffix, place.kinds[0])
        spec, content = DatasetSpec(kind=kind, filename=filename), example.files()[filename]
        dataset = _among(recent, spec, content) or readings.store(backend, user_id, spec, [content])
        place.holder[place.key] = dataset["id"]
    return jobs.submit(backend, user_id, JobSpec.model_validate(request), None)


def _among(listed: list[View], spec: DatasetSpec, content: bytes) -> View | None:
    wanted = hashlib.sha256(content).hexdigest(), spec.model_dump()
    usable = (dataset for dataset in listed if dataset["state"] != "failed")
    return next((each for each in usable if (each["sha256"], each["spec"]) == wanted), None)
