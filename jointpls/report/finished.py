"""A job that has succeeded, as figures, tables and text see it."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from jointpls.io.contents import MANIFEST, REPORT, SUMMARY, Content, Wide, render
from jointpls.io.stored_results import SUMMARIES
from jointpls.report.sheet import Colouring, colourings
from jointpls.request.datasets import DatasetSpec
from jointpls.request.places import BLOCK_FIELDS, BLOCKS
from jointpls_engine.constants import SIGNIFICANCE

WIDE_COLUMNS_SHOWN = 100

Opener = Callable[[], IO[bytes]]


@dataclass(frozen=True)
class Finished:
    id: str
    finished_at: datetime
    request: Mapping[str, Any]  # the fields that were given
    inputs: Mapping[str, DatasetSpec]  # by their places in that; less any that have been deleted
    warnings: Sequence[Mapping[str, str]]
    contents: Mapping[str, Content]
    summary_version: int = SUMMARIES.version
    saved: Mapping[str, Opener] = field(default_factory=dict)  # its files, if it was read from them

    @cached_property
    def summary(self) -> dict[str, Any]:
        stored = json.loads(self.text(SUMMARY))
        return SUMMARIES.upgraded(stored, self.summary_version)

    @property
    def files(self) -> list[str]:
        return sorted([*self.contents, REPORT, MANIFEST])

    @property
    def settings(self) -> Mapping[str, Any]:
        return self.summary["settings"]

    @property
    def kind(self) -> str:
        return "check" if self.settings["check_only"] else self.settings["kind"]

    @property
    def outcomes(self) -> list[str]:
        outcome = self.settings["outcome"]
        return [outcome] if isinstance(outcome, str) else outcome or []

    @property
    def measured(self) -> list[str]:
        """The blocks that are matrices; an outcome is not."""
        return list(self.settings.get("blocks") or filter(self.settings.get, BLOCKS))

    @property
    def sides(self) -> list[str]:
        """The blocks that a fit relates. An outcome is the last."""
        return list(self.summary["features"])

    @property
    def has_named_blocks(self) -> bool:
        return bool(self.settings.get("blocks"))

    @property
    def is_multiblock(self) -> bool:
        """Whether it has three sides or more, or predicts from a model that has."""
        return self.has("sample_blocks.csv")

    def option(self, block: str, name: str) -> Any:
        """One of a measured block's settings, such as `keep`, in either form of request."""
        if self.has_named_blocks:
            return self.settings["blocks"][block][name]
        return self.settings[BLOCK_FIELDS[name].format(block)]

    def blocks_with(self, suffix: str) -> list[str]:
        return [block for block in self.measured if self.has(f"{block}_{suffix}")]

    @property
    def unsupported(self) -> bool:
        return self.summary.get("trust") == "unsupported"

    @property
    def components(self) -> list[str]:
        if self.kind == "predict":
            return self.table(f"{self.measured[0]}_scores.csv").column_names[1:]
        return [each["component"] for each in self.summary.get("components", [])]

    @property
    def lists_are_tested(self) -> bool:
        return self.settings["lists"] == "tested"

    def component(self, name: str) -> Mapping[str, Any]:
        return self.summary["components"][self.components.index(name)]

    def passes(self, component: str) -> bool:
        """Whether a component passed its own test."""
        p = self.component(component)["p_value"]
        return p is not None and p <= SIGNIFICANCE

    def sharing(self, component: str) -> list[str]:
        """The measured blocks that take part in a component."""
        return self.component(component).get("blocks", self.measured)

    @property
    def outcome_title(self) -> str:
        return self.outcomes[0] if len(self.outcomes) == 1 else "The outcomes"

    def block_title(self, block: str) -> str:
        if block not in self.measured:
            return self.outcome_title
        if self.has_named_blocks:
            return block
        filename = self.filename(block)
        is_shared = [self.filename(each) for each in self.measured].count(filename) > 1
        return filename if filename and not is_shared else f"Block {block.upper()}"

    def block_label(self, block: str) -> str:
        """As a manuscript would call it."""
        return block if self.has_named_blocks else block.upper()

    def filename(self, block: str) -> str | None:
        return self.inputs[block].filename if block in self.inputs else None

    def has(self, path: str) -> bool:
        return path in self.contents

    def text(self, path: str) -> bytes:
        return b"".join(render(path, self.contents[path]))

    def table(self, path: str, **equal: str | bool | int) -> pa.Table:
        """A table, or its rows with these values. A wide one gives its first columns."""
        table = self.contents[path]
        assert not isinstance(table, bytes)
        if isinstance(table, Wide):
            table = table.leading(WIDE_COLUMNS_SHOWN)
        for column, value in equal.items():
            table = table.filter(pc.equal(table[column], value))
        return table

    def width(self, path: str) -> int:
        content = self.contents[path]
        return len(content.header if isinstance(content, Wide) else self.table(path).schema)

    @cached_property
    def sheet(self) -> pa.Table | None:
        """What is known of each sample, or predicted for it."""
        path = "predictions.csv" if self.kind == "predict" else "samples.csv"
        return self.table(path) if self.has(path) else None

    @cached_property
    def colourings(self) -> dict[str, Colouring]:
        """What the samples can be coloured by, the likeliest first. Rows are as in the `sheet`."""
        if self.sheet is None:
            return {}
        if self.kind == "predict":
            return colourings(self.sheet, first=[], classes=[], last=[])
        study, subject = (self.settings[role] or "" for role in ("study", "subject"))
        return colourings(
            self.sheet, first=[*self.outcomes, study], classes=[study], last=[subject]
        )

    def colouring(self, name: str, samples: pa.ChunkedArray) -> Colouring | None:
        """One of the `colourings`, for these samples."""
        if self.sheet is None or not (found := self.colourings.get(name)):
            return None
        return found._replace(values=found.values[pc.index_in(samples, self.sheet[0]).to_numpy()])
