import csv
import io
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

import pytest

from jointpls import limits
from jointpls.data.dataset import Dataset
from jointpls.data.outline import render_csv, shape_of
from jointpls.io.readers import read_dataset
from jointpls.notices import InputError
from jointpls.request.datasets import DatasetSpec


@dataclass
class Result:
    folder: Path
    dataset: Dataset
    text: str

    @property
    def shape(self):
        return shape_of(self.dataset)

    @property
    def rows(self):
        return list(csv.reader(io.StringIO(self.text, newline="")))

    @property
    def warnings(self):
        return {warning.code: warning.message for warning in self.dataset.warnings}


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """Upload text or bytes, and see the dataset as a user would."""
    root = tmp_path_factory.mktemp("uploads")

    def read(content, kind="matrix", *, max_bytes=1 << 30, **options):
        source, folder = root / "upload", Path(mkdtemp(dir=root))
        source.write_bytes(content.encode() if isinstance(content, str) else content)
        spec = DatasetSpec(kind=kind, filename="lab.csv", **options)
        dataset = read_dataset(source, spec, folder, max_bytes=max_bytes)
        return Result(folder, dataset, b"".join(render_csv(dataset)).decode())

    return read


@pytest.fixture
def refusal(read):
    """The error for an upload, as `code: message`."""

    def refusal(*args, **options):
        with pytest.raises(InputError) as caught:
            read(*args, **options)
        assert caught.value.notice.message.startswith("lab.csv")
        return f"{caught.value.notice.code}: {caught.value.notice.message}"

    return refusal


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a small file span many batches."""
    monkeypatch.setattr(limits, "BLOCK_BYTES", 64)
