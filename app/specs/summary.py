"""What a job reports: its progress, and its summary once it has succeeded."""

from pydantic import BaseModel, Field

from app.specs.datasets import Orientation
from app.specs.jobs import JobSpec


class Progress(BaseModel):
    stage: str
    done: int
    total: int


class LeftOut(BaseModel):
    reason: str
    count: int
    ids: list[str] = Field(description="The first 100. `left_out.csv` has them all.")


class Usage(BaseModel):
    used: int
    left_out: list[LeftOut]


class BlockUsage(Usage):
    samples_in: Orientation | None = Field(description="How the matrix was read.")
    constant: int = Field(description="Features among those used whose loadings can only be 0.")
    missing_cells: int
    groups: int | None = Field(description="With a group map: the groups that have a member.")


class Features(BaseModel):
    x: BlockUsage
    y: BlockUsage


class Variance(BaseModel):
    """Shares of each block's sum of squares, after centring, covariates and scaling."""

    x_joint: float = Field(description="|T|² / |X|², as OmicsPLS reports it.")
    x_orthogonal: float
    y_joint: float
    y_orthogonal: float
    x_explained: float = Field(description="By regression of X on its own joint scores.")
    y_explained: float = Field(description="By regression of Y on its own joint scores.")
    x_predicted: float = Field(description="By regression of X on Y's joint scores.")
    y_predicted: float = Field(description="By regression of Y on X's joint scores.")


class Component(BaseModel):
    component: str
    correlation: float = Field(description="Of the scores t and u, on the samples fitted.")
    x_selected: int = Field(description="Features with a non-zero loading.")
    y_selected: int
    x_groups_selected: int | None
    y_groups_selected: int | None
    converged: bool
    iterations: int


class Provenance(BaseModel):
    version: str
    inputs: dict[str, str] = Field(description="The SHA-256 of each upload, by field.")
    seconds: dict[str, float] = Field(description="By stage.")


class Summary(BaseModel):
    settings: JobSpec = Field(description="The request as resolved. It can be submitted again.")
    samples: Usage
    features: Features
    variance: Variance
    components: list[Component]
    provenance: Provenance
