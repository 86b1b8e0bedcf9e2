"""The datasets that a job was given."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from app.specs.datasets import DatasetSpec

BlockName = Literal["x", "y"]


@dataclass(frozen=True)
class Input:
    spec: DatasetSpec
    sha256: str
    folder: Path

    @property
    def filename(self) -> str:
        return self.spec.filename
