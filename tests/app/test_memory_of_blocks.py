"""The memory that a job on named blocks is estimated to need."""

import pytest

from jointpls.request.memory import PROCESS_BYTES, Outline, estimate


def needed(shapes, sheet=None, **fields):
    outlines = {name: Outline("matrix", shape) for name, shape in shapes.items()}
    outlines |= {"samples": Outline("samples", (sheet, 3))} if sheet else {}
    request = {"blocks": {name: {"data": name} for name in shapes}} if "x" not in shapes else {}
    return estimate(request | fields, outlines) - PROCESS_BYTES


def test_names_do_not_change_the_memory_of_two_blocks():
    shapes = (500, 100_000), (2000, 400)
    flat, named = (dict(zip(names, shapes, strict=True)) for names in ("xy", "ab"))
    assert needed(flat) == needed(named)


@pytest.mark.parametrize("has_sheet", [False, True])
@pytest.mark.parametrize(
    ("shapes", "samples", "features"),
    [
        ({"a": (1000, 20_000), "b": (400_000, 200), "c": (900, 150)}, 1000, 420_150),
        ({"a": (100_000, 200), "b": (50, 90_000), "c": (80_000, 500)}, 100_000, 750),
    ],
)
def test_every_block_counts_with_the_samples_of_all(shapes, samples, features, has_sheet):
    found = needed(shapes, samples * has_sheet, cv=False)
    assert 1.2 < found / (8 * samples * features) < 2
