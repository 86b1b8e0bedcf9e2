"""What a form must know of a dataset, beyond its preview."""

from pydantic import BaseModel, Field

from jointpls.request.datasets import Orientation


class SheetColumn(BaseModel):
    name: str
    distinct: int = Field(description="How many different values it has.")
    examples: list[str] = Field(description="The first few of them.")


class Layout(BaseModel):
    samples_in: Orientation | None = Field(
        description="As the upload or its format settled it. Null while a job has yet to find out."
    )
    columns: list[SheetColumn] = Field(description="Of a sample sheet: all but the ids.")
