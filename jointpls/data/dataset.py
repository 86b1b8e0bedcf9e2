"""The datasets that a job was given."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pyarrow as pa

from jointpls.request.datasets import DatasetSpec

BlockName = Literal["x", "y"]


@dataclass(frozen=True)
class Input:
    spec: DatasetSpec
    sha256: str
    folder: Path
    # Given a field of the request, the alleles that 0.1.0 did not store with its dataset or model.
    recover_alleles: Callable[[str], pa.Table | None] = field(default=lambda _: None, compare=False)

    @property
    def filename(self) -> str:
        return self.spec.filename
