"""What a fit reports when its blocks have names of their own, or are more than two."""

from pydantic import BaseModel, ConfigDict, Field

from jointpls.request.field_types import Added
from jointpls.summary import Performance, Summary, Trust


class BlocksComponent(BaseModel):
    """It also has each `x_` field of a `Component`, for every block and under that one's name."""

    model_config = ConfigDict(extra="allow")

    component: str
    correlation: float = Field(description="Of each block's score with the other side's, averaged.")
    p_value: float | None = Field(description="Of its own test, given the earlier components.")
    blocks: list[str] | None = Added(None, description="Of three or more: those that share it.")
    up: list[str]
    down: list[str]
    converged: bool
    iterations: int


class BlocksPerformance(Performance):
    """Of all blocks together."""

    blocks: dict[str, Performance] | None = Added(
        None, description="Of three or more: each alone, on the samples that have it."
    )


class BlocksSummary(Summary):
    verdict: str = Field(description="What was found, and how far it can be trusted.")
    trust: Trust = Field(description="The verdict, for programs.")
    p_value: float | None = Field(description="Of the permutation test.")
    performance: BlocksPerformance | None
    variance: dict[str, float] = Field(description="As in `Variance`, under the blocks' names.")
    components: list[BlocksComponent]
