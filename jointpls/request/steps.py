"""How a block is prepared before the fit, and how its features are placed in genes."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

DatasetId = Annotated[str, Field(min_length=1, max_length=64)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Counts(_Strict):
    """Read counts as counts per million, as edgeR computes them."""

    step: Literal["counts"]
    unit: Literal["cpm", "rpkm"] = Field("cpm", description="rpkm also divides by length in kb.")
    tmm: bool = Field(True, description="Correct the library sizes for composition.")
    log: bool = Field(True, description="Take log2, with a prior count of 2.")
    lengths: DatasetId | None = Field(
        None, description="For rpkm: a table of feature and length in bases, or regions."
    )

    @model_validator(mode="after")
    def _lengths_go_with_rpkm(self) -> Self:
        if self.unit == "rpkm" and not self.lengths:
            raise ValueError("rpkm divides by each feature's length. Give lengths, or use cpm.")
        if self.unit == "cpm" and self.lengths:
            raise ValueError("cpm uses no lengths. Leave them out, or set unit to rpkm.")
        return self


class MedianQuotient(_Strict):
    """Divide each sample by its median ratio to the median sample."""

    step: Literal["median_quotient"]


class Log(_Strict):
    """log2(value + offset)."""

    step: Literal["log"]
    offset: float = Field(0, ge=0, description="Added first, so that zeros have a logarithm.")


class Logit(_Strict):
    """Proportions as log2(value / (1 - value)): beta values become M-values."""

    step: Literal["logit"]


class Clr(_Strict):
    """Centred log-ratio: natural logarithms, less their mean in each sample."""

    step: Literal["clr"]
    offset: float = Field(0, ge=0, description="Added first, so that zeros have a logarithm.")


class Filter(_Strict):
    """Leave out features. The criteria apply in the order listed here."""

    step: Literal["filter"]
    max_missing: float | None = Field(
        None, ge=0, le=1, description="The largest share of samples without a value."
    )
    min_mean: float | None = Field(None, description="The lowest mean.")
    min_maf: float | None = Field(
        None, ge=0, le=0.5, description="Genotypes from 0 to 2: the lowest minor allele frequency."
    )
    top_variance: float | None = Field(
        None, gt=0, description="Keep the most variable: a share up to 1, or a number above 1."
    )

    @model_validator(mode="after")
    def _criteria_make_sense(self) -> Self:
        if {self.max_missing, self.min_mean, self.min_maf, self.top_variance} == {None}:
            raise ValueError("A filter needs max_missing, min_mean, min_maf or top_variance.")
        if self.top_variance and self.top_variance > 1 and self.top_variance % 1:
            raise ValueError("top_variance is a share up to 1, or a whole number of features.")
        return self


class Prune(_Strict):
    """Leave out features that nearly repeat an earlier one of their group, or a neighbour."""

    step: Literal["prune"]
    r2: float = Field(0.98, gt=0, le=1, description="The squared correlation that is a repeat.")


Step = Annotated[
    Counts | MedianQuotient | Log | Logit | Clr | Filter | Prune, Field(discriminator="step")
]


class Window(_Strict):
    """How near a gene a feature must lie to belong to it."""

    bases: int = Field(0, strict=True, ge=0, le=10**9, description="The reach on either side.")
    around: Literal["gene", "tss"] = Field(
        "gene", description="The whole gene, or its transcription start site."
    )
    positions: DatasetId | None = Field(
        None, description="Regions named as the features. Left out, ids such as chr1:100-200 serve."
    )
