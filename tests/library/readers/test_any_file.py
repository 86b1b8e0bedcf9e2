"""Whatever is uploaded, as whatever kind, gives a reading or an error that names the file."""

import os
from pathlib import Path
from tempfile import mkdtemp
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic_core import to_json

from jointpls import limits
from jointpls.data.outline import class_counts, preview, shape_of
from jointpls.io.readers import read_dataset
from jointpls.notices import InputError
from jointpls.request.datasets import DatasetSpec
from tests.library.readers.any_file import CONTENTS, parameters, plink_files

EXAMPLES = int(os.environ.get("JOINTPLS_TEST_EXAMPLES", 60))


@pytest.mark.parametrize("family", CONTENTS)
@settings(derandomize=True, deadline=None, max_examples=EXAMPLES)
@given(st.data(), parameters(), st.sampled_from([limits.BLOCK_BYTES, 256]))
def test_any_file_gives_a_reading_or_an_input_error(read, family, data, options, block_bytes):
    content = data.draw(CONTENTS[family])
    try:
        with patch.object(limits, "BLOCK_BYTES", block_bytes):
            result = read(content, **options)
    except InputError as error:
        notice = error.notice
        assert notice.message.startswith("lab.csv")
        assert len(notice.model_dump_json()) < 1000
    else:
        assert result.shape == (len(result.rows) - 1, len(result.rows[0]) - 1)
        dataset = result.dataset
        assert to_json([preview(dataset), class_counts(dataset), dataset.warnings])


@settings(derandomize=True, deadline=None, max_examples=EXAMPLES)
@given(plink_files())
def test_any_plink_trio_gives_a_reading_or_an_input_error(tmp_path_factory, files):
    sources, folder = (Path(mkdtemp(dir=tmp_path_factory.getbasetemp())) for _ in range(2))
    uploads = []
    for (name, content), kind in zip(files.items(), ("matrix", "regions", "samples"), strict=True):
        (sources / name).write_bytes(content)
        uploads.append((sources / name, DatasetSpec(kind=kind, filename=name)))
    try:
        dataset = read_dataset(*uploads[0], folder, max_bytes=1 << 30, companions=uploads[1:])
    except InputError as error:
        notice = error.notice
        assert notice.message.startswith(tuple(files))
    else:
        samples, variants = shape_of(dataset)
        assert len(files["lab.bed"]) == 3 + variants * -(-samples // 4)
