"""Checking the datasets that a job or an upload names."""

from collections.abc import Mapping, Sequence

from sqlalchemy import Connection

from jointpls.notices import quoted
from jointpls.request.datasets import DatasetKind
from jointpls.request.places import BLOCK_FIELDS
from jointpls.request.spec import JobSpec
from jointpls.request.stored import dataset_spec
from jointpls_app.schemas.views import FieldError
from jointpls_app.services import records
from jointpls_app.services.errors import Invalid, NotFound
from jointpls_app.store.database.tables import datasets


def spelled(spec: JobSpec, place: str) -> str:
    """A dataset's place as the request has it: rna_groups.1 is blocks.rna.groups.1."""
    fields = {
        field.format(name): spec.spelled(name, option)
        for name in spec.blocks or ()
        for option, field in BLOCK_FIELDS.items()
        if not option.startswith("keep")
    }
    head, dot, rest = place.partition(".")
    return f"{fields.get(head, head)}{dot}{rest}"


def check(
    connection: Connection, user_id: str, named: Mapping[str, tuple[str, Sequence[DatasetKind]]]
) -> None:
    """Refuse unless each field's dataset is the user's own, and of one of the field's kinds."""
    for field, (dataset_id, kinds) in named.items():
        try:
            row = records.owned(connection, datasets, user_id, dataset_id)
        except NotFound as missing:
            advice = "Upload the file to /datasets and give the id that comes back."
            raise NotFound(missing.code, f"{field}: {missing.detail} {advice}") from None
        found = dataset_spec(row["spec"], row["spec_version"])
        if found.kind not in kinds:
            kind = " or ".join(kinds)
            detail = (
                f"{field} needs a dataset of kind {kind}, but {quoted(found.filename)} was "
                f"uploaded with kind={found.kind}. Name another, or upload it with kind={kind}."
            )
            raise Invalid("wrong_dataset_kind", detail, [FieldError(field=field, message=detail)])
