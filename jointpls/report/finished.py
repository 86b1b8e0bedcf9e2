"""A job that has succeeded, as figures, tables and text see it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from jointpls.io.bundle import load_table
from jointpls.report.sheet import Colouring, colourings
from jointpls.summary import LEVEL


@dataclass(frozen=True)
class Finished:
    id: str
    finished_at: datetime
    summary: Mapping[str, Any]
    warnings: Sequence[Mapping[str, str]]
    files: Sequence[str]
    filenames: Mapping[str, str]  # by dataset id, of the uploads that still exist
    folder: Path
    _loaded: dict[str, tuple[pa.Table, int]] = field(default_factory=dict)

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
        return ["x", "y"] if self.settings["y"] else ["x"]

    @property
    def unsupported(self) -> bool:
        return self.summary.get("trust") == "unsupported"

    @property
    def components(self) -> list[str]:
        if self.kind == "predict":
            return self.table("x_scores.csv").column_names[1:]
        return [each["component"] for each in self.summary.get("components", [])]

    @property
    def lists_are_tested(self) -> bool:
        return self.settings.get("lists") == "tested"

    def component(self, name: str) -> Mapping[str, Any]:
        return self.summary["components"][self.components.index(name)]

    def passes(self, component: str) -> bool:
        """Whether a component passed its own test."""
        p = self.component(component).get("p_value")
        return p is not None and p <= LEVEL

    def block_title(self, block: str) -> str:
        if block not in self.measured:
            return self.outcomes[0] if len(self.outcomes) == 1 else "The outcomes"
        filename = self.filenames.get(self.settings[block])
        twins = len({self.filenames.get(self.settings[each]) for each in "xy"}) == 1
        return filename if filename and not twins else f"Block {block.upper()}"

    def has(self, path: str) -> bool:
        return path in self.files

    def table(self, path: str, **equal: str | bool | int) -> pa.Table:
        """A stored table, or its rows with these values."""
        table = self._load(path)[0]
        for column, value in equal.items():
            table = table.filter(pc.equal(table[column], value))
        return table

    def width(self, path: str) -> int:
        return self._load(path)[1]

    @cached_property
    def colourings(self) -> dict[str, Colouring]:
        """What the samples can be coloured by, the likeliest first. Rows are as in the scores."""
        if self.kind == "predict":
            return colourings(self.table("predictions.csv"), first=[], classes=[], last=[])
        if not self.has("samples.csv"):
            return {}
        study, subject = (self.settings[role] or "" for role in ("study", "subject"))
        return colourings(
            self.table("samples.csv"),
            first=[*self.outcomes, study],
            classes=[study],
            last=[subject],
        )

    def _load(self, path: str) -> tuple[pa.Table, int]:
        if path not in self._loaded:
            self._loaded[path] = load_table(self.folder, path)
        return self._loaded[path]
