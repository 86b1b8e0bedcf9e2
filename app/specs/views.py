"""What the API answers with, and the parameters that say which part and when.

The views document the answers but do not filter them: a job stored by an earlier release is
served as it was stored, whatever has become of `JobSpec` and `Summary` since.
"""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from app.specs.datasets import DatasetKind, DatasetSpec
from app.specs.jobs import JobSpec
from app.specs.notices import Notice
from app.specs.summary import CheckSummary, FitSummary, Progress, Summary

MAX_WAIT_SECONDS = 60
MAX_PAGE_SIZE = 200
MAX_JSON_BYTES = 2**20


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
    state: Literal["pending", "ready", "failed"]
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
    state: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    progress: Progress
    spec: JobSpec = Field(description="The fields that the request gave.")
    warnings: list[Notice] = Field(description="Of reading its datasets, then of the analysis.")
    error: Notice | None
    summary: FitSummary | CheckSummary | Summary | None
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


class Limits(BaseModel):
    max_upload_bytes: int = Field(description="Before and after decompression.")
    max_json_bytes: int = MAX_JSON_BYTES
    max_wait_seconds: int = MAX_WAIT_SECONDS
    max_page_size: int = MAX_PAGE_SIZE


class QueueLength(BaseModel):
    """Tasks of all users."""

    queued: int
    running: int


class ServiceView(BaseModel):
    version: str
    limits: Limits
    queue: QueueLength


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
