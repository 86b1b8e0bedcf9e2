"""What the API answers with, and the parameters that say which part and when.

The views document the answers but do not filter them: a job stored by an earlier release is
served as it was stored, whatever has become of `JobSpec` and `Summary` since.
"""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from jointpls import limits
from jointpls.notices import Notice
from jointpls.request.datasets import DatasetKind, DatasetSpec
from jointpls.request.field_types import MAX_CANDIDATES, MAX_COMPONENTS, MAX_LEVELS
from jointpls.request.spec import MAX_BLOCKS, MAX_GRID, CrossValidation, JobSpec
from jointpls.summary import CheckSummary, FitSummary, Progress, Summary
from jointpls.summary.association import AssociationSummary
from jointpls.summary.blocks import BlocksSummary
from jointpls_engine.constants import MAX_STUDIES

MAX_WAIT_SECONDS = 60
MAX_PAGE_SIZE = 200
MAX_JSON_BYTES = 2**20

DatasetState = Literal["pending", "ready", "failed"]
JobState = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class Waiting(BaseModel):
    model_config = ConfigDict(extra="forbid")

    wait: float = Field(
        0, ge=0, le=MAX_WAIT_SECONDS, description="Wait up to this many seconds for it to end."
    )


class Paging(BaseModel):
    model_config = ConfigDict(extra="forbid")

    limit: int = Field(50, ge=1, le=MAX_PAGE_SIZE, description="Items on the page.")
    cursor: str | None = Field(
        None, pattern="^[0-9a-f]{1,32}$", description="The `next_cursor` of the page before."
    )


class DatasetView(BaseModel):
    id: str
    kind: DatasetKind
    filename: str
    state: DatasetState
    spec: DatasetSpec = Field(description="The parameters of the upload.")
    sha256: str = Field(description="Of the bytes as uploaded.")
    size_bytes: int
    shape: tuple[int, int] | None = Field(description="Rows and value columns of `data.csv`.")
    preview: list[list[str]] | None = Field(description="The first cells of `data.csv`.")
    warnings: list[Notice]
    error: Notice | None
    created_at: datetime
    finished_at: datetime | None


class JobView(BaseModel):
    id: str
    state: JobState
    progress: Progress
    spec: JobSpec = Field(description="The fields that the request gave.")
    warnings: list[Notice] = Field(description="Of reading its datasets, then of the analysis.")
    error: Notice | None
    summary: FitSummary | BlocksSummary | AssociationSummary | CheckSummary | Summary | None
    files: list[str] | None = Field(description="The paths of its results.")
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


class Page(BaseModel):
    next_cursor: str | None = Field(description="Null on the last page.")


class DatasetPage(Page):
    items: list[DatasetView]


class JobPage(Page):
    items: list[JobView]


def _most(model: type[BaseModel], field: str) -> int:
    return next(rule.le for rule in model.model_fields[field].metadata if hasattr(rule, "le"))


class Limits(BaseModel):
    """Each is set where it is enforced, and only published here."""

    max_upload_bytes: int = Field(description="Before and after decompression.")
    max_stored_bytes: int = Field(description="Per user.")
    max_unfinished_jobs: int = Field(description="Per user.")
    max_memory_bytes: int | None = Field(description="Of the largest live worker, if there is one.")
    max_line_bytes: int = limits.MAX_LINE_BYTES
    max_lines: int = limits.MAX_LINES
    max_columns: int = limits.MAX_COLUMNS
    max_sheet_columns: int = limits.MAX_SHEET_COLUMNS
    max_memberships: int = limits.MAX_MEMBERSHIPS
    max_workbook_cells: int = limits.MAX_WORKBOOK_CELLS
    max_workbook_bytes: int = limits.MAX_WORKBOOK_BYTES
    max_r_bytes: int = limits.MAX_R_BYTES
    max_id_bytes: int = limits.MAX_ID_BYTES
    max_label_bytes: int = limits.MAX_HELD_BYTES
    max_components: int = MAX_COMPONENTS
    max_candidates: int = MAX_CANDIDATES
    max_grid_size: int = MAX_GRID
    max_blocks: int = MAX_BLOCKS
    max_group_levels: int = MAX_LEVELS
    max_studies: int = MAX_STUDIES
    max_folds: int = _most(CrossValidation, "folds")
    max_repeats: int = _most(CrossValidation, "repeats")
    max_bootstraps: int = _most(JobSpec, "bootstraps")
    max_permutations: int = _most(JobSpec, "permutations")
    max_json_bytes: int = MAX_JSON_BYTES
    max_wait_seconds: int = MAX_WAIT_SECONDS
    max_page_size: int = MAX_PAGE_SIZE


class UsageView(BaseModel):
    """What you use of the limits per user."""

    unfinished_jobs: int
    stored_bytes: int


class QueueLength(BaseModel):
    """Tasks of all users."""

    queued: int
    running: int


class ServiceView(BaseModel):
    version: str
    limits: Limits
    usage: UsageView | None
    queue: QueueLength
    workers: int = Field(description="Live worker processes.")


class Readiness(BaseModel):
    status: Literal["ok"]
    workers_alive: bool = Field(description="If not, work is accepted and waits.")


class Problem(BaseModel):
    """An error, as in RFC 9457."""

    type: str = "about:blank"
    title: str
    status: int
    code: str = Field(description="Stable; for programs.")
    detail: str = Field(description="What is wrong and what to do.")
    errors: list["FieldError"] = Field([], description="With a 422: each fault, by field.")


class FieldError(BaseModel):
    field: str | None = Field(description="Null when the fault lies in a combination of fields.")
    message: str
