"""Asking for a page of a result table or for a figure, and what comes back."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

MAX_ROWS = 1000

Cell = bool | int | float | str | None


class BadParameter(ValueError):
    """A parameter that does not suit this table or figure."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


class TableQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    search: str = Field("", max_length=200, description="Text that a row contains, in any case.")
    where: list[Annotated[str, Field(pattern="=")]] = Field(
        [], max_length=10, description="`COLUMN=VALUE`, for a column of text or of true and false."
    )
    sort: str | None = Field(None, description="A column. Empty cells come last.")
    descending: bool = False
    offset: int = Field(0, ge=0, le=10**12, description="Rows to skip.")
    limit: int = Field(50, ge=1, le=MAX_ROWS, description="Rows on the page.")


class Column(BaseModel):
    name: str
    type: Literal["text", "integer", "number", "boolean"]


class Rows(BaseModel):
    columns: list[Column]
    rows: list[list[Cell]]
    total: int = Field(description="The rows that match, on all pages.")


class TablePage(Rows):
    width: int = Field(description="The file's columns. A matrix of samples shows its first 100.")


class FigureQuery(BaseModel):
    """The list of figures says which of these each takes, and their choices."""

    model_config = ConfigDict(extra="forbid")

    block: str | None = Field(
        None, description="Its name, such as `x`; in some figures, `all blocks`."
    )
    component: str | None = Field(None, description="`comp1`, `comp2`, …")
    against: str | None = Field(None, description="What the second axis shows.")
    colour: str | None = Field(None, description="A column of the sample sheet; empty for none.")
    study: str | None = None
    level: str | None = Field(None, description="Of nested groups, or of effects by study.")
    test: str | None = Field(None, description="Of an association job.")
    column: str | None = Field(
        None, description="Of the predictions, the performance or the tuning."
    )


class Choice(BaseModel):
    value: str
    label: str


class Option(BaseModel):
    name: str = Field(description="The query parameter.")
    label: str
    value: str = Field(description="The choice that applies.")
    choices: list[Choice]


class FigureEntry(BaseModel):
    name: str
    title: str
    reading: str = Field(description="How to read it.")
    options: list[Option]


class FigureList(BaseModel):
    items: list[FigureEntry]


class FigureView(FigureEntry):
    note: str = Field(description="What this drawing leaves out or finds; may be empty.")
    plotly: dict[str, Any] = Field(description="`data` and `layout`, as Plotly takes them.")
    table: Rows = Field(description="What is drawn.")
