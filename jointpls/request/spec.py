"""The request for an analysis."""

import math
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from jointpls.request.datasets import DatasetKind
from jointpls.request.field_types import (
    Added,
    Alpha,
    BetaParameters,
    BlockName,
    Candidates,
    Column,
    Columns,
    Count,
    GroupMaps,
    Keep,
    Kept,
    Link,
    OutcomeColumns,
    OuterKeeps,
    Positive,
    SetSizes,
    Steps,
)
from jointpls.request.places import BLOCK_FIELDS, BLOCKS, dataset_places, flat_options
from jointpls.request.steps import DatasetId, Window

MAX_GRID = 2500
MAX_BLOCKS = 16
FOLDS, MAX_OUTER_FOLDS = 5, 10
TUNED = (
    *("components", "x_orthogonal", "y_orthogonal"),
    *("keep_x", "keep_y", "keep_x_outer", "keep_y_outer", "alpha"),
)

Method = Literal[
    "pls",
    "spls",
    "gpls",
    "sgpls",
    "joint_sgpls",
    "o2pls",
    "so2pls",
    "go2pls",
    "block_spls",
    "block_o2pls",
]
Repair = Literal["all", "copies", "none"]
O2PLS_FAMILY = frozenset({"o2pls", "so2pls", "go2pls", "block_o2pls"})
ANY_BLOCKS = frozenset({"block_spls", "block_o2pls"})
DENSE = frozenset({"pls", "o2pls"})
NEEDS_GROUPS = frozenset({"gpls", "sgpls", "go2pls"})
TAKES_GROUPS = NEEDS_GROUPS | ANY_BLOCKS | {"joint_sgpls"}
TAKES_ALPHA = ANY_BLOCKS | frozenset({"sgpls", "joint_sgpls", "go2pls"})


class BlockSpec(BaseModel):
    """One matrix, with all that is said of it."""

    model_config = ConfigDict(extra="forbid")

    data: DatasetId = Field(description="The matrix.")
    groups: GroupMaps | None = Field(
        None, description="A map, gene sets or regions; or levels of them, innermost first."
    )
    genes: DatasetId | None = Field(
        None, description="The genes that its features stand for: a map or regions."
    )
    window: Window | None = Field(None, description="With regions: how its features meet them.")
    prepare: Steps = Field([], description="Steps that normalise and filter it, in order.")
    orthogonal: Count | None = Field(None, description="O2PLS family: components of it alone.")
    keep: Keep | None = Field(
        None, description='Groups kept (features, without a map): a number, a list, or "all".'
    )
    keep_outer: OuterKeeps | None = Field(
        None, description="For each outer level of groups, such as pathways: the groups kept."
    )

    @property
    def levels(self) -> list[str]:
        """Its group maps, innermost first."""
        return [self.groups] if isinstance(self.groups, str) else self.groups or []


class CrossValidation(BaseModel):
    """How the settings that the request leaves out are tuned."""

    model_config = ConfigDict(extra="forbid")

    folds: int | None = Field(
        None, ge=2, le=1000, description="Left out: 5, or in a small study one for each subject."
    )
    repeats: int | None = Field(
        None, ge=1, le=100, description="Left out: 3 for a small study's folds, else 1."
    )
    rule: Literal["one_se", "best", "stability"] | None = Field(
        None, description="Chooses the sparsity. Left out: one_se with y, best with an outcome."
    )
    performance: bool = Field(
        True, description="Measure held-out performance, by repeating the tuning in every fold."
    )
    components: Candidates[Positive] | None = Field(None, description="Candidates.")
    x_orthogonal: Candidates[Count] | None = Field(None, description="Candidates.")
    y_orthogonal: Candidates[Count] | None = Field(None, description="Candidates.")
    keep_x: Candidates[Kept] | None = Field(None, description="Candidates, for every component.")
    keep_y: Candidates[Kept] | None = Field(None, description="Candidates, for every component.")
    keep_x_outer: Candidates[Kept] | None = Field(None, description="Candidates, for every level.")
    keep_y_outer: Candidates[Kept] | None = Field(None, description="Candidates, for every level.")
    alpha: Candidates[Alpha] | None = Field(None, description="Candidates.")
    link: Candidates[Link] | None = Added(None, description="Candidates.")
    keep: dict[BlockName, Candidates[Kept]] | None = Added(
        None, description="With blocks: candidates for each, by its name."
    )
    keep_outer: dict[BlockName, Candidates[Kept]] | None = Added(None, description="The same.")
    orthogonal: dict[BlockName, Candidates[Count]] | None = Added(None, description="The same.")

    @model_validator(mode="after")
    def _grid_is_within_the_limit(self) -> Self:
        for grid in (TUNED[:3], TUNED[3:]):
            size = math.prod(len(getattr(self, field) or [None]) for field in grid)
            if size > MAX_GRID:
                raise ValueError(
                    f"{', '.join(grid)} make {size:,} combinations; the limit is {MAX_GRID:,}. "
                    "List fewer, or leave them out."
                )
        return self


def _object_or_switch(value: object, _: ValidatorFunctionWrapHandler) -> object:
    """Errors name the object's own fields, not the members of a union."""
    if value is False:
        return False
    if not isinstance(value, dict | CrossValidation | bool | None):
        raise ValueError('must be an object such as {"folds": 5}, or false.')
    return CrossValidation.model_validate({} if value is True or value is None else value)


class JobSpec(BaseModel):
    """An analysis. What is left out is tuned or defaulted, and reported in `summary.settings`."""

    model_config = ConfigDict(extra="forbid")

    kind: Literal["fit", "predict", "association"] = Field("fit", description="What to do.")
    name: str | None = Field(None, max_length=200, description="A label.")
    model: DatasetId | None = Field(
        None, description="To predict: the id of a fit job, or for the command its folder."
    )
    x: DatasetId | None = Field(None, description="The first matrix.")
    y: DatasetId | None = Field(None, description="The second matrix.")
    blocks: dict[BlockName, BlockSpec] | None = Added(
        None,
        min_length=1,
        max_length=MAX_BLOCKS,
        description="In place of x and y: any matrices, by name.",
    )
    samples: DatasetId | None = Field(None, description="A sample sheet.")
    outcome: OutcomeColumns | None = Field(
        None, description="Columns of the sheet. Text or two values are classes."
    )
    study: Column | None = Field(None, description="The sheet's column that names the study.")
    subject: Column | None = Field(
        None, description="The sheet's column that repeated or related samples share."
    )
    covariates: Columns = Field([], description="The sheet's columns to regress out.")
    x_groups: GroupMaps | None = Field(
        None,
        description="x's groups: a map, gene sets or regions; or levels of them, innermost first.",
    )
    y_groups: GroupMaps | None = Field(None, description="The same for y.")
    x_window: Window | None = Field(None, description="With regions: how x's features meet them.")
    y_window: Window | None = Field(None, description="The same for y.")
    ungrouped: Literal["drop", "keep"] = Field(
        "drop", description="Features in no group: leave out, or keep as groups of one."
    )
    x_genes: DatasetId | None = Field(
        None, description="The genes that x's features stand for: a map or regions."
    )
    y_genes: DatasetId | None = Field(None, description="The same for y.")
    gene_sets: DatasetId | None = Field(None, description="Test the gene lists against this GMT.")
    set_sizes: SetSizes = Field(
        [5, 500], description="The least and most background genes of a set that is tested."
    )
    fdr: float = Field(0.05, gt=0, lt=1, description="The gene lists' false discovery rate.")
    lists: Literal["tested", "selected"] | None = Field(
        None,
        description="The genes that pass the test, or the model's selection. Left out: tested, "
        "unless a number to keep is given.",
    )
    x_prepare: Steps = Field([], description="Steps that normalise and filter x, in order.")
    y_prepare: Steps = Field([], description="The same for y.")
    missing: Literal["mean", "low_rank"] = Field("mean", description="What fills a missing cell.")
    scale: bool = Field(True, description="Divide each feature by its standard deviation.")
    repair: Repair | None = Field(
        None,
        description="Which accidents in the data are mended. Left out: all; but with every setting "
        "given only copies, which leaves the fit as it is.",
    )
    method: Method | None = Field(None, description="Left out, it follows from the inputs.")
    mode: Literal["regression", "canonical"] | None = Field(
        None, description="PLS family: deflate y on x's scores (regression) or on its own."
    )
    components: Positive | None = Field(None, description="Joint components.")
    x_orthogonal: Count | None = Field(None, description="O2PLS family: components of x alone.")
    y_orthogonal: Count | None = Field(None, description="O2PLS family: components of y alone.")
    keep_x: Keep | None = Field(
        None, description='Groups of x kept (features, without a map): a number, a list, or "all".'
    )
    keep_y: Keep | None = Field(None, description="The same for y. An outcome is never shrunk.")
    keep_x_outer: OuterKeeps | None = Field(
        None, description="For each outer level of x_groups, such as pathways: the groups kept."
    )
    keep_y_outer: OuterKeeps | None = Field(None, description="The same for y.")
    alpha: Alpha | None = Field(None, description="Sparsity inside groups.")
    link: Link | None = Added(
        None,
        description="With several blocks and an outcome: how much two blocks' covariance counts.",
    )
    start: Literal["dense", "sparse"] | None = Field(
        None,
        description="Where components start. Left out: sparse if anything is tuned, else dense.",
    )
    cv: Annotated[CrossValidation | Literal[False], WrapValidator(_object_or_switch)] = Field(
        CrossValidation(), description="Cross-validation; false when nothing is left to tune."
    )
    bootstraps: int = Field(100, ge=0, le=100_000, description="Resamples; 0 for none.")
    permutations: int = Field(199, ge=0, le=1_000_000, description="For the test; 0 for none.")
    weights: BetaParameters = Field(
        [1, 25], description="Association: a SNP's weight is this Beta density at its MAF."
    )
    seed: int = Field(0, ge=0, lt=2**63, description="Fixes every random draw.")
    check_only: bool = Field(False, description="Pair, map and prepare, but fit nothing.")

    def datasets(self) -> dict[str, tuple[str, tuple[DatasetKind, ...]]]:
        """The datasets that the job reads: place -> (id, the kinds it may be)."""
        places = dataset_places(self.model_dump())
        return {place.path: (place.holder[place.key], place.kinds) for place in places}

    @property
    def named_blocks(self) -> dict[str, BlockSpec]:
        """`blocks`, or the flat fields of x and y in that form."""
        flat = {name: flat_options(vars(self), name) for name in BLOCKS if getattr(self, name)}
        return self.blocks or {name: BlockSpec.model_construct(**own) for name, own in flat.items()}

    def spelled(self, block: str, option: str) -> str:
        """The field that holds one of a block's options."""
        return f"blocks.{block}.{option}" if self.blocks else BLOCK_FIELDS[option].format(block)

    @property
    def sides(self) -> int:
        """The blocks that are related to each other, an outcome among them."""
        return len(self.named_blocks) + bool(self.outcome)

    @property
    def keeps(self) -> list[Keep | None]:
        """What the request fixes for each level of each block."""
        blocks = self.named_blocks.values()
        return [keep for block in blocks for keep in (block.keep, *(block.keep_outer or []))]

    @property
    def is_grouped(self) -> bool:
        return any(block.groups for block in self.named_blocks.values())

    @property
    def outcomes(self) -> list[str]:
        return [self.outcome] if isinstance(self.outcome, str) else self.outcome or []

    @property
    def chosen_method(self) -> Method:
        if self.method:
            return self.method
        if self.sides > 2:
            return "block_spls" if self.outcome else "block_o2pls"
        if len(self.named_blocks) == 2:
            return "go2pls" if self.is_grouped else "so2pls"
        if self.study:
            return "joint_sgpls"
        return "sgpls" if self.is_grouped else "spls"

    @property
    def chosen_lists(self) -> Literal["tested", "selected"]:
        return self.lists or ("selected" if any(map(shrinks, self.keeps)) else "tested")

    @property
    def chosen_repair(self) -> Repair:
        return self.repair or ("all" if self.tunable and self.sides > 1 else "copies")

    @property
    def tunable(self) -> list[str]:
        """The fields that its method has, and that the request leaves open."""
        method, blocks = self.chosen_method, self.named_blocks

        def of_blocks(option: str, applies: Callable[[BlockSpec], bool]) -> list[str]:
            left = (name for name, own in blocks.items() if getattr(own, option) is None)
            return [self.spelled(name, option) for name in left if applies(blocks[name])]

        tunes_alpha = method in ("sgpls", "joint_sgpls") or (
            method in TAKES_ALPHA and self.listed("alpha")
        )
        counted = self.components or any(isinstance(keep, list) for keep in self.keeps)
        return [
            *["components"] * (not counted),
            *of_blocks("orthogonal", lambda _: method in O2PLS_FAMILY),
            *of_blocks("keep", lambda _: method not in DENSE),
            *of_blocks("keep_outer", lambda own: len(own.levels) > 1),
            *["alpha"] * bool(tunes_alpha and self.is_grouped and self.alpha is None),
            # Where nothing may be tuned, it has a default.
            *["link"] * bool(self.outcome and self.sides > 2 and self.link is None and self.cv),
        ]

    @property
    def candidates(self) -> dict[str, list[Any]]:
        """Those that `cv` lists, by the field that they are for."""
        given = vars(self.cv) if self.cv else {}
        found = {field: given[field] for field in (*TUNED, "link") if given.get(field)}
        for option in ("orthogonal", "keep", "keep_outer"):
            found |= {
                f"blocks.{name}.{option}": own for name, own in (given.get(option) or {}).items()
            }
        return found

    def listed(self, field: str) -> list[Any] | None:
        return self.candidates.get(field)

    @model_validator(mode="after")
    def _fields_fit_together(self) -> Self:
        from jointpls.request.combinations import first_fault

        if fault := first_fault(self):
            raise ValueError(fault)
        return self


def outer_folds(folds: int) -> int:
    """Those that measure performance. Each repeats the tuning, so many would be costly."""
    return folds if folds <= MAX_OUTER_FOLDS else FOLDS


def shrinks(keep: Keep | None) -> bool:
    return any(isinstance(kept, int) for kept in (keep if isinstance(keep, list) else [keep]))
