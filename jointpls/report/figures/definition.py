"""What a figure is made of, and the options that several share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa

from jointpls.report.finished import Finished
from jointpls.report.wording import component_title

Plotly = dict[str, Any]
Chosen = Mapping[str, str]

ALONE = "none"
TOGETHER = "all blocks"  # No block can have this name.
NO_PART = "This block takes no part in that component."


class Control(NamedTuple):
    name: str
    label: str
    choices: dict[str, str]  # value -> label; the first is the default
    unlike: str | None = None  # an earlier option whose value this one cannot share


@dataclass(frozen=True)
class Drawing:
    traces: list[Plotly]
    layout: Plotly
    table: pa.Table
    note: str = ""


@dataclass(frozen=True)
class Figure:
    name: str
    title: str
    reading: str
    draw: Callable[[Finished, Chosen], Drawing]
    needs: Sequence[str]  # a job has the figure if it has any of these files; {} is any block
    options: Callable[[Finished], Iterable[Control]] = field(default=lambda _: ())
    wide: bool = False
    suits: Callable[[Finished], bool] = field(default=lambda _: True)
    multiblock_reading: str = ""  # if `reading` speaks of two sides

    def reading_for(self, job: Finished) -> str:
        return self.multiblock_reading * job.is_multiblock or self.reading

    def applies_to(self, job: Finished) -> bool:
        paths = (path.format(block) for path in self.needs for block in job.measured)
        return any(map(job.has, paths)) and self.suits(job)


def block_option(job: Finished, blocks: Iterable[str]) -> Control:
    return Control("block", "Data", {block: job.block_title(block) for block in blocks})


def component_option(job: Finished) -> Control:
    return Control("component", "Show", {each: component_title(each) for each in job.components})


def against_option(job: Finished, **more: str) -> Control:
    """What a second axis shows."""
    others = component_option(job).choices if len(job.components) > 1 else {}
    return Control("against", "Against", others | {ALONE: "Nothing"} | more, unlike="component")


def colour_option(job: Finished) -> Control:
    return Control("colour", "Colour by", {name: name for name in job.colourings} | {"": "Nothing"})


def study_option(table: pa.Table) -> Control:
    studies = table["study"].unique().to_pylist() if "study" in table.column_names else [""]
    return Control("study", "Study", {name: name for name in studies})


def of_study(chosen: Chosen) -> dict[str, str]:
    """The filter for a table that may have rows for each study."""
    return {"study": chosen["study"]} if chosen["study"] else {}
