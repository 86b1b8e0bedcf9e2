"""The request for an analysis."""

from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from app.specs.datasets import DatasetKind

MAX_COMPONENTS = 50

Method = Literal["pls", "spls", "gpls", "sgpls", "joint_sgpls", "o2pls", "so2pls", "go2pls"]
O2PLS_FAMILY = frozenset({"o2pls", "so2pls", "go2pls"})
DENSE = frozenset({"pls", "o2pls"})
NEEDS_GROUPS = frozenset({"gpls", "sgpls", "go2pls"})
TAKES_GROUPS = NEEDS_GROUPS | {"joint_sgpls"}
TAKES_ALPHA = frozenset({"sgpls", "joint_sgpls", "go2pls"})


def _expecting(form: str) -> WrapValidator:
    """One plain message for a union, in place of one for each of its members."""

    def validate(value: object, handler: ValidatorFunctionWrapHandler) -> object:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(f"must be {form}.") from None

    return WrapValidator(validate)


DatasetId = Annotated[str, Field(min_length=1, max_length=64)]
Column = Annotated[str, Field(min_length=1, max_length=255)]
Columns = Annotated[list[Column], Field(max_length=1000)]
Count = Annotated[int, Field(strict=True, ge=0, le=MAX_COMPONENTS)]
Kept = Annotated[int, Field(strict=True, ge=1, le=10**9)] | Literal["all"]
Keep = Annotated[
    Kept | Annotated[list[Kept], Field(min_length=1, max_length=MAX_COMPONENTS)],
    _expecting('a whole number from 1, "all", or a list with one of these per component'),
]
Outcome = Annotated[
    Column | Annotated[Columns, Field(min_length=1)],
    _expecting("a column of the sample sheet, or a list of columns"),
]


class JobSpec(BaseModel):
    """An analysis. What is left out is defaulted, and reported in `summary.settings`."""

    model_config = ConfigDict(extra="forbid")

    kind: Literal["fit"] = Field("fit", description="What to do.")
    name: str | None = Field(None, max_length=200, description="A label.")
    x: DatasetId = Field(description="The first matrix.")
    y: DatasetId | None = Field(None, description="The second matrix.")
    samples: DatasetId | None = Field(None, description="A sample sheet.")
    outcome: Outcome | None = Field(
        None, description="In place of y: columns of the sheet. Text or two values are classes."
    )
    study: Column | None = Field(None, description="The sheet's column that names the study.")
    covariates: Columns = Field([], description="The sheet's columns to regress out.")
    x_groups: DatasetId | None = Field(None, description="A map from x's features to groups.")
    y_groups: DatasetId | None = Field(None, description="A map from y's features to groups.")
    ungrouped: Literal["drop", "keep"] = Field(
        "drop", description="Features in no group: leave out, or keep as groups of one."
    )
    x_genes: DatasetId | None = Field(
        None, description="A map from x's features to genes, for the gene lists."
    )
    y_genes: DatasetId | None = Field(
        None, description="A map from y's features to genes, for the gene lists."
    )
    missing: Literal["mean"] = Field("mean", description="What fills a missing cell.")
    scale: bool = Field(True, description="Divide each feature by its standard deviation.")
    method: Method | None = Field(None, description="Left out, it follows from the inputs.")
    mode: Literal["regression", "canonical"] | None = Field(
        None, description="PLS family: deflate y on x's scores (regression) or on its own."
    )
    components: Annotated[Count, Field(ge=1)] | None = Field(None, description="Joint components.")
    x_orthogonal: Count | None = Field(None, description="O2PLS family: components of x alone.")
    y_orthogonal: Count | None = Field(None, description="O2PLS family: components of y alone.")
    keep_x: Keep | None = Field(
        None, description='Groups of x kept (features, without a map): a number, a list, or "all".'
    )
    keep_y: Keep | None = Field(None, description="The same for y. An outcome is never shrunk.")
    alpha: float | None = Field(None, ge=0, lt=1, description="Sparsity inside groups.")
    cv: Literal[False] = Field(False, description="Cross-validation. This version has none.")
    bootstraps: Literal[0] = Field(0, description="Bootstrap resamples. This version has none.")
    permutations: Literal[0] = Field(0, description="Permutations. This version has none.")
    seed: int = Field(0, ge=0, lt=2**63, description="Fixes every random draw.")

    def datasets(self) -> dict[str, tuple[str, DatasetKind]]:
        """The datasets that the job reads: field -> (id, the kind it must be)."""
        named = {field: (getattr(self, field), kind) for field, kind in DATASET_FIELDS.items()}
        return {field: entry for field, entry in named.items() if entry[0] is not None}

    @property
    def outcomes(self) -> list[str]:
        return [self.outcome] if isinstance(self.outcome, str) else self.outcome or []

    @property
    def chosen_method(self) -> Method:
        if self.method:
            return self.method
        if self.y:
            return "go2pls" if self.x_groups or self.y_groups else "so2pls"
        if self.study:
            return "joint_sgpls"
        return "sgpls" if self.x_groups else "spls"

    @model_validator(mode="after")
    def _inputs_fit_together(self) -> Self:
        if bool(self.y) == bool(self.outcome):
            raise ValueError("Give either y (a second matrix) or outcome (a column of samples).")
        columns = [*self.outcomes, *self.covariates, *filter(None, [self.study])]
        if columns and not self.samples:
            raise ValueError("outcome, study and covariates name columns of a sheet. Give samples.")
        if repeated := [column for column in columns if columns.count(column) > 1]:
            raise ValueError(
                f'Column "{repeated[0]}" is named twice among outcome, study and covariates. '
                "Give it one role."
            )
        if self.outcome and (self.y_groups or self.y_genes or _shrinks(self.keep_y)):
            raise ValueError("An outcome is never shrunk. Leave out keep_y, y_groups and y_genes.")
        return self

    @model_validator(mode="after")
    def _settings_fit_the_method(self) -> Self:
        method, grouped = self.chosen_method, bool(self.x_groups or self.y_groups)
        if method in O2PLS_FAMILY and self.mode:
            raise ValueError(f"mode belongs to the PLS family, not to {method}. Leave it out.")
        if method not in O2PLS_FAMILY and (self.x_orthogonal or self.y_orthogonal):
            raise ValueError(f"{method} has no orthogonal components. Use o2pls, so2pls or go2pls.")
        if method in DENSE and (_shrinks(self.keep_x) or _shrinks(self.keep_y)):
            raise ValueError(
                f"{method} keeps every feature. Leave out keep_x and keep_y, or use a sparse "
                "method such as spls or so2pls."
            )
        if method in NEEDS_GROUPS and not grouped:
            raise ValueError(f"{method} selects groups. Give x_groups or y_groups.")
        if method not in TAKES_GROUPS and grouped:
            raise ValueError(
                f"{method} does not select groups. Use gpls, sgpls or go2pls; or, to name the "
                "features' genes in the gene lists, give the map as x_genes or y_genes."
            )
        if method == "joint_sgpls" and not self.study:
            raise ValueError("joint_sgpls compares studies. Give study, a column of samples.")
        if self.alpha and not (method in TAKES_ALPHA and grouped):
            raise ValueError("alpha needs a group map and sgpls, joint_sgpls or go2pls.")
        if method == "sgpls" and self.alpha == 0:
            raise ValueError("sgpls needs an alpha above 0. For alpha 0, use gpls.")
        return self

    @model_validator(mode="after")
    def _lists_cover_the_components(self) -> Self:
        counts = {len(keep) for keep in (self.keep_x, self.keep_y) if isinstance(keep, list)}
        if len(counts | ({self.components} if self.components else set())) > 1:
            raise ValueError(
                "A list in keep_x or keep_y needs one entry per component. Make the lengths "
                "agree with components, or give a single number for all."
            )
        return self


DATASET_FIELDS: dict[str, DatasetKind] = {
    "x": "matrix",
    "y": "matrix",
    "samples": "samples",
    "x_groups": "groups",
    "y_groups": "groups",
    "x_genes": "groups",
    "y_genes": "groups",
}


def _shrinks(keep: Keep | None) -> bool:
    return any(isinstance(kept, int) for kept in (keep if isinstance(keep, list) else [keep]))
