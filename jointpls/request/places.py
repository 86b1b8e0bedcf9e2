"""Where a request names a dataset, and which kinds of dataset may stand there."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from jointpls.request.datasets import DatasetKind

BLOCKS = ("x", "y")
DATASET_FIELDS: dict[str, DatasetKind] = {
    "x": "matrix",
    "y": "matrix",
    "samples": "samples",
    "x_groups": "groups",
    "y_groups": "groups",
    "x_genes": "groups",
    "y_genes": "groups",
    "gene_sets": "gene_sets",
}
OTHER_KINDS: dict[str, tuple[DatasetKind, ...]] = {
    "x_groups": ("gene_sets", "regions"),
    "y_groups": ("gene_sets", "regions"),
    "x_genes": ("regions",),
    "y_genes": ("regions",),
    "gene_sets": ("groups",),
}

# Fields of a window and of a step. As a sheet, the output of featureCounts keeps its lengths.
NESTED_FIELDS: dict[str, tuple[DatasetKind, ...]] = {
    "positions": ("regions",),
    "lengths": ("samples", "matrix", "groups", "regions"),
}


class Place(NamedTuple):
    """The dataset is `holder[key]`."""

    path: str  # such as x, x_groups.1 or x_window.positions
    holder: Any
    key: str | int
    kinds: tuple[DatasetKind, ...]  # the usual one first


def dataset_places(fields: dict[str, Any]) -> Iterator[Place]:
    """Those that are filled among a request's `fields`, which need not be valid."""
    for field, kind in DATASET_FIELDS.items():
        given, kinds = fields.get(field), (kind, *OTHER_KINDS.get(field, ()))
        if field.endswith("_groups") and isinstance(given, list) and given:
            yield Place(field, given, 0, kinds)
        elif given is not None:
            yield Place(field, fields, field, kinds)
    for block in BLOCKS:
        for level in range(1, len(levels := _listed(fields.get(f"{block}_groups")))):
            yield Place(f"{block}_groups.{level}", levels, level, ("groups", "gene_sets"))
        yield from _inside(fields.get(f"{block}_window"), f"{block}_window.positions")
        for number, step in enumerate(_listed(fields.get(f"{block}_prepare"))):
            yield from _inside(step, f"{block}_prepare.{number}.lengths")


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _inside(holder: object, path: str) -> Iterator[Place]:
    if isinstance(holder, dict) and holder.get(key := path.rpartition(".")[2]) is not None:
        yield Place(path, holder, key, NESTED_FIELDS[key])
