"""A request as an analysis sees it: of one kind, over named blocks, and holding its datasets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from jointpls.request.field_types import Keep
from jointpls.request.places import BLOCK_FIELDS
from jointpls.request.spec import BlockSpec, CrossValidation, JobSpec, Method, Repair, shrinks
from jointpls.request.steps import Counts, Step, Window

if TYPE_CHECKING:
    from jointpls.data.dataset import Dataset
    from jointpls.io.models import FittedModel


@dataclass(frozen=True)
class BlockRequest:
    """One measured block, with all that the request says of it."""

    name: str
    data: "Dataset"
    groups: Sequence["Dataset"]  # innermost first
    genes: "Dataset | None"
    window: Window | None
    positions: "Dataset | None"
    keeps_ungrouped: bool
    steps: Sequence[Step]
    lengths: Mapping[str, "Dataset"]  # by the id that a step gives
    orthogonal: int | None
    keep: Keep | None
    keep_outer: Sequence[Keep]  # empty if they are left open
    spelled: Mapping[str, str]  # each option's field, as the request has it

    @property
    def shrinks(self) -> bool:
        return any(map(shrinks, [self.keep, *self.keep_outer]))


@dataclass(frozen=True)
class BaseRequest:
    spec: JobSpec  # the flat form, which a summary repeats
    datasets: Mapping[str, "Dataset"]  # by their places in that
    blocks: Mapping[str, BlockRequest]
    samples: "Dataset | None"

    # The flat fields that it takes beside those that it has itself.
    ALSO_TAKES: ClassVar[Sequence[str]] = ("kind", "name", "x")

    @classmethod
    def flat_fields(cls) -> set[str]:
        return {field.name for field in fields(cls)} - {"blocks"} | set(cls.ALSO_TAKES)


@dataclass(frozen=True)
class PredictRequest(BaseRequest):
    model: "FittedModel"

    ALSO_TAKES = (*BaseRequest.ALSO_TAKES, "y", "blocks")


@dataclass(frozen=True)
class DesignedRequest(BaseRequest):
    """One that gives roles to the sheet's columns."""

    outcome: Sequence[str]
    study: str | None
    covariates: Sequence[str]
    check_only: bool

    @property
    def is_multiblock(self) -> bool:
        """With three sides or more, a sample may lack a block."""
        return self.spec.sides > 2

    @property
    def outcome_name(self) -> str:
        """That of the outcome's block, in files and summaries."""
        return "outcome" if self.spec.blocks or self.is_multiblock else "y"


@dataclass(frozen=True)
class AssociationRequest(DesignedRequest):
    weights: Sequence[float]

    ALSO_TAKES = (*BaseRequest.ALSO_TAKES, "x_groups", "x_window", "x_prepare")


@dataclass(frozen=True)
class FitRequest(DesignedRequest):
    subject: str | None
    gene_sets: "Dataset | None"
    set_sizes: Sequence[int]
    fdr: float
    lists: Literal["tested", "selected"]
    missing: Literal["mean", "low_rank"]
    scale: bool
    repair: Repair
    method: Method
    mode: Literal["regression", "canonical"] | None
    components: int | None
    alpha: float | None
    link: float | None
    start: Literal["dense", "sparse"] | None
    cv: CrossValidation | Literal[False]
    bootstraps: int
    permutations: int
    seed: int


Request = FitRequest | PredictRequest | AssociationRequest
KINDS: dict[str, type[Request]] = {
    "fit": FitRequest,
    "predict": PredictRequest,
    "association": AssociationRequest,
}


def read_request(
    spec: JobSpec, datasets: Mapping[str, "Dataset"], model: "FittedModel | None" = None
) -> Request:
    """From the flat form, with `datasets` by the keys of `spec.datasets()`."""
    given: dict[str, Any] = dict(spec) | {
        "spec": spec,
        "datasets": datasets,
        "blocks": {
            name: _block(name, own, spec, datasets) for name, own in spec.named_blocks.items()
        },
        "samples": datasets.get("samples"),
        "gene_sets": datasets.get("gene_sets"),
        "model": model,
        "outcome": spec.outcomes,
        "method": spec.chosen_method,
        "lists": spec.chosen_lists,
        "repair": spec.chosen_repair,
    }
    kind = KINDS[spec.kind]
    return kind(**{field.name: given[field.name] for field in fields(kind)})


def _block(
    name: str, block: BlockSpec, spec: JobSpec, datasets: Mapping[str, "Dataset"]
) -> BlockRequest:
    return BlockRequest(
        name,
        datasets[name],
        groups=[
            each for place, each in datasets.items() if place.partition(".")[0] == f"{name}_groups"
        ],
        genes=datasets.get(f"{name}_genes"),
        window=block.window,
        positions=datasets.get(f"{name}_window.positions"),
        # A feature in no group is still tested on its own.
        keeps_ungrouped=spec.ungrouped == "keep" or spec.kind == "association",
        steps=block.prepare,
        lengths={
            step.lengths: datasets[f"{name}_prepare.{number}.lengths"]
            for number, step in enumerate(block.prepare)
            if isinstance(step, Counts) and step.lengths
        },
        orthogonal=block.orthogonal,
        keep=block.keep,
        keep_outer=block.keep_outer or [],
        spelled={option: spec.spelled(name, option) for option in BLOCK_FIELDS},
    )
