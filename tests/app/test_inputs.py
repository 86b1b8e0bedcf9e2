"""The datasets and models that uploads and jobs name."""

import pytest

from jointpls.request.datasets import DatasetSpec
from jointpls.request.spec import JobSpec
from jointpls_app.services import datasets, jobs, tokens
from jointpls_app.services.errors import Conflict, Invalid, NotFound
from jointpls_app.store.queue import lifecycle


def upload(backend, user, kind, **options):
    return datasets.Upload(backend, user, DatasetSpec(kind=kind, **options)).commit()["id"]


@pytest.fixture
def companions(backend, user):
    return {"bim": upload(backend, user, "regions"), "fam": upload(backend, user, "samples")}


def test_companions_must_be_ones_own_and_of_the_right_kinds(backend, user, companions):
    stranger = tokens.authenticate(backend, tokens.create(backend, "grace"))
    with pytest.raises(NotFound, match="bim: You have no dataset"):
        datasets.Upload(backend, stranger, DatasetSpec(kind="matrix", **companions))
    twice = DatasetSpec(kind="matrix", bim=companions["bim"], fam=companions["bim"])
    with pytest.raises(Invalid, match="fam needs a dataset of kind samples"):
        datasets.Upload(backend, user, twice)


def test_a_companion_deleted_during_the_upload_refuses_it(backend, user, companions):
    bed = datasets.Upload(backend, user, DatasetSpec(kind="matrix", **companions))
    datasets.delete(backend, user, companions["fam"])
    with pytest.raises(NotFound, match="fam: "):
        bed.commit()


def test_companions_stay_until_the_bed_has_been_read(backend, user, companions):
    bed = upload(backend, user, "matrix", filename="cohort.bed", **companions)
    for companion in companions.values():
        with pytest.raises(Conflict, match=r'needed to read "cohort\.bed"'):
            datasets.delete(backend, user, companion)
    with backend.change(user) as change:
        lifecycle.end_dataset(change, bed, "ready", {})
    for companion in companions.values():
        datasets.delete(backend, user, companion)


def test_an_association_is_no_model(backend, user, companions):
    x = upload(backend, user, "matrix")
    spec = JobSpec(kind="association", x=x, samples=companions["fam"], outcome="case", study="s")
    association = jobs.submit(backend, user, spec, None)
    with pytest.raises(Invalid, match="fitted one"):
        jobs.submit(backend, user, JobSpec(kind="predict", model=association["id"], x=x), None)
