"""Where a request names a dataset, and which kinds of dataset may stand there."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from jointpls.request.datasets import DatasetKind

BLOCKS = ("x", "y")  # those that have flat fields
# Each option of a block, and its flat field.
BLOCK_FIELDS = {
    "data": "{}",
    **{
        option: f"{{}}_{option}"
        for option in ("groups", "genes", "window", "prepare", "orthogonal")
    },
    "keep": "keep_{}",
    "keep_outer": "keep_{}_outer",
}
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
    """Those that are filled among a request's `fields`, which need not be valid.

    A path is the same whether its block is given by flat fields or in `blocks`.
    """
    named = fields.get("blocks") if isinstance(fields.get("blocks"), dict) else None
    nested = {name: own for name, own in (named or {}).items() if isinstance(own, dict)}
    for name, own in nested.items():
        for option in ("data", "groups", "genes"):
            yield from _field(
                BLOCK_FIELDS[option].format(name), own, option, BLOCK_FIELDS[option].format("x")
            )
    for field in DATASET_FIELDS:
        yield from _field(field, fields, field, field)
    flat = {name: flat_options(fields, name) for name in BLOCKS}
    for name, own in (*nested.items(), *flat.items()):
        for level in range(1, len(levels := _listed(own.get("groups")))):
            yield Place(f"{name}_groups.{level}", levels, level, ("groups", "gene_sets"))
        yield from _inside(own.get("window"), f"{name}_window.positions")
        for number, step in enumerate(_listed(own.get("prepare"))):
            yield from _inside(step, f"{name}_prepare.{number}.lengths")


def flat_options(fields: Mapping[str, Any], name: str) -> dict[str, Any]:
    """What the flat `fields` say of the block x or y, under the keys that `blocks` has."""
    given = {option: fields.get(field.format(name)) for option, field in BLOCK_FIELDS.items()}
    return {option: value for option, value in given.items() if value is not None}


def _field(path: str, holder: dict[str, Any], key: str, like: str) -> Iterator[Place]:
    given, kinds = holder.get(key), (DATASET_FIELDS[like], *OTHER_KINDS.get(like, ()))
    if like.endswith("_groups") and isinstance(given, list) and given:
        yield Place(path, given, 0, kinds)
    elif given is not None:
        yield Place(path, holder, key, kinds)


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _inside(holder: object, path: str) -> Iterator[Place]:
    if isinstance(holder, dict) and holder.get(key := path.rpartition(".")[2]) is not None:
        yield Place(path, holder, key, NESTED_FIELDS[key])
