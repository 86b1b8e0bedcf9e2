"""What an association job reports once it has succeeded."""

from typing import Literal

from pydantic import BaseModel, Field

from jointpls.summary import Summary, Trust


class Trait(BaseModel):
    column: str
    model: Literal["logistic", "linear"]
    case: str | None = Field(
        description="The class whose log odds beta is. Null for a measurement."
    )
    control: str | None


class Study(BaseModel):
    name: str = Field(description='"all" where the request names no study.')
    n: int
    cases: int | None
    controls: int | None
    tested: int = Field(description="Features that vary in this study.")
    significant: int = Field(description="Features with q of at most 0.05 in this study alone.")
    separated: int = Field(description="Features whose logistic fit had to be penalised.")
    inflation: float | None = Field(description="Genomic control's lambda in this study.")


class SignificantFeatures(BaseModel):
    fixed: int
    one_sided: int
    two_sided: int


class SignificantGroups(BaseModel):
    burden: int = Field(description="The same under both models.")
    skat_hom: int
    skat_het: int
    skato_hom: int
    skato_het: int


class Significant(BaseModel):
    """How many have a q-value of at most `level`, by test."""

    level: float
    features: SignificantFeatures
    groups: SignificantGroups | None = Field(description="Null without a map.")


class AssociationSummary(Summary):
    verdict: str = Field(description="One sentence on what was found and whether to trust it.")
    trust: Trust = Field(description="The verdict, for programs.")
    trait: Trait
    studies: list[Study]
    significant: Significant
    separated: int = Field(description="Fits, over all studies, that had to be penalised.")
    inflation: float | None = Field(
        description="Genomic control's lambda of the fixed-effect test. Near 1 is as it should be."
    )
