"""An upload: how the user describes it, and what reading it found."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

DatasetKind = Literal["matrix", "samples", "groups", "gene_sets", "regions"]
Orientation = Literal["rows", "columns"]
# For a map or another file whose kind is not stated.
KINDS_BY_ENDING: dict[str, DatasetKind] = {
    ".gmt": "gene_sets",
    **dict.fromkeys([".bed", ".bim", ".pvar", ".gtf", ".gff", ".gff3"], "regions"),
}
COMPANION_KINDS: dict[str, DatasetKind] = {"bim": "regions", "fam": "samples"}
# By the ending of PLINK's genotypes, the endings of their companions.
COMPANION_ENDINGS = {".bed": {"bim": "bim", "fam": "fam"}, ".pgen": {"bim": "pvar", "fam": "psam"}}
ALL_VALUES = "all"


class DatasetSpec(BaseModel):
    """The query parameters of an upload."""

    model_config = ConfigDict(extra="forbid")

    kind: DatasetKind = Field(description="What the file holds.")
    filename: str = Field(
        "upload", min_length=1, max_length=255, description="A label for messages; never a path."
    )
    samples_in: Orientation | None = Field(
        None,
        description="Matrices: where the samples are. Left out, the format or the ids settle it.",
    )
    sheet: str | None = Field(
        None,
        max_length=255,
        description="The sheet of a workbook, the layer of an .h5ad file, or a table in an R list.",
    )
    id_column: str | None = Field(
        None, max_length=255, description="The column that holds the ids, if not the first."
    )
    group_column: str | None = Field(
        None, max_length=255, description="Maps and regions: the column that holds the groups."
    )
    values: str | None = Field(
        None,
        max_length=255,
        description="Matrices: the measure to read, the columns FIRST..LAST, or all.",
    )
    feature_column: str | None = Field(
        None,
        max_length=255,
        description="Matrices with a line for each cell: the column that names the features.",
    )
    bim: str | None = Field(
        None,
        pattern="^[0-9a-f]{1,32}$",
        description="A PLINK .bed or .pgen: the id of its .bim or .pvar (regions).",
    )
    fam: str | None = Field(
        None,
        pattern="^[0-9a-f]{1,32}$",
        description="A PLINK .bed or .pgen: the id of its .fam or .psam (samples).",
    )

    def companions(self) -> dict[str, tuple[str, DatasetKind]]:
        """The other datasets that reading this one needs: field -> (id, kind)."""
        named = ((field, getattr(self, field), kind) for field, kind in COMPANION_KINDS.items())
        return {field: (dataset_id, kind) for field, dataset_id, kind in named if dataset_id}

    @model_validator(mode="after")
    def _options_fit_the_kind(self) -> Self:
        for option in ("samples_in", "values", "feature_column"):
            if getattr(self, option) and self.kind != "matrix":
                raise ValueError(f"{option} applies to kind=matrix only. Leave it out.")
        if self.group_column and self.kind in ("matrix", "samples"):
            raise ValueError(f"group_column does not apply to kind={self.kind}. Leave it out.")
        if (self.bim or self.fam) and not (self.bim and self.fam and self.kind == "matrix"):
            raise ValueError("A PLINK .bed is uploaded with kind=matrix and both bim and fam.")
        if self.bim and self.samples_in:
            raise ValueError("A PLINK .bed says where its samples are. Leave out samples_in.")
        return self
