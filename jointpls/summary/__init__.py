"""What a job reports: its progress, and its summary once it has succeeded."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, Field

from jointpls.request.datasets import Orientation
from jointpls.request.field_types import Added
from jointpls.request.spec import ANY_BLOCKS, JobSpec

Trust = Literal["supported", "partly_supported", "unsupported", "untested"]
# A selection holds if this share of the resamples repeat it, and there are enough to tell.
MOSTLY, FEWEST_BOOTSTRAPS = 0.5, 20
# The tails of the tests are approximations, which nothing has checked farther out.
SMALLEST_SHOWN = 1e-6


class Progress(BaseModel):
    stage: str
    done: int
    total: int


class LeftOut(BaseModel):
    reason: str
    count: int
    ids: list[str] = Field(description="The first 100. `left_out.csv` has them all.")


class BlockPattern(BaseModel):
    blocks: list[str]
    count: int = Field(description="The samples that have these blocks and no other.")


class Usage(BaseModel):
    used: int
    left_out: list[LeftOut]
    blocks: dict[str, int] | None = Added(None, description="The samples that have each block.")
    patterns: list[BlockPattern] | None = Added(None, description="The commonest first.")


class BlockUsage(Usage):
    samples_in: Orientation | None = Field(description="How the matrix was read.")
    constant: int = Field(description="Features among those used whose loadings can only be 0.")
    missing_cells: int
    groups: int | None = Field(description="With a group map: the groups that have a member.")


class Variance(BaseModel):
    """Shares of each block's sum of squares, after centring, covariates and scaling."""

    x_joint: float = Field(description="|T|² / |X|², as OmicsPLS reports it.")
    x_orthogonal: float
    y_joint: float = Field(description="Likewise; in regression mode it is `y_predicted`.")
    y_orthogonal: float
    x_explained: float = Field(description="By regression of X on its own joint scores.")
    y_explained: float = Field(description="By regression of Y on its own joint scores.")
    x_predicted: float = Field(description="By regression of X on Y's joint scores.")
    y_predicted: float = Field(description="By regression of Y on X's joint scores.")


class Component(BaseModel):
    component: str
    correlation: float = Field(description="Of the scores t and u, on the samples fitted.")
    p_value: float | None = Field(description="Of its own test, given the earlier components.")
    up: list[str] = Field(description="The class, or features of Y, that X's up genes rise with.")
    down: list[str] = Field(description="And its down genes.")
    x_listed: int = Field(description="The length of its gene list.")
    y_listed: int | None
    x_signature: int | None = Field(description="The selected genes that the test confirms.")
    y_signature: int | None
    x_selected: int = Field(description="Features with a non-zero loading.")
    y_selected: int
    x_groups_selected: int | None
    y_groups_selected: int | None
    x_stable: int | None = Field(description="Of its groups, or features without a map.")
    y_stable: int | None
    converged: bool
    iterations: int


class Performance(BaseModel):
    """On samples held out from both the tuning and the fit. Covariates take no credit."""

    q2: float = Field(description="The share of Y's sum of squares that X predicts.")
    correlation: float = Field(description="Of the first component's scores, t and u.")
    error_rate: float | None = Field(description="With one class outcome: the share misclassified.")
    baseline_error: float | None = Field(description="Of guessing each study's commonest class.")
    balanced_error: float | None = Field(description="The mean of the classes' error rates.")
    auc: float | None = Field(description="Each class against the rest, averaged.")


class Provenance(BaseModel):
    version: str
    inputs: dict[str, str] = Field(description="The SHA-256 of each upload, by field.")
    seconds: dict[str, float] = Field(description="By stage.")


class Summary(BaseModel):
    """What every job reports."""

    settings: JobSpec = Field(description="The request as resolved. It can be submitted again.")
    samples: Usage
    features: Mapping[str, BlockUsage | None] = Field(description="By the name of the block.")
    provenance: Provenance


class CheckSummary(Summary):
    memory_bytes: int = Field(description="An estimate for the fit, with one worker.")


class FitSummary(Summary):
    verdict: str = Field(description="What was found, and how far it can be trusted.")
    trust: Trust = Field(description="The verdict, for programs.")
    p_value: float | None = Field(description="Of the permutation test.")
    performance: Performance | None
    variance: Variance
    components: list[Component]


def p_in_words(p: float, permutations: int | None = None) -> str:
    """A permutation test cannot go below 1 / (permutations + 1), so that is only a bound."""
    if permutations and p <= 1.000001 / (permutations + 1):
        return f"p ≤ {p:.2g}"
    return f"p ≤ {SMALLEST_SHOWN:g}" if p <= SMALLEST_SHOWN else f"p = {p:.2g}"


def joint_shares(summary: Mapping[str, Any]) -> dict[str, float]:
    """The share of each block that is quoted as joint, from a fit's stored summary."""
    settings, names = summary["settings"], list(summary["features"])
    shares = {name: summary["variance"][f"{name}_explained"] for name in names}
    # In regression the last block's own scores can hold all of it, so the others' are what counts.
    if settings["mode"] == "regression" or (
        settings["outcome"] and settings["method"] in ANY_BLOCKS
    ):
        shares[names[-1]] = summary["variance"][f"{names[-1]}_predicted"]
    return shares
